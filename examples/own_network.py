"""Custom encoders in front of the hidden layers: a plain function, and a class with a frozen stage.

python run.py --algo dqn --env graphrl/Catch-v0 --set encoder=examples/own_network.py:residual
python run.py --algo dqn --env graphrl/Catch-v0 --set encoder=examples/own_network.py:Pooled
"""

import numpy as np

from graphrl.extend import Encoder, conv2d, dense, tf


def residual(x: "tf.Tensor") -> "tf.Tensor":
    """Encode one part of the observation. An image is [B, H, W, C], in [0, 1]. graphrl flattens the result."""
    x = tf.nn.relu(conv2d("shrink", x, 8, (4, 4), stride=4, initializer="kaiming"))
    return tf.nn.relu(x + conv2d("refine", x, 8, (3, 3)))


class Pooled(Encoder):
    """An encoder with pretrained weights. Its frozen stage runs once for all networks, and is never trained."""

    def frozen(self, x: "tf.Tensor") -> "tf.Tensor":
        return conv2d("blur", x, 1, (4, 4), stride=2)

    def frozen_weights(self) -> dict[str, np.ndarray]:
        channels = int(np.prod(self.shape)) // (self.shape[-3] * self.shape[-2])  # Stacked frames count too.
        return {"blur/kernel": np.full((4, 4, channels, 1), 1 / 16), "blur/bias": np.zeros(1)}

    def __call__(self, x: "tf.Tensor") -> "tf.Tensor":
        return tf.nn.relu(dense("mix", tf.reshape(x, [-1, x.shape[1] * x.shape[2]]), 128, initializer="kaiming"))
