"""Storing a pretrained encoder's frozen outputs in the replay, so that updates need not compute them again."""

from __future__ import annotations

import numpy as np

from graphrl.config import derived
from graphrl.config.training import ReplaySettings
from graphrl.core.specs import Arrays, Column, Columns
from graphrl.runtime.actor import Actor


class FrozenOutputs:
    """Replaces each image that a frozen encoder reads by that encoder's output, in `obs` and `next_obs` alike."""

    def __init__(self, actor: Actor, settings: ReplaySettings) -> None:
        encoders = actor.frozen if derived.stores_frozen_outputs(settings) else {}
        self._encoders = {prefix + name: f for name, f in encoders.items() for prefix in ("", "next_")}

    def columns(self, columns: Columns) -> Columns:
        shapes = {name: self._shape(name, column.shape) for name, column in columns.items() if name in self._encoders}
        return columns | {name: Column(shape) for name, shape in shapes.items()}

    def items(self, items: Arrays) -> Arrays:
        if not self._encoders:
            return items
        return items | {name: self._encode(name, images) for name, images in items.items() if name in self._encoders}

    def _shape(self, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the shape of encoded images. Leading axes, such as a sequence's time, are kept."""
        (image,), (output,) = self._encoders[name].feeds.values(), self._encoders[name].fetches.values()
        return *shape[: len(shape) - len(image.shape[1:])], *output.shape[1:]

    def _encode(self, name: str, images: np.ndarray) -> np.ndarray:
        encoder, shape = self._encoders[name], self._shape(name, images.shape)
        if not len(images):
            return np.empty(shape, np.float32)
        ((part, feed),) = encoder.feeds.items()
        return encoder({part: images.reshape(-1, *feed.shape[1:])})["output"].reshape(shape)
