"""Recording actions, so that a resumed run can restore its environments by replaying them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.core.specs import ActionSpec

MAX_RECORDED_ACTIONS = 200_000  # For each environment.

_STEPS_PER_FLUSH = 256


class ActionRecords:
    """The actions taken since the last seeded reset, in one record for each of `owners`: an index, or a slice of them.

    A record that grows past `max_steps` is dropped.
    """

    def __init__(self, spec: ActionSpec, owners: Sequence[int | slice], max_steps: int, dtype: Any = None) -> None:
        self._spec, self._owners, self._max_steps, self._dtype = spec, owners, max_steps, dtype or spec.dtype
        self._records: list[np.ndarray | None] = [None] * len(owners)
        # Steps of all environments are buffered here. A flush gives each record those from its `_first` index on.
        self._pending: list[bytes] = []
        self._first, self._last_action = [0] * len(owners), np.zeros(0)

    def add(self, action: np.ndarray) -> None:
        """Record the agent's actions of one step, [N, ...]."""
        if action.dtype is not self._last_action.dtype:
            self._flush()
        self._pending.append(action.tobytes())
        self._last_action = action
        if len(self._pending) == _STEPS_PER_FLUSH:
            self._flush()

    def begin(self, index: int, actions: np.ndarray | None = None) -> None:
        """Restart a record, either empty or with the `actions` that have just been replayed."""
        self._records[index] = np.array([] if actions is None else actions, self._dtype)
        self._first[index] = len(self._pending)

    def drop(self, index: int) -> None:
        self._records[index] = None

    def get(self, index: int) -> np.ndarray | None:
        """Return a record's actions in the environment's format. The array is never modified afterwards."""
        self._flush()
        return self._records[index]

    def _flush(self) -> None:
        if not self._pending:
            return
        pending = np.frombuffer(b"".join(self._pending), self._last_action.dtype).reshape(-1, *self._last_action.shape)
        actions = self._spec.to_env(pending.reshape(-1, *pending.shape[2:]))
        actions = actions.reshape(*pending.shape[:2], *self._spec.shape).astype(self._dtype, copy=False)
        for i, (record, owner, first) in enumerate(zip(self._records, self._owners, self._first, strict=True)):
            if record is not None and first < len(actions):
                fits = len(record) + len(actions) - first <= self._max_steps
                self._records[i] = append_rows(record, actions[first:, owner]) if fits else None
        self._pending, self._first = [], [0] * len(self._owners)


class _Buffer(np.ndarray[Any, Any]):
    """An array with spare capacity. Its first `used` rows have been handed out, and must not change."""

    used: int


def append_rows(rows: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Concatenate two arrays. Appending to this function's latest result takes amortized constant time per row."""
    buffer, end = rows.base, len(rows) + len(more)
    if not (isinstance(buffer, _Buffer) and buffer.used == len(rows) and end <= len(buffer)):
        buffer = _Buffer((2 * end, *more.shape[1:]), more.dtype)
        buffer[: len(rows)] = rows.reshape(len(rows), *more.shape[1:])
    buffer[len(rows) : end], buffer.used = more, end
    return np.ndarray((end, *more.shape[1:]), more.dtype, buffer=buffer)
