"""The actor and critics that the continuous-control algorithms share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeVar

from graphrl.algorithms.base import Algorithm
from graphrl.config.fields import Flag, default, replaced_by, setting
from graphrl.config.settings import Initializer
from graphrl.config.training import ReplaySettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule
from graphrl.graph.context import use
from graphrl.graph.losses import regression
from graphrl.graph.observations import Obs
from graphrl.graph.variables import scope


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(ReplaySettings):
    """What replay algorithms with an actor and a critic have."""

    learning_starts: int = default(5000)
    learning_rate: Schedule = replaced_by("actor_learning_rate", "critic_learning_rate")
    actor_learning_rate: Schedule | None = setting(None, "The actor's own learning rate.", at_least=0)
    critic_learning_rate: Schedule | None = setting(None, "The critic's own learning rate.", at_least=0)
    critic_weight_decay: float | None = setting(None, "The critic's own weight decay.", at_least=0)
    critic_hidden_sizes: tuple[int, ...] | None = setting(
        None, "The critic's own hidden layers.", at_least=1, flags=Flag.NETWORK
    )
    critic_initializer: Initializer | None = setting(None, "The initializer of the critic's hidden layers.")
    critic_action_from: int = setting(
        1, "The first of the critic's hidden layers that reads the action.", at_least=1, flags=Flag.NETWORK
    )
    critic_action_layers: int = setting(1, "How many layers read it, from that one on.", at_least=1, flags=Flag.NETWORK)
    output_init: float | None = setting(None, "The output layers' kernels start uniform within this.", above=0)
    critic_action_scale: float = setting(1, "The critic reads actions from minus this to plus this.", above=0)
    update_order: Literal["together", "critic_first", "targets_first"] = setting(
        "together", "Whether the critics move before the actor's gradient is taken, or the targets before any."
    )

    @property
    def targets_first(self) -> bool:
        return self.update_order == "targets_first"

    def __post_init__(self) -> None:
        super().__post_init__()
        layers = len(self.hidden_sizes if self.critic_hidden_sizes is None else self.critic_hidden_sizes)
        if self.critic_initializer and not layers:
            raise InputError("critic_initializer has no effect on a critic without hidden layers. Leave it out.")
        if (last := self.critic_action_from + self.critic_action_layers - 1) > max(layers, 1):
            raise InputError(
                f"The critic has {layers} hidden layers, and its layer {last} is to read the action. "
                "Lower critic_action_layers or critic_action_from."
            )


@dataclass(frozen=True, kw_only=True)
class ScalarCriticSettings(ActorCriticSettings):
    huber_delta: float | None = setting(None, "Where the critic's loss turns linear; none keeps it squared.", above=0)
    critic_loss_scale: float = setting(1, "Multiplies that loss, which is half the squared error.", above=0)

    def critic_loss(self, error: tf.Tensor) -> tf.Tensor:
        loss = regression(error, self.huber_delta)
        return loss if self.critic_loss_scale == 1 else self.critic_loss_scale * loss


S = TypeVar("S", bound=ActorCriticSettings)


class ActorCritic(Algorithm[S]):
    """`net` is "main" or "target" throughout."""

    action_kinds = ("Box",)

    @property
    def actor_stage(self) -> int:
        return int(self.settings.update_order == "critic_first")

    def policy_network(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        """The actor's hidden layers, from the encoded observation to what its output layer reads."""
        return self.nets.hidden(x, noisy=True, training=training)

    def value_network(self, x: tf.Tensor, action: tf.Tensor | None, training: bool) -> tf.Tensor:
        """One critic's hidden layers. `x` is the encoded observation joined with the action, if that is read first.

        A state's value has no `action`.
        """
        s = self.settings
        later = range(2, s.critic_action_from + s.critic_action_layers)
        again = [action if layer >= s.critic_action_from else None for layer in later]
        return self.nets.hidden(
            x, s.critic_hidden_sizes, training=training, initializer=s.critic_initializer, joined=again
        )

    def actor_output(self, net: str, obs: Obs, size: int, *, training: bool = False) -> tf.Tensor:
        """[B, size]."""
        with scope(f"{net}/actor"), use(training):
            hidden = self.policy_network(self.nets.encode(obs, training=training), training)
            return self.nets.head("output", hidden, size, gain=0.01, limit=self.settings.output_init)

    def critic_outputs(
        self, net: str, obs: Obs, action: tf.Tensor, *, count: int, size: int, training: bool = False
    ) -> list[tf.Tensor]:
        """[B, size] from each of the first `count` critics."""
        s, outputs = self.settings, []
        action = action if s.critic_action_scale == 1 else action * s.critic_action_scale
        with scope(f"{net}/critic"), use(training):
            inputs = self.nets.encode(obs, training=training)
            inputs = tf.concat([inputs, action], axis=1) if s.critic_action_from == 1 else inputs
            for i in range(count):
                with scope(f"q{i + 1}"):
                    hidden = self.value_network(inputs, action, training)
                    outputs.append(self.nets.head("output", hidden, size, limit=s.output_init))
        return outputs

    def q(self, net: str, obs: Obs, action: tf.Tensor, count: int, *, training: bool = False) -> tf.Tensor:
        """[count, B]: the first `count` critics' values."""
        outputs = self.critic_outputs(net, obs, action, count=count, size=1, training=training)
        return tf.stack([tf.squeeze(output, axis=1) for output in outputs])
