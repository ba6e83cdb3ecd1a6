"""What the ways of learning keypoints share."""

from __future__ import annotations

from abc import abstractmethod
from typing import NamedTuple, TypeVar

from graphrl.algorithms.base import Algorithm, Policy
from graphrl.backend import tf
from graphrl.graph import layers
from graphrl.graph.observations import Obs
from graphrl.keypoints.plan import KeypointPlan
from graphrl.keypoints.settings import KeypointSettings

S = TypeVar("S", bound=KeypointSettings)


class Detection(NamedTuple):
    features: tf.Tensor  # [B, H / 4, W / 4, C]
    points: tf.Tensor  # [B, K, 2]


class KeypointMethod(Algorithm[S]):
    """To the learner it is an algorithm like any other. Its batches have `obs`, and in `next_obs` another frame of
    the same episode. Its "action" is the keypoints, so `predict` and exports give those."""

    action_kinds = ("Box",)
    own_plan = KeypointPlan

    @abstractmethod
    def detect(self, frame: tf.Tensor) -> Detection:
        """All of the model that an agent uses."""

    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        return Policy(greedy=tf.reshape(self.detect(obs["obs"]).points, [-1, self.specs.action.size]))

    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        """No reward is at stake."""
        return tf.zeros(tf.shape(obs["obs"])[:1])

    def conv(self, name: str, x: tf.Tensor, filters: int, side: int, stride: int = 1) -> tf.Tensor:
        return layers.conv2d(name, x, filters, (side, side), stride, initializer=self.settings.initializer)

    def to_frame(self, x: tf.Tensor, like: tf.Tensor, activation: str = "relu") -> tf.Tensor:
        """Decode [B, H / 4, W / 4, C] to a frame: each cell paints its own 4x4 pixels."""
        _, height, width, colours = like.shape
        x = layers.activate(activation, self.conv("conv", x, 2 * self.settings.channels, 3))
        return tf.nn.depth_to_space(self.conv("pixels", x, 16 * colours, 1), 4)[:, :height, :width]


def squared_error(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """[B], summed over maps."""
    return tf.reduce_sum(tf.square(x - y), axis=[1, 2, 3])
