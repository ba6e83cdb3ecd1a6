"""Categorical return distributions on evenly spaced atoms (Bellemare et al., 2017, arXiv:1707.06887)."""

from __future__ import annotations

from dataclasses import dataclass

from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.graph import context

MAX_CLIPPED_MASS = 0.2


@dataclass(frozen=True)
class Support:
    """The atoms of a return distribution. Probabilities have the atoms as their last axis."""

    v_min: float
    v_max: float
    num_atoms: int

    def __post_init__(self) -> None:
        if self.v_min >= self.v_max:
            raise InputError(f"v_min={self.v_min:g} is not below v_max={self.v_max:g}. Change one of them.")

    def atoms(self) -> tf.Tensor:
        width, gaps = self.v_max - self.v_min, self.num_atoms - 1
        return tf.constant([self.v_min + width * i / gaps for i in range(self.num_atoms)])

    def mean(self, probs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(probs * self.atoms(), axis=-1)

    def backup(self, reward: tf.Tensor, discount: tf.Tensor, next_probs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the projection of reward + discount * Z, without a gradient, and the mass that was clipped, [B]."""
        returns = reward[:, None] + discount[:, None] * self.atoms()
        outside = tf.cast((returns < self.v_min) | (returns > self.v_max), tf.float32)
        target = tf.stop_gradient(project(returns, next_probs, self.v_min, self.v_max))
        return target, tf.reduce_sum(outside * next_probs, axis=1)

    def warning(self, clipped_mass: float | None) -> str | None:
        if (clipped_mass or 0) <= MAX_CLIPPED_MASS:
            return None
        return (
            f"Returns pile up at the edge of [{self.v_min:g}, {self.v_max:g}], where the critic clips them. "
            "Widen v_min and v_max, or lower reward_scale."
        )


def project(returns: tf.Tensor, probs: tf.Tensor, v_min: float, v_max: float) -> tf.Tensor:
    """Project the mass `probs` at `returns`, both [B, N], onto N evenly spaced atoms.

    Each return splits its mass between the two nearest atoms. The upper one is `lower + 1` rather than the ceiling, so
    that a return exactly on an atom keeps its mass.
    """
    count, rows = probs.shape[1], tf.shape(probs)[0]
    position = tf.clip_by_value((returns - v_min) * ((count - 1) / (v_max - v_min)), 0, count - 1)
    if context.on_gpu():  # To repeat its result, XLA would add the masses one after the other there.
        shares = tf.maximum(1 - tf.abs(position[:, :, None] - tf.range(count, dtype=tf.float32)), 0)
        return tf.reduce_sum(probs[:, :, None] * shares, axis=1)
    lower = tf.minimum(tf.floor(position), count - 2)
    upper_mass = probs * (position - lower)
    lower_index = tf.cast(lower, tf.int32) + count * tf.range(rows)[:, None]
    masses = tf.concat([probs - upper_mass, upper_mass], axis=1)
    indices = tf.concat([lower_index, lower_index + 1], axis=1)
    return tf.reshape(tf.math.unsorted_segment_sum(masses, indices, rows * count), [-1, count])
