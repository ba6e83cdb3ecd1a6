"""Building blocks of losses. They return one value per sample, so that prioritized replay can weight and rank them."""

from __future__ import annotations

from collections.abc import Callable

from graphrl.core.backend import tf

SQUASH_SLOPE = 1e-3


def td_error(
    q: tf.Tensor,
    reward: tf.Tensor,
    discount: tf.Tensor,
    next_value: tf.Tensor,
    transform: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> tf.Tensor:
    """Return reward + discount * next_value - q. Only `q` receives a gradient.

    Args:
        q: The estimate, [B], or [C, B] for C critics.
        reward: The summed reward, [B].
        discount: gamma^n, or 0 after termination, [B].
        next_value: The value to bootstrap from, [B].
        transform: A function that is applied to the target.
    """
    for column in (reward, discount, next_value):
        column.shape.assert_has_rank(1)  # [B, 1] would silently broadcast the error to [B, B].
    q.shape[-1:].assert_is_compatible_with(reward.shape)
    target = reward + discount * next_value
    return tf.stop_gradient(transform(target) if transform else target) - q


def regression(error: tf.Tensor, huber_delta: float | None) -> tf.Tensor:
    """Return half the squared error, or the Huber loss.

    Args:
        error: A tensor of any shape, which the result keeps.
        huber_delta: The size of error beyond which the loss is linear. None keeps it squared.
    """
    if huber_delta is None:
        return 0.5 * tf.square(error)
    inner = tf.stop_gradient(tf.clip_by_value(error, -huber_delta, huber_delta))
    return inner * (error - 0.5 * inner)


def quantile_midpoints(count: int) -> tf.Tensor:
    """Return the fractions (i + 1/2) / count of evenly spaced quantiles, [1, count].

    Args:
        count: The number of quantiles.
    """
    return tf.constant([[(i + 0.5) / count for i in range(count)]])


def quantile_regression(
    quantiles: tf.Tensor, targets: tf.Tensor, tau: tf.Tensor, huber_delta: float | None = 1
) -> tf.Tensor:
    """Return the quantile Huber loss, [B]: its sum over the quantiles of its mean over the targets.

    Args:
        quantiles: The estimates, [B, N]. Only they receive a gradient.
        targets: Samples of the return, [B, M].
        tau: The estimates' fractions, [B, N] or [1, N].
        huber_delta: The size of error below which the loss is squared. None uses the absolute error throughout.
    """
    error = tf.stop_gradient(targets)[:, None, :] - quantiles[:, :, None]
    size = tf.abs(error) if huber_delta is None else regression(error, huber_delta) / huber_delta
    weight = tf.abs(tau[:, :, None] - tf.cast(error < 0, tf.float32))
    return tf.reduce_sum(tf.reduce_mean(weight * size, axis=2), axis=1)


def squash(x: tf.Tensor) -> tf.Tensor:
    """Rescale values: h(x) = sign(x) (sqrt(|x| + 1) - 1) + 0.001 x  (Pohlen et al., 2018, arXiv:1805.11593)."""
    return x / (tf.sqrt(tf.abs(x) + 1) + 1) + SQUASH_SLOPE * x


def unsquash(y: tf.Tensor) -> tf.Tensor:
    """Invert `squash`, without the subtractions that make the usual formula lose precision in float32."""
    linear = 1 + 2 * SQUASH_SLOPE
    root = 2 * tf.abs(y) / (linear + tf.sqrt(linear**2 + 4 * SQUASH_SLOPE * tf.abs(y)))  # sqrt(|x| + 1) - 1
    return tf.sign(y) * root * (root + 2)
