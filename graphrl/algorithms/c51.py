"""Categorical DQN (Bellemare et al., 2017, arXiv:1707.06887). Rainbow (Hessel et al., 2018) is a preset."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from graphrl.algorithms.dqn import DQN, DQNSettings
from graphrl.config.fields import default, setting
from graphrl.core.backend import tf
from graphrl.graph.distributions import masked
from graphrl.graph.objective import Batch, Loss, Objective
from graphrl.graph.support import Support
from graphrl.graph.variables import scope


@dataclass(frozen=True, kw_only=True)
class C51Settings(DQNSettings):
    double_q: bool = default(False)
    huber_delta: ClassVar[None] = None  # type: ignore[misc]
    num_atoms: int = setting(51, "The number of atoms in the return distribution.", at_least=2)
    v_min: float = setting(-10, "The lowest atom, as a discounted return of the training rewards.")
    v_max: float = setting(10, "The highest atom, in the same units as v_min.")


class C51(DQN):
    """Categorical DQN: learns the return distribution of each action, and acts greedily on the means."""

    settings_class = C51Settings
    key_settings = (
        "num_atoms", "v_min", "v_max", "learning_rate", "gamma",
        "hidden_sizes", "train_freq", "target_period", "n_step", "epsilon",
    )  # fmt: skip

    def __init__(self, settings: C51Settings, specs: Any) -> None:
        super().__init__(settings, specs)
        self.support = Support(settings.v_min, settings.v_max, settings.num_atoms)

    def log_probs(self, net: str, obs: dict[str, tf.Tensor], *, training: bool = False) -> tf.Tensor:
        """Return the log-probabilities of the atoms, [B, A, atoms]."""
        with scope(f"{net}/q"):
            hidden = self.q_hidden(self.nets.encode(obs, training=training), training=training)
            return tf.nn.log_softmax(self.q_head(hidden, training=training, size=self.support.num_atoms))

    def q(self, net: str, obs: dict[str, tf.Tensor], *, training: bool = False) -> tf.Tensor:
        return masked(self.support.mean(tf.exp(self.log_probs(net, obs, training=training))), obs)

    def objective(self, batch: Batch) -> Objective:
        # Target:  m = project(r + discount * Z_target(s', a')),  a' = argmax E[Z(s', a')]
        next_probs = tf.exp(self.log_probs("target", batch.next_obs))
        next_q = self.q("main", batch.next_obs) if self.settings.double_q else self.support.mean(next_probs)
        next_probs = select_distribution(next_probs, tf.argmax(masked(next_q, batch.next_obs), axis=1))
        target, clipped_mass = self.support.backup(batch.reward, batch.discount, next_probs)

        # Loss:  the cross-entropy of m and Z(s, a). As in Rainbow, it is also the priority.
        log_probs = select_distribution(self.log_probs("main", batch.obs, training=True), batch.action)
        loss = -tf.reduce_sum(target * log_probs, axis=1)

        stats = {"q": self.support.mean(tf.exp(log_probs)), "clipped_mass": clipped_mass}
        return Objective({"q": Loss(loss, trains="main/q")}, priority=loss, stats=stats)

    def warning(self, stats: Mapping[str, float | None]) -> str | None:
        return self.support.warning(stats["clipped_mass"])


def select_distribution(values: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """Select each row's distribution at its action: [B, A, atoms] to [B, atoms]."""
    return tf.reduce_sum(values * tf.one_hot(action, values.shape[1])[:, :, None], axis=1)
