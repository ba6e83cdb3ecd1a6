"""Observation preprocessing. It is part of the graph, so exports and workers include it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from graphrl.core.backend import tf
from graphrl.core.specs import NORMALIZED_LIMIT, ObsPart, image_axes, safe_name
from graphrl.graph.variables import scope, variable

Obs = dict[str, "tf.Tensor"]  # Float parts, by name. Images are [B, H, W, C] in [0, 1], and categories one-hot.


class Leaves(dict[str, Any]):
    """The `Obs` that an algorithm receives. A Dict's leaf `obs.KEY` is also found as `KEY`."""

    def __missing__(self, key: str) -> Any:
        if f"obs.{key}" not in self:
            raise KeyError(f"The observation has no leaf {key!r}. Its leaves are {', '.join(self)}.")
        return self[f"obs.{key}"]


def normalizer_scope(name: str) -> str:
    return safe_name(f"main/normalizer/{name}")


def normalizer_variables(name: str, shape: Sequence[int]) -> tuple[tf.Variable, tf.Variable]:
    """Return the running mean and std, which the host updates. They are under `main`, so workers get them too."""
    with scope(normalizer_scope(name)):
        return variable("mean", shape, 0.0, trainable=False), variable("std", shape, 1.0, trainable=False)


def prepare(x: tf.Tensor, part: ObsPart, normalize: bool = False, limit: float | None = None) -> tf.Tensor:
    """Convert a batch of one raw part to a network's input. `normalize` and `limit` apply only to real values."""
    if part.kind == "category":
        indices = tf.reshape(x, [-1, len(part.sizes)]) - part.starts
        entries = tf.unstack(tf.cast(indices, tf.int32), axis=1)  # TFLite cannot unstack int64.
        return tf.concat([tf.one_hot(entry, size) for entry, size in zip(entries, part.sizes, strict=True)], axis=1)
    if x.shape.rank != 1 + len(part.shape):
        x = tf.reshape(x, [-1, *part.shape])
    if part.kind == "mask":
        return tf.cast(x, tf.float32)
    if part.kind == "image":
        return tf.cast(channels_last(x), tf.float32) * (1 / 255)
    if part.kind == "real" and normalize:
        mean, std = normalizer_variables(part.name, part.shape)
        x, limit = (x - mean) / std, limit or NORMALIZED_LIMIT
    return tf.clip_by_value(x, -limit, limit) if part.kind == "real" and limit else x


def channels_last(images: tf.Tensor) -> tf.Tensor:
    """Convert a batch of images in any layout to [B, H, W, C]. Stacked frames become channels."""
    order = image_axes(tuple(images.shape[1:]))
    if order != sorted(order):
        images = tf.transpose(images, order)
    return tf.reshape(images, [-1, *images.shape[1:3], math.prod(images.shape[3:])])
