"""PPO-Lagrangian (Ray et al., 2019): maximize the return, while an episode's mean cost stays within a limit.

    python run.py --algo examples/ppo_lagrangian.py:PPOLagrangian --env examples/tasks.py:Courier -n 200000

The environment reports each step's cost as info["cost"], and the logs have each episode's as sum_cost.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from graphrl import extend
from graphrl.extend import PPO, Batch, Loss, Objective, Schedule, Step, ValueHead, default, scope, setting, tf


@dataclass(frozen=True, kw_only=True)
class LagrangianSettings(extend.PPOSettings):
    info_keys: tuple[str, ...] = default(["cost"])
    num_envs: int = default(8)
    rollout_steps: int = default(200)
    batch_size: int | None = default(200)
    learning_rate: Schedule = default([[0, 1e-3], ["100%", 0]])
    normalize_advantage: bool = default(False)  # The reward's and the cost's advantages must keep their proportion.
    cost_limit: float = setting(25, "The limit on the mean of an episode's summed cost.", above=0)
    multiplier_learning_rate: Schedule = setting(2e-3, "The Lagrange multiplier's learning rate.", at_least=0)


class WithEpisodeCost(extend.AdvantageAdder):
    """Adds the rollout's cost per finished episode to each of its steps. A rollout must span whole episodes."""

    computed = (*extend.AdvantageAdder.computed, "episode_cost")

    def compute(self, rollout: Step, value: np.ndarray, next_value: np.ndarray) -> dict[str, np.ndarray]:
        cost = rollout.info["cost"].sum() / max(rollout.done.sum(), 1)
        return super().compute(rollout, value, next_value) | {"episode_cost": np.full(value.shape, cost)}


class PPOLagrangian(PPO):
    settings: LagrangianSettings
    settings_class = LagrangianSettings

    def value_heads(self) -> dict[str, ValueHead]:
        return {"cost": ValueHead("cost")}

    def adder(self) -> WithEpisodeCost:
        s = self.settings
        return WithEpisodeCost(s.gamma, s.gae_lambda, normalize=s.normalize_advantage)

    def objective(self, batch: Batch) -> Objective:
        with scope("main/multiplier"):
            multiplier = tf.nn.softplus(extend.variable("unconstrained", [], 0.0))
        # Policy:  PPO on (A - multiplier * A_cost) / (1 + multiplier)
        batch.advantage = (batch.advantage - multiplier * batch.cost_advantage) / (1 + multiplier)
        ppo = super().objective(batch)
        # Multiplier:  rises while the cost is above its limit, and falls while it is below.
        loss = Loss(multiplier * (1 - batch.episode_cost / self.settings.cost_limit), trains="main/multiplier")
        return Objective(ppo.losses | {"multiplier": loss}, stats=ppo.stats | {"multiplier": multiplier})
