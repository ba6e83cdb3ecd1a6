"""Conservative Q-Learning for discrete actions (Kumar et al., 2020, arXiv:2006.04779)."""

from dataclasses import dataclass

from graphrl.algorithms.base import OfflineAlgorithm
from graphrl.algorithms.q_network import QNetwork, QSettings
from graphrl.config.fields import default, setting
from graphrl.config.training import OfflineSettings
from graphrl.core.backend import tf
from graphrl.core.specs import MASK
from graphrl.graph.distributions import select
from graphrl.graph.losses import regression, td_error
from graphrl.graph.objective import Batch, Loss, Objective


@dataclass(frozen=True, kw_only=True)
class CQLSettings(QSettings, OfflineSettings):
    total_timesteps: int = default(100_000)
    cql_alpha: float = setting(1, "The weight of the conservative penalty; 0 gives offline DQN.", at_least=0)
    cql_temperature: float = setting(1, "The temperature of the penalty's log-sum-exp.", above=0)


class CQL(QNetwork[CQLSettings], OfflineAlgorithm[CQLSettings]):
    """Conservative Q-Learning: offline DQN that penalizes the values of actions outside the dataset."""

    settings_class = CQLSettings
    key_settings = (
        "dataset", "cql_alpha", "total_timesteps", "learning_rate", "gamma",
        "hidden_sizes", "batch_size", "target_period", "normalize_obs", "reward_scale",
    )  # fmt: skip

    def objective(self, batch: Batch) -> Objective:
        s = self.settings

        # Q(s, a) -> r + discount * Q_target(s', argmax Q(s'))
        next_value = self.next_value(self.q("main", batch.next_obs), self.q("target", batch.next_obs))
        q = self.q("main", batch.obs, training=True)
        error = td_error(select(q, batch.action), batch.reward, batch.discount, next_value)

        # Penalty:  push down the log-sum-exp of Q over the allowed actions, and push up Q under the behaviour policy.
        push_down = s.cql_temperature * tf.reduce_logsumexp(q / s.cql_temperature, axis=1)
        push_up = tf.reduce_sum(batch.behaviour * q, axis=1)

        loss = Loss(regression(error, s.huber_delta) + s.cql_alpha * (push_down - push_up), trains="main/q")
        if MASK in batch.obs:
            q_mean, q_variance = tf.nn.weighted_moments(q * batch.obs[MASK], [0, 1], batch.obs[MASK])
        else:
            q_mean, q_variance = tf.nn.moments(q, [0, 1])
        stats = {"push_up": push_up, "push_down": push_down, "q_mean": q_mean, "q_variance": q_variance}
        return Objective({"q": loss}, stats=stats)
