"""Transporter (Kulkarni et al., 2019, arXiv:1906.11883)."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from graphrl.config.fields import setting
from graphrl.core.backend import tf
from graphrl.graph.objective import Batch, Loss, Objective
from graphrl.graph.variables import scope
from graphrl.keypoints.model import UPSAMPLE, Detection, KeypointModel, KeypointSettings, squared_error

# The encoder of the authors' code. It does not fix the decoder's width, so that comes from PermaKey's baseline.
ENCODER = (16, 7, 1), (16, 3, 1), (32, 3, 2), (32, 3, 1)
DECODER = (128, 3, 1), (128, 3, 1), (64, 3, UPSAMPLE), (32, 3, 1)


@dataclass(frozen=True, kw_only=True)
class TransporterSettings(KeypointSettings):
    max_gap: int = setting(20, "The largest number of steps between the two frames of a pair.", at_least=1)


class Transporter(KeypointModel[TransporterSettings]):
    """Places keypoints where features must be moved to turn one frame of an episode into another."""

    settings_class = TransporterSettings

    @property
    def max_gap(self) -> int:
        return self.settings.max_gap

    def detect(self, frame: tf.Tensor, *, training: bool = False) -> Detection:
        s = self.settings

        def encode() -> tf.Tensor:
            if s.networks == "paper":
                return self.conv_stack(frame, ENCODER, training)[-1]
            x = tf.nn.relu(self.conv("conv_0", frame, s.channels, 4, 2))
            return tf.nn.relu(self.conv("conv_1", x, s.channels, 4, 2))

        with scope("main/features"):  # A cell sees only about 10 pixels, so a keypoint must be on what it moves.
            features = encode()
        with scope("main/keypoints"):
            x = encode()
            if s.networks != "paper":
                x = tf.nn.relu(self.add_position(self.conv("conv_2", x, s.channels, 3)))
            return Detection(features, self.conv("maps", x, s.num_keypoints, 1))

    def objective(self, batch: Batch) -> Objective:
        source_frame, frame = self.foreground(batch.next_obs["obs"]), self.foreground(batch.obs["obs"])
        source = Detection(*map(tf.stop_gradient, self.detect(source_frame, training=True)))
        target = self.detect(frame, training=True)
        source_heatmap = self.training_heatmaps(source.maps, batch)
        target_heatmap = self.training_heatmaps(target.maps, batch)
        with scope("main/decoder"):
            features = transport(source.features, source_heatmap, target.features, target_heatmap)
            decoded = self.decode(features, frame, DECODER)
        return Objective({"frame": Loss(squared_error(decoded, frame), trains="main")})


def transport(source: tf.Tensor, source_heatmap: tf.Tensor, target: tf.Tensor, target_heatmap: tf.Tensor) -> tf.Tensor:
    """Return (1 - H_s)(1 - H_t) F_s + H_t F_t, where H = 1 - prod_k (1 - H_k) is what any keypoint covers."""

    def uncovered(heatmap: tf.Tensor) -> tf.Tensor:  # The gradient of reduce_prod takes several times as long.
        return functools.reduce(tf.multiply, tf.split(1 - heatmap, heatmap.shape[3], axis=3))

    free_s, free_t = uncovered(source_heatmap), uncovered(target_heatmap)
    return free_s * free_t * source + (1 - free_t) * target
