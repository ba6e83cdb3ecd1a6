"""Deep Q-Network (Mnih et al., 2015, doi:10.1038/nature14236)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from graphrl.algorithms.base import Algorithm
from graphrl.algorithms.q_network import QNetwork, QSettings
from graphrl.config.fields import Flag, default, setting
from graphrl.config.training import ReplaySettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule
from graphrl.data.exploration import Boltzmann, EpsilonGreedy, Exploration
from graphrl.graph.distributions import select
from graphrl.graph.losses import regression, td_error
from graphrl.graph.objective import Batch, Loss, Objective


@dataclass(frozen=True, kw_only=True)
class DQNSettings(QSettings, ReplaySettings):
    env: str = default("CartPole-v1")
    train_freq: int = default(4)
    buffer_size: int = default(100_000)
    exploration: Literal["epsilon", "boltzmann"] = setting("epsilon", "Epsilon-greedy, or a softmax over the Q-values.")
    epsilon: Schedule = setting(
        [[0, 1], ["10%", 0.05]],
        "The probability of a random action.",
        at_least=0,
        at_most=1,
        needs=("exploration", "epsilon"),
        unless="exploration_ladder",
    )
    temperature: Schedule = setting(1, "The Boltzmann temperature.", above=0, needs=("exploration", "boltzmann"))
    obs_low: tuple[float, ...] | None = setting(
        None, "The network's inputs are rescaled so that these values become -1.", flags=Flag.NETWORK
    )
    obs_high: tuple[float, ...] | None = setting(None, "The values that become 1, with obs_low.", flags=Flag.NETWORK)

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.obs_low or (), self.obs_high or ()
        if len(low) != len(high) or any(a >= b for a, b in zip(low, high, strict=True)):
            raise InputError("obs_low and obs_high do not form ranges. Give each entry a low and a larger high.")


class DQN(QNetwork[DQNSettings], Algorithm[DQNSettings]):
    """Deep Q-Network, with optional double Q-learning, dueling, noisy layers, n-step returns and prioritized replay."""

    settings_class = DQNSettings
    key_settings = (
        "learning_rate", "gamma", "hidden_sizes", "batch_size", "buffer_size",
        "train_freq", "gradient_steps", "target_period", "n_step", "epsilon",
    )  # fmt: skip

    def exploration(self) -> Exploration:
        s = self.settings
        return Boltzmann(s.temperature) if s.exploration == "boltzmann" else EpsilonGreedy(s.epsilon)

    def q_hidden(self, features: tf.Tensor, *, training: bool = False) -> tf.Tensor:
        if (low := self.settings.obs_low) and (high := self.settings.obs_high):
            if len(low) != features.shape[1]:
                raise InputError(
                    f"obs_low has {len(low)} entries, and the network {features.shape[1]} inputs. Give one for each."
                )
            features = (features - low) * [2 / (b - a) for a, b in zip(low, high, strict=True)] - 1
        return super().q_hidden(features, training=training)

    def objective(self, batch: Batch) -> Objective:
        # Q(s, a) -> r + discount * Q_target(s', argmax Q(s'))
        next_value = self.next_value(self.q("main", batch.next_obs), self.q("target", batch.next_obs))
        q = select(self.q("main", batch.obs, training=True), batch.action)
        error = td_error(q, batch.reward, batch.discount, next_value)

        loss = Loss(regression(error, self.settings.huber_delta), trains="main/q")
        return Objective({"q": loss}, priority=tf.abs(error), stats={"q": q})
