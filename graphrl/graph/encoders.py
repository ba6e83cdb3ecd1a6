"""Encoders, which turn one part of an observation into [B, F] features."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from graphrl.config.settings import AgentSettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.specs import Arrays, ObsPart, image_layout
from graphrl.graph import layers
from graphrl.graph.initializers import HIDDEN_GAIN
from graphrl.graph.observations import channels_last
from graphrl.user_code import references

NATURE_AUTO_SIDE = 64  # `auto` picks the Nature CNN for images with at least this many pixels per side.
NATURE_MIN_SIDE = 36
NATURE_CONVOLUTIONS = ((32, (8, 8), 4), (64, (4, 4), 2), (64, (3, 3), 1))  # Mnih et al., 2015
_TRAINING_ARGUMENTS = ("training", "is_training", "is_train", "train", "phase_train", "phase")


class Encoder:
    """Encodes one leaf of the observation in two stages, a frozen and a trained one. `shape` is the leaf's shape.

    The constructor runs before TensorFlow loads. Raise an `InputError` there to reject a leaf.
    """

    def __init__(self, settings: AgentSettings, shape: tuple[int, ...]) -> None:
        self.settings, self.shape = settings, shape

    def frozen(self, x: tf.Tensor) -> Any:
        """Build the first stage, which all networks share and no loss trains. It may return a tuple or a dict."""
        return x

    def frozen_weights(self) -> Arrays:
        """Return the frozen stage's weights, by name within its scope. It is called only when a run starts."""
        return {}

    def __call__(self, x: Any) -> tf.Tensor:
        """Build the second stage, which each network trains. It may take `training`; its result is flattened."""
        return x


class _FunctionEncoder(Encoder):
    def __init__(self, settings: AgentSettings, shape: tuple[int, ...], function: Callable[[Any], Any]) -> None:
        super().__init__(settings, shape)
        self.function = function

    def __call__(self, x: tf.Tensor, **options: bool) -> tf.Tensor:
        return self.function(x, **options)


def training_argument(encoder: Encoder) -> str | None:
    """Return the name of the encoder's `training` argument, or None if it has none."""
    parameters = inspect.signature(encoder.function if isinstance(encoder, _FunctionEncoder) else encoder).parameters
    return next((name for name in _TRAINING_ARGUMENTS if name in parameters), None)


def is_user_defined(encoder: Encoder) -> bool:
    return isinstance(encoder, _FunctionEncoder) or not references.is_built_in(type(encoder))


class _BuiltInCNN(Encoder):
    def __init__(self, settings: AgentSettings, part: ObsPart, name: str) -> None:
        super().__init__(settings, part.shape)
        layout = None if part.kind == "category" else image_layout(part.shape)
        side = min(part.shape[layout.index(axis)] for axis in "HW") if layout else 0
        if name == "auto":
            name = "nature_cnn" if side >= NATURE_AUTO_SIDE else "small_cnn"
        needs = {
            "small_cnn": (side > 0, "an image"),
            "nature_cnn": (side >= NATURE_MIN_SIDE, f"an image of at least {NATURE_MIN_SIDE} pixels a side"),
            "dopamine_cnn": (side > 0, "an image"),
            "conv1d": (part.kind == "real" and len(part.shape) == 2, "a Box of the shape (time, channels)"),
        }
        if name not in needs:
            raise InputError(f"There is no encoder {name!r}. Use auto, flat, none, {', '.join(needs)} or FILE.py:Name.")
        is_met, need = needs[name]
        if not is_met:
            raise InputError(
                f"The encoder {name} needs {need}, but {part.name} has the shape {part.shape}. "
                "Choose another encoder, or set encoders to choose one per key of a Dict observation."
            )
        self._name, self._is_image = name, part.kind == "image"

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        if self._name == "conv1d":
            return convolutions(x[:, None], [(32, (1, 5), 2), (64, (1, 3), 2)], "SAME", 128, self.settings)
        x = x if self._is_image else channels_last(x)
        if self._name == "nature_cnn":
            return convolutions(x, NATURE_CONVOLUTIONS, "VALID", 512, self.settings)
        if self._name == "dopamine_cnn":  # The dense layer is left to the algorithm, since IQN's embedding precedes it.
            return convolutions(x, NATURE_CONVOLUTIONS, "SAME", 0, self.settings)
        stride = max(1, min(x.shape[1:3]) // 12)  # Leaves about 12 rows, whatever the frame's size.
        side = max(3, 2 * stride)
        return convolutions(x, [(16, (side, side), stride), (32, (3, 3), 2)], "SAME", 128, self.settings)


def choose(
    parts: Sequence[ObsPart], settings: AgentSettings, image_encoder: type[Encoder] | None = None
) -> dict[str, Encoder]:
    """Return an encoder for each part that the networks read. `image_encoder` replaces the CNN that `auto` would pick.

    This does not load TensorFlow, so that a wrong choice is reported at once.
    """
    keys = [part.key for part in parts if part.path]
    if unknown := set(settings.encoders) - set(keys):
        hint = f"Its keys are {', '.join(keys)}." if keys else "It has no keys, so set encoder instead."
        raise InputError(f"encoders names {unknown.pop()!r}, which is not a key of the observation. {hint}")
    by_part = {}
    for part in parts:
        name = str(settings.encoders.get(part.key, "flat" if part.kind == "mask" else settings.encoder))
        if name.lower() == "none" or not part.is_observed:
            continue
        if name == "flat" or (name == "auto" and part.kind != "image"):
            encoder = Encoder(settings, part.shape)
        elif name == "auto" and image_encoder:
            encoder = image_encoder(settings, part.shape)
        elif ":" in name and callable(found := references.load(name)):
            is_class = isinstance(found, type) and issubclass(found, Encoder)
            encoder = found(settings, part.shape) if is_class else _FunctionEncoder(settings, part.shape, found)
        else:
            encoder = _BuiltInCNN(settings, part, name)
        by_part[part.name] = encoder
    if not by_part:
        raise InputError("The encoder none leaves out the whole observation. Give at least one key another encoder.")
    return by_part


def convolutions(
    x: tf.Tensor, stack: Sequence[tuple[int, tuple[int, int], int]], padding: str, size: int, settings: AgentSettings
) -> tf.Tensor:
    """Build a convolution for each (filters, window, stride) in `stack`, and then a dense layer of `size`, if not 0."""
    for i, (filters, window, stride) in enumerate(stack):
        x = layers.conv2d(f"conv_{i}", x, filters, window, stride, padding, initializer=settings.initializer)
        x = tf.nn.relu(x)
    if not size:
        return x
    return tf.nn.relu(layers.dense("dense", flatten(x), size, initializer=settings.initializer, gain=HIDDEN_GAIN))


def flatten(x: tf.Tensor) -> tf.Tensor:
    return x if x.shape.rank == 2 else tf.reshape(x, [-1, math.prod(x.shape[1:])])
