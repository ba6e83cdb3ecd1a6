"""Lining up the steps of a batch whose environments sit out a step to reset."""

from __future__ import annotations

import numpy as np

from graphrl.core.specs import Arrays, Step
from graphrl.core.state import Stateful

_GROUPS = ("obs", "next_obs", "extras")


class StepQueue(Stateful):
    """Queues each environment's real steps, and hands them out once every environment has one.

    Environments that reset less often get ahead. After each `span` steps, what they are ahead by is dropped, which
    keeps the queues short, and a rollout to one policy. The choice goes by the count alone, so it favours no outcome.
    If the steps that follow will be joined to the earlier ones, as in a replay, such a gap must `cut` the episode.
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
        """The `skipped` environments' rows are no steps. They are written too, where the next real ones will be."""
        arrays = {name: getattr(step, name) for name in Step.__slots__ if name not in _GROUPS}
        arrays |= {f"{group}/{name}": rows for group in _GROUPS for name, rows in getattr(step, group).items()}
        depth = len(self._rows.get("done", "."))
        if self._ends.max() - self._taken >= depth:  # Doubled, each step is still found at its number % depth.
            self._rows, depth = {name: np.concatenate([ring, ring]) for name, ring in self._rows.items()}, 2 * depth
        places = self._ends % depth, self._envs
        for name, rows in arrays.items():
            if name not in self._rows:
                self._rows[name] = np.zeros((depth, *rows.shape), rows.dtype)
            self._rows[name][places] = rows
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
        """Drop what is queued, when the episodes that it belongs to could not be restored."""
        self._ends[:] = self._taken
