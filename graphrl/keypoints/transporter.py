"""Transporter (Kulkarni et al., 2019, arXiv:1906.11883)."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from graphrl.config.fields import setting
from graphrl.core.backend import tf
from graphrl.graph.objective import Batch, Loss, Objective
from graphrl.graph.variables import scope
from graphrl.keypoints.model import DOUBLE, Detection, KeypointModel, squared_error
from graphrl.keypoints.settings import KeypointSettings

# The encoder of the authors' code. That leaves the decoder's width open, so this is the one in PermaKey's comparison.
ENCODER = (16, 7, 1), (16, 3, 1), (32, 3, 2), (32, 3, 1)
DECODER = (128, 3, 1), (128, 3, 1), (64, 3, DOUBLE), (32, 3, 1)


@dataclass(frozen=True, kw_only=True)
class TransporterSettings(KeypointSettings):
    max_gap: int = setting(20, "The most steps between the two frames of a pair.", at_least=1)


class Transporter(KeypointModel[TransporterSettings]):
    """Keypoints go where features must be moved, to turn one frame of an episode into another."""

    settings_class = TransporterSettings

    @property
    def max_gap(self) -> int:
        return self.settings.max_gap

    def detect(self, frame: tf.Tensor, *, training: bool = False) -> Detection:
        s = self.settings

        def encode() -> tf.Tensor:
            if s.networks == "paper":
                return self.published(frame, ENCODER, training)[-1]
            x = tf.nn.relu(self.conv("conv_0", frame, s.channels, 4, 2))
            return tf.nn.relu(self.conv("conv_1", x, s.channels, 4, 2))

        with scope("main/features"):  # A cell sees only about 10 pixels, so a keypoint must be on what it moves.
            features = encode()
        with scope("main/keypoints"):
            x = (
                encode()
                if s.networks == "paper"
                else tf.nn.relu(self.placed(self.conv("conv_2", encode(), s.channels, 3)))
            )
            return Detection(features, self.conv("maps", x, s.num_keypoints, 1))

    def objective(self, batch: Batch) -> Objective:
        other, frame = self.foreground(batch.next_obs["obs"]), self.foreground(batch.obs["obs"])
        source = Detection(*map(tf.stop_gradient, self.detect(other, training=True)))
        target = self.detect(frame, training=True)
        heat_s, heat_t = (self.training_heatmaps(one.maps, batch) for one in (source, target))
        with scope("main/decoder"):
            decoded = self.to_frame(transport(source.features, heat_s, target.features, heat_t), frame, DECODER)
        return Objective({"frame": Loss(squared_error(decoded, frame), trains="main")})


def transport(source: tf.Tensor, heat_s: tf.Tensor, target: tf.Tensor, heat_t: tf.Tensor) -> tf.Tensor:
    """(1 - H_s)(1 - H_t) F_s + H_t F_t, where a frame's H is 1 - prod_k (1 - H_k): what any keypoint covers."""

    def uncovered(heat: tf.Tensor) -> tf.Tensor:  # The gradient of reduce_prod takes several times as long.
        return functools.reduce(tf.multiply, tf.split(1 - heat, heat.shape[3], axis=3))

    free_s, free_t = uncovered(heat_s), uncovered(heat_t)
    return free_s * free_t * source + (1 - free_t) * target
