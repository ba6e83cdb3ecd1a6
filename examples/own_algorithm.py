"""A new algorithm in one file: DDPG with an ensemble of critics, whose disagreement lowers the target.

    python run.py --algo examples/own_algorithm.py:EnsembleDDPG -n 10000 --set critics=3

The file declares only networks and losses. graphrl adds resuming, verifying, export, prioritized replay and workers.
"""

from __future__ import annotations

from dataclasses import dataclass

from graphrl.extend import (
    Algorithm,
    Batch,
    GaussianNoise,
    Loss,
    Objective,
    Policy,
    ReplaySettings,
    Schedule,
    default,
    regression,
    scope,
    setting,
    td_error,
    tf,
)


@dataclass(frozen=True, kw_only=True)
class EnsembleSettings(ReplaySettings):
    hidden_sizes: tuple[int, ...] = default((64, 64))
    learning_rate: Schedule = default(2e-3)
    critics: int = setting(2, "The number of critics.", at_least=1)
    caution: float = setting(1, "The target is the critics' mean minus this many standard deviations.", at_least=0)
    noise_std: Schedule = setting(0.2, "The exploration noise, for actions in [-1, 1].", at_least=0)


class EnsembleDDPG(Algorithm[EnsembleSettings]):
    """`net` is "main" or "target". Each variable under target/ tracks the one of the same name under main/.

    Pass `training=True` where a network is used in the loss that trains it. Batch norm depends on that.
    """

    settings_class = EnsembleSettings
    action_kinds = ("Box",)

    def mu(self, net: str, obs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        with scope(f"{net}/actor"):
            hidden = self.nets.hidden(self.nets.encode(obs), noisy=True, training=training)
            return tf.tanh(self.nets.head("output", hidden, self.specs.action.size))

    def q(self, net: str, obs: dict[str, tf.Tensor], action: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Return each critic's value: [critics, B]."""
        values = []
        for i in range(self.settings.critics):
            with scope(f"{net}/critic/q{i}"):
                hidden = self.nets.hidden(tf.concat([self.nets.encode(obs), action], axis=1), training=training)
                values.append(self.nets.head("output", hidden, 1)[:, 0])
        return tf.stack(values)

    def policy(self, obs: dict[str, tf.Tensor], state: tf.Tensor) -> Policy:
        return Policy(greedy=self.mu("main", obs))

    def value(self, obs: dict[str, tf.Tensor], state: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(self.q("main", obs, self.mu("main", obs)), axis=0)

    def exploration(self) -> GaussianNoise:
        return GaussianNoise(self.settings.noise_std)

    def objective(self, batch: Batch) -> Objective:
        next_q = self.q("target", batch.next_obs, self.mu("target", batch.next_obs))
        next_value = tf.reduce_mean(next_q, axis=0) - self.settings.caution * tf.math.reduce_std(next_q, axis=0)
        q = self.q("main", batch.obs, batch.action, training=True)
        error = td_error(q, batch.reward, batch.discount, next_value)
        own_q = self.q("main", batch.obs, self.mu("main", batch.obs, training=True))
        losses = {
            "critic": Loss(tf.reduce_sum(regression(error, None), axis=0), trains="main/critic"),
            "actor": Loss(-tf.reduce_mean(own_q, axis=0), trains="main/actor"),
        }
        return Objective(losses, priority=tf.reduce_mean(tf.abs(error), axis=0), stats={"target": next_value})
