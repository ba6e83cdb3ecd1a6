"""Weight initializers. A kernel's last axis is its outputs, and all other axes are its inputs."""

from __future__ import annotations

import math

from graphrl.core.backend import tf
from graphrl.graph.context import Key
from graphrl.graph.variables import Init

HIDDEN_GAIN = math.sqrt(2)


def uniform(limit: float) -> Init:
    return lambda shape, key: key.centred(shape, limit)


def orthogonal(gain: float) -> Init:
    def init(shape: list[int], key: Key) -> tf.Tensor:
        rows, columns = math.prod(shape[:-1]), shape[-1]
        q, r = tf.linalg.qr(key.normal([max(rows, columns), min(rows, columns)]))
        q *= tf.sign(tf.linalg.diag_part(r))  # Without this the draw is not uniform over orthogonal matrices.
        return gain * tf.reshape(q if rows >= columns else tf.transpose(q), shape)

    return init


def kernel_and_bias(name: str, fan_in: int, fan_out: int, gain: float) -> tuple[Init, Init | float]:
    """Return the kernel and bias initializers called `name`. `gain` scales the orthogonal and uniform ones."""
    if name == "uniform":
        return uniform(gain), 0.0
    if name == "fan_in":
        return uniform(fan_in**-0.5), uniform(fan_in**-0.5)
    if name == "orthogonal":
        return orthogonal(gain), 0.0
    if name == "dopamine":  # Its distributional networks: variance scaling by fan in, with a factor of 1 / sqrt(3).
        return uniform(math.sqrt(math.sqrt(3) / fan_in)), 0.0
    return uniform(math.sqrt(6 / {"xavier": fan_in + fan_out, "kaiming": fan_in}[name])), 0.0
