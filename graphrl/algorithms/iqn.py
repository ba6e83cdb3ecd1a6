"""Implicit Quantile Networks (Dabney et al., 2018, arXiv:1806.06923), and QR-DQN (arXiv:1710.10044)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

from graphrl.algorithms.dqn import DQN, DQNSettings
from graphrl.config.fields import Flag, default, setting
from graphrl.core.backend import tf
from graphrl.graph import context
from graphrl.graph.distributions import masked, select
from graphrl.graph.layers import dense
from graphrl.graph.losses import quantile_midpoints, quantile_regression
from graphrl.graph.objective import Batch, Loss, Objective
from graphrl.graph.observations import Obs
from graphrl.graph.variables import scope

_IF_IMPLICIT: dict[str, Any] = {"at_least": 1, "at_most": 10_000, "needs": ("quantiles", "implicit")}


@dataclass(frozen=True, kw_only=True)
class IQNSettings(DQNSettings):
    double_q: bool = default(False)
    huber_delta: float | None = setting(1, "The quantile Huber loss's kappa; none uses the absolute error.", above=0)
    quantiles: Literal["implicit", "fixed"] = setting(
        "implicit", "Learn the quantile function as IQN does, or fixed quantiles as QR-DQN does.", flags=Flag.NETWORK
    )
    num_quantiles: int = setting(
        32, "The number of evenly spaced quantiles whose mean is Q.", at_least=1, at_most=10_000, flags=Flag.NETWORK
    )
    tau_samples: int = setting(8, "Quantiles to sample for the prediction, and again for the target.", **_IF_IMPLICIT)
    cosine_features: int = setting(64, "The size of a quantile's cosine embedding.", flags=Flag.NETWORK, **_IF_IMPLICIT)


class IQN(DQN):
    """Implicit Quantile Networks: learns the quantiles of each action's return. QR-DQN is a setting."""

    settings: IQNSettings
    settings_class = IQNSettings
    key_settings = (
        "quantiles", "num_quantiles", "tau_samples", "learning_rate", "gamma",
        "hidden_sizes", "train_freq", "target_period", "n_step", "epsilon",
    )  # fmt: skip

    def quantile_values(self, net: str, obs: Obs, tau: tf.Tensor, *, training: bool = False) -> tf.Tensor:
        """Return each action's return at the fractions `tau`, [B or 1, N], as [B, N, A]. QR-DQN's are fixed."""
        s = self.settings
        with scope(f"{net}/q"):
            hidden = self.q_hidden(self.nets.encode(obs, training=training), training=training)
            if s.quantiles == "fixed":
                return tf.transpose(self.q_head(hidden, training=training, size=s.num_quantiles), [0, 2, 1])
            # phi(tau) = relu(W cos(pi i tau) + b),  i = 1..n.  It multiplies the state's features.
            count, width = tau.shape[1], hidden.shape[1]
            cosines = tf.cos(tf.reshape(tau, [-1, 1]) * [math.pi * i for i in range(1, s.cosine_features + 1)])
            phi = tf.nn.relu(dense("embedding", cosines, width, initializer=s.initializer))
            merged = tf.reshape(hidden[:, None] * tf.reshape(phi, [-1, count, width]), [-1, width])
            return tf.reshape(self.q_head(merged, training=training), [-1, count, self.specs.action.choices[0]])

    def q(self, net: str, obs: Obs, *, training: bool = False) -> tf.Tensor:
        tau = quantile_midpoints(self.settings.num_quantiles)
        return masked(tf.reduce_mean(self.quantile_values(net, obs, tau, training=training), axis=1), obs)

    def fractions(self, batch: Batch) -> tf.Tensor:
        """Return the fractions at which to train: sampled ones, [B, N], or QR-DQN's, [1, N]."""
        if self.settings.quantiles == "fixed":
            return quantile_midpoints(self.settings.num_quantiles)
        return context.uniform([tf.shape(batch.reward)[0], self.settings.tau_samples])

    def objective(self, batch: Batch) -> Objective:
        s = self.settings

        # Targets:  r + discount * Z_target(s', a'; tau'),  a' = argmax Q(s')
        next_action = tf.argmax(self.q("main" if s.double_q else "target", batch.next_obs), axis=1)
        next_z = select(self.quantile_values("target", batch.next_obs, self.fractions(batch)), next_action[:, None])
        targets = batch.reward[:, None] + batch.discount[:, None] * next_z

        # Loss:  the quantile Huber loss of each Z(s, a; tau) against every target. It is also the priority.
        tau = self.fractions(batch)
        z = select(self.quantile_values("main", batch.obs, tau, training=True), batch.action[:, None])
        loss = quantile_regression(z, targets, tau, s.huber_delta)
        return Objective({"q": Loss(loss, trains="main/q")}, priority=loss, stats={"q": z})
