"""PermaKey (Gopalakrishnan et al., 2021, arXiv:2011.12930)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from graphrl.config.fields import setting
from graphrl.core.backend import tf
from graphrl.core.specs import Arrays
from graphrl.graph import context, layers
from graphrl.graph.encoders import flatten
from graphrl.graph.initializers import HIDDEN_GAIN, kernel_and_bias
from graphrl.graph.objective import Batch, Loss, Objective
from graphrl.graph.variables import scope, variable
from graphrl.keypoints.model import DOUBLE, Detection, KeypointModel, enlarged, squared_error
from graphrl.keypoints.settings import KeypointSettings

PIXEL_VARIANCE = 0.01  # Of the VAE's likelihood. At 1, a small object would not be worth its code.
FIRST_LOG_STD = -4  # Of its code. At 0, noise would drown a new code, and the decoder would learn to do without.
AROUND = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32)[:, :, None, None]

# The sizes in the authors' code.
ENCODER = (32, 4, 1), (64, 3, 2), (64, 3, 2), (128, 3, 1)
DECODER = (128, 3, 1), (64, 3, DOUBLE), (64, 3, DOUBLE), (32, 3, 1), (16, 4, 1)
PREDICTOR = (512, 1, 1), (256, 1, 1)


@dataclass(frozen=True, kw_only=True)
class PermaKeySettings(KeypointSettings):
    latent_size: int = setting(32, "The width of the VAE's code.", at_least=1)
    keypoint_loss: Literal["decoded", "summed", "uncovered"] = setting(
        "decoded", "How the heatmaps are held to the error maps: through a decoder, by their sum, or by what they miss."
    )


class PermaKey(KeypointModel[PermaKeySettings]):
    """Keypoints go where a frame's features are hard to predict from their surroundings."""

    settings_class = PermaKeySettings

    def feature_maps(self, frame: tf.Tensor, training: bool) -> list[tf.Tensor]:
        """The VAE's convolutions. The small ones have two maps at half the frame's size, and one at a quarter."""
        maps, width = [frame], self.settings.channels
        with scope("main/vae/encoder"):
            if self.settings.networks == "paper":
                return self.published(frame, ENCODER, training)
            for i, (filters, side, stride) in enumerate([(width // 2, 4, 2), (width // 2, 3, 1), (width, 4, 2)]):
                # Zeros beyond the edge would make the edge itself look like an object.
                x = _extended(maps[-1], 1, 1 + maps[-1].shape[1] % stride, 1, 1 + maps[-1].shape[2] % stride)
                x = layers.conv2d(
                    f"conv_{i}", x, filters, (side, side), stride, "VALID", initializer=self.settings.initializer
                )
                maps.append(tf.nn.leaky_relu(x))
        return maps[1:]

    def prediction_errors(self, maps: list[tf.Tensor], training: bool) -> tf.Tensor:
        """[B, H', W', 2]: for each 2x2 patch of the first two maps, the squared error of its 8 neighbours' guess."""
        errors, is_published = [], self.settings.networks == "paper"
        for i, x in enumerate(maps[:2]):
            patches = tf.nn.space_to_depth(_extended(tf.stop_gradient(x), 0, x.shape[1] % 2, 0, x.shape[2] % 2), 2)
            depth = patches.shape[3]
            width = 8 * depth if is_published else depth
            padded = _extended(patches, 1, 1, 1, 1, mode="REFLECT")  # Any other would show an edge's patch to itself.
            with scope(f"main/predictor/layer_{i}"):
                inits = kernel_and_bias(self.settings.initializer, 8 * depth, width, HIDDEN_GAIN)
                kernel, bias = variable("kernel", [3, 3, depth, width], inits[0]), variable("bias", [width], inits[1])
                hidden = tf.nn.relu(layers.convolve(padded, kernel * AROUND, bias, 1, "VALID"))
                hidden = self.published(hidden, PREDICTOR, training)[-1] if is_published else hidden
                errors.append(tf.reduce_mean(tf.square(self.conv("guess", hidden, depth, 1) - patches), axis=3))
        if not is_published:
            return tf.stack(errors, axis=3)
        height, width = maps[0].shape[1:3]  # There, the maps differ in size, and both are brought to the frame's.
        return tf.concat([enlarged(e[..., None], 2 << i)[:, :height, :width] for i, e in enumerate(errors)], axis=3)

    def locate(self, error_maps: tf.Tensor, training: bool) -> tf.Tensor:
        s = self.settings
        with scope("main/keypoints/encoder"):
            if s.networks == "paper":
                x = self.published(error_maps, ENCODER, training)[-1]
            else:
                x = tf.nn.relu(self.conv("conv_0", error_maps, s.channels, 3))
                x = tf.nn.relu(self.placed(self.conv("conv_1", x, s.channels, 3)))
            return self.conv("maps", x, s.num_keypoints, 1)

    def detect(self, frame: tf.Tensor, *, training: bool = False) -> Detection:
        maps = self.feature_maps(frame, training)
        return Detection(maps[-1], self.locate(normalized(self.prediction_errors(maps, training)), training))

    def keypoint_loss(self, heat: tf.Tensor, error_maps: tf.Tensor) -> tf.Tensor:
        s, (_, height, width, count) = self.settings, error_maps.shape
        heat = enlarged(heat, 4)[:, :height, :width] if s.networks == "paper" else heat
        if s.keypoint_loss == "uncovered":  # A second keypoint in the same place gains nothing, so they spread out.
            both = tf.reduce_prod(error_maps, axis=3)  # Tighter around an object than the second map alone.
            return tf.reduce_sum(both * (1 - tf.reduce_max(heat, axis=3)), axis=[1, 2])
        rebuilt = tf.reduce_sum(heat, 3, keepdims=True)
        if s.keypoint_loss == "decoded":
            with scope("main/keypoints/decoder"):
                rebuilt = self.conv("maps", tf.nn.relu(self.conv("conv", rebuilt, s.channels, 1)), count, 1)
        return squared_error(rebuilt, error_maps)

    def adapt_weights(self, theirs: Arrays, ours: Arrays) -> Arrays:
        kept = {name: x for name, x in theirs.items() if name in ours or not name.startswith("main/keypoints/decoder/")}
        return super().adapt_weights(kept, ours)

    def objective(self, batch: Batch) -> Objective:
        s, frame = self.settings, self.foreground(batch.obs["obs"])
        maps = self.feature_maps(frame, True)

        # VAE:  -log p(frame | z) + KL(q(z | frame) || N(0, 1))
        with scope("main/vae"):
            mean, log_std = tf.split(layers.dense("code", flatten(maps[-1]), 2 * s.latent_size), 2, axis=1)
            log_std += FIRST_LOG_STD
            code = mean + tf.exp(log_std) * context.normal(tf.shape(mean))
            shape = [*maps[-1].shape[1:3], 1 if s.networks == "paper" else s.channels]
            x = tf.nn.leaky_relu(layers.dense("expand", code, math.prod(shape), initializer=s.initializer))
            decoded = self.to_frame(tf.reshape(x, [-1, *shape]), frame, DECODER, "leaky_relu")
        kl = tf.reduce_sum(0.5 * (tf.square(mean) + tf.exp(2 * log_std) - 1) - log_std, axis=1)
        vae_loss = squared_error(decoded, frame) / (2 * PIXEL_VARIANCE) + kl

        # Predictor:  each patch of features, from those around it.
        errors = self.prediction_errors(maps, True)

        # Keypoints:  their heatmaps must account for the maps of those errors.
        error_maps = normalized(errors)
        heat = self.training_heatmaps(self.locate(error_maps, True), batch)

        losses = {
            "vae": Loss(vae_loss, trains="main/vae"),
            "predictor": Loss(tf.reduce_mean(errors, axis=[1, 2, 3]), trains="main/predictor"),
            "keypoints": Loss(self.keypoint_loss(heat, error_maps), trains="main/keypoints"),
        }
        return Objective(losses, stats={"kl": kl})


def normalized(squared_errors: tf.Tensor) -> tf.Tensor:
    """Each map of each frame stretched over [0, 1]. The root keeps a bold object from drowning out a faint one."""
    size = tf.sqrt(tf.stop_gradient(squared_errors))
    size -= tf.reduce_min(size, axis=[1, 2], keepdims=True)
    return size / (tf.reduce_max(size, axis=[1, 2], keepdims=True) + 1e-6)


def _extended(x: tf.Tensor, top: int, bottom: int, left: int, right: int, mode: str = "SYMMETRIC") -> tf.Tensor:
    return tf.pad(x, [[0, 0], [top, bottom], [left, right], [0, 0]], mode) if top or bottom or left or right else x
