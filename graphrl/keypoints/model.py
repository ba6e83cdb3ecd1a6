"""What the ways of learning keypoints share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from graphrl.core.backend import tf
from graphrl.core.specs import Arrays, image_axes
from graphrl.graph import layers
from graphrl.graph.frame_model import FrameModel
from graphrl.graph.objective import Batch
from graphrl.graph.observations import Obs
from graphrl.graph.variables import scope, variable
from graphrl.keypoints import picture
from graphrl.keypoints.geometry import blurred_softmax, cell_centres, heatmaps, soft_argmax
from graphrl.keypoints.settings import KeypointSettings

S = TypeVar("S", bound=KeypointSettings)
Stack = Sequence[tuple[int, int, int]]  # Each convolution's filters, window and stride.

BACKGROUND = "main/background"
DOUBLE = 0  # In place of a stride: the layer's input is first enlarged to twice its size.


class Detection(NamedTuple):
    features: tf.Tensor  # [B, H', W', C]
    maps: tf.Tensor  # [B, H', W', K]: the logits of each keypoint's position.


class KeypointModel(FrameModel[S]):
    """The base of the models that place keypoints on a frame."""

    settings_class: ClassVar[type[KeypointSettings]]
    scheduled = ("soft_heatmaps",)

    @abstractmethod
    def detect(self, frame: tf.Tensor, *, training: bool = False) -> Detection:
        """All of the model that an agent uses. It takes a frame's `foreground`."""

    def foreground(self, frame: tf.Tensor) -> tf.Tensor:
        """A static background would take nearly all of a loss, and so keep the keypoints from small objects."""
        if not self.settings.subtract_background:
            return frame
        with scope("main"):
            return frame - variable("background", frame.shape[1:], 0.0, trainable=False)

    def weights_from_data(self, images: np.ndarray) -> Arrays:
        """The background is each pixel's median over 1,000 random frames."""
        if not self.settings.subtract_background:
            return {}
        median = np.median(images[np.random.default_rng(0).permutation(len(images))[:1000]], axis=0)
        return {BACKGROUND: median[None].transpose(image_axes(images.shape[1:])) / 255}

    def draw(self, images: np.ndarray, outputs: np.ndarray, folder: Path) -> None:
        picture.draw(images, outputs, folder / picture.PICTURE)

    def adapt_weights(self, theirs: Arrays, ours: Arrays) -> Arrays:
        return {name: value for name, value in ours.items() if name == BACKGROUND or "/position/" in name} | theirs

    def placed(self, x: tf.Tensor) -> tf.Tensor:
        """Without the background, only a cell's coordinates can tell two objects of the same look apart."""
        if not self.settings.subtract_background:
            return x
        return x + tf.reshape(
            layers.dense("position", tf.constant(cell_centres(*x.shape[1:3])), x.shape[3]), x.shape[1:]
        )

    def output(self, obs: Obs) -> tf.Tensor:
        """[B, K, 2]: the keypoints as (row, column), in which whole numbers are the centres of pixels."""
        points = soft_argmax(self.detect(self.foreground(frame := obs["obs"])).maps)
        return (points + 1) * [side / 2 for side in frame.shape[1:3]] - 0.5

    def training_heatmaps(self, maps: tf.Tensor, batch: Batch) -> tf.Tensor:
        """[B, H', W', K]. A Gaussian feels only what lies near it, whereas the soft part is drawn to any object."""
        std = self.settings.heatmap_std
        hard = heatmaps(soft_argmax(maps), maps.shape[1], maps.shape[2], std)
        return (
            hard + batch.soft_heatmaps * (blurred_softmax(maps, std) - hard)
            if self.settings.has_soft_heatmaps
            else hard
        )

    def conv(self, name: str, x: tf.Tensor, filters: int, side: int, stride: int = 1) -> tf.Tensor:
        return layers.conv2d(name, x, filters, (side, side), stride, initializer=self.settings.initializer)

    def published(self, x: tf.Tensor, stack: Stack, training: bool) -> list[tf.Tensor]:
        """The output of each of the convolutions, after batch norm and a ReLU."""
        outputs = []
        for i, (filters, side, stride) in enumerate(stack):
            x = self.conv(f"conv_{i}", enlarged(x, 2) if stride == DOUBLE else x, filters, side, stride or 1)
            outputs.append(x := tf.nn.relu(layers.batch_norm(f"norm_{i}", x, training=training)))
        return outputs

    def to_frame(self, x: tf.Tensor, like: tf.Tensor, published: Stack, activation: str = "relu") -> tf.Tensor:
        """Decode features. In the small decoder, each cell paints its own 4x4 pixels."""
        _, height, width, colours = like.shape
        if self.settings.networks == "paper":
            x = self.conv("pixels", self.published(x, published, True)[-1], colours, published[-1][1])
        else:
            x = layers.activate(activation, self.conv("conv", x, 2 * self.settings.channels, 3))
            x = tf.nn.depth_to_space(self.conv("pixels", x, 16 * colours, 1), 4)
        return x[:, :height, :width]


def enlarged(x: tf.Tensor, factor: int) -> tf.Tensor:
    """Each cell as a square of `factor` cells a side. Unlike a resize, its gradient is deterministic on a GPU."""
    return tf.nn.depth_to_space(tf.tile(x, [1, 1, 1, factor**2]), factor)


def squared_error(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """[B], summed over maps."""
    return tf.reduce_sum(tf.square(x - y), axis=[1, 2, 3])
