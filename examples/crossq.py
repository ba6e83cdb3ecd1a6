"""CrossQ (Bhatt et al., 2024, arXiv:1902.05605): SAC without target networks, kept stable by batch normalization.

    python run.py --algo examples/crossq.py:CrossQ --env Pendulum-v1 -n 10000

The paper's critics have 2,048 units a layer, and use batch renormalization, which it finds steadier in long runs. This
file uses plain batch normalization. `tau` and `target_period` have no effect, since nothing is under target/.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from graphrl.extend import (
    SAC,
    Batch,
    Loss,
    Objective,
    SACSettings,
    Schedule,
    batch_norm,
    default,
    dense,
    setting,
    td_error,
    tf,
)


@dataclass(frozen=True, kw_only=True)
class CrossQSettings(SACSettings):
    learning_starts: int = default(500)
    learning_rate: Schedule = default(1e-3)
    adam_betas: tuple[float, ...] = default((0.5, 0.999))
    policy_delay: int = setting(3, "Critic updates per update of the actor and the temperature.", at_least=1)


class CrossQ(SAC):
    settings: CrossQSettings
    settings_class = CrossQSettings

    def policy_network(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        """Normalize the input and each activation's output. With `norm: batch` instead, CrossQ learns far worse."""
        x = batch_norm("input_norm", x, training=training)
        for i, size in enumerate(self.settings.hidden_sizes):
            x = batch_norm(f"norm_{i}", tf.nn.relu(dense(f"hidden_{i}", x, size)), training=training)
        return x

    def value_network(self, x: tf.Tensor, action: tf.Tensor | None, training: bool) -> tf.Tensor:
        return self.policy_network(x, training)

    def critic_objective(self, batch: Batch) -> Objective:
        next_pi = self.pi(batch.next_obs)

        # (s, a) and (s', a') pass through the critics as one batch, so that the statistics cover both distributions.
        obs = {name: tf.concat([batch.obs[name], batch.next_obs[name]], axis=0) for name in batch.obs}
        action = tf.concat([batch.action, next_pi.action], axis=0)
        q, next_q = tf.split(self.q("main", obs, action, 2, training=True), 2, axis=1)

        # Q(s, a) -> r + discount * (min Q(s', a') - alpha log pi(a' | s')), with no gradient through the target
        next_value = tf.reduce_min(next_q, axis=0) - self.alpha(batch.next_obs, next_pi.action) * next_pi.log_prob
        error = td_error(q, batch.reward, batch.discount, next_value)
        loss = Loss(tf.reduce_sum(self.settings.critic_loss(error), axis=0), trains="main/critic")
        return Objective({"critic": loss}, priority=tf.reduce_mean(tf.abs(error), axis=0), stats={"q": q})

    def objective(self, batch: Batch) -> Objective:
        sac, delay = super().objective(batch), self.settings.policy_delay
        losses = {name: loss if name == "critic" else replace(loss, every=delay) for name, loss in sac.losses.items()}
        return replace(sac, losses=losses)
