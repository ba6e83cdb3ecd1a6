"""Conversions between feature maps, points and heatmaps. A point is (row, column), each in [-1, 1]."""

from __future__ import annotations

import numpy as np

from graphrl.core.backend import tf


def _centres(cells: int) -> np.ndarray:
    return ((2 * np.arange(cells) + 1) / cells - 1).astype(np.float32)


def cell_centres(height: int, width: int) -> np.ndarray:
    """Return the coordinates of each cell of a feature map, [H * W, 2]."""
    return np.stack(np.meshgrid(_centres(height), _centres(width), indexing="ij"), axis=-1).reshape(-1, 2)


def soft_argmax(maps: tf.Tensor) -> tf.Tensor:
    """Return the expected position under each map's softmax: [B, H, W, K] to [B, K, 2]."""
    _, height, width, count = maps.shape
    logits = tf.reshape(tf.transpose(maps, [0, 3, 1, 2]), [-1, height * width])
    return tf.reshape(tf.matmul(tf.nn.softmax(logits), cell_centres(height, width)), [-1, count, 2])


def heatmaps(points: tf.Tensor, height: int, width: int, std: float) -> tf.Tensor:
    """Return a Gaussian of height 1 around each point: [B, K, 2] to [B, H, W, K]."""
    rows, columns = (
        tf.exp(-0.5 * tf.square((_centres(cells)[:, None] - points[:, None, :, axis]) / std))
        for axis, cells in enumerate((height, width))
    )
    return rows[:, :, None] * columns[:, None]


def blurred_softmax(maps: tf.Tensor, std: float) -> tf.Tensor:
    """Return the expected heatmap under each map's softmax, [B, H, W, K].

    For a sharp softmax, this equals the heatmap of `soft_argmax`.
    """
    _, height, width, count = maps.shape
    x = tf.nn.softmax(tf.reshape(tf.transpose(maps, [0, 3, 1, 2]), [-1, height * width]))
    for side, other in ((width, height), (height, width)):
        gaussians = np.exp(-0.5 * np.square((_centres(side)[:, None] - _centres(side)) / std))
        x = tf.reshape(tf.matmul(tf.reshape(x, [-1, side]), gaussians), [-1, other, side])
        x = tf.transpose(x, [0, 2, 1])
    return tf.transpose(tf.reshape(x, [-1, count, height, width]), [0, 2, 3, 1])
