"""The stochastic policy and the state-value network that the on-policy algorithms share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, TypeVar

from graphrl.algorithms.base import OnPolicyAlgorithm, Policy
from graphrl.config.fields import Flag, replaced_by, setting
from graphrl.config.training import RolloutSettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule
from graphrl.core.specs import Specs
from graphrl.graph.context import use
from graphrl.graph.distributions import Categoricals, Gaussian, describe
from graphrl.graph.objective import Loss, Tensors
from graphrl.graph.observations import Obs
from graphrl.graph.recurrent import lstm
from graphrl.graph.variables import scope, variable


@dataclass(frozen=True, kw_only=True)
class PolicyGradientSettings(RolloutSettings):
    learning_rate: Schedule = replaced_by("policy_learning_rate", "value_learning_rate")
    ent_coef: Schedule = setting(0, "The weight of the entropy bonus.", at_least=0)
    vf_coef: float = setting(0.5, "The weight of the value's squared error.", above=0)
    policy_learning_rate: Schedule | None = setting(None, "The policy's own learning rate.", at_least=0)
    value_learning_rate: Schedule | None = setting(None, "The value's own learning rate.", at_least=0)
    value_hidden_sizes: tuple[int, ...] | None = setting(
        None,
        "The value's own hidden layers; with shared_network they follow the shared ones.",
        at_least=1,
        flags=Flag.NETWORK,
    )
    shared_network: bool = setting(
        False, "Policy and value share the encoder and the layers of hidden_sizes.", flags=Flag.NETWORK
    )
    policy_hidden_sizes: tuple[int, ...] | None = setting(
        None,
        "The policy's own hidden layers after the shared ones.",
        at_least=1,
        needs=("shared_network",),
        flags=Flag.NETWORK,
    )
    separate_optimizers: bool = setting(
        False, "Each loss moves the shared layers by its own optimizer, rate and clipping.", needs=("shared_network",)
    )
    log_std_init: float = setting(0, "The first log deviation of a Gaussian policy.")


S = TypeVar("S", bound=PolicyGradientSettings)


class PolicyGradient(OnPolicyAlgorithm[S]):
    """A subclass gives the `objective`. Its batches have the acting policy's `log_prob` of each action."""

    action_kinds = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")
    scheduled: ClassVar[tuple[str, ...]] = ("ent_coef",)

    def __init__(self, settings: S, specs: Specs) -> None:
        super().__init__(settings, specs)
        self.clips_jointly = not settings.separate_optimizers
        if settings.log_std_init and specs.action.kind != "Box":
            raise InputError(f"log_std_init has no effect on {specs.action.kind} actions. Leave it out.")
        if settings.shared_network and type(self).value_network is not PolicyGradient.value_network:
            raise InputError(f"With shared_network, the value_network of {settings.algo} is never used. Turn it off.")

    @property
    def bodies(self) -> tuple[str, ...]:
        return ("shared",) if self.settings.shared_network else ("policy", "value")

    @property
    def state_size(self) -> int:
        return 2 * self.settings.lstm_size * len(self.bodies)

    def policy_network(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        """The policy's hidden layers, or the shared ones: from the encoded observation to the output layer's input."""
        return self.nets.hidden(x, training=training)

    def value_network(self, x: tf.Tensor, action: tf.Tensor | None, training: bool) -> tf.Tensor:
        """The value's hidden layers. `action` is None."""
        return self.nets.hidden(x, self.settings.value_hidden_sizes, training=training)

    def networks(
        self, obs: Obs, state: tf.Tensor | None, first: tf.Tensor | None = None, *, training: bool = False
    ) -> tuple[Gaussian | Categoricals, tf.Tensor, tf.Tensor | None]:
        """The policy's distribution, the value and the next state. With `first`, [B, T], the rows are sequences."""
        s, action = self.settings, self.specs.action
        features, states = [], tf.split(state, len(self.bodies), axis=1) if s.lstm_size else []
        for i, body in enumerate(self.bodies):
            with scope(f"main/{body}"), use(training):
                x = self.nets.encode(obs, training=training)
                if s.lstm_size:
                    x, states[i] = lstm("lstm", x, states[i], first)
                features.append(
                    self.value_network(x, None, training) if body == "value" else self.policy_network(x, training)
                )
        if s.shared_network:
            features *= 2
            for i, (body, sizes) in enumerate((("policy", s.policy_hidden_sizes), ("value", s.value_hidden_sizes))):
                with scope(f"main/{body}"):
                    features[i] = self.nets.hidden(features[i], sizes or (), training=training)
        with scope("main/value"):
            value = tf.squeeze(self.nets.head("output", features[-1], 1), axis=1)
        with scope("main/policy"):
            pi: Gaussian | Categoricals
            if action.kind == "Box":
                mean = self.nets.head("output", features[0], action.size, gain=0.01)
                pi = Gaussian(mean, variable("log_std", [action.size], s.log_std_init))
            else:
                pi = Categoricals(self.nets.head("output", features[0], sum(action.choices), gain=0.01), action)
        return pi, value, tf.concat(states, axis=1) if states else None

    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        pi, _, next_state = self.networks(obs, state)
        action = pi.sample()
        return Policy(pi.mode(), action, next_state, extras={"log_prob": pi.log_prob(action)})

    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        return self.networks(obs, state)[1]

    def internals(self, obs: Obs, state: tf.Tensor, action: tf.Tensor) -> Tensors:
        return describe(self.networks(obs, state)[0], action)

    def losses(self, policy_loss: tf.Tensor, value_loss: tf.Tensor) -> dict[str, Loss]:
        """The two losses, each with the scopes that it trains under these settings."""
        s = self.settings
        losses = {"policy": Loss(policy_loss, trains="main/policy"), "value": Loss(value_loss, trains="main/value")}
        if s.separate_optimizers:
            losses = {name: Loss(loss.value, trains=(*loss.scopes, "main/shared")) for name, loss in losses.items()}
        elif s.shared_network:
            losses["policy"] = Loss(policy_loss, trains=("main/policy", "main/shared"), auxiliary=value_loss)
        return losses
