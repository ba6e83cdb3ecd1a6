"""Turning steps into sequences for a recurrent learner."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from graphrl.specs import Arrays, Column, Specs, Step
from graphrl.state import State, Stateful


@dataclass
class _Episode:
    """The part of an episode that sequences still to come will need."""

    rows: list[Arrays]  # The steps from `offset` on.
    offset: int = 0
    start: int = 0  # The first trained step of the next sequence.


class SequenceAdder(Stateful):
    """Cuts each episode into windows, one every `period` steps, until its last step lies in one.

    A window has `burn_in` steps, then T trained steps, then n more observations. Where these reach beyond the
    episode they are zeros. `first` marks the episode's first step, and `state` is the actor's before the window.

    Each trained step has its n-step `reward` and `discount`, as a transition has; in `bootstrap`, the position of the
    observation that they lead to, counted from the first trained step; and a `mask` that is 0 on padding.
    """

    def __init__(
        self,
        specs: Specs,
        num_envs: int,
        *,
        n: int,
        gamma: float,
        length: int,
        burn_in: int,
        period: int,
        state_size: int,
    ) -> None:
        self._n, self._gamma, self._length, self._burn_in, self.steps_per_item = n, gamma, length, burn_in, period
        self._obs_names, span = list(specs.obs_columns()), burn_in + length + n
        self.columns = {
            **{name: column.over(span) for name, column in specs.obs_columns().items()},
            "first": Column((span,)),
            "state": Column((state_size,)),
            "action": specs.action.column.over(length),
            "bootstrap": Column((length,), "int32"),
            **dict.fromkeys(("reward", "discount", "mask"), Column((length,))),
        }
        self._episodes = [_Episode([]) for _ in range(num_envs)]

    def add(self, step: Step) -> Arrays:
        """The sequences that this step completes."""
        columns, items = step.obs | {"action": step.action, "reward": step.reward, "state": step.extras["state"]}, []
        for env, episode in enumerate(self._episodes):
            episode.rows.append({name: column[env] for name, column in columns.items()})
            steps, done = episode.offset + len(episode.rows), step.done[env]
            while done or steps >= episode.start + self._length + self._n - 1:
                last_obs = {name: obs[env] for name, obs in step.next_obs.items()}
                items.append(self._window(episode, last_obs, step.terminated[env]))
                if done and episode.start + self._length >= steps:
                    self._episodes[env] = _Episode([])
                    break
                episode.start += self.steps_per_item
                offset = max(0, episode.start - self._burn_in)
                episode.rows, episode.offset = episode.rows[offset - episode.offset :], offset
        return {
            name: np.array([item[name] for item in items], column.dtype).reshape(len(items), *column.shape)
            for name, column in self.columns.items()
        }

    def _window(self, episode: _Episode, last_obs: Arrays, terminated: bool) -> Arrays:
        item = {name: np.zeros(column.shape, column.dtype) for name, column in self.columns.items()}
        warm_up = episode.start - episode.offset
        padding, trained = self._burn_in - warm_up, episode.rows[warm_up:]
        shown = [*episode.rows, last_obs][: len(item["first"]) - padding]
        for name in self._obs_names:
            item[name][padding : padding + len(shown)] = [row[name] for row in shown]
        item["first"][padding], item["state"] = episode.offset == 0, episode.rows[0]["state"]
        rewards = [float(row["reward"]) for row in trained]
        for t, row in enumerate(trained[: self._length]):
            ahead = rewards[t : t + self._n]
            item["action"][t], item["mask"][t], item["bootstrap"][t] = row["action"], 1, t + len(ahead)
            item["reward"][t] = sum(self._gamma**k * reward for k, reward in enumerate(ahead))
            item["discount"][t] = 0 if terminated and t + len(ahead) == len(trained) else self._gamma ** len(ahead)
        return item

    def abandon(self, envs: np.ndarray) -> None:
        """Forget the open windows of environments whose episodes were lost."""
        self._episodes = [_Episode([]) if lost else episode for lost, episode in zip(envs, self._episodes, strict=True)]

    def get_state(self) -> State:
        def stacked(rows: list[Arrays]) -> Arrays:
            return {name: np.array([row[name] for row in rows]) for name in rows[0]} if rows else {}

        return {"episodes": [{**vars(episode), "rows": stacked(episode.rows)} for episode in self._episodes]}

    def set_state(self, state: State) -> None:
        def unstacked(rows: Arrays) -> list[Arrays]:
            return [dict(zip(rows, map(np.array, row), strict=True)) for row in zip(*rows.values(), strict=True)]

        self._episodes = [_Episode(**saved | {"rows": unstacked(saved["rows"])}) for saved in state["episodes"]]
