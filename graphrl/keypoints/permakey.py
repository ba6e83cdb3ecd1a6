"""PermaKey (Gopalakrishnan et al., 2021, arXiv:2011.12930)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from graphrl.backend import tf
from graphrl.config.fields import setting
from graphrl.graph import context, layers
from graphrl.graph.encoders import flatten
from graphrl.graph.initializers import HIDDEN_GAIN, kernel_and_bias
from graphrl.graph.objective import Batch, Loss, Objective
from graphrl.graph.variables import scope, variable
from graphrl.keypoints.geometry import heatmaps, soft_argmax
from graphrl.keypoints.model import Detection, KeypointModel, squared_error
from graphrl.keypoints.settings import KeypointSettings

PIXEL_VARIANCE = 0.01  # Of the VAE's likelihood. At 1, a small object would not be worth its code.
FIRST_LOG_STD = -4  # Of its code. At 0, noise would drown a new code, and the decoder would learn to do without.
AROUND = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32)[:, :, None, None]


@dataclass(frozen=True, kw_only=True)
class PermaKeySettings(KeypointSettings):
    latent_size: int = setting(32, "The width of the VAE's code.", at_least=1)


class PermaKey(KeypointModel[PermaKeySettings]):
    """Keypoints go where a frame's features are hard to predict from their surroundings."""

    settings_class = PermaKeySettings

    def feature_maps(self, frame: tf.Tensor) -> list[tf.Tensor]:
        """The VAE's convolutions: two early maps at half the frame's size, and one at a quarter."""
        maps, width = [frame], self.settings.channels
        with scope("main/vae/encoder"):
            for i, (filters, side, stride) in enumerate([(width // 2, 4, 2), (width // 2, 3, 1), (width, 4, 2)]):
                # Zeros beyond the edge would make the edge itself look like an object.
                x = _extended(maps[-1], 1, 1 + maps[-1].shape[1] % stride, 1, 1 + maps[-1].shape[2] % stride)
                x = layers.conv2d(
                    f"conv_{i}", x, filters, (side, side), stride, "VALID", initializer=self.settings.initializer
                )
                maps.append(tf.nn.leaky_relu(x))
        return maps[1:]

    def prediction_errors(self, maps: list[tf.Tensor]) -> tf.Tensor:
        """[B, H / 4, W / 4, 2]: for each 2x2 patch of the early maps, the squared error of its 8 neighbours' guess."""
        errors = []
        for i, x in enumerate(maps[:2]):
            patches = tf.nn.space_to_depth(_extended(tf.stop_gradient(x), 0, x.shape[1] % 2, 0, x.shape[2] % 2), 2)
            depth = patches.shape[3]
            padded = _extended(patches, 1, 1, 1, 1, mode="REFLECT")  # Any other would show an edge's patch to itself.
            with scope(f"main/predictor/layer_{i}"):
                inits = kernel_and_bias(self.settings.initializer, 8 * depth, depth, HIDDEN_GAIN)
                kernel, bias = variable("kernel", [3, 3, depth, depth], inits[0]), variable("bias", [depth], inits[1])
                guess = self.conv(
                    "guess", tf.nn.relu(layers.convolve(padded, kernel * AROUND, bias, 1, "VALID")), depth, 1
                )
            errors.append(tf.reduce_mean(tf.square(guess - patches), axis=3))
        return tf.stack(errors, axis=3)

    def locate(self, error_maps: tf.Tensor) -> tf.Tensor:
        s = self.settings
        with scope("main/keypoints/encoder"):
            x = tf.nn.relu(self.conv("conv_0", error_maps, s.channels, 3))
            x = tf.nn.relu(self.conv("conv_1", x, s.channels, 3))
            return soft_argmax(self.conv("maps", x, s.num_keypoints, 1))

    def detect(self, frame: tf.Tensor) -> Detection:
        maps = self.feature_maps(frame)
        return Detection(maps[-1], self.locate(normalized(self.prediction_errors(maps))))

    def objective(self, batch: Batch) -> Objective:
        s, frame = self.settings, batch.obs["obs"]
        maps = self.feature_maps(frame)

        # VAE:  -log p(frame | z) + KL(q(z | frame) || N(0, 1))
        with scope("main/vae"):
            mean, log_std = tf.split(layers.dense("code", flatten(maps[-1]), 2 * s.latent_size), 2, axis=1)
            log_std += FIRST_LOG_STD
            code = mean + tf.exp(log_std) * context.normal(tf.shape(mean))
            x = tf.nn.leaky_relu(layers.dense("expand", code, math.prod(maps[-1].shape[1:]), initializer=s.initializer))
            decoded = self.to_frame(tf.reshape(x, [-1, *maps[-1].shape[1:]]), frame, "leaky_relu")
        kl = tf.reduce_sum(0.5 * (tf.square(mean) + tf.exp(2 * log_std) - 1) - log_std, axis=1)
        vae_loss = squared_error(decoded, frame) / (2 * PIXEL_VARIANCE) + kl

        # Predictor:  each patch of features, from those around it.
        errors = self.prediction_errors(maps)

        # Keypoints:  their summed heatmaps are all that is left to rebuild the maps of those errors from.
        error_maps = normalized(errors)
        height, width, count = error_maps.shape[1:]
        summed = tf.reduce_sum(heatmaps(self.locate(error_maps), height, width, s.heatmap_std), 3, keepdims=True)
        with scope("main/keypoints/decoder"):
            rebuilt = self.conv("maps", tf.nn.relu(self.conv("conv", summed, s.channels, 1)), count, 1)

        losses = {
            "vae": Loss(vae_loss, trains="main/vae"),
            "predictor": Loss(tf.reduce_mean(errors, axis=[1, 2, 3]), trains="main/predictor"),
            "keypoints": Loss(squared_error(rebuilt, error_maps), trains="main/keypoints"),
        }
        return Objective(losses, stats={"kl": kl})


def normalized(squared_errors: tf.Tensor) -> tf.Tensor:
    """Each map of each frame stretched over [0, 1]. The root keeps a bold object from drowning out a faint one."""
    size = tf.sqrt(tf.stop_gradient(squared_errors))
    size -= tf.reduce_min(size, axis=[1, 2], keepdims=True)
    return size / (tf.reduce_max(size, axis=[1, 2], keepdims=True) + 1e-6)


def _extended(x: tf.Tensor, top: int, bottom: int, left: int, right: int, mode: str = "SYMMETRIC") -> tf.Tensor:
    return tf.pad(x, [[0, 0], [top, bottom], [left, right], [0, 0]], mode) if top or bottom or left or right else x
