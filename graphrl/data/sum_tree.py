"""A sum tree whose operations take whole batches."""

import math

import numpy as np

FAN_OUT = 16  # A level costs a few NumPy calls whatever its width, so the tree is wide and shallow.
TOP_SIZE = 4096


class SumTree:
    """Non-negative values, with their total, their smallest positive one, and a search by cumulative mass.

    A node is always recomputed from its children, never adjusted, so rounding errors do not build up and the
    whole tree follows from its leaves.
    """

    def __init__(self, capacity: int, top_size: int = TOP_SIZE) -> None:
        depth = 0
        while capacity > top_size * FAN_OUT**depth:
            depth += 1
        top = math.ceil(capacity / FAN_OUT**depth)
        self._sums = [np.zeros(top * FAN_OUT**level) for level in range(depth + 1)]
        self._minimums = [np.full(len(level), np.inf) for level in self._sums]
        self.values = self._sums[-1][:capacity]

    @property
    def total(self) -> float:
        return float(self._sums[0].sum())

    @property
    def smallest(self) -> float:
        return float(self._minimums[0].min())

    def update(self, slots: np.ndarray, values: np.ndarray) -> None:
        """Set the slots' values. Of two entries for one slot, the later one wins."""
        self.values[slots] = values
        values = self.values[slots]
        self._minimums[-1][slots] = np.where(values > 0, values, np.inf)
        for level in range(len(self._sums) - 1, 0, -1):
            slots = slots // FAN_OUT
            self._sums[level - 1][slots] = _children(self._sums[level], slots).sum(axis=1)
            self._minimums[level - 1][slots] = _children(self._minimums[level], slots).min(axis=1)

    def update_span(self, start: int, stop: int, values: np.ndarray | float) -> None:
        """Like `update`, but faster for a range of slots, because each parent is recomputed only once."""
        self.values[start:stop] = values
        self._minimums[-1][start:stop] = np.where(self.values[start:stop] > 0, values, np.inf)
        for level in range(len(self._sums) - 1, 0, -1):
            start, stop = start // FAN_OUT, -(-stop // FAN_OUT)
            self._sums[level - 1][start:stop] = self._sums[level].reshape(-1, FAN_OUT)[start:stop].sum(axis=1)
            self._minimums[level - 1][start:stop] = self._minimums[level].reshape(-1, FAN_OUT)[start:stop].min(axis=1)

    def find(self, mass: np.ndarray) -> np.ndarray:
        """Return the slot at which the running sum first exceeds each mass. Its value is never 0."""
        ends = self._sums[0].cumsum()
        mass = _clip_mass(mass, ends[-1])
        slots = ends.searchsorted(mass, side="right")
        mass = mass - np.where(slots > 0, ends[slots - 1], 0)
        rows = np.arange(len(mass))
        for level in self._sums[1:]:
            ends = _children(level, slots).cumsum(axis=1)
            mass = _clip_mass(mass, ends[:, -1])
            child = (ends > mass[:, None]).argmax(axis=1)
            mass = mass - np.where(child > 0, ends[rows, child - 1], 0)
            slots = slots * FAN_OUT + child
        return slots


def _children(level: np.ndarray, parents: np.ndarray) -> np.ndarray:
    return level.reshape(-1, FAN_OUT).take(parents, axis=0)


def _clip_mass(mass: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Keep a mass below the total. Rounding could carry it to a node's end, where the empty slots are."""
    return np.minimum(mass, total * (1 - 2**-52))
