"""A policy's function that runs in NumPy where it can, and otherwise in the session."""

from __future__ import annotations

from typing import Any

from graphrl.core.specs import Arrays
from graphrl.graph.objective import Tensors
from graphrl.runtime.model import Model
from graphrl.runtime.numpy_policy.kernels import UnknownOpError
from graphrl.runtime.numpy_policy.program import Program

MAX_ROWS = 64


class PolicyFunction:
    """Which of the two it takes follows from the graph and the number of rows alone."""

    def __init__(self, model: Model[Any], feeds: Tensors, fetches: Tensors, *, allowed: bool) -> None:
        self.feeds, self.fetches, self._model, self._allowed = dict(feeds), dict(fetches), model, allowed
        self.in_session = model.function(feeds, fetches, writes=model.algorithm.has_users_code)
        self._first_feed, self._ways = next(iter(feeds)), dict[int, Any]()

    def __call__(self, inputs: Arrays) -> Arrays:
        rows = len(inputs[self._first_feed])
        outputs: Arrays = (self._ways.get(rows) or self.for_rows(rows))(inputs)
        return outputs

    def for_rows(self, rows: int) -> Any:
        """Call it once the model has started."""
        if not (self._allowed and 0 < rows <= MAX_ROWS):
            return self.in_session
        if rows not in self._ways:
            try:
                self._ways[rows] = Program(self._model, self.feeds, self.fetches, rows)
            except UnknownOpError:
                self._ways[rows] = self.in_session
        return self._ways[rows]

    def uses_numpy(self, rows: int) -> bool:
        return self.for_rows(rows) is not self.in_session
