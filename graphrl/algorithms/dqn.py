"""Deep Q-Network (Mnih et al., 2015, doi:10.1038/nature14236)."""

from dataclasses import dataclass
from typing import Literal

from graphrl.algorithms.base import Algorithm
from graphrl.algorithms.q_network import QNetwork, QSettings
from graphrl.config.fields import default, setting
from graphrl.config.training import ReplaySettings
from graphrl.core.backend import tf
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

    def objective(self, batch: Batch) -> Objective:
        # Q(s, a) -> r + discount * Q_target(s', argmax Q(s'))
        next_value = self.next_value(self.q("main", batch.next_obs), self.q("target", batch.next_obs))
        q = select(self.q("main", batch.obs, training=True), batch.action)
        error = td_error(q, batch.reward, batch.discount, next_value)

        loss = Loss(regression(error, self.settings.huber_delta), trains="main/q")
        return Objective({"q": loss}, priority=tf.abs(error), stats={"q": q})
