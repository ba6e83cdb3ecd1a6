"""The encoder that runs a frozen keypoint model. It uses only the public `Encoder` interface."""

from __future__ import annotations

import numpy as np

from graphrl.config.layers import Layer, build
from graphrl.config.settings import AgentSettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.specs import Arrays, ObsSpecs
from graphrl.graph import layers
from graphrl.graph.encoders import Encoder, convolutions, flatten
from graphrl.keypoints.geometry import heatmaps, soft_argmax
from graphrl.keypoints.methods import METHODS
from graphrl.store import configs
from graphrl.store.pretrained import read_pretrained

NODE_SIZE, OUTPUT_SIZE = 32, 128


class KeypointEncoder(Encoder):
    def __init__(self, settings: AgentSettings, shape: tuple[int, ...]) -> None:
        super().__init__(settings, shape)
        name, trained = settings.keypoints, read_pretrained(str(settings.keypoints))
        config = configs.upgraded(trained.get("settings", {}), name)
        if config.get("algo") not in METHODS:
            raise InputError(f"{name} is not a keypoint model. Pass an output folder of the keypoints command.")
        method, specs = METHODS[config["algo"]], ObsSpecs.from_plain(trained["specs"])
        if specs.obs[0].shape != shape:
            raise InputError(
                f"The keypoints in {name} were trained on frames of shape {specs.obs[0].shape}, but {settings.env} "
                f"gives {shape} here. Use the same environment, frame_stack and atari_preprocessing for both."
            )
        self._method = method(build(method.settings_class, [Layer(str(name), config)]), specs)
        self._weights: Arrays = trained["model"]

    def frozen(self, x: tf.Tensor) -> tf.Tensor:
        """Run the keypoint model.

        For a CNN, return the features under the keypoints' masks, [B, H, W, C]. For a graph network, return each
        keypoint's mean feature and position, [B, 1, K, C + 2].
        """
        features, maps = self._method.detect(self._method.foreground(x))
        points = soft_argmax(maps)
        heatmap = heatmaps(points, features.shape[1], features.shape[2], self._method.settings.heatmap_std)
        masks = tf.cast(heatmap > self.settings.keypoint_threshold, tf.float32)
        if self.settings.keypoint_encoder == "cnn":
            return features * tf.reduce_max(masks, axis=3, keepdims=True)
        return tf.concat([masked_means(features, masks), points], axis=2)[:, None]

    def frozen_weights(self) -> Arrays:
        return self._weights

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        if self.settings.keypoint_encoder == "cnn":
            return convolutions(x, [(32, (3, 3), 2)], "SAME", OUTPUT_SIZE, self.settings)
        means, points = tf.split(x[:, 0], [x.shape[3] - 2, 2], axis=2)
        nodes = tf.concat([means, self._node_layer("position", points)], axis=2)
        nodes = self._node_layer("node", nodes)
        for _ in range(self.settings.message_steps):  # All rounds share their weights.
            nodes = self._node_layer("update", tf.concat([nodes, self._messages(nodes)], axis=2))
        return tf.nn.relu(layers.dense("dense", flatten(nodes), OUTPUT_SIZE, initializer=self.settings.initializer))

    def _messages(self, nodes: tf.Tensor) -> tf.Tensor:
        """Return each node's mean message from the other nodes. A message is one layer on sender and receiver."""
        count = nodes.shape[1]
        sent, received = (self._node_layer(name, nodes, linear=True) for name in ("sender", "receiver"))
        weights = (1 - np.eye(count, dtype=np.float32))[:, :, None] / max(count - 1, 1)
        return tf.reduce_sum(tf.nn.relu(received[:, :, None] + sent[:, None]) * weights, axis=2)

    def _node_layer(self, name: str, nodes: tf.Tensor, *, linear: bool = False) -> tf.Tensor:
        """Apply one dense layer to each node of [B, K, F]."""
        x = tf.reshape(nodes, [-1, nodes.shape[2]])
        x = layers.dense(name, x, NODE_SIZE, initializer=self.settings.initializer)
        return tf.reshape(x if linear else tf.nn.relu(x), [-1, nodes.shape[1], NODE_SIZE])


def masked_means(features: tf.Tensor, masks: tf.Tensor) -> tf.Tensor:
    """Return the mean of the features under each mask, [B, K, C], or 0 for an empty mask."""
    cells = features.shape[1] * features.shape[2]
    features, masks = (tf.reshape(x, [-1, cells, x.shape[3]]) for x in (features, masks))
    return tf.matmul(masks, features, transpose_a=True) / tf.maximum(tf.reduce_sum(masks, axis=1), 1)[:, :, None]
