"""Truncated Quantile Critics (Kuznetsov et al., 2020, arXiv:2005.04269): SAC with distributional critics.

    python run.py --algo examples/tqc.py:TQC --env Pendulum-v1 -n 10000

Dropping the target's highest quantiles takes the place of SAC's minimum over two critics. The actor and the temperature
are SAC's own.
"""

from __future__ import annotations

from dataclasses import dataclass

from graphrl import InputError
from graphrl.extend import (
    SAC,
    Batch,
    Loss,
    Objective,
    SACSettings,
    Schedule,
    default,
    quantile_midpoints,
    quantile_regression,
    setting,
    tf,
)


@dataclass(frozen=True, kw_only=True)
class TQCSettings(SACSettings):
    learning_starts: int = default(500)
    learning_rate: Schedule = default(1e-3)
    huber_delta: float | None = default(1)
    n_critics: int = setting(2, "The number of critics.", at_least=1)
    n_quantiles: int = setting(25, "The number of quantiles of each critic.", at_least=1)
    top_quantiles_to_drop_per_net: int = setting(2, "The target's quantiles to drop, for each critic.", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.top_quantiles_to_drop_per_net >= self.n_quantiles:
            raise InputError("top_quantiles_to_drop_per_net would drop every quantile. Lower it.")


class TQC(SAC):
    settings: TQCSettings
    settings_class = TQCSettings

    def quantiles(self, net: str, obs: dict[str, tf.Tensor], action: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Return the quantiles of all critics side by side, [B, n_critics * n_quantiles]."""
        s = self.settings
        outputs = self.critic_outputs(net, obs, action, count=s.n_critics, size=s.n_quantiles, training=training)
        return tf.concat(outputs, axis=1)

    def q(
        self, net: str, obs: dict[str, tf.Tensor], action: tf.Tensor, count: int, training: bool = False
    ) -> tf.Tensor:
        """Return the mean of all quantiles as the one Q-value that the actor maximizes, [1, B]."""
        return tf.reduce_mean(self.quantiles(net, obs, action, training), axis=1)[None]

    def critic_objective(self, batch: Batch) -> Objective:
        s, next_pi = self.settings, self.pi(batch.next_obs)
        kept = s.n_critics * (s.n_quantiles - s.top_quantiles_to_drop_per_net)
        next_z = tf.sort(self.quantiles("target", batch.next_obs, next_pi.action), axis=1)[:, :kept]
        next_z -= (self.alpha(batch.next_obs, next_pi.action) * next_pi.log_prob)[:, None]
        targets = batch.reward[:, None] + batch.discount[:, None] * next_z
        z = self.quantiles("main", batch.obs, batch.action, training=True)
        tau = tf.tile(quantile_midpoints(s.n_quantiles), [1, s.n_critics])
        loss = quantile_regression(z, targets, tau, s.huber_delta) / (s.n_critics * s.n_quantiles)
        return Objective({"critic": Loss(loss, trains="main/critic")}, priority=loss, stats={"q": z})
