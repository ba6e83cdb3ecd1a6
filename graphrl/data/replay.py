"""Replay buffers, with uniform or prioritized sampling. An item, such as a transition, is one row of every column."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from graphrl.core.specs import Arrays, Column
from graphrl.core.state import State, Stateful
from graphrl.data import frames
from graphrl.data.sum_tree import SumTree

Gather = Callable[[np.ndarray], Arrays]  # Takes slots, and returns the batches in them.


def item_bytes(columns: dict[str, Column]) -> int:
    """Return the size of one item in a batch."""
    return sum(math.prod(column.shape) * np.dtype(column.dtype).itemsize for column in columns.values())


def stored_bytes(
    columns: dict[str, Column], steps_per_item: int, frames_per_step: Mapping[str, int] | None = None
) -> int:
    """Return the size of one item in a replay. A step adds one frame to each image, or its `frames_per_step`."""
    total = item_bytes({name: column for name, column in columns.items() if not column.frame})
    for name, column in columns.items():
        if column.frame:
            new_frames = 0 if name.startswith("next_") else steps_per_item * (frames_per_step or {}).get(name, 1)
            total += 8 * frames.frame_count(column) + new_frames * (frames.frame_bytes(column) + frames.BYTES_OVERHEAD)
    return total


class Replay(Stateful):
    """A ring buffer with uniform sampling. Items get rising ids as they arrive, and item i is in slot i % capacity."""

    state_keys = {"added": "added", "rng": "rng"}

    def __init__(self, columns: dict[str, Column], capacity: int, rng: np.random.Generator) -> None:
        self.columns, self.item_bytes = columns, item_bytes(columns)
        self.capacity, self.rng, self.added = capacity, rng, 0
        self._columns = {
            name: np.zeros((capacity, *column.shape), column.dtype)
            for name, column in columns.items()
            if not column.frame
        }
        self._images = frames.FrameColumns({name: column for name, column in columns.items() if column.frame}, capacity)
        self._has_images = len(self._columns) < len(columns)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, items: Arrays, errors: np.ndarray | None = None) -> None:
        """Store a block of items. A prioritized replay computes their first priorities from any TD `errors`."""
        count, taken = len(next(iter(items.values()))), 0
        while taken < count:  # Split the block where the ring wraps around.
            start = self.added % self.capacity
            size = min(count - taken, self.capacity - start)
            piece = items if size == count else {name: rows[taken : taken + size] for name, rows in items.items()}
            for name, column in self._columns.items():
                column[start : start + size] = piece[name]
            if self._has_images:
                self._images.write(start, piece)
            self.added += size
            taken += size

    def sample(
        self, batches: int, batch_size: int, beta: float = 1.0, gather: Gather | None = None
    ) -> tuple[Arrays, np.ndarray]:
        """Return columns of [batches, batch_size, ...], or `gather` of their slots, and the items' ids."""
        slots, weights = self._draw(batches, batch_size, beta)
        newest = self.added - 1
        ids = slots if newest < self.capacity else newest - (newest - slots) % self.capacity
        return (gather or self.gather)(slots) | weights, ids

    def _draw(self, batches: int, batch_size: int, beta: float) -> tuple[np.ndarray, Arrays]:
        """Return the slots, and the column of importance weights if there is one."""
        return self.sample_slots(batches, batch_size), {}

    def sample_slots(self, batches: int, batch_size: int, new_items: int = 0) -> np.ndarray:
        """Sample slots uniformly, as if `new_items` more items had been added."""
        return self.rng.integers(min(self.added + new_items, self.capacity), size=(batches, batch_size))

    def would_overwrite(self, slots: np.ndarray, new_items: int) -> bool:
        """Return whether adding this many items would write to any of the slots."""
        return bool(((slots - self.added) % self.capacity).min() < new_items)

    def gather(self, slots: np.ndarray) -> Arrays:
        batch = {name: column.take(slots, axis=0) for name, column in self._columns.items()}
        return batch | self._images.take(slots) if self._has_images else batch

    def stored(self, slots: np.ndarray) -> Arrays:
        """Like `gather`, but return each image as a row of its frames' `bytes`."""
        return {name: column[slots] for name, column in self._columns.items()} | self._images.frames(slots)

    def get_state(self) -> State:
        columns = {name: rows[: len(self)] for name, rows in self._columns.items()}
        return {**super().get_state(), "columns": columns, "images": self._images.get_state(len(self))}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        for name, column in self._columns.items():
            column[: len(self)] = state["columns"][name]
        self._images.set_state(state["images"])


class PrioritizedReplay(Replay):
    """Proportional prioritized replay (Schaul et al., 2016, arXiv:1511.05952).

    p = (|error| + epsilon) ** alpha        weight = (min p / p) ** beta

    The minimum is over the buffer, or with `per_batch` over the batch.
    """

    state_keys = {"top_priority": "top_priority"}

    def __init__(
        self,
        columns: dict[str, Column],
        capacity: int,
        rng: np.random.Generator,
        *,
        alpha: float,
        epsilon: float,
        per_batch: bool = False,
    ) -> None:
        super().__init__(columns, capacity, rng)
        self.alpha, self.epsilon, self.per_batch, self.top_priority = alpha, epsilon, per_batch, 1.0
        self.tree = SumTree(capacity)

    def add(self, items: Arrays, errors: np.ndarray | None = None) -> None:
        first = self.added
        super().add(items)
        if errors is not None:
            self.update_priorities(np.arange(first, self.added), errors)
            return
        # The top priority makes sure that each item is seen soon.
        start, count = first % self.capacity, min(self.added - first, self.capacity)
        self.tree.update_span(start, min(start + count, self.capacity), self.top_priority)
        if start + count > self.capacity:
            self.tree.update_span(0, start + count - self.capacity, self.top_priority)

    def _draw(self, batches: int, batch_size: int, beta: float) -> tuple[np.ndarray, Arrays]:
        """Sample with stratification: a batch takes one item from each of `batch_size` equal ranges of priority."""
        mass = (np.arange(batch_size) + self.rng.random((batches, batch_size))) * (self.tree.total / batch_size)
        slots = self.tree.find(mass.ravel()).reshape(mass.shape)
        priorities = self.tree.values[slots]
        smallest = priorities.min(axis=1, keepdims=True) if self.per_batch else self.tree.smallest
        return slots, {"weight": ((smallest / priorities) ** beta).astype(np.float32)}

    def update_priorities(self, ids: np.ndarray, errors: np.ndarray) -> None:
        """Set priorities from new TD errors. Skip items that have been overwritten since they were sampled."""
        present = ids >= self.added - self.capacity
        ids, errors = ids[present], errors[present]
        priorities = (np.abs(errors, dtype=np.float64) + self.epsilon) ** self.alpha
        priorities = np.where(np.isfinite(errors), priorities, self.top_priority)
        self.top_priority = float(priorities.max(initial=self.top_priority))
        self.tree.update(ids % self.capacity, priorities)

    def get_state(self) -> State:
        return {**super().get_state(), "priorities": self.tree.values[: len(self)]}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.tree = SumTree(self.capacity)
        self.tree.update_span(0, len(self), state["priorities"])
