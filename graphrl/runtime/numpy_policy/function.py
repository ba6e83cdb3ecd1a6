"""A policy function that runs in NumPy where it can, and otherwise in the session."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphrl.core.specs import Arrays
from graphrl.graph.objective import Tensors
from graphrl.runtime.model import Model
from graphrl.runtime.numpy_policy.kernels import UnsupportedGraphError
from graphrl.runtime.numpy_policy.program import Program

MAX_NUMPY_ROWS = 64  # Larger batches always run in the session.


class PolicyFunction:
    """Chooses between NumPy and the session by the graph and the batch size alone, so the choice is reproducible."""

    def __init__(self, model: Model[Any], feeds: Tensors, fetches: Tensors, *, allow_numpy: bool) -> None:
        self.feeds, self.fetches, self._model, self._allow_numpy = dict(feeds), dict(fetches), model, allow_numpy
        self.in_session = model.function(feeds, fetches, writes=model.algorithm.has_users_code)
        self._first_feed = next(iter(feeds))
        self._by_rows: dict[int, Callable[[Arrays], Arrays]] = {}

    def __call__(self, inputs: Arrays) -> Arrays:
        rows = len(inputs[self._first_feed])
        return (self._by_rows.get(rows) or self.for_rows(rows))(inputs)

    def for_rows(self, rows: int) -> Callable[[Arrays], Arrays]:
        """Return the implementation for this batch size. The model must have started."""
        if not (self._allow_numpy and 0 < rows <= MAX_NUMPY_ROWS):
            return self.in_session
        if rows not in self._by_rows:
            try:
                self._by_rows[rows] = Program(self._model, self.feeds, self.fetches, rows)
            except UnsupportedGraphError:
                self._by_rows[rows] = self.in_session
        return self._by_rows[rows]

    def uses_numpy(self, rows: int) -> bool:
        return self.for_rows(rows) is not self.in_session
