"""Proximal Policy Optimization (Schulman et al., 2017, arXiv:1707.06347)."""

from collections.abc import Mapping
from dataclasses import dataclass

from graphrl.algorithms.base import LossNames
from graphrl.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings
from graphrl.config.fields import setting
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule
from graphrl.graph.objective import Batch, Objective


@dataclass(frozen=True, kw_only=True)
class PPOSettings(PolicyGradientSettings):
    """The defaults are those of OpenAI Baselines' ppo2 for MuJoCo, without normalization and value clipping."""

    clip_range: Schedule = setting(0.2, "Clip the probability ratio to 1 +/- this value.", at_least=0)
    value_clip: float | None = setting(
        None, "Clip value predictions to the rollout's +/- this value.", above=0, unless="clip_range_for_value"
    )
    clip_range_for_value: bool = setting(False, "Use clip_range, which may be a schedule, as value_clip.")
    target_kl: float | None = setting(None, "Skip the remaining epochs once the mean KL exceeds this.", above=0)
    value_updates: int = setting(1, "Value function updates per policy update.", at_least=1)
    value_after_policy: bool = setting(
        False, "Start an epoch's value updates only after its policy updates.", needs=("separate_optimizers",)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target_kl and self.n_epochs == 1:
            raise InputError("target_kl has no effect with a single epoch. Raise n_epochs, or remove target_kl.")


class PPO(PolicyGradient[PPOSettings]):
    """Proximal Policy Optimization: a clipped policy gradient on fresh rollouts."""

    settings_class = PPOSettings
    key_settings = (
        "learning_rate", "gamma", "num_envs", "rollout_steps", "batch_size",
        "n_epochs", "gae_lambda", "clip_range", "ent_coef", "normalize_obs",
    )  # fmt: skip
    scheduled = ("clip_range", "ent_coef")

    def objective(self, batch: Batch) -> Objective:
        s = self.settings
        pi, value, _ = self.networks(batch.obs, batch.state, batch.first, training=True)

        # Policy:  maximize min(r A, clip(r) A) + ent_coef * entropy,  r = pi(a | s) / pi_old(a | s)
        log_ratio = pi.log_prob(batch.action) - batch.log_prob
        ratio, entropy = tf.exp(log_ratio), pi.entropy()
        clipped = tf.clip_by_value(ratio, 1 - batch.clip_range, 1 + batch.clip_range)
        surrogate = tf.minimum(ratio * batch.advantage, clipped * batch.advantage)
        policy_loss = -surrogate - batch.ent_coef * entropy

        # Value:  V(s) -> the lambda-return. With value_clip, moving further than that from the old value gains nothing.
        error = tf.square(value - batch.value_target)
        limit = batch.clip_range if s.clip_range_for_value else s.value_clip
        if limit is not None:
            clipped_value = batch.value + tf.clip_by_value(value - batch.value, -limit, limit)
            error = tf.maximum(error, tf.square(clipped_value - batch.value_target))
        value_loss = s.vf_coef * error

        stats = {
            "entropy": entropy,
            "approx_kl": ratio - 1 - log_ratio,  # Unbiased for KL(pi_old || pi), and never negative.
            "clip_fraction": tf.cast(tf.abs(ratio - 1) > batch.clip_range, tf.float32),
        }
        return Objective(self.losses(policy_loss, value_loss), stats=stats)

    def epoch_passes(self) -> list[LossNames]:
        if self.settings.value_after_policy:
            return [("policy",), *[("value",)] * self.settings.value_updates]
        return [()] + [("value",)] * (self.settings.value_updates - 1)  # All losses once, then the value alone.

    @property
    def may_stop_early(self) -> bool:
        return self.settings.target_kl is not None or type(self).stop_early is not PPO.stop_early

    def stop_early(self, stats: Mapping[str, float]) -> bool:
        return self.settings.target_kl is not None and stats["approx_kl"] > self.settings.target_kl
