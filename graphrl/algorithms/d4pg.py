"""Distributed Distributional DDPG (Barth-Maron et al., 2018, arXiv:1804.08617)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from graphrl.algorithms.ddpg import DeterministicActor, DeterministicSettings
from graphrl.config.fields import default, setting
from graphrl.core.backend import tf
from graphrl.core.schedules import Schedule
from graphrl.core.specs import Specs
from graphrl.graph.objective import Batch, Loss, Objective
from graphrl.graph.observations import Obs
from graphrl.graph.support import Support


@dataclass(frozen=True, kw_only=True)
class D4PGSettings(DeterministicSettings):
    """The defaults for the atoms, n_step, noise and gradient clipping are those of Acme's D4PG."""

    n_step: int = default(5)
    prioritized: bool = default(True)
    noise_std: Schedule = default(0.3)
    max_grad_norm: float | None = default(40)
    num_atoms: int = setting(51, "The number of atoms in the return distribution.", at_least=2)
    v_min: float = setting(-150, "The lowest atom, as a discounted return of the training rewards.")
    v_max: float = setting(150, "The highest atom, in the same units as v_min.")


class D4PG(DeterministicActor[D4PGSettings]):
    """Distributional DDPG: the critic learns the distribution of the return."""

    settings_class = D4PGSettings
    key_settings = (
        "num_atoms", "v_min", "v_max", "learning_rate", "gamma",
        "hidden_sizes", "batch_size", "n_step", "noise", "noise_std",
    )  # fmt: skip

    def __init__(self, settings: D4PGSettings, specs: Specs) -> None:
        super().__init__(settings, specs)
        self.support = Support(settings.v_min, settings.v_max, settings.num_atoms)

    def logits(self, net: str, obs: Obs, action: tf.Tensor, *, training: bool = False) -> tf.Tensor:
        """Return the critic's logits over the atoms, [B, atoms]."""
        return self.critic_outputs(net, obs, action, count=1, size=self.settings.num_atoms, training=training)[0]

    def q(self, net: str, obs: Obs, action: tf.Tensor, count: int, *, training: bool = False) -> tf.Tensor:
        """Return the mean of the return distribution, [1, B], which the actor maximizes."""
        return self.support.mean(tf.nn.softmax(self.logits(net, obs, action, training=training)))[None]

    def objective(self, batch: Batch) -> Objective:
        # Critic:  Z(s, a) -> project(r + discount * Z_target(s', mu_target(s'))), by cross-entropy
        next_probs = tf.nn.softmax(self.logits("target", batch.next_obs, self.mu("target", batch.next_obs)))
        target, clipped_mass = self.support.backup(batch.reward, batch.discount, next_probs)
        log_probs = tf.nn.log_softmax(self.logits("main", batch.obs, batch.action, training=True))

        critic = Loss(-tf.reduce_sum(target * log_probs, axis=1), trains="main/critic")
        q = self.support.mean(tf.exp(log_probs))
        return Objective(
            {"critic": critic, "actor": self.actor_loss(batch.obs)},
            priority=tf.abs(self.support.mean(target) - q),
            stats={"q": q, "clipped_mass": clipped_mass},
        )

    def warning(self, stats: Mapping[str, float | None]) -> str | None:
        return self.support.warning(stats["clipped_mass"])
