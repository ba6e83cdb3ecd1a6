"""An on-policy algorithm in one file: PPO with a KL penalty in place of clipping (Schulman et al., 2017).

    python run.py --algo examples/own_on_policy.py:PenalizedPPO -n 50000
    python run.py --algo examples/own_on_policy.py:PenalizedPPO -n 50000 --workers 2

The file declares only networks and losses. graphrl adds resuming, verifying, export and gradient averaging.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from graphrl.extend import (
    Batch,
    Categoricals,
    Loss,
    Objective,
    OnPolicyAlgorithm,
    Policy,
    RMSProp,
    RolloutSettings,
    Schedule,
    default,
    masked,
    scope,
    select,
    setting,
    tf,
)


@dataclass(frozen=True, kw_only=True)
class PenalizedSettings(RolloutSettings):
    num_envs: int = default(4)
    rollout_steps: int = default(128)
    batch_size: int | None = default(256)
    learning_rate: Schedule = default(1e-3)
    kl_weight: Schedule = setting(1, "The weight of the KL penalty.", at_least=0)
    kl_limit: float = setting(0.03, "Skip the remaining epochs once an epoch's mean KL exceeds this.", above=0)


class PenalizedPPO(OnPolicyAlgorithm[PenalizedSettings]):
    settings_class = PenalizedSettings
    action_kinds = ("Discrete",)
    scheduled = ("kl_weight",)

    def log_probs(self, obs: dict[str, tf.Tensor]) -> tf.Tensor:
        """Return the log-probability of each action: [B, A]."""
        with scope("main/policy"):
            hidden = self.nets.hidden(self.nets.encode(obs))
            logits = self.nets.head("output", hidden, self.specs.action.choices[0], gain=0.01)
        return tf.nn.log_softmax(masked(logits, obs))

    def policy(self, obs: dict[str, tf.Tensor], state: tf.Tensor) -> Policy:
        log_probs = self.log_probs(obs)
        pi = Categoricals(log_probs, self.specs.action)
        # Each of the extras is stored with its step, and becomes an attribute of the batch.
        return Policy(greedy=pi.mode(), sample=pi.sample(), extras={"old_log_probs": log_probs})

    def value(self, obs: dict[str, tf.Tensor], state: tf.Tensor) -> tf.Tensor:
        with scope("main/value"):
            return self.nets.head("output", self.nets.hidden(self.nets.encode(obs)), 1)[:, 0]

    def objective(self, batch: Batch) -> Objective:
        log_ratios = self.log_probs(batch.obs) - batch.old_log_probs
        kl = -tf.reduce_sum(tf.exp(batch.old_log_probs) * log_ratios, axis=1)
        surrogate = tf.exp(select(log_ratios, batch.action)) * batch.advantage
        value_error = self.value(batch.obs, batch.state) - batch.value_target
        losses = {
            "policy": Loss(batch.kl_weight * kl - surrogate, trains="main/policy"),
            "value": Loss(tf.square(value_error), trains="main/value", optimizer=RMSProp()),
        }
        return Objective(losses, stats={"kl": kl})

    def stop_early(self, stats: Mapping[str, float]) -> bool:
        return stats["kl"] > self.settings.kl_limit
