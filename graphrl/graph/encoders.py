"""Encoders: from one part of an observation to [B, F] features."""

from __future__ import annotations

import math
from collections.abc import Sequence

from graphrl import sources
from graphrl.backend import tf
from graphrl.config.settings import Settings
from graphrl.errors import InputError
from graphrl.graph import layers
from graphrl.graph.initializers import HIDDEN_GAIN
from graphrl.graph.observations import channels_last
from graphrl.specs import ObsPart, image_layout

NATURE_SIDE = 64  # From this size on, `auto` picks the Nature CNN.
NATURE_SMALLEST_SIDE = 36


def choose(parts: Sequence[ObsPart], settings: Settings) -> dict[str, str]:
    """Each part's encoder. Needs no TensorFlow, so that a wrong choice is refused at once."""
    keys = [part.key for part in parts if part.path]
    if unknown := set(settings.encoders) - set(keys):
        have = f"Its keys are {', '.join(keys)}." if keys else "It has none: set encoder instead."
        raise InputError(f"encoders names {unknown.pop()!r}, which is no key of the observation. {have}")
    return {part.name: _checked(part, str(settings.encoders.get(part.key, settings.encoder))) for part in parts}


def _checked(part: ObsPart, name: str) -> str:
    layout = None if part.kind == "category" else image_layout(part.shape)
    side = min(part.shape[layout.index(axis)] for axis in "HW") if layout else 0
    if name == "auto":
        return "flat" if part.kind != "image" else "nature_cnn" if side >= NATURE_SIDE else "small_cnn"
    needs = {
        "flat": (True, ""),
        "small_cnn": (side > 0, "an image"),
        "nature_cnn": (side >= NATURE_SMALLEST_SIDE, f"an image of at least {NATURE_SMALLEST_SIDE} pixels a side"),
        "conv1d": (part.kind == "real" and len(part.shape) == 2, "a Box of the shape (time, channels)"),
    }
    if name not in needs:
        if ":" not in name or not callable(sources.load(name)):
            raise InputError(f"There is no encoder {name!r}. Use auto, {', '.join(needs)} or FILE.py:function.")
    elif not needs[name][0]:
        raise InputError(
            f"The encoder {name} needs {needs[name][1]}, but {part.name} has the shape {part.shape}. "
            "Pick another, or give each key of a Dict its own with encoders."
        )
    return name


def encode(name: str, x: tf.Tensor, part: ObsPart, settings: Settings) -> tf.Tensor:
    if name == "flat":
        return _flatten(x)
    if name == "conv1d":
        return _convolutions(x[:, None], [(32, (1, 5), 2), (64, (1, 3), 2)], "SAME", 128, settings)
    if name in ("nature_cnn", "small_cnn"):
        x = x if part.kind == "image" else channels_last(x)
        if name == "nature_cnn":  # Mnih et al., 2015
            return _convolutions(x, [(32, (8, 8), 4), (64, (4, 4), 2), (64, (3, 3), 1)], "VALID", 512, settings)
        stride = max(1, min(x.shape[1:3]) // 12)  # Leaves about 12 rows, whatever the frame's size.
        side = max(3, 2 * stride)
        return _convolutions(x, [(16, (side, side), stride), (32, (3, 3), 2)], "SAME", 128, settings)
    return _flatten(sources.load(name)(x))


def _convolutions(
    x: tf.Tensor, stack: Sequence[tuple[int, tuple[int, int], int]], padding: str, size: int, settings: Settings
) -> tf.Tensor:
    for i, (filters, window, stride) in enumerate(stack):
        x = tf.nn.relu(
            layers.conv2d(f"conv_{i}", x, filters, window, stride, padding, initializer=settings.initializer)
        )
    return tf.nn.relu(layers.dense("dense", _flatten(x), size, initializer=settings.initializer, gain=HIDDEN_GAIN))


def _flatten(x: tf.Tensor) -> tf.Tensor:
    return x if x.shape.rank == 2 else tf.reshape(x, [-1, math.prod(x.shape[1:])])
