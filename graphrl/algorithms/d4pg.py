"""Distributed Distributional DDPG (Barth-Maron et al., 2018, arXiv:1804.08617)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from graphrl.algorithms.ddpg import DeterministicActor, DeterministicSettings
from graphrl.backend import tf
from graphrl.config.fields import default, setting
from graphrl.errors import InputError
from graphrl.graph.losses import project
from graphrl.graph.objective import Batch, Loss, Objective
from graphrl.graph.observations import Obs
from graphrl.schedules import Schedule

TOLERATED_CLIPPED_MASS = 0.2


@dataclass(frozen=True, kw_only=True)
class D4PGSettings(DeterministicSettings):
    """The support, the steps, the noise and the gradient clip are those of Acme's D4PG."""

    n_step: int = default(5)
    prioritized: bool = default(True)
    noise_std: Schedule = default(0.3)
    max_grad_norm: float | None = default(40)
    num_atoms: int = setting(51, "The points on which the critic's distribution lies.", at_least=2)
    v_min: float = setting(-150, "The lowest of them, as a discounted return of training rewards.")
    v_max: float = setting(150, "The highest of them.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.v_min >= self.v_max:
            raise InputError(f"v_min={self.v_min:g} is not below v_max={self.v_max:g}. Change one of them.")


class D4PG(DeterministicActor[D4PGSettings]):
    """Distributional DDPG: the critic learns the distribution of the return."""

    settings_class = D4PGSettings

    def atoms(self) -> tf.Tensor:
        s = self.settings
        return tf.constant([s.v_min + (s.v_max - s.v_min) * i / (s.num_atoms - 1) for i in range(s.num_atoms)])

    def logits(self, net: str, obs: Obs, action: tf.Tensor, *, training: bool = False) -> tf.Tensor:
        """[B, atoms]."""
        return self.critic_outputs(net, obs, action, count=1, size=self.settings.num_atoms, training=training)[0]

    def expected(self, probs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(probs * self.atoms(), axis=1)

    def q(self, net: str, obs: Obs, action: tf.Tensor, count: int, *, training: bool = False) -> tf.Tensor:
        """[1, B]: the distribution's mean, which the actor climbs."""
        return self.expected(tf.nn.softmax(self.logits(net, obs, action, training=training)))[None]

    def objective(self, batch: Batch) -> Objective:
        s = self.settings

        # Critic:  Z(s, a) -> project(r + discount * Z_target(s', mu_target(s'))), by cross-entropy
        next_probs = tf.nn.softmax(self.logits("target", batch.next_obs, self.mu("target", batch.next_obs)))
        returns = batch.reward[:, None] + batch.discount[:, None] * self.atoms()
        target = tf.stop_gradient(project(returns, next_probs, s.v_min, s.v_max))
        log_probs = tf.nn.log_softmax(self.logits("main", batch.obs, batch.action, training=True))

        critic = Loss(-tf.reduce_sum(target * log_probs, axis=1), trains="main/critic")
        q, outside = self.expected(tf.exp(log_probs)), tf.cast((returns < s.v_min) | (returns > s.v_max), tf.float32)
        return Objective(
            {"critic": critic, "actor": self.actor_loss(batch.obs)},
            priority=tf.abs(self.expected(target) - q),
            stats={"q": q, "clipped_mass": tf.reduce_sum(outside * next_probs, axis=1)},
        )

    def warning(self, stats: Mapping[str, float | None]) -> str | None:
        if (stats["clipped_mass"] or 0) <= TOLERATED_CLIPPED_MASS:
            return None
        return (
            f"Returns pile up at the edge of [{self.settings.v_min:g}, {self.settings.v_max:g}], where the critic "
            "cannot tell them apart. Widen v_min and v_max, or lower reward_scale."
        )
