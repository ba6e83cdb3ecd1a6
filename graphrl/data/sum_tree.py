"""A sum tree whose operations take whole batches."""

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
        top = -(-capacity // FAN_OUT**depth)
        self._sums = [np.zeros(top * FAN_OUT**level) for level in range(depth + 1)]
        self._least = [np.full(len(level), np.inf) for level in self._sums]
        self.values = self._sums[-1][:capacity]

    @property
    def total(self) -> float:
        return float(self._sums[0].sum())

    @property
    def smallest(self) -> float:
        return float(self._least[0].min())

    def update(self, slots: np.ndarray, values: np.ndarray) -> None:
        """Set the slots' values. Of two entries for one slot, the later one stands."""
        self.values[slots] = values
        values = self.values[slots]
        self._least[-1][slots] = np.where(values > 0, values, np.inf)
        for level in range(len(self._sums) - 1, 0, -1):
            slots = slots // FAN_OUT
            self._sums[level - 1][slots] = _children(self._sums[level], slots).sum(axis=1)
            self._least[level - 1][slots] = _children(self._least[level], slots).min(axis=1)

    def update_span(self, start: int, stop: int, values: np.ndarray | float) -> None:
        """As `update`, for neighbouring slots, whose few parents are recomputed only once."""
        self.values[start:stop] = values
        self._least[-1][start:stop] = np.where(self.values[start:stop] > 0, values, np.inf)
        for level in range(len(self._sums) - 1, 0, -1):
            start, stop = start // FAN_OUT, -(-stop // FAN_OUT)
            self._sums[level - 1][start:stop] = self._sums[level].reshape(-1, FAN_OUT)[start:stop].sum(axis=1)
            self._least[level - 1][start:stop] = self._least[level].reshape(-1, FAN_OUT)[start:stop].min(axis=1)

    def find(self, mass: np.ndarray) -> np.ndarray:
        """The slot at which the running sum first exceeds each mass. It is never an empty one."""
        ends = self._sums[0].cumsum()
        mass = _inside(mass, ends[-1])
        slots = ends.searchsorted(mass, side="right")
        mass = mass - np.where(slots > 0, ends[slots - 1], 0)
        rows = np.arange(len(mass))
        for level in self._sums[1:]:
            ends = _children(level, slots).cumsum(axis=1)
            mass = _inside(mass, ends[:, -1])
            child = (ends > mass[:, None]).argmax(axis=1)
            mass = mass - np.where(child > 0, ends[rows, child - 1], 0)
            slots = slots * FAN_OUT + child
        return slots


def _children(level: np.ndarray, parents: np.ndarray) -> np.ndarray:
    return level.reshape(-1, FAN_OUT).take(parents, axis=0)


def _inside(mass: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Rounding can carry a mass to a node's very end, where the empty slots lie."""
    return np.minimum(mass, total * (1 - 2**-52))
