"""Soft Actor-Critic (Haarnoja et al., 2018, arXiv:1812.05905), and its first version (arXiv:1801.01290)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

from graphrl.algorithms.actor_critic import ActorCritic, ScalarCriticSettings
from graphrl.algorithms.base import Algorithm, Policy
from graphrl.config.fields import Flag, default, replaced_by, setting
from graphrl.config.training import ReplaySettings, SDESettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule
from graphrl.graph import sde
from graphrl.graph.context import acting, network_call
from graphrl.graph.distributions import SquashedSample, squashed_outputs, tanh_gaussian
from graphrl.graph.losses import td_error
from graphrl.graph.objective import Batch, Loss, Objective, Tensors
from graphrl.graph.observations import Obs
from graphrl.graph.variables import scope, variable

LOG_STD_MAX = 2.0
_IF_LEARNED = ("temperature_mode", "scalar", "state", "state_action")


@dataclass(frozen=True, kw_only=True)
class SACSettings(SDESettings, ScalarCriticSettings, ReplaySettings):
    learning_starts: int = default(5000)
    learning_rate: Schedule = replaced_by("actor_learning_rate", "critic_learning_rate", "temperature_learning_rate")
    temperature_mode: Literal["fixed", "scalar", "state", "state_action"] = setting(
        "scalar", "Fix the entropy coefficient, or learn it as a scalar or a function.", flags=Flag.NETWORK
    )
    temperature: float = setting(
        1, "The fixed or initial entropy coefficient, in units of the raw reward.", at_least=0, flags=Flag.NETWORK
    )
    temperature_learning_rate: Schedule | None = setting(
        None, "Overrides learning_rate for the temperature.", at_least=0, needs=_IF_LEARNED
    )
    target_entropy: float | None = setting(None, "The target entropy; none means -dim(action).", needs=_IF_LEARNED)
    temperature_loss: Literal["log", "value"] = setting(
        "log", "Whether the temperature loss is linear in log(alpha) or in alpha.", needs=_IF_LEARNED
    )
    temperature_gradient: bool = setting(
        False, "Let the actor's gradient flow through the temperature.", needs=("temperature_mode", "state_action")
    )
    log_std_min: float = setting(
        -20, "The lower bound of the policy's log std; the upper is 2.", below=LOG_STD_MAX, unless="use_sde"
    )
    log_std_bound: Literal["clip", "tanh"] = setting(
        "clip", "How the log std is kept within its bounds.", unless="use_sde"
    )
    log_std_init: float = setting(-3, "The initial log standard deviation of gSDE's noise matrix.", needs=("use_sde",))
    clip_mean: float = setting(
        2,
        "Clip gSDE's mean to +/- this before the tanh; 0 disables it.",
        at_least=0,
        needs=("use_sde",),
        flags=Flag.NETWORK,
    )
    use_sde_at_warmup: bool = setting(
        False, "Explore with gSDE instead of random actions before learning_starts.", needs=("use_sde",)
    )
    tanh_epsilon: float = setting(0, "Added to 1 - tanh(u)^2 in the log-probability; 0 is exact.", at_least=0)
    actor_climbs: Literal["min", "first"] = setting("min", "Maximize the minimum of the two critics, or the first.")
    value_network: bool = setting(
        False, "Bootstrap from a target state-value network, as the first SAC did.", flags=Flag.NETWORK
    )
    batch_entropy: bool = setting(
        False, "Use the batch's mean entropy in the value target, as Stable-Baselines 2 does.", needs=("value_network",)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.temperature == 0 and self.temperature_mode != "fixed":
            raise InputError("A learned temperature cannot start at 0. Raise it, or set temperature_mode to fixed.")
        if self.use_sde_at_warmup and (self.random_steps is not None or not self.learning_starts):
            cause = "learning_starts is 0" if self.random_steps is None else "random_steps is set"
            raise InputError(f"use_sde_at_warmup has no effect while {cause}. Remove one of the two.")


class SAC(ActorCritic[SACSettings], Algorithm[SACSettings]):
    """Soft Actor-Critic: a stochastic actor that maximizes return plus entropy."""

    settings_class = SACSettings
    key_settings = (
        "learning_rate", "gamma", "hidden_sizes", "batch_size", "buffer_size",
        "learning_starts", "train_freq", "gradient_steps", "tau", "target_entropy",
    )  # fmt: skip

    def _state_dependent_gaussian(self, obs: Obs, training: bool) -> sde.StateDependentGaussian:
        s = self.settings
        hidden, mean = self.actor_layers("main", obs, self.specs.action.size, training=training)
        mean = tf.clip_by_value(mean, -s.clip_mean, s.clip_mean) if s.clip_mean else mean
        with scope("main/actor"):
            return sde.StateDependentGaussian(mean, hidden, s.log_std_init)

    def gaussian(self, obs: Obs, *, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the mean and log std of the action before the tanh."""
        if self.settings.use_sde:
            mean, log_std = tf.split(self._state_dependent_gaussian(obs, training).parameters(), 2, axis=1)
            return mean, log_std
        output = self.actor_output("main", obs, 2 * self.specs.action.size, training=training)
        mean, log_std = tf.split(output, 2, axis=1)
        low = self.settings.log_std_min
        if self.settings.log_std_bound == "tanh":
            return mean, low + (LOG_STD_MAX - low) / 2 * (tf.tanh(log_std) + 1)
        return mean, tf.clip_by_value(log_std, low, LOG_STD_MAX)

    def pi(self, obs: Obs, *, training: bool = False) -> SquashedSample:
        """Return a reparameterized sample of the policy, with its `mode`, `action` and `log_prob`."""
        if self.settings.use_sde:
            return self._state_dependent_gaussian(obs, training).squashed_sample(self.settings.tanh_epsilon)
        return tanh_gaussian(*self.gaussian(obs, training=training), self.settings.tanh_epsilon)

    def log_alpha(self, obs: Obs, action: tf.Tensor, *, training: bool = False) -> tf.Tensor:
        """Return the log of the learned temperature: a scalar, or linear in the state (and action)."""
        s = self.settings
        with scope("main/temperature"):
            log_alpha = variable("bias", [], math.log(s.temperature * s.reward_scale))
            if s.temperature_mode == "scalar":
                return tf.convert_to_tensor(log_alpha)
            x = self.nets.encode(obs, training=training)
            if s.temperature_mode == "state_action":
                x = tf.concat([x, action], axis=1)
            return log_alpha + tf.linalg.matvec(x, variable("slope", [x.shape[1]], 0.0))

    def alpha(self, obs: Obs, action: tf.Tensor) -> tf.Tensor:
        """Return the temperature: a scalar, or [B] if it depends on the state."""
        s = self.settings
        if s.temperature_mode == "fixed":  # Scaled like the rewards, to keep their balance with the entropy.
            return tf.constant(s.temperature * s.reward_scale)
        alpha = tf.exp(self.log_alpha(obs, action))
        # Without stop_gradient, the actor also chooses actions for their temperature.
        return alpha if s.temperature_gradient else tf.stop_gradient(alpha)

    def v(self, net: str, obs: Obs, *, training: bool = False) -> tf.Tensor:
        """Return the state value, [B], from a network that shares the critics' encoder."""
        with scope(f"{net}/critic"), network_call(training):
            x = self.nets.encode(obs, training=training)
            with scope("v"):
                hidden = self.value_network(x, None, training)
                return self.nets.head("output", hidden, 1, limit=self.settings.output_init)[:, 0]

    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        with acting():
            pi = self.pi(obs)
        return Policy(greedy=pi.mode, sample=pi.action)

    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        return tf.reduce_min(self.q("main", obs, self.pi(obs).mode, 2), axis=0)

    def internals(self, obs: Obs, state: tf.Tensor, action: tf.Tensor) -> Tensors:
        q = tf.reduce_min(self.q("main", obs, action, 2), axis=0)
        return {"q_value": q, **squashed_outputs(*self.gaussian(obs), action, self.specs.action.half_range)}

    def refuse_unused_settings(self) -> None:
        super().refuse_unused_settings()
        sde.refuse_if_unused(self.settings)

    def critic_objective(self, batch: Batch) -> Objective:
        """Build the loss named "critic", with its priorities and statistics."""
        # Q(s, a) -> r + discount * V(s')
        if self.settings.value_network:
            next_value = self.v("target", batch.next_obs)
        else:  # V(s') = min Q_target(s', a') - alpha log pi(a' | s'),  a' ~ pi(s')
            next_pi = self.pi(batch.next_obs)
            next_q = tf.reduce_min(self.q("target", batch.next_obs, next_pi.action, 2), axis=0)
            next_value = next_q - self.alpha(batch.next_obs, next_pi.action) * next_pi.log_prob
        q = self.q("main", batch.obs, batch.action, 2, training=True)
        error = td_error(q, batch.reward, batch.discount, next_value)
        loss = Loss(tf.reduce_sum(self.settings.critic_loss(error), axis=0), trains="main/critic")
        return Objective({"critic": loss}, priority=tf.reduce_mean(tf.abs(error), axis=0), stats={"q": q})

    def objective(self, batch: Batch) -> Objective:
        s, critics = self.settings, self.critic_objective(batch)
        losses = dict(critics.losses)

        # Actor:  minimize alpha log pi(a | s) - min Q(s, a),  a ~ pi(s)
        pi = self.pi(batch.obs, training=True)
        alpha = self.alpha(batch.obs, pi.action)
        q_sampled = self.q("main", batch.obs, pi.action, 2 if s.actor_climbs == "min" or s.value_network else 1)
        q_pi = tf.reduce_min(q_sampled, axis=0) if s.actor_climbs == "min" else q_sampled[0]

        if s.value_network:  # V(s) -> min Q(s, a) - alpha log pi(a | s)
            log_prob = tf.reduce_mean(pi.log_prob) if s.batch_entropy else pi.log_prob
            soft_value = tf.stop_gradient(tf.reduce_min(q_sampled, axis=0) - alpha * log_prob)
            value_loss = s.critic_loss(soft_value - self.v("main", batch.obs, training=True))
            losses["critic"] = replace(losses["critic"], value=losses["critic"].value + value_loss)

        losses["actor"] = Loss(alpha * pi.log_prob - q_pi, trains="main/actor", stage=self.actor_stage)
        if s.temperature_mode != "fixed":
            # Temperature:  falls while the entropy is above its target, and rises while it is below.
            target = -self.specs.action.size if s.target_entropy is None else s.target_entropy
            excess_entropy = tf.stop_gradient(-pi.log_prob - target)
            log_alpha = self.log_alpha(batch.obs, tf.stop_gradient(pi.action), training=True)
            weight = log_alpha if s.temperature_loss == "log" else tf.exp(log_alpha)
            losses["temperature"] = Loss(weight * excess_entropy, trains="main/temperature", stage=self.actor_stage)

        return Objective(losses, critics.priority, critics.stats | {"entropy": -pi.log_prob, "temperature": alpha})
