"""Hindsight Experience Replay (Andrychowicz et al., 2017, arXiv:1707.01495), with its strategy "future"."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from graphrl.core.specs import Arrays
from graphrl.core.state import State, Stateful

ACHIEVED, DESIRED = "obs.achieved_goal", "obs.desired_goal"

# Given an environment, some steps of the episode that it has just ended, and what each achieved and was to achieve:
# their training rewards, and whether each would have ended its episode.
Judge = Callable[[int, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Hindsight(Stateful):
    """When an episode ends, it gives each transition `count` more times, each time with a goal that the episode
    reached by that step or by a later one."""

    def __init__(self, num_envs: int, count: int, rng: np.random.Generator) -> None:
        self._count, self._rng = count, rng
        self._episodes: list[list[Arrays]] = [[] for _ in range(num_envs)]  # Of each, the transitions so far.

    def add(self, transitions: Arrays, done: np.ndarray, judge: Judge) -> Arrays:
        """Takes one step's transitions, a row for each environment. Returns them, and after them the relabelled."""
        for env, episode in enumerate(self._episodes):
            episode.append({name: column[env : env + 1] for name, column in transitions.items()})
        relabelled = [self._relabel(int(env), judge) for env in np.flatnonzero(done)]
        return _joined([transitions, *relabelled]) if relabelled else transitions

    def _relabel(self, env: int, judge: Judge) -> Arrays:
        episode, self._episodes[env] = _joined(self._episodes[env]), []
        length = len(episode["reward"])
        steps = np.arange(length).repeat(self._count)
        items = {name: column[steps] for name, column in episode.items()}
        goals = episode["next_" + ACHIEVED][self._rng.integers(steps, length)]
        items[DESIRED] = items["next_" + DESIRED] = goals
        items["reward"], terminated = judge(env, steps, items["next_" + ACHIEVED], goals)
        items["discount"] = np.where(terminated, 0, items["discount"])
        return items

    def abandon(self, envs: np.ndarray) -> None:
        for env in np.flatnonzero(envs):
            self._episodes[env] = []

    def get_state(self) -> State:
        episodes = [_joined(episode) if episode else {} for episode in self._episodes]
        return {"rng": self._rng.bit_generator.state, "episodes": episodes}

    def set_state(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._episodes = [
            [{name: np.array(column) for name, column in episode.items()}] if episode else []
            for episode in state["episodes"]
        ]


def _joined(blocks: list[Arrays]) -> Arrays:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
