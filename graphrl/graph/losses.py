"""Pieces of losses. They return one value per sample, so that replay can weight and rank them."""

from __future__ import annotations

from graphrl.backend import tf


def td_error(q: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor, next_value: tf.Tensor) -> tf.Tensor:
    """reward + discount * next_value - q, in which only `q` receives a gradient.

    `q` is [B], or [C, B] for C critics; the others are [B]. `discount` is gamma^n, or 0 after termination.
    """
    for column in (reward, discount, next_value):
        column.shape.assert_has_rank(1)  # [B, 1] would silently broadcast the error to [B, B].
    q.shape[-1:].assert_is_compatible_with(reward.shape)
    return tf.stop_gradient(reward + discount * next_value) - q


def regression(error: tf.Tensor, huber_delta: float | None) -> tf.Tensor:
    """error^2 / 2, which with a `huber_delta` goes on in a straight line beyond that size."""
    if huber_delta is None:
        return 0.5 * tf.square(error)
    inner = tf.stop_gradient(tf.clip_by_value(error, -huber_delta, huber_delta))
    return inner * (error - 0.5 * inner)
