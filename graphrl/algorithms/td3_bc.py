"""TD3+BC (Fujimoto and Gu, 2021, arXiv:2106.06860)."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from graphrl.algorithms.base import OfflineAlgorithm
from graphrl.algorithms.td3 import TwinCritics, TwinCriticSettings
from graphrl.config.fields import default, setting
from graphrl.config.training import OfflineSettings
from graphrl.core.backend import tf
from graphrl.graph.objective import Batch, Loss, Objective


@dataclass(frozen=True, kw_only=True)
class TD3BCSettings(TwinCriticSettings, OfflineSettings):
    """The defaults are those of the authors' code."""

    normalize_obs: bool = default(True)
    update_order: Literal["together", "critic_first", "targets_first"] = default("critic_first")
    td3_bc_alpha: float = setting(
        2.5, "The weight of the normalized Q-value against cloning; 0 only clones.", at_least=0
    )

    behaviour: ClassVar[Literal["auto"]] = "auto"  # type: ignore[misc]  # It is for Discrete actions, so it is no setting here.


class TD3BC(TwinCritics[TD3BCSettings], OfflineAlgorithm[TD3BCSettings]):
    """TD3+BC: offline TD3 whose actor is also pulled towards the dataset's actions."""

    settings_class = TD3BCSettings
    key_settings = (
        "dataset", "td3_bc_alpha", "total_timesteps", "learning_rate", "gamma",
        "hidden_sizes", "batch_size", "tau", "normalize_obs", "reward_scale",
    )  # fmt: skip

    def objective(self, batch: Batch) -> Objective:
        s = self.settings
        critic, _, logged_q = self.twin_critic_loss(batch)

        # Actor:  -lambda Q(s, mu(s)) + (mu(s) - a)^2.  lambda = alpha / mean |Q| makes it independent of Q's scale.
        action = self.mu("main", batch.obs, training=True)
        q = self.q("main", batch.obs, action, 1)[0]
        weight = s.td3_bc_alpha / tf.stop_gradient(tf.maximum(tf.reduce_mean(tf.abs(q)), 1e-8))
        cloning = tf.reduce_mean(tf.square(action - batch.action), axis=1)
        actor = Loss(cloning - weight * q, trains="main/actor", every=s.policy_delay, stage=self.actor_stage)

        return Objective({"critic": critic, "actor": actor}, stats={"q": logged_q})
