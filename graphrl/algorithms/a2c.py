"""Advantage Actor-Critic: the synchronous form of A3C (Mnih et al., 2016, arXiv:1602.01783)."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from graphrl.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings
from graphrl.config.fields import default
from graphrl.core.backend import tf
from graphrl.core.schedules import Schedule
from graphrl.graph.objective import Batch, Objective


@dataclass(frozen=True, kw_only=True)
class A2CSettings(PolicyGradientSettings):
    """The defaults are Stable-Baselines3's: one RMSProp step per rollout of 5 steps."""

    rollout_steps: int = default(5)
    sequence_length: int = default(5)
    batch_size: int | None = default(None)
    n_epochs: int = default(1)
    gae_lambda: float = default(1)
    normalize_advantage: bool = default(False)
    learning_rate: Schedule = default(7e-4)
    optimizer: Literal["adam", "rmsprop", "sgd"] = default("rmsprop")


class A2C(PolicyGradient[PolicyGradientSettings]):
    """Advantage Actor-Critic: one policy-gradient step on each short rollout."""

    settings_class: ClassVar[type[PolicyGradientSettings]] = A2CSettings
    key_settings = (
        "learning_rate", "gamma", "hidden_sizes", "num_envs", "rollout_steps",
        "gae_lambda", "ent_coef", "vf_coef", "normalize_obs", "normalize_reward",
    )  # fmt: skip

    def objective(self, batch: Batch) -> Objective:
        pi, value, _ = self.networks(batch.obs, batch.state, batch.first, training=True)

        # Policy:  maximize log pi(a | s) A + ent_coef * entropy
        entropy = pi.entropy()
        policy_loss = -pi.log_prob(batch.action) * batch.advantage - batch.ent_coef * entropy

        # Value:  V(s) -> the n-step return, bootstrapped from the value at the rollout's end
        value_loss = self.settings.vf_coef * tf.square(value - batch.value_target)

        return Objective(self.losses(policy_loss, value_loss), stats={"entropy": entropy})
