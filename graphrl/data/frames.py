"""Storing each frame once, however many stacks, transitions and sequences contain it."""

from __future__ import annotations

import math

import numpy as np

from graphrl.core.specs import Arrays, Column
from graphrl.core.state import Rows, State

RECENT_ITEMS = 10_000
BYTES_OVERHEAD = 56  # A bytes object's header, and the allocator's.


def frame_bytes(column: Column) -> int:
    return math.prod(column.frame)


def frame_count(column: Column) -> int:
    return math.prod(column.shape) // frame_bytes(column)


class FrameColumns:
    """The image columns of a replay.

    A slot holds references to immutable frames, which Python frees with their last reference. A new frame is looked
    up by its content among the recent ones, so it does not matter who stacked the frames or which worker sent them.
    """

    def __init__(self, columns: dict[str, Column], capacity: int) -> None:
        # The look-up spans two windows, so it keeps no frame alive that the replay has dropped.
        self._columns, self._window, self._written = columns, min(RECENT_ITEMS, capacity // 2), 0
        self._slots = {name: np.empty((capacity, frame_count(column)), object) for name, column in columns.items()}
        self._recent: dict[bytes, bytes] = {}
        self._older: dict[bytes, bytes] = {}

    def write(self, start: int, items: Arrays) -> None:
        self._written += len(next(iter(items.values())))
        if self._written > self._window:
            self._older, self._recent, self._written = self._recent, {}, 0
        for name, column in self._columns.items():
            images = np.moveaxis(items[name], -1, -3) if column.frames_last else items[name]
            frames = [self._deduplicate(frame.tobytes()) for frame in images.reshape(-1, frame_bytes(column))]
            self._slots[name][start : start + len(images)] = np.array(frames, object).reshape(len(images), -1)

    def _deduplicate(self, frame: bytes) -> bytes:
        frame = self._older.get(frame, frame)
        return self._recent.setdefault(frame, frame)

    def frames(self, slots: np.ndarray) -> Arrays:
        """Return each column's frames in these slots, as rows of `bytes` objects."""
        return {name: rows[slots] for name, rows in self._slots.items()}

    def take(self, slots: np.ndarray) -> Arrays:
        batch = {}
        for name, column in self._columns.items():
            images = np.frombuffer(bytearray().join(self._slots[name][slots].ravel().tolist()), np.uint8)
            if column.frames_last:
                images = np.moveaxis(images.reshape(-1, column.shape[-1], *column.frame), 1, -1)
            batch[name] = images.reshape(*slots.shape, *column.shape)
        return batch

    def get_state(self, count: int) -> State:
        """Return, for each frame size, the distinct `frames` and each column's indices into them, as `numbers`."""
        state = {}
        for size in {frame_bytes(column) for column in self._columns.values()}:
            numbers: dict[bytes, int] = {}  # A bytes object remembers its hash, so this reads no pixels.
            columns = {}
            for name, column in self._columns.items():
                if frame_bytes(column) == size:
                    slots = self._slots[name][:count]
                    indices = (numbers.setdefault(frame, len(numbers)) for frame in slots.flat)
                    columns[name] = np.fromiter(indices, np.uint32, slots.size).reshape(slots.shape)
            state[str(size)] = {"frames": Rows(list(numbers), size), "numbers": columns}
        return state

    def set_state(self, state: State) -> None:
        for group in state.values():
            frames = np.array([bytes(frame) for frame in group["frames"]], object)
            for name, numbers in group["numbers"].items():
                self._slots[name][: len(numbers)] = frames[numbers]
