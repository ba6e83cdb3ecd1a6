"""Distributions over actions."""

from __future__ import annotations

import math
from typing import NamedTuple

from graphrl.backend import tf
from graphrl.graph import context

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Draw(NamedTuple):
    mode: tf.Tensor  # [B, D]
    action: tf.Tensor  # [B, D]
    log_prob: tf.Tensor  # [B], of `action`


def tanh_gaussian(mean: tf.Tensor, log_std: tf.Tensor) -> Draw:
    """A reparameterized draw of tanh(u), with u ~ N(mean, std)."""
    noise = context.normal(tf.shape(mean))
    u = mean + tf.exp(log_std) * noise
    # log(1 - tanh(u)^2), in a form that stays finite where tanh(u) rounds to 1.
    log_slope = 2 * (math.log(2) - u - tf.nn.softplus(-2 * u))
    log_prob = tf.reduce_sum(-0.5 * tf.square(noise) - log_std - _LOG_SQRT_2PI - log_slope, axis=1)
    return Draw(tf.tanh(mean), tf.tanh(u), log_prob)
