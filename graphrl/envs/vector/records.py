"""Recording the actions by which environments are brought back to where they were."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.core.specs import ActionSpec

MAX_RECORDED_ACTIONS = 200_000  # Of one environment.

_STEPS_PER_FLUSH = 256


class ActionRecords:
    """Each record holds the actions that one environment, or a slice of them, has taken since it was last seeded.

    A record that grows past `most` steps is given up.
    """

    def __init__(self, spec: ActionSpec, owners: Sequence[int | slice], most: int, dtype: Any = None) -> None:
        self._spec, self._owners, self._most, self._dtype = spec, owners, most, dtype or spec.dtype
        self._records: list[np.ndarray | None] = [None] * len(owners)
        # Steps wait here, for all environments at once. A record takes in those from its `_first` on.
        self._recent: list[bytes] = []
        self._first, self._example = [0] * len(owners), np.zeros(0)

    def add(self, action: np.ndarray) -> None:
        """Note the agent's actions of one step, [N, ...]."""
        if action.dtype is not self._example.dtype:
            self._flush()
        self._recent.append(action.tobytes())
        self._example = action
        if len(self._recent) == _STEPS_PER_FLUSH:
            self._flush()

    def begin(self, index: int, actions: np.ndarray | None = None) -> None:
        """Start a record anew, empty or with the environment's `actions` that have just been replayed."""
        self._records[index] = np.array([] if actions is None else actions, self._dtype)
        self._first[index] = len(self._recent)

    def give_up(self, index: int) -> None:
        self._records[index] = None

    def get(self, index: int) -> np.ndarray | None:
        """The actions as the environment took them. The array never changes."""
        self._flush()
        return self._records[index]

    def _flush(self) -> None:
        if not self._recent:
            return
        recent = np.frombuffer(b"".join(self._recent), self._example.dtype).reshape(-1, *self._example.shape)
        actions = self._spec.to_env(recent.reshape(-1, *recent.shape[2:]))
        actions = actions.reshape(*recent.shape[:2], *self._spec.shape).astype(self._dtype, copy=False)
        for i, (record, owner, first) in enumerate(zip(self._records, self._owners, self._first, strict=True)):
            if record is not None and first < len(actions):
                fits = len(record) + len(actions) - first <= self._most
                self._records[i] = extended(record, actions[first:, owner]) if fits else None
        self._recent, self._first = [], [0] * len(self._owners)


class _Room(np.ndarray[Any, Any]):
    """An array whose first `used` rows have been handed out, and never change."""

    used: int


def extended(rows: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Both joined. If `rows` is what this function last gave, it is not copied, as a rule."""
    room, end = rows.base, len(rows) + len(more)
    if not (isinstance(room, _Room) and room.used == len(rows) and end <= len(room)):
        room = _Room((2 * end, *more.shape[1:]), more.dtype)
        room[: len(rows)] = rows.reshape(len(rows), *more.shape[1:])
    room[len(rows) : end], room.used = more, end
    return np.ndarray((end, *more.shape[1:]), more.dtype, buffer=room)
