"""Twin Delayed DDPG (Fujimoto et al., 2018, arXiv:1802.09477)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

from graphrl.algorithms.actor_critic import ScalarCriticSettings
from graphrl.algorithms.ddpg import (
    DeterministicActor,
    DeterministicPolicy,
    DeterministicPolicySettings,
    DeterministicSettings,
)
from graphrl.config.fields import default, setting
from graphrl.core.backend import tf
from graphrl.graph import context
from graphrl.graph.losses import td_error
from graphrl.graph.objective import Batch, Loss, Objective


@dataclass(frozen=True, kw_only=True)
class TwinCriticSettings(DeterministicPolicySettings, ScalarCriticSettings):
    policy_delay: int = default(2)
    target_noise: float = setting(0.2, "The std of the target policy smoothing noise; 0 disables it.", at_least=0)
    target_noise_clip: float = setting(0.5, "Clip smoothing noise to +/- this.", above=0, needs=("target_noise",))


@dataclass(frozen=True, kw_only=True)
class TD3Settings(TwinCriticSettings, DeterministicSettings):
    pass


S = TypeVar("S", bound=TwinCriticSettings)


class TwinCritics(DeterministicPolicy[S]):
    """TD3's critics, which TD3+BC shares."""

    def twin_critic_loss(self, batch: Batch) -> tuple[Loss, tf.Tensor, tf.Tensor]:
        """Return the critics' loss, their TD errors and their Q-values. The last two are [2, B]."""
        s = self.settings

        # Smoothing:  a' = clip(mu_target(s') + clip(noise)), so that a narrow peak of Q cannot be exploited.
        next_action = self.mu("target", batch.next_obs)
        if s.target_noise:
            noise = s.target_noise * context.normal(tf.shape(next_action))
            next_action += tf.clip_by_value(noise, -s.target_noise_clip, s.target_noise_clip)
            next_action = tf.clip_by_value(next_action, -1, 1)

        # Critics:  Q(s, a) -> r + discount * min Q_target(s', a')
        next_q = tf.reduce_min(self.q("target", batch.next_obs, next_action, 2), axis=0)
        q = self.q("main", batch.obs, batch.action, 2, training=True)
        error = td_error(q, batch.reward, batch.discount, next_q)
        return Loss(tf.reduce_sum(s.critic_loss(error), axis=0), trains="main/critic"), error, q


class TD3(TwinCritics[TD3Settings], DeterministicActor[TD3Settings]):
    """Twin Delayed DDPG: twin critics, target policy smoothing and delayed actor updates."""

    settings_class = TD3Settings
    key_settings = (
        "learning_rate", "gamma", "hidden_sizes", "batch_size", "buffer_size",
        "learning_starts", "train_freq", "gradient_steps", "tau", "noise_std",
    )  # fmt: skip

    def objective(self, batch: Batch) -> Objective:
        critic, error, q = self.twin_critic_loss(batch)
        losses = {"critic": critic, "actor": self.actor_loss(batch.obs)}
        return Objective(losses, priority=tf.reduce_mean(tf.abs(error), axis=0), stats={"q": q})
