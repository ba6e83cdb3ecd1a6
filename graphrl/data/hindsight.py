"""Hindsight Experience Replay (Andrychowicz et al., 2017, arXiv:1707.01495), with its strategy "future"."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from graphrl.core.specs import Arrays
from graphrl.core.state import State, Stateful

ACHIEVED, DESIRED = "obs.achieved_goal", "obs.desired_goal"

# Takes an environment's index, some steps of its last episode, and each step's achieved and desired goal.
# Returns each step's training reward, and whether it would have terminated the episode.
RewardFn = Callable[[int, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Hindsight(Stateful):
    """Makes `count` copies of each transition of a finished episode, with goals achieved at that step or later."""

    def __init__(self, num_envs: int, count: int, rng: np.random.Generator) -> None:
        self._count, self._rng = count, rng
        self._episodes: list[list[Arrays]] = [[] for _ in range(num_envs)]  # Each environment's transitions so far.

    def add(self, transitions: Arrays, done: np.ndarray, reward_fn: RewardFn) -> Arrays:
        """Return one step's N transitions, followed by the relabelled copies of the episodes that ended."""
        for env, episode in enumerate(self._episodes):
            episode.append({name: column[env : env + 1] for name, column in transitions.items()})
        relabelled = [self._relabel(int(env), reward_fn) for env in np.flatnonzero(done)]
        return _concatenate([transitions, *relabelled]) if relabelled else transitions

    def _relabel(self, env: int, reward_fn: RewardFn) -> Arrays:
        episode, self._episodes[env] = _concatenate(self._episodes[env]), []
        length = len(episode["reward"])
        steps = np.arange(length).repeat(self._count)
        items = {name: column[steps] for name, column in episode.items()}
        goals = episode["next_" + ACHIEVED][self._rng.integers(steps, length)]
        items[DESIRED] = items["next_" + DESIRED] = goals
        items["reward"], terminated = reward_fn(env, steps, items["next_" + ACHIEVED], goals)
        items["discount"] = np.where(terminated, 0, items["discount"])
        return items

    def abandon(self, envs: np.ndarray) -> None:
        for env in np.flatnonzero(envs):
            self._episodes[env] = []

    def get_state(self) -> State:
        episodes = [_concatenate(episode) if episode else {} for episode in self._episodes]
        return {"rng": self._rng.bit_generator.state, "episodes": episodes}

    def set_state(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._episodes = [
            [{name: np.array(column) for name, column in episode.items()}] if episode else []
            for episode in state["episodes"]
        ]


def _concatenate(blocks: list[Arrays]) -> Arrays:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
