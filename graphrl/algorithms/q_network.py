"""The Q-network that DQN, C51, IQN, DRQN and CQL share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

from graphrl.algorithms.base import Agent, Policy
from graphrl.config.fields import Flag, default, setting
from graphrl.config.settings import Activation
from graphrl.config.training import OffPolicySettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.specs import Specs
from graphrl.graph.context import network_call
from graphrl.graph.distributions import masked, select
from graphrl.graph.observations import Obs
from graphrl.graph.variables import scope


@dataclass(frozen=True, kw_only=True)
class QSettings(OffPolicySettings):
    batch_size: int = default(64)
    tau: float = default(1)
    target_period: int = default(250)
    max_grad_norm: float | None = default(10)
    double_q: bool = setting(True, "Double Q-learning: the online network picks the next action.")
    dueling: bool = setting(False, "Dueling head: Q is a value plus centred advantages.", flags=Flag.NETWORK)
    advantage_hidden_sizes: tuple[int, ...] | None = setting(
        None, "Extra hidden layers for the advantage (action) stream.", at_least=1, flags=Flag.NETWORK
    )
    value_hidden_sizes: tuple[int, ...] | None = setting(
        None, "Extra hidden layers for the value stream.", at_least=1, needs=("dueling",), flags=Flag.NETWORK
    )
    stream_activation: Activation | None = setting(
        None,
        "Overrides activation in the advantage and value streams.",
        needs=("advantage_hidden_sizes",),
        or_needs=("value_hidden_sizes",),
        flags=Flag.NETWORK,
    )
    huber_delta: float | None = setting(1, "The Huber loss threshold; none uses squared error.", above=0)
    eval_epsilon: float = setting(
        0, "The probability of a random action in evaluation.", at_least=0, at_most=1, flags=Flag.PER_RUN
    )


S = TypeVar("S", bound=QSettings)


class QNetwork(Agent[S]):
    """A Q-network for Discrete actions. The argument `net` is "main" or "target"."""

    action_kinds = ("Discrete",)

    def __init__(self, settings: S, specs: Specs) -> None:
        super().__init__(settings, specs)
        if hasattr(self, "policy_network") and type(self).value_network is QNetwork.value_network:
            raise InputError(
                f"{settings.algo} has only a Q-network, so policy_network is never used. Define value_network instead."
            )

    def value_network(self, x: tf.Tensor, action: tf.Tensor | None, training: bool) -> tf.Tensor:
        """Build the hidden layers on the encoded observation. `action` is None."""
        return self.nets.hidden(x, noisy=True, training=training)

    def q(self, net: str, obs: Obs, *, training: bool = False) -> tf.Tensor:
        """Return the Q-values, [B, A]. Those of masked actions are -1e30, so a maximum passes over them."""
        with scope(f"{net}/q"):
            hidden = self.q_hidden(self.nets.encode(obs, training=training), training=training)
            return masked(self.q_head(hidden, training=training), obs)

    def q_hidden(self, features: tf.Tensor, *, training: bool = False) -> tf.Tensor:
        """Return the last hidden layer's output for encoded features."""
        with network_call(training):
            return self.value_network(features, None, training)

    def q_head(self, hidden: tf.Tensor, *, training: bool = False, size: int | None = None) -> tf.Tensor:
        """Return the unmasked Q-values for a hidden layer's output, [B, A], or `size` per action, [B, A, size]."""
        s = self.settings

        def stream(name: str, sizes: tuple[int, ...] | None, count: int) -> tf.Tensor:
            with scope(f"{name}_stream"):
                x = self.nets.hidden(hidden, sizes or (), training=training, activation=s.stream_activation)
            output = self.nets.head(name, x, count * (size or 1), noisy=True)
            return tf.reshape(output, [-1, count, size]) if size else output

        q = stream("output", s.advantage_hidden_sizes, self.specs.action.choices[0])
        if s.dueling:  # Wang et al., 2016, arXiv:1511.06581
            q += stream("value", s.value_hidden_sizes, 1) - tf.reduce_mean(q, axis=1, keepdims=True)
        return q

    def next_value(self, online_q: tf.Tensor, target_q: tf.Tensor) -> tf.Tensor:
        """Return the bootstrap value, given both networks' Q-values of the next observation."""
        if self.settings.double_q:  # van Hasselt et al., 2016, arXiv:1509.06461
            return select(target_q, tf.argmax(online_q, axis=-1))
        return tf.reduce_max(target_q, axis=-1)

    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        return greedy_policy(self.q("main", obs))

    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(self.q("main", obs), axis=1)


def greedy_policy(q: tf.Tensor, state: tf.Tensor | None = None) -> Policy:
    return Policy(greedy=tf.argmax(q, axis=1, output_type=tf.int32), state=state, extras={"q": q})
