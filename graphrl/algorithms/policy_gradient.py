"""The stochastic policy and the state-value network that the on-policy algorithms share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, TypeVar

from graphrl.algorithms.base import OnPolicyAlgorithm, Policy
from graphrl.config.fields import Flag, replaced_by, setting
from graphrl.config.training import RolloutSettings, SDESettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule
from graphrl.core.specs import Specs
from graphrl.graph import sde
from graphrl.graph.context import network_call
from graphrl.graph.distributions import Categoricals, Gaussian, distribution_outputs, masked
from graphrl.graph.objective import Loss, Tensors
from graphrl.graph.observations import Obs
from graphrl.graph.recurrent import lstm
from graphrl.graph.variables import scope, variable


@dataclass(frozen=True, kw_only=True)
class PolicyGradientSettings(SDESettings, RolloutSettings):
    learning_rate: Schedule = replaced_by("policy_learning_rate", "value_learning_rate")
    ent_coef: Schedule = setting(0, "The entropy coefficient in the policy loss.", at_least=0)
    vf_coef: float = setting(0.5, "The coefficient of the value loss, a squared error.", above=0)
    policy_learning_rate: Schedule | None = setting(None, "Overrides learning_rate for the policy.", at_least=0)
    value_learning_rate: Schedule | None = setting(None, "Overrides learning_rate for the value.", at_least=0)
    value_hidden_sizes: tuple[int, ...] | None = setting(
        None,
        "The value network's hidden layers; with shared_network they follow the shared ones.",
        at_least=1,
        flags=Flag.NETWORK,
    )
    shared_network: bool = setting(
        False, "Share the encoder and hidden_sizes layers between policy and value.", flags=Flag.NETWORK
    )
    policy_hidden_sizes: tuple[int, ...] | None = setting(
        None, "The policy's layers after the shared ones.", at_least=1, needs=("shared_network",), flags=Flag.NETWORK
    )
    lstm_last: bool = setting(
        False, "Put the LSTM after the hidden_sizes layers, and not before.", needs=("lstm_size",), flags=Flag.NETWORK
    )
    critic_only_keys: tuple[str, ...] = setting(
        [],
        "Keys of a Dict observation that the value sees and the policy does not.",
        unless="shared_network",
        flags=Flag.NETWORK,
    )
    separate_optimizers: bool = setting(
        False, "Each loss trains the shared layers with its own optimizer and clipping.", needs=("shared_network",)
    )
    log_std_init: float = setting(
        0, "The initial log standard deviation of a Gaussian policy, or of gSDE's noise matrix."
    )


S = TypeVar("S", bound=PolicyGradientSettings)


class PolicyGradient(OnPolicyAlgorithm[S]):
    """The base of PPO, A2C, VPG and TRPO. A subclass defines `objective`; `batch.log_prob` is the acting policy's."""

    action_kinds = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")
    scheduled: ClassVar[tuple[str, ...]] = ("ent_coef",)

    def __init__(self, settings: S, specs: Specs) -> None:
        super().__init__(settings, specs)
        self.clips_jointly = not settings.separate_optimizers
        for key, off in (("use_sde", "false"), ("log_std_init", "0")):
            if getattr(settings, key) and specs.action.kind != "Box":
                raise InputError(f"{key} has no effect on {specs.action.kind} actions. Remove it, or set it to {off}.")
        if settings.shared_network and type(self).value_network is not PolicyGradient.value_network:
            raise InputError(f"The value_network of {settings.algo} is never used. Set shared_network to false.")

    @property
    def bodies(self) -> tuple[str, ...]:
        """The scopes of the networks that have an encoder, and an LSTM if there is one."""
        return ("shared",) if self.settings.shared_network else ("policy", "value")

    @property
    def state_size(self) -> int:
        return 2 * self.settings.lstm_size * len(self.bodies)

    def policy_network(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        """Build the policy's hidden layers, or the shared ones, on the encoded observation."""
        return self.nets.hidden(x, training=training)

    def value_network(self, x: tf.Tensor, action: tf.Tensor | None, training: bool) -> tf.Tensor:
        """Build the value function's hidden layers. `action` is None."""
        return self.nets.hidden(x, self.settings.value_hidden_sizes, training=training)

    def networks(
        self, obs: Obs, state: tf.Tensor | None, first: tf.Tensor | None = None, *, training: bool = False
    ) -> tuple[Gaussian | Categoricals, tf.Tensor, tf.Tensor | None]:
        """Return the action distribution, the value and the next state. With `first`, [B, T], rows form sequences."""
        s, action = self.settings, self.specs.action
        states = tf.split(state, len(self.bodies), axis=1) if s.lstm_size else []
        features = {}
        for i, body in enumerate(self.bodies):
            with scope(f"main/{body}"), network_call(training):
                x = self.nets.encode(obs, training=training, without=s.critic_only_keys if body == "policy" else ())
                if s.lstm_size and not s.lstm_last:
                    x, states[i] = lstm("lstm", x, states[i], first)
                x = self.value_network(x, None, training) if body == "value" else self.policy_network(x, training)
                if s.lstm_last:
                    x, states[i] = lstm("lstm", x, states[i], first)
                features[body] = x
        if s.shared_network:
            for head, sizes in (("policy", s.policy_hidden_sizes), ("value", s.value_hidden_sizes)):
                with scope(f"main/{head}"):
                    features[head] = self.nets.hidden(features["shared"], sizes or (), training=training)
        with scope("main/value"):
            value = tf.squeeze(self.nets.head("output", features["value"], 1), axis=1)
            if heads := [self.nets.head(f"{name}_output", features["value"], 1) for name in self.value_heads()]:
                value = tf.concat([value[:, None], *heads], axis=1)
        with scope("main/policy"):
            pi: Gaussian | Categoricals
            if action.kind == "Box":
                mean = self.nets.head("output", features["policy"], action.size, gain=0.01)
                if s.use_sde:  # As in Stable-Baselines3, the variance does not train the hidden layers.
                    pi = sde.StateDependentGaussian(mean, tf.stop_gradient(features["policy"]), s.log_std_init)
                else:
                    pi = Gaussian(mean, variable("log_std", [action.size], s.log_std_init))
            else:
                logits = self.nets.head("output", features["policy"], sum(action.choices), gain=0.01)
                pi = Categoricals(masked(logits, obs), action)
        return pi, value, tf.concat(states, axis=1) if states else None

    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        pi, _, next_state = self.networks(obs, state)
        action = pi.sample()
        return Policy(pi.mode(), action, next_state, extras={"log_prob": pi.log_prob(action)})

    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        return self.networks(obs, state)[1]

    def internals(self, obs: Obs, state: tf.Tensor, action: tf.Tensor) -> Tensors:
        return distribution_outputs(self.networks(obs, state)[0], action)

    def refuse_unused_settings(self) -> None:
        super().refuse_unused_settings()
        sde.refuse_if_unused(self.settings)

    def losses(self, policy_loss: tf.Tensor, value_loss: tf.Tensor) -> dict[str, Loss]:
        """Return the two `Loss`es, each with the scopes that it trains under the current settings."""
        s = self.settings
        if self.value_heads() and value_loss.shape.rank == 2:
            value_loss = tf.reduce_sum(value_loss, axis=1)
        losses = {"policy": Loss(policy_loss, trains="main/policy"), "value": Loss(value_loss, trains="main/value")}
        if s.separate_optimizers:
            losses = {name: Loss(loss.value, trains=(*loss.scopes, "main/shared")) for name, loss in losses.items()}
        elif s.shared_network:
            losses["policy"] = Loss(policy_loss, trains=("main/policy", "main/shared"), auxiliary=value_loss)
        return losses
