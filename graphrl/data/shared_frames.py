"""A rollout's images, stored as their distinct frames. Stacks of four and their successors are 8 times larger."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphrl.core.specs import Column


def same_rows(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return which rows of two uint8 arrays are equal. Two views of the same memory are not even read."""
    if a.__array_interface__ == b.__array_interface__:
        return np.ones(len(a), bool)
    width = math.prod(a.shape[1:])
    a, b = (x.reshape(len(x), width) for x in (a, b))
    if width % 8 == 0 and a.strides[1] == b.strides[1] == 1:  # Compare eight pixels at a time.
        a, b = a.view(np.uint64), b.view(np.uint64)
    return (a == b).all(axis=1)


def as_shared(column: Column) -> Column:
    """Return an image's column with the frames that a rollout shares. Interleaved frames count as one."""
    return column._replace(frame=column.shape, frames_last=False) if column.frames_last else column


@dataclass(frozen=True)
class SharedFrames:
    """The array `frames[indices]`, unevaluated. Indexing and rearranging its leading axes moves no pixels."""

    frames: np.ndarray
    indices: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.indices.shape + self.frames.shape[1:]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, key: Any) -> SharedFrames:
        return SharedFrames(self.frames, self.indices[key])

    def swapaxes(self, a: int, b: int) -> SharedFrames:
        return SharedFrames(self.frames, self.indices.swapaxes(a, b))

    def reshape(self, *shape: int) -> SharedFrames:
        return SharedFrames(self.frames, self.indices.reshape(shape[: 1 - self.frames.ndim]))

    def take(self, rows: np.ndarray, axis: int) -> np.ndarray:
        return np.asarray(SharedFrames(self.frames, self.indices.take(rows, axis)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.frames.take(self.indices, axis=0)

    @staticmethod
    def concatenate(parts: Sequence[SharedFrames]) -> SharedFrames:
        offsets = np.cumsum([0, *(len(part.frames) for part in parts[:-1])])
        indices = [part.indices + offset for part, offset in zip(parts, offsets, strict=True)]
        return SharedFrames(np.concatenate([part.frames for part in parts]), np.concatenate(indices))


class FrameRecorder:
    """Collects the frames of one image of N environments, with room for about `steps` steps of one environment."""

    def __init__(self, column: Column, steps: int) -> None:
        self._column = column = as_shared(column)
        self._buffer, self._count = np.empty((steps * 9 // 8, *column.frame), np.uint8), 0
        self._latest: tuple[np.ndarray, np.ndarray] | None = None  # The stacks added last, and their indices.

    @property
    def frames(self) -> np.ndarray:
        return self._buffer[: self._count]

    def add(self, images: np.ndarray, shift: int) -> np.ndarray:
        """Store the new frames of `images`, [N, ...], and return the indices of all their frames.

        A row reuses the frames of its predecessor if it begins with all of them, after a `shift` of 0 or 1 frames.
        """
        stacks = images.reshape(len(images), -1, *self._column.frame)
        indices, kept = np.full(stacks.shape[:2], -1), stacks.shape[1] - shift
        if self._latest:
            same = same_rows(stacks[:, :kept], self._latest[0][:, shift:])
            indices[same, :kept] = self._latest[1][same, shift:]
        is_new = indices < 0
        start, self._count = self._count, self._count + int(is_new.sum())
        if self._count > len(self._buffer):
            earlier, self._buffer = self._buffer, np.empty((2 * self._count, *self._column.frame), np.uint8)
            self._buffer[:start] = earlier[:start]
        if is_new[:, :kept].any():
            self._buffer[start : self._count] = stacks[is_new]
        elif shift:  # The usual step. A slice is copied once, and a selection twice.
            self._buffer[start : self._count] = stacks[:, -1]
        indices[is_new] = np.arange(start, self._count)
        self._latest = stacks, indices
        return indices.reshape(images.shape[: -len(self._column.frame)])
