"""Turning steps into sequences for a recurrent learner."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from graphrl.core.specs import INFO, Arrays, Column, Columns, Specs, Step
from graphrl.core.state import State, Stateful
from graphrl.data.adder import Adder


@dataclass
class _Episode(Stateful):
    """The part of an episode that its remaining sequences need."""

    rows: list[Arrays]  # The steps from `offset` on.
    offset: int = 0
    start: int = 0  # The first trained step of the next sequence.

    state_keys = {"offset": "offset", "start": "start"}

    def get_state(self) -> State:
        rows = {name: np.array([row[name] for row in self.rows]) for name in self.rows[0]} if self.rows else {}
        return {"rows": rows, **super().get_state()}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        columns = state["rows"]
        self.rows = [dict(zip(columns, map(np.array, row), strict=True)) for row in zip(*columns.values(), strict=True)]


class SequenceAdder(Adder):
    """Cuts each episode into overlapping windows, one every `period` steps, until its last step is trained in one.

    A window has `burn_in` steps, then T trained steps, then n more observations. Where these reach beyond the
    episode they are zeros. `first` marks the episode's first step, and `state` is the actor's before the window.

    Each trained step has its n-step `reward` and `discount`, as a transition has; in `bootstrap`, the position of the
    observation that they lead to, counted from the first trained step; a `mask` that is 0 on padding; and the
    policy's `extras`. The values of `info_keys` are summed like the reward.

    With a `feedback_size`, `previous` has the previous action and reward for each observation, from the actor's state.
    """

    state_keys = {"episodes": "_episodes"}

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
        feedback_size: int = 0,
        extras: Columns | None = None,
    ) -> None:
        self._extras, self._feedback_size = extras or {}, feedback_size
        self._n, self._gamma, self._length, self._burn_in, self.steps_per_item = n, gamma, length, burn_in, period
        observations = specs.obs_columns() | ({"previous": Column((feedback_size,))} if feedback_size else {})
        self._obs_names, span = list(observations), burn_in + length + n
        self.columns = {
            **{name: column.over(span) for name, column in observations.items()},
            "first": Column((span,)),
            "state": Column((state_size,)),
            "action": specs.action.column.over(length),
            "bootstrap": Column((length,), "int32"),
            **dict.fromkeys(("reward", "discount", "mask"), Column((length,))),
            **{name: column.over(length) for name, column in self._extras.items()},
        }
        self._episodes = [_Episode([]) for _ in range(num_envs)]

    def add(self, step: Step) -> Arrays:
        items, next_obs = [], dict(step.next_obs)
        columns = step.obs | {"action": step.action, "reward": step.reward}
        if size := self._feedback_size:
            columns["previous"] = step.extras["state"][:, -size:]
            next_obs["previous"] = step.extras["next_state"][:, -size:]
        columns |= {name: step.extras[name] for name in ("state", *self._extras)}
        for env, episode in enumerate(self._episodes):
            episode.rows.append({name: column[env] for name, column in columns.items()})
            steps, done = episode.offset + len(episode.rows), step.done[env]
            while done or steps >= episode.start + self._length + self._n - 1:
                last_obs = {name: obs[env] for name, obs in next_obs.items()}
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
        observations = [*episode.rows, last_obs][: len(item["first"]) - padding]
        for name in self._obs_names:
            item[name][padding : padding + len(observations)] = [row[name] for row in observations]
        item["first"][padding], item["state"] = episode.offset == 0, episode.rows[0]["state"]
        rewards = [float(row["reward"]) for row in trained]
        for t, row in enumerate(trained[: self._length]):
            ahead = rewards[t : t + self._n]
            item["action"][t], item["mask"][t], item["bootstrap"][t] = row["action"], 1, t + len(ahead)
            for name in self._extras:
                item[name][t] = row[name]
                if name.startswith(INFO):
                    item[name][t] = sum(
                        self._gamma**k * later[name] for k, later in enumerate(trained[t : t + self._n])
                    )
            item["reward"][t] = sum(self._gamma**k * reward for k, reward in enumerate(ahead))
            item["discount"][t] = 0 if terminated and t + len(ahead) == len(trained) else self._gamma ** len(ahead)
        return item

    def abandon(self, envs: np.ndarray) -> None:
        self._episodes = [_Episode([]) if cut else episode for cut, episode in zip(envs, self._episodes, strict=True)]
