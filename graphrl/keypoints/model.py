"""What the ways of learning keypoints share."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar, NamedTuple, TypeVar

from graphrl.backend import tf
from graphrl.graph import layers
from graphrl.graph.objective import Trainable
from graphrl.graph.observations import Obs
from graphrl.keypoints.settings import KeypointSettings

S = TypeVar("S", bound=KeypointSettings)


class Detection(NamedTuple):
    features: tf.Tensor  # [B, H / 4, W / 4, C]
    points: tf.Tensor  # [B, K, 2]


class KeypointModel(Trainable[S]):
    """Its batches have a frame in `obs`, and in `next_obs` another one of the same episode."""

    settings_class: ClassVar[type[KeypointSettings]]
    learns_from = "frames"

    @property
    def has_convolutions(self) -> bool:
        return True

    @property
    def max_gap(self) -> int:
        """The most steps between those two frames. At 0 the model has no use for the second."""
        return 0

    @abstractmethod
    def detect(self, frame: tf.Tensor) -> Detection:
        """All of the model that an agent uses."""

    def pixels(self, obs: Obs) -> tf.Tensor:
        """[B, K, 2]: the keypoints as (row, column), in which whole numbers are the centres of pixels."""
        frame = obs["obs"]
        return (self.detect(frame).points + 1) * [side / 2 for side in frame.shape[1:3]] - 0.5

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
