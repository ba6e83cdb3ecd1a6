"""The settings, base class and layers that Transporter and PermaKey share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, TypeVar

import numpy as np

from graphrl.config.fields import default, setting
from graphrl.config.settings import Initializer
from graphrl.config.training import FrameSettings
from graphrl.core.backend import tf
from graphrl.core.schedules import Schedule
from graphrl.core.specs import Arrays, image_axes
from graphrl.graph import layers
from graphrl.graph.frame_model import FrameModel
from graphrl.graph.objective import Batch
from graphrl.graph.observations import Obs
from graphrl.graph.variables import scope, variable
from graphrl.keypoints import picture
from graphrl.keypoints.geometry import blurred_softmax, cell_centres, heatmaps, soft_argmax

Stack = Sequence[tuple[int, int, int]]  # Each convolution's filters, window and stride.

BACKGROUND = "main/background"
UPSAMPLE = 0  # A special stride: upsample the layer's input by 2, then convolve with stride 1.


@dataclass(frozen=True, kw_only=True)
class KeypointSettings(FrameSettings):
    """The settings of keypoint models, whose step counts are updates."""

    total_timesteps: int = default(3000)
    learning_rate: Schedule = default([[0, 2e-3], ["50%", 2e-3], ["100%", 1e-4]])
    initializer: Initializer = default("kaiming")
    log_freq: int = default(100)
    num_keypoints: int = setting(8, "The number of keypoints per frame.", at_least=1)
    heatmap_std: float = setting(0.12, "The std of a keypoint's heatmap, in coordinates from -1 to 1.", above=0)
    soft_heatmaps: Schedule = setting(
        0, "The weight of the blurred softmax, which has a gradient everywhere, in the training heatmaps.",
        at_least=0, at_most=1,
    )  # fmt: skip
    subtract_background: bool = setting(False, "Subtract the median frame from the networks' input.")
    networks: Literal["small", "paper"] = setting("small", "Small networks for a CPU, or the papers' with batch norm.")
    channels: int = setting(16, "The number of convolution filters.", at_least=2, needs=("networks", "small"))


S = TypeVar("S", bound=KeypointSettings)


class Detection(NamedTuple):
    features: tf.Tensor  # [B, H', W', C]
    maps: tf.Tensor  # [B, H', W', K]: the logits of each keypoint's position.


class KeypointModel(FrameModel[S]):
    """The base of the models that locate keypoints in a frame."""

    settings_class: ClassVar[type[KeypointSettings]]
    scheduled = ("soft_heatmaps",)

    @abstractmethod
    def detect(self, frame: tf.Tensor, *, training: bool = False) -> Detection:
        """Return the features and keypoint maps of a frame's `foreground`. An agent uses only this part."""

    def foreground(self, frame: tf.Tensor) -> tf.Tensor:
        """Subtract the static background, which would otherwise dominate the loss and hide small objects."""
        if not self.settings.subtract_background:
            return frame
        with scope("main"):
            return frame - variable("background", frame.shape[1:], 0.0, trainable=False)

    def weights_from_data(self, images: np.ndarray) -> Arrays:
        """Return the background: the per-pixel median of up to 1,000 random frames."""
        if not self.settings.subtract_background:
            return {}
        median = np.median(images[np.random.default_rng(0).permutation(len(images))[:1000]], axis=0)
        return {BACKGROUND: median[None].transpose(image_axes(images.shape[1:])) / 255}

    def draw(self, images: np.ndarray, outputs: np.ndarray, folder: Path) -> None:
        picture.draw(images, outputs, folder / picture.PICTURE)

    def adapt_weights(self, loaded: Arrays, current: Arrays) -> Arrays:
        """Keep the current background and position embedding if the loaded model has none."""
        return {name: value for name, value in current.items() if name == BACKGROUND or "/position/" in name} | loaded

    def add_position(self, x: tf.Tensor) -> tf.Tensor:
        """Add a position embedding. Without the background, nothing else separates objects that look alike."""
        if not self.settings.subtract_background:
            return x
        embedding = layers.dense("position", tf.constant(cell_centres(*x.shape[1:3])), x.shape[3])
        return x + tf.reshape(embedding, x.shape[1:])

    def output(self, obs: Obs) -> tf.Tensor:
        """Return the keypoints as (row, column) in pixels, [B, K, 2]. Integers are pixel centres."""
        frame = obs["obs"]
        points = soft_argmax(self.detect(self.foreground(frame)).maps)
        return (points + 1) * [side / 2 for side in frame.shape[1:3]] - 0.5

    def training_heatmaps(self, maps: tf.Tensor, batch: Batch) -> tf.Tensor:
        """Blend the Gaussian heatmaps with the blurred softmax, which gets a gradient from distant objects too."""
        std = self.settings.heatmap_std
        hard = heatmaps(soft_argmax(maps), maps.shape[1], maps.shape[2], std)
        if not any(share for _, share in self.settings.soft_heatmaps.points):
            return hard
        return hard + batch.soft_heatmaps * (blurred_softmax(maps, std) - hard)

    def conv(self, name: str, x: tf.Tensor, size: int, side: int, stride: int = 1, padding: str = "SAME") -> tf.Tensor:
        return layers.conv2d(name, x, size, (side, side), stride, padding, initializer=self.settings.initializer)

    def conv_stack(self, x: tf.Tensor, stack: Stack, training: bool) -> list[tf.Tensor]:
        """Build the papers' blocks of convolution, batch norm and ReLU, and return each block's output."""
        outputs = []
        for i, (filters, side, stride) in enumerate(stack):
            x = self.conv(f"conv_{i}", upsample(x, 2) if stride == UPSAMPLE else x, filters, side, stride or 1)
            x = tf.nn.relu(layers.batch_norm(f"norm_{i}", x, training=training))
            outputs.append(x)
        return outputs

    def decode(self, x: tf.Tensor, frame: tf.Tensor, paper_stack: Stack, activation: str = "relu") -> tf.Tensor:
        """Decode features to the shape of `frame`. In the small decoder, each cell outputs its own 4x4 pixels."""
        _, height, width, colours = frame.shape
        if self.settings.networks == "paper":
            x = self.conv("pixels", self.conv_stack(x, paper_stack, True)[-1], colours, paper_stack[-1][1])
        else:
            x = layers.activate(activation, self.conv("conv", x, 2 * self.settings.channels, 3))
            x = tf.nn.depth_to_space(self.conv("pixels", x, 16 * colours, 1), 4)
        return x[:, :height, :width]


def upsample(x: tf.Tensor, factor: int) -> tf.Tensor:
    """Upsample by repeating each cell. Unlike `tf.image.resize`, the gradient is deterministic on a GPU."""
    return tf.nn.depth_to_space(tf.tile(x, [1, 1, 1, factor**2]), factor)


def squared_error(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Return the squared error summed over pixels and channels, [B]."""
    return tf.reduce_sum(tf.square(x - y), axis=[1, 2, 3])
