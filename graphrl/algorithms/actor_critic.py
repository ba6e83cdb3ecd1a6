"""The actor and critic networks that SAC, TD3, DDPG, D4PG and TD3+BC share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeVar

from graphrl.algorithms.base import Agent
from graphrl.config.fields import Flag, replaced_by, setting
from graphrl.config.settings import Initializer
from graphrl.config.training import OffPolicySettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule
from graphrl.graph.context import network_call
from graphrl.graph.losses import regression
from graphrl.graph.observations import Obs
from graphrl.graph.variables import scope


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(OffPolicySettings):
    """The settings that the off-policy actor-critic algorithms share."""

    learning_rate: Schedule = replaced_by("actor_learning_rate", "critic_learning_rate")
    actor_learning_rate: Schedule | None = setting(None, "Overrides learning_rate for the actor.", at_least=0)
    critic_learning_rate: Schedule | None = setting(None, "Overrides learning_rate for the critic.", at_least=0)
    critic_weight_decay: float | None = setting(None, "Overrides weight_decay for the critic.", at_least=0)
    critic_hidden_sizes: tuple[int, ...] | None = setting(
        None, "Overrides hidden_sizes for the critic.", at_least=1, flags=Flag.NETWORK
    )
    critic_only_keys: tuple[str, ...] = setting(
        [], "Keys of a Dict observation that the critic sees and the actor does not.", flags=Flag.NETWORK
    )
    critic_initializer: Initializer | None = setting(None, "Overrides initializer for the critic's hidden layers.")
    critic_action_from: int = setting(
        1, "The first critic hidden layer that takes the action as input.", at_least=1, flags=Flag.NETWORK
    )
    critic_action_layers: int = setting(
        1, "How many consecutive critic layers take the action as input.", at_least=1, flags=Flag.NETWORK
    )
    output_init: float | None = setting(None, "Initialize output weights uniformly within +/- this value.", above=0)
    critic_action_scale: float = setting(1, "Multiplies the action, in [-1, 1], at the critic's input.", above=0)
    update_order: Literal["together", "critic_first", "targets_first"] = setting(
        "together", "Update all networks together, the critics before the actor, or the target networks first."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        layers = len(self.hidden_sizes if self.critic_hidden_sizes is None else self.critic_hidden_sizes)
        if self.critic_initializer and not layers:
            raise InputError("critic_initializer has no effect on a critic without hidden layers. Remove it.")
        if (last := self.critic_action_from + self.critic_action_layers - 1) > max(layers, 1):
            raise InputError(
                f"The critic has {layers} hidden layers, so the action cannot be an input of layer {last}. "
                "Lower critic_action_layers or critic_action_from."
            )


@dataclass(frozen=True, kw_only=True)
class ScalarCriticSettings(ActorCriticSettings):
    """The settings of critics that output one Q-value instead of a distribution."""

    huber_delta: float | None = setting(None, "The critic's Huber loss threshold; none uses squared error.", above=0)
    critic_loss_scale: float = setting(1, "Multiplies the critic loss, which is half the squared error.", above=0)

    def critic_loss(self, error: tf.Tensor) -> tf.Tensor:
        loss = regression(error, self.huber_delta)
        return loss if self.critic_loss_scale == 1 else self.critic_loss_scale * loss


S = TypeVar("S", bound=ActorCriticSettings)


class ActorCritic(Agent[S]):
    """An actor and one or more Q critics for Box actions. The argument `net` is "main" or "target"."""

    action_kinds = ("Box",)

    @property
    def actor_stage(self) -> int:
        """The `Loss.stage` of the actor: 1 if it is updated after the critics, and otherwise 0."""
        return int(self.settings.update_order == "critic_first")

    def policy_network(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        """Build the actor's hidden layers on the encoded observation."""
        return self.nets.hidden(x, noisy=True, training=training)

    def value_network(self, x: tf.Tensor, action: tf.Tensor | None, training: bool) -> tf.Tensor:
        """Build one critic's hidden layers.

        `x` is the encoded observation, concatenated with the action if the first layer takes it. `action` is None for a
        state-value network.
        """
        s = self.settings
        later_layers = range(2, s.critic_action_from + s.critic_action_layers)
        actions = [action if layer >= s.critic_action_from else None for layer in later_layers]
        return self.nets.hidden(
            x, s.critic_hidden_sizes, training=training, initializer=s.critic_initializer, extra_inputs=actions
        )

    def actor_layers(self, net: str, obs: Obs, size: int, *, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the input of the actor's last linear layer, [B, F], and its output, [B, size]."""
        with scope(f"{net}/actor"), network_call(training):
            x = self.nets.encode(obs, training=training, without=self.settings.critic_only_keys)
            hidden = self.policy_network(x, training)
            return hidden, self.nets.head("output", hidden, size, gain=0.01, limit=self.settings.output_init)

    def actor_output(self, net: str, obs: Obs, size: int, *, training: bool = False) -> tf.Tensor:
        """Return the output of the actor's last linear layer, [B, size]."""
        return self.actor_layers(net, obs, size, training=training)[1]

    def critic_outputs(
        self, net: str, obs: Obs, action: tf.Tensor, *, count: int, size: int, training: bool = False
    ) -> list[tf.Tensor]:
        """Return the [B, size] output of each of the first `count` critics."""
        s, outputs = self.settings, []
        action = action if s.critic_action_scale == 1 else action * s.critic_action_scale
        with scope(f"{net}/critic"), network_call(training):
            inputs = self.nets.encode(obs, training=training)
            inputs = tf.concat([inputs, action], axis=1) if s.critic_action_from == 1 else inputs
            for i in range(count):
                with scope(f"q{i + 1}"):
                    hidden = self.value_network(inputs, action, training)
                    outputs.append(self.nets.head("output", hidden, size, limit=s.output_init))
        return outputs

    def q(self, net: str, obs: Obs, action: tf.Tensor, count: int, *, training: bool = False) -> tf.Tensor:
        """Return the Q-values of the first `count` critics, [count, B]."""
        outputs = self.critic_outputs(net, obs, action, count=count, size=1, training=training)
        return tf.stack([tf.squeeze(output, axis=1) for output in outputs])
