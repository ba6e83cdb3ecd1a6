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
from graphrl.keypoints.model import UPSAMPLE, Detection, KeypointModel, KeypointSettings, squared_error, upsample

PIXEL_VARIANCE = 0.01  # The VAE's likelihood variance. At 1, the KL term would outweigh a small object.
INITIAL_LOG_STD = -4  # At 0, noise would drown the untrained latent, and the decoder would learn to ignore it.
NEIGHBOUR_MASK = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32)[:, :, None, None]

# The sizes in the authors' code.
ENCODER = (32, 4, 1), (64, 3, 2), (64, 3, 2), (128, 3, 1)
DECODER = (128, 3, 1), (64, 3, UPSAMPLE), (64, 3, UPSAMPLE), (32, 3, 1), (16, 4, 1)
PREDICTOR = (512, 1, 1), (256, 1, 1)


@dataclass(frozen=True, kw_only=True)
class PermaKeySettings(KeypointSettings):
    latent_size: int = setting(32, "The size of the VAE's latent vector.", at_least=1)
    keypoint_loss: Literal["decoded", "summed", "uncovered"] = setting(
        "decoded",
        "Fit the error maps with decoded or summed heatmaps, or minimize the error that they leave uncovered.",
    )


class PermaKey(KeypointModel[PermaKeySettings]):
    """Places keypoints where a frame's features are hard to predict from their surroundings."""

    settings_class = PermaKeySettings

    def feature_maps(self, frame: tf.Tensor, training: bool) -> list[tf.Tensor]:
        """Return the VAE encoder's feature maps. The small network's are 1/2, 1/2 and 1/4 of the frame's size."""
        maps, width = [frame], self.settings.channels
        with scope("main/vae/encoder"):
            if self.settings.networks == "paper":
                return self.conv_stack(frame, ENCODER, training)
            for i, (filters, side, stride) in enumerate([(width // 2, 4, 2), (width // 2, 3, 1), (width, 4, 2)]):
                # Zero padding would make the frame's edge look like an object.
                x = _pad(maps[-1], 1, 1 + maps[-1].shape[1] % stride, 1, 1 + maps[-1].shape[2] % stride)
                maps.append(tf.nn.leaky_relu(self.conv(f"conv_{i}", x, filters, side, stride, "VALID")))
        return maps[1:]

    def prediction_errors(self, maps: list[tf.Tensor], training: bool) -> tf.Tensor:
        """Predict each 2x2 patch of the first two maps from its 8 neighbours, and return the errors, [B, H', W', 2]."""
        errors, is_paper = [], self.settings.networks == "paper"
        for i, x in enumerate(maps[:2]):
            patches = tf.nn.space_to_depth(_pad(tf.stop_gradient(x), 0, x.shape[1] % 2, 0, x.shape[2] % 2), 2)
            depth = patches.shape[3]
            width = 8 * depth if is_paper else depth
            padded = _pad(patches, 1, 1, 1, 1, mode="REFLECT")  # SYMMETRIC would leak an edge patch to itself.
            with scope(f"main/predictor/layer_{i}"):
                inits = kernel_and_bias(self.settings.initializer, 8 * depth, width, HIDDEN_GAIN)
                kernel, bias = variable("kernel", [3, 3, depth, width], inits[0]), variable("bias", [width], inits[1])
                hidden = tf.nn.relu(layers.convolve(padded, kernel * NEIGHBOUR_MASK, bias, 1, "VALID"))
                hidden = self.conv_stack(hidden, PREDICTOR, training)[-1] if is_paper else hidden
                errors.append(tf.reduce_mean(tf.square(self.conv("guess", hidden, depth, 1) - patches), axis=3))
        if not is_paper:
            return tf.stack(errors, axis=3)
        height, width = maps[0].shape[1:3]  # The paper's maps differ in size, so upsample both to the frame's.
        return tf.concat([upsample(e[..., None], 2 << i)[:, :height, :width] for i, e in enumerate(errors)], axis=3)

    def locate(self, error_maps: tf.Tensor, training: bool) -> tf.Tensor:
        """Return the logits of each keypoint's position, [B, H', W', K]."""
        s = self.settings
        with scope("main/keypoints/encoder"):
            if s.networks == "paper":
                x = self.conv_stack(error_maps, ENCODER, training)[-1]
            else:
                x = tf.nn.relu(self.conv("conv_0", error_maps, s.channels, 3))
                x = tf.nn.relu(self.add_position(self.conv("conv_1", x, s.channels, 3)))
            return self.conv("maps", x, s.num_keypoints, 1)

    def detect(self, frame: tf.Tensor, *, training: bool = False) -> Detection:
        maps = self.feature_maps(frame, training)
        return Detection(maps[-1], self.locate(normalize_errors(self.prediction_errors(maps, training)), training))

    def keypoint_loss(self, heatmap: tf.Tensor, error_maps: tf.Tensor) -> tf.Tensor:
        s, (_, height, width, count) = self.settings, error_maps.shape
        heatmap = upsample(heatmap, 4)[:, :height, :width] if s.networks == "paper" else heatmap
        if s.keypoint_loss == "uncovered":  # A second keypoint in the same place gains nothing, so they spread out.
            product = tf.reduce_prod(error_maps, axis=3)  # Tighter around an object than the second map alone.
            return tf.reduce_sum(product * (1 - tf.reduce_max(heatmap, axis=3)), axis=[1, 2])
        reconstruction = tf.reduce_sum(heatmap, 3, keepdims=True)
        if s.keypoint_loss == "decoded":
            with scope("main/keypoints/decoder"):
                hidden = tf.nn.relu(self.conv("conv", reconstruction, s.channels, 1))
                reconstruction = self.conv("maps", hidden, count, 1)
        return squared_error(reconstruction, error_maps)

    def adapt_weights(self, loaded: Arrays, current: Arrays) -> Arrays:
        unused = {name for name in loaded if name.startswith("main/keypoints/decoder/") and name not in current}
        return super().adapt_weights({name: x for name, x in loaded.items() if name not in unused}, current)

    def objective(self, batch: Batch) -> Objective:
        s, frame = self.settings, self.foreground(batch.obs["obs"])
        maps = self.feature_maps(frame, True)

        # VAE:  -log p(frame | z) + KL(q(z | frame) || N(0, 1))
        with scope("main/vae"):
            mean, log_std = tf.split(layers.dense("code", flatten(maps[-1]), 2 * s.latent_size), 2, axis=1)
            log_std += INITIAL_LOG_STD
            code = mean + tf.exp(log_std) * context.normal(tf.shape(mean))
            shape = [*maps[-1].shape[1:3], 1 if s.networks == "paper" else s.channels]
            x = tf.nn.leaky_relu(layers.dense("expand", code, math.prod(shape), initializer=s.initializer))
            decoded = self.decode(tf.reshape(x, [-1, *shape]), frame, DECODER, "leaky_relu")
        kl = tf.reduce_sum(0.5 * (tf.square(mean) + tf.exp(2 * log_std) - 1) - log_std, axis=1)
        vae_loss = squared_error(decoded, frame) / (2 * PIXEL_VARIANCE) + kl

        # Predictor:  each patch of features, from its neighbours.
        errors = self.prediction_errors(maps, True)

        # Keypoints:  the heatmaps must explain the prediction errors.
        error_maps = normalize_errors(errors)
        heatmap = self.training_heatmaps(self.locate(error_maps, True), batch)

        losses = {
            "vae": Loss(vae_loss, trains="main/vae"),
            "predictor": Loss(tf.reduce_mean(errors, axis=[1, 2, 3]), trains="main/predictor"),
            "keypoints": Loss(self.keypoint_loss(heatmap, error_maps), trains="main/keypoints"),
        }
        return Objective(losses, stats={"kl": kl})


def normalize_errors(squared_errors: tf.Tensor) -> tf.Tensor:
    """Scale each error map to [0, 1]. The square root keeps a bright object from hiding a faint one."""
    size = tf.sqrt(tf.stop_gradient(squared_errors))
    size -= tf.reduce_min(size, axis=[1, 2], keepdims=True)
    return size / (tf.reduce_max(size, axis=[1, 2], keepdims=True) + 1e-6)


def _pad(x: tf.Tensor, top: int, bottom: int, left: int, right: int, mode: str = "SYMMETRIC") -> tf.Tensor:
    return tf.pad(x, [[0, 0], [top, bottom], [left, right], [0, 0]], mode) if top or bottom or left or right else x
