"""Distributions of the return on even atoms (Bellemare et al., 2017, arXiv:1707.06887)."""

from __future__ import annotations

from dataclasses import dataclass

from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.graph.losses import project

TOLERATED_CLIPPED_MASS = 0.2


@dataclass(frozen=True)
class Support:
    """Probabilities have the atoms as their last axis."""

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
        """reward + discount * Z, projected onto the atoms and without a gradient, and [B]: its mass outside them."""
        returns = reward[:, None] + discount[:, None] * self.atoms()
        outside = tf.cast((returns < self.v_min) | (returns > self.v_max), tf.float32)
        target = tf.stop_gradient(project(returns, next_probs, self.v_min, self.v_max))
        return target, tf.reduce_sum(outside * next_probs, axis=1)

    def warning(self, clipped_mass: float | None) -> str | None:
        if (clipped_mass or 0) <= TOLERATED_CLIPPED_MASS:
            return None
        return (
            f"Returns pile up at the edge of [{self.v_min:g}, {self.v_max:g}], where the critic cannot tell them "
            "apart. Widen v_min and v_max, or lower reward_scale."
        )
