"""Vanilla Policy Gradient: REINFORCE (Williams, 1992) with a learned baseline and GAE. Its losses are A2C's."""

from dataclasses import dataclass

import numpy as np

from graphrl.algorithms.a2c import A2C
from graphrl.algorithms.policy_gradient import PolicyGradientSettings
from graphrl.config.fields import default, setting
from graphrl.core.schedules import Schedule
from graphrl.core.specs import Step
from graphrl.data.advantages import AdvantageAdder


@dataclass(frozen=True, kw_only=True)
class VPGSettings(PolicyGradientSettings):
    """The defaults are Spinning Up's: full-batch updates, one for the policy and many for the value function."""

    rollout_steps: int = default(4000)
    batch_size: int | None = default(None)
    n_epochs: int = default(1)
    gae_lambda: float = default(0.97)
    learning_rate: Schedule = default(1e-3)
    vf_coef: float = default(1)
    max_grad_norm: float | None = default(None)
    value_updates: int = setting(80, "Value function updates per policy update.", at_least=1)


class RewardsToGo(AdvantageAdder):
    """Uses the discounted rewards-to-go as the value target, regardless of `gae_lambda`."""

    def compute(self, rollout: Step, value: np.ndarray, next_value: np.ndarray) -> dict[str, np.ndarray]:
        returns = AdvantageAdder(self._gamma, 1).compute(rollout, value, next_value)["value_target"]
        return super().compute(rollout, value, next_value) | {"value_target": returns}


class VPG(A2C):
    """Vanilla Policy Gradient: one policy-gradient step per long rollout."""

    settings: VPGSettings
    settings_class = VPGSettings
    key_settings = (
        "learning_rate", "policy_learning_rate", "gamma", "hidden_sizes", "num_envs",
        "rollout_steps", "value_updates", "gae_lambda", "ent_coef", "normalize_obs",
    )  # fmt: skip

    def adder(self) -> RewardsToGo:
        s = self.settings
        return RewardsToGo(s.gamma, s.gae_lambda, normalize=s.normalize_advantage)

    def epoch_passes(self) -> list[tuple[str, ...]]:
        return [()] + [("value",)] * (self.settings.value_updates - 1)  # All losses once, then the value alone.
