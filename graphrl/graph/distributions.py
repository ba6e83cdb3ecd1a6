"""Distributions over actions."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from graphrl.core.backend import tf
from graphrl.core.specs import MASK, ActionSpec
from graphrl.graph import context
from graphrl.graph.observations import Obs

FORBIDDEN = -1e30  # The logit or Q-value of a masked action. It is finite, because 0 * infinity would be NaN.
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class SquashedSample(NamedTuple):
    mode: tf.Tensor  # [B, D]
    action: tf.Tensor  # [B, D]
    log_prob: tf.Tensor  # [B], of `action`


def tanh_gaussian(mean: tf.Tensor, log_std: tf.Tensor, epsilon: float = 0) -> SquashedSample:
    """Return a reparameterized sample of tanh(u), u ~ N(mean, std), with its `mode`, `action` and `log_prob`.

    Args:
        mean: The mean of u, [B, D].
        log_std: The log standard deviation of u.
        epsilon: Added to 1 - tanh(u)^2 in the log-probability, as Stable-Baselines does. 0 is exact.
    """
    return squash(mean, log_std, context.normal(tf.shape(mean)), epsilon)


def squash(mean: tf.Tensor, log_std: tf.Tensor, noise: tf.Tensor, epsilon: float) -> SquashedSample:
    """Return the sample of `tanh_gaussian` for the given standard normal `noise`, [B, D]."""
    u = mean + tf.exp(log_std) * noise
    log_slope = tf.log(1 - tf.square(tf.tanh(u)) + epsilon) if epsilon else _log_tanh_slope(u)
    log_prob = tf.reduce_sum(-0.5 * tf.square(noise) - log_std - _LOG_SQRT_2PI - log_slope, axis=1)
    return SquashedSample(tf.tanh(mean), tf.tanh(u), log_prob)


def _log_tanh_slope(u: tf.Tensor) -> tf.Tensor:
    """Return log(1 - tanh(u)^2), in a form that stays finite where tanh(u) rounds to 1."""
    return 2 * (math.log(2) - u - tf.nn.softplus(-2 * u))


class Gaussian:
    """A diagonal Gaussian: `mean` is [B, D], and `log_std` is [D] or [B, D]."""

    def __init__(self, mean: tf.Tensor, log_std: tf.Tensor) -> None:
        self._mean, self._log_std = mean, tf.convert_to_tensor(log_std)
        self._std = tf.exp(self._log_std)

    def mode(self) -> tf.Tensor:
        return self._mean

    def sample(self) -> tf.Tensor:
        return self._mean + self._std * context.normal(tf.shape(self._mean))

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(-0.5 * tf.square((action - self._mean) / self._std) - (self._log_std + _LOG_SQRT_2PI), 1)

    def entropy(self) -> tf.Tensor:
        """Return the entropy: [B], or a scalar if `log_std` does not depend on the state."""
        return tf.reduce_sum(self._log_std + (0.5 + _LOG_SQRT_2PI), axis=-1)

    def parameters(self) -> tf.Tensor:
        """Return the means and the log stds, [B, 2D]."""
        return tf.concat([self._mean, self._log_std + tf.zeros_like(self._mean)], axis=1)

    def kl(self, p: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
        """Return KL(p || q), [B], where `p` and `q` are results of `parameters`."""
        (mean_p, log_std_p), (mean_q, log_std_q) = tf.split(p, 2, axis=1), tf.split(q, 2, axis=1)
        log_ratio = log_std_p - log_std_q
        variance_term = tf.math.expm1(2 * log_ratio) + tf.square((mean_p - mean_q) * tf.exp(-log_std_q))
        return tf.reduce_sum(0.5 * variance_term - log_ratio, axis=1)


class Categoricals:
    """Independent categorical distributions, one per entry of a Discrete, MultiDiscrete or MultiBinary action."""

    def __init__(self, logits: tf.Tensor, spec: ActionSpec) -> None:
        self._scalar = spec.kind == "Discrete"
        self._log_probs = [tf.nn.log_softmax(part) for part in tf.split(logits, list(spec.choices), axis=1)]

    def _argmax(self, scores: list[tf.Tensor]) -> tf.Tensor:
        choices = [tf.argmax(score, axis=1, output_type=tf.int32) for score in scores]
        return choices[0] if self._scalar else tf.stack(choices, axis=1)

    def mode(self) -> tf.Tensor:
        return self._argmax(self._log_probs)

    def sample(self) -> tf.Tensor:
        """Sample with the Gumbel-max trick."""
        return self._argmax([part - tf.log(-tf.log(context.uniform(tf.shape(part)))) for part in self._log_probs])

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        entries = [action] if self._scalar else tf.unstack(action, axis=1)
        return functools.reduce(tf.add, map(select, self._log_probs, entries))

    def entropy(self) -> tf.Tensor:
        return functools.reduce(tf.add, [-tf.reduce_sum(tf.exp(part) * part, axis=1) for part in self._log_probs])

    def parameters(self) -> tf.Tensor:
        """Return the log-probabilities of all entries' choices, concatenated along axis 1."""
        return tf.concat(self._log_probs, axis=1)

    def kl(self, p: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
        """Return KL(p || q), [B], where `p` and `q` are results of `parameters`."""
        return tf.reduce_sum(tf.exp(p) * (p - q), axis=1)


def distribution_outputs(pi: Gaussian | Categoricals, action: tf.Tensor) -> dict[str, tf.Tensor]:
    """Return the distribution's parameters by name, and the `log_prob` of `action`."""
    if isinstance(pi, Categoricals):
        return {"probabilities": tf.exp(pi.parameters()), "log_prob": pi.log_prob(action)}
    mean, log_std = tf.split(pi.parameters(), 2, axis=1)
    return {"mean": mean, "std": tf.exp(log_std), "log_prob": pi.log_prob(action)}


def squashed_outputs(mean: tf.Tensor, log_std: tf.Tensor, action: tf.Tensor, scale: Any) -> dict[str, tf.Tensor]:
    """Return `distribution_outputs` for tanh(u), u ~ N(mean, std), with the density of `scale * action`."""
    u = tf.atanh(tf.clip_by_value(action, -1 + 1e-6, 1 - 1e-6))
    outputs = distribution_outputs(Gaussian(mean, log_std), u)
    return outputs | {"log_prob": outputs["log_prob"] - tf.reduce_sum(_log_tanh_slope(u) + tf.log(scale), axis=1)}


def masked(values: tf.Tensor, obs: Obs) -> tf.Tensor:
    """Return logits or Q-values with -1e30 for the actions that the mask forbids. Without a mask, nothing changes.

    Args:
        values: A value for each action, [B, A], or for each choice of each entry of a MultiDiscrete action.
        obs: The observation that the values belong to.
    """
    return tf.where_v2(obs[MASK] > 0, values, FORBIDDEN) if MASK in obs else values


def select(values: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """Return each row's value at its action. Unlike `tf.gather`, the gradient is dense, and deterministic on a GPU.

    Args:
        values: A value for each action, [..., A].
        action: The actions, as integers, [...].
    """
    return tf.reduce_sum(values * tf.one_hot(action, values.shape[-1]), axis=-1)
