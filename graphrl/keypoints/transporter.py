"""Transporter (Kulkarni et al., 2019, arXiv:1906.11883)."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from graphrl.backend import tf
from graphrl.config.fields import setting
from graphrl.graph.objective import Batch, Loss, Objective
from graphrl.graph.variables import scope
from graphrl.keypoints.geometry import heatmaps, soft_argmax
from graphrl.keypoints.model import Detection, KeypointModel, squared_error
from graphrl.keypoints.settings import KeypointSettings


@dataclass(frozen=True, kw_only=True)
class TransporterSettings(KeypointSettings):
    max_gap: int = setting(20, "The most steps between the two frames of a pair.", at_least=1)


class Transporter(KeypointModel[TransporterSettings]):
    """Keypoints go where features must be moved, to turn one frame of an episode into another."""

    settings_class = TransporterSettings

    @property
    def max_gap(self) -> int:
        return self.settings.max_gap

    def detect(self, frame: tf.Tensor) -> Detection:
        s = self.settings

        def encode() -> tf.Tensor:
            x = tf.nn.relu(self.conv("conv_0", frame, s.channels, 4, 2))
            return tf.nn.relu(self.conv("conv_1", x, s.channels, 4, 2))

        with scope("main/features"):  # A cell sees only 10 pixels across, so a keypoint must be on what it moves.
            features = encode()
        with scope("main/keypoints"):
            x = tf.nn.relu(self.conv("conv_2", encode(), s.channels, 3))
            return Detection(features, soft_argmax(self.conv("maps", x, s.num_keypoints, 1)))

    def objective(self, batch: Batch) -> Objective:
        source = Detection(*map(tf.stop_gradient, self.detect(batch.next_obs["obs"])))
        target = self.detect(frame := batch.obs["obs"])
        with scope("main/decoder"):
            decoded = self.to_frame(transport(source, target, self.settings.heatmap_std), frame)
        return Objective({"frame": Loss(squared_error(decoded, frame), trains="main")})


def transport(source: Detection, target: Detection, std: float) -> tf.Tensor:
    """(1 - H_s)(1 - H_t) F_s + H_t F_t, where a frame's H is 1 - prod_k (1 - H_k): what any keypoint covers."""

    def uncovered(frame: Detection) -> tf.Tensor:
        height, width = frame.features.shape[1:3]
        each = tf.split(1 - heatmaps(frame.points, height, width, std), frame.points.shape[1], axis=3)
        return functools.reduce(tf.multiply, each)  # The gradient of reduce_prod takes several times as long.

    free_s, free_t = uncovered(source), uncovered(target)
    return free_s * free_t * source.features + (1 - free_t) * target.features
