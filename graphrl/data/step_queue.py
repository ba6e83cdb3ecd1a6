"""Aligning the steps of a vector environment in which an environment skips a step to reset."""

from __future__ import annotations

import numpy as np

from graphrl.core.specs import Arrays, Step
from graphrl.core.state import Stateful

_GROUPS = ("obs", "next_obs", "extras")


class StepQueue(Stateful):
    """Queues each environment's real steps, and releases a step once every environment has one.

    Environments that reset less often get ahead. After every `span` steps, their surplus is dropped. That keeps the
    queues short, and a rollout's steps from one policy. Dropping depends only on the count, so it adds no bias.
    Set `cut` if later steps will be joined to earlier ones, as in a replay: a gap then truncates the episode.
    """

    state_keys = {"rows": "_rows", "ends": "_ends", "taken": "_taken"}

    def __init__(self, num_envs: int, span: int, *, cut: bool) -> None:
        self._envs, self._span, self._cut = np.arange(num_envs), span, cut
        self._rows: Arrays = {}  # Rings of [depth, N, ...], in which an environment's step i lies in row i % depth.
        self._ends, self._taken = np.zeros(num_envs, np.int64), 0  # The steps put and taken in this span.

    @property
    def is_ready(self) -> bool:
        return bool(self._ends.min() > self._taken)

    def put(self, step: Step, skipped: np.ndarray | None) -> None:
        """Queue a step. The `skipped` environments' rows are written too, and overwritten by their next real steps."""
        arrays = {name: getattr(step, name) for name in Step.__slots__ if name not in _GROUPS}
        arrays |= {f"{group}/{name}": rows for group in _GROUPS for name, rows in getattr(step, group).items()}
        depth = len(self._rows["done"]) if self._rows else 1
        if self._ends.max() - self._taken >= depth:  # Double the rings. Step i is then still in row i % depth.
            self._rows, depth = {name: np.concatenate([ring, ring]) for name, ring in self._rows.items()}, 2 * depth
        index = self._ends % depth, self._envs
        for name, rows in arrays.items():
            if name not in self._rows:
                self._rows[name] = np.zeros((depth, *rows.shape), rows.dtype)
            self._rows[name][index] = rows
        self._ends += 1 if skipped is None else ~skipped

    def take(self) -> Step:
        done = self._rows["done"]
        arrays = {name: ring[self._taken % len(done)].copy() for name, ring in self._rows.items()}
        self._taken += 1
        if self._taken == self._span:
            ages = (np.arange(len(done)) - self._taken) % len(done)
            dropped = ages[:, None] < self._ends - self._taken
            arrays["done"] |= (dropped if self._cut else dropped & done).any(axis=0)
            self._ends[:], self._taken = 0, 0
        groups: dict[str, Arrays] = {group: {} for group in _GROUPS}
        for key in [key for key in arrays if "/" in key]:
            group, _, name = key.partition("/")
            groups[group][name] = arrays.pop(key)
        return Step(**arrays, **groups)  # type: ignore[arg-type]

    def clear(self) -> None:
        """Drop the queued steps, because their episodes could not be restored."""
        self._ends[:] = self._taken
