"""Encoders: from one part of an observation to [B, F] features."""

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

NATURE_SIDE = 64  # From this size on, `auto` picks the Nature CNN.
NATURE_SMALLEST_SIDE = 36
_TRAINING_NAMES = ("training", "is_training", "is_train", "train", "phase_train", "phase")


class Encoder:
    """Reads one leaf of the observation, of the `shape` that the environment gives, in two stages.

    The constructor runs before TensorFlow loads. It is the place to refuse a leaf with an `InputError`.
    """

    def __init__(self, settings: AgentSettings, shape: tuple[int, ...]) -> None:
        self.settings, self.shape = settings, shape

    def frozen(self, x: tf.Tensor) -> Any:
        """The first stage, which all networks share and no loss trains. It may return a tuple or dict of tensors."""
        return x

    def frozen_weights(self) -> Arrays:
        """The values of that stage's variables, by their names within it. Asked for only when a run begins."""
        return {}

    def __call__(self, x: Any) -> tf.Tensor:
        """The second stage, of which each network trains its own. Its result is flattened. It may take `training`."""
        return x


class Flat(Encoder):
    pass


class _Function(Encoder):
    def __init__(self, settings: AgentSettings, shape: tuple[int, ...], function: Callable[[Any], Any]) -> None:
        super().__init__(settings, shape)
        self.function = function

    def __call__(self, x: tf.Tensor, **options: bool) -> tf.Tensor:
        return self.function(x, **options)


def training_argument(encoder: Encoder) -> str | None:
    """The name under which it takes `training`, if it does."""
    parameters = inspect.signature(encoder.function if isinstance(encoder, _Function) else encoder).parameters
    return next((name for name in _TRAINING_NAMES if name in parameters), None)


def is_users(encoder: Encoder) -> bool:
    return isinstance(encoder, _Function) or not type(encoder).__module__.startswith("graphrl.")


class _Convolutions(Encoder):
    def __init__(self, settings: AgentSettings, part: ObsPart, name: str) -> None:
        super().__init__(settings, part.shape)
        self._name, self._is_image = name, part.kind == "image"

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        if self._name == "conv1d":
            return convolutions(x[:, None], [(32, (1, 5), 2), (64, (1, 3), 2)], "SAME", 128, self.settings)
        x = x if self._is_image else channels_last(x)
        if self._name == "nature_cnn":  # Mnih et al., 2015
            return convolutions(x, [(32, (8, 8), 4), (64, (4, 4), 2), (64, (3, 3), 1)], "VALID", 512, self.settings)
        stride = max(1, min(x.shape[1:3]) // 12)  # Leaves about 12 rows, whatever the frame's size.
        side = max(3, 2 * stride)
        return convolutions(x, [(16, (side, side), stride), (32, (3, 3), 2)], "SAME", 128, self.settings)


def choose(
    parts: Sequence[ObsPart], settings: AgentSettings, for_images: type[Encoder] | None = None
) -> dict[str, Encoder]:
    """Each part's encoder. `for_images` replaces the CNN that `auto` would pick.

    It needs no TensorFlow, so that a wrong choice is refused at once.
    """
    keys = [part.key for part in parts if part.path]
    if unknown := set(settings.encoders) - set(keys):
        have = f"Its keys are {', '.join(keys)}." if keys else "It has none: set encoder instead."
        raise InputError(f"encoders names {unknown.pop()!r}, which is no key of the observation. {have}")
    chosen = {}
    for part in parts:
        name = str(settings.encoders.get(part.key, settings.encoder))
        if name == "auto" and part.kind == "image" and for_images:
            chosen[part.name] = for_images(settings, part.shape)
        else:
            chosen[part.name] = _make(_automatic(part) if name == "auto" else name, part, settings)
    return chosen


def _side(part: ObsPart) -> int:
    """An image's shorter side, or 0 for a part that cannot be read as one."""
    layout = None if part.kind == "category" else image_layout(part.shape)
    return min(part.shape[layout.index(axis)] for axis in "HW") if layout else 0


def _automatic(part: ObsPart) -> str:
    if part.kind != "image":
        return "flat"
    return "nature_cnn" if _side(part) >= NATURE_SIDE else "small_cnn"


def _make(name: str, part: ObsPart, settings: AgentSettings) -> Encoder:
    if name == "flat":
        return Flat(settings, part.shape)
    needs = {
        "small_cnn": (_side(part) > 0, "an image"),
        "nature_cnn": (
            _side(part) >= NATURE_SMALLEST_SIDE,
            f"an image of at least {NATURE_SMALLEST_SIDE} pixels a side",
        ),
        "conv1d": (part.kind == "real" and len(part.shape) == 2, "a Box of the shape (time, channels)"),
    }
    if name not in needs:
        if ":" not in name or not callable(found := references.load(name)):
            raise InputError(f"There is no encoder {name!r}. Use auto, flat, {', '.join(needs)} or FILE.py:Name.")
        is_class = isinstance(found, type) and issubclass(found, Encoder)
        return found(settings, part.shape) if is_class else _Function(settings, part.shape, found)
    if not needs[name][0]:
        raise InputError(
            f"The encoder {name} needs {needs[name][1]}, but {part.name} has the shape {part.shape}. "
            "Pick another, or give each key of a Dict its own with encoders."
        )
    return _Convolutions(settings, part, name)


def convolutions(
    x: tf.Tensor, stack: Sequence[tuple[int, tuple[int, int], int]], padding: str, size: int, settings: AgentSettings
) -> tf.Tensor:
    """Layers of (filters, window, stride), and then a dense one of `size`."""
    for i, (filters, window, stride) in enumerate(stack):
        x = tf.nn.relu(
            layers.conv2d(f"conv_{i}", x, filters, window, stride, padding, initializer=settings.initializer)
        )
    return tf.nn.relu(layers.dense("dense", flatten(x), size, initializer=settings.initializer, gain=HIDDEN_GAIN))


def flatten(x: tf.Tensor) -> tf.Tensor:
    return x if x.shape.rank == 2 else tf.reshape(x, [-1, math.prod(x.shape[1:])])
