"""Storing a pretrained encoder's frozen outputs in the replay, so that updates need not compute them again."""

from __future__ import annotations

import numpy as np

from graphrl.core.specs import Arrays, Column, Columns
from graphrl.runtime.function import Function


class FrozenOutputs:
    """`functions` has one for each image of the observation that is to be replaced. Without any, it changes nothing."""

    def __init__(self, functions: dict[str, Function]) -> None:
        self._functions = {prefix + name: f for name, f in functions.items() for prefix in ("", "next_")}

    def columns(self, columns: Columns) -> Columns:
        return columns | {name: Column(self._shape(name, columns[name].shape)) for name in self._among(columns)}

    def items(self, items: Arrays) -> Arrays:
        return items | {name: self._replace(name, items) for name in self._among(items)} if self._functions else items

    def _among(self, names: Columns | Arrays) -> list[str]:
        return [name for name in names if name in self._functions]

    def _shape(self, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The axes before a frame's own, such as a sequence's steps, stay."""
        (frames,), (output,) = self._functions[name].feeds.values(), self._functions[name].fetches.values()
        return *shape[: len(shape) - len(frames.shape[1:])], *output.shape[1:]

    def _replace(self, name: str, items: Arrays) -> np.ndarray:
        function, frames = self._functions[name], items[name]
        shape = self._shape(name, frames.shape)
        if not len(frames):
            return np.empty(shape, np.float32)
        ((part, feed),) = function.feeds.items()
        return function({part: frames.reshape(-1, *feed.shape[1:])})["output"].reshape(shape)
