"""The critics that the continuous-control algorithms share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

from graphrl.algorithms.base import Algorithm
from graphrl.backend import tf
from graphrl.config.fields import setting
from graphrl.config.settings import ActorCriticSettings
from graphrl.graph.observations import Obs
from graphrl.graph.variables import scope


@dataclass(frozen=True, kw_only=True)
class ScalarCriticSettings(ActorCriticSettings):
    huber_delta: float | None = setting(None, "Where the critic's loss turns linear; none keeps it squared.", above=0)


S = TypeVar("S", bound=ActorCriticSettings)


class ActorCritic(Algorithm[S]):
    """`net` is "main" or "target" throughout."""

    action_kinds = ("Box",)

    def actor_output(self, net: str, obs: Obs, size: int, *, training: bool = False) -> tf.Tensor:
        """[B, size]."""
        with scope(f"{net}/actor"):
            hidden = self.nets.hidden(self.nets.encode(obs), noisy=True, training=training)
            return self.nets.head("output", hidden, size, gain=0.01)

    def critic_outputs(
        self, net: str, obs: Obs, action: tf.Tensor, *, count: int, size: int, training: bool = False
    ) -> list[tf.Tensor]:
        """[B, size] from each of the first `count` critics."""
        s, outputs = self.settings, []
        action = action if s.critic_action_scale == 1 else action * s.critic_action_scale
        again = [action] * (s.critic_action_layers - 1)
        with scope(f"{net}/critic"):
            inputs = tf.concat([self.nets.encode(obs), action], axis=1)
            for i in range(count):
                with scope(f"q{i + 1}"):
                    hidden = self.nets.hidden(
                        inputs, s.critic_hidden_sizes, training=training, initializer=s.critic_initializer, joined=again
                    )
                    outputs.append(self.nets.head("output", hidden, size))
        return outputs

    def q(self, net: str, obs: Obs, action: tf.Tensor, count: int, *, training: bool = False) -> tf.Tensor:
        """[count, B]: the first `count` critics' values."""
        outputs = self.critic_outputs(net, obs, action, count=count, size=1, training=training)
        return tf.stack([tf.squeeze(output, axis=1) for output in outputs])
