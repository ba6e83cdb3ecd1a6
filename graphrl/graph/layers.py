"""Layers, built on `get_variable` because `tf.compat.v1.layers` does not work under Keras 3."""

from __future__ import annotations

from graphrl.core.backend import tf
from graphrl.graph import context, initializers
from graphrl.graph.variables import Init, name_of, scope, variable

NORM_EPSILON = 1e-5
TF1_LAYER_NORM_EPSILON = 1e-12
BATCH_NORM_MOMENTUM = 0.99


def activate(name: str, x: tf.Tensor) -> tf.Tensor:
    return tf.nn.leaky_relu(x, 0.01) if name == "leaky_relu_0.01" else getattr(tf.compat.v2.nn, name)(x)


def matmul(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Multiply two matrices, with less overhead if the pass has `small_batch`.

    TensorFlow sends each MatMul to oneDNN, whose set-up takes longer than the product of a few rows. SparseMatMul, with
    neither input marked sparse, computes the same product without oneDNN.
    """
    if context.current().small_batch:
        return tf.raw_ops.SparseMatMul(a=x, b=kernel)
    return tf.matmul(x, kernel)


def dense(
    name: str,
    x: tf.Tensor,
    size: int,
    *,
    initializer: str = "fan_in",
    gain: float = 1.0,
    sigma: float = 0.0,
    truncated: bool = False,
) -> tf.Tensor:
    """Apply a linear layer, [B, F] to [B, size]. A `sigma` makes it noisy (Fortunato et al., 2018, arXiv:1706.10295):

        y = x (W + W_sigma * f(e_in) f(e_out)^T) + b + b_sigma * f(e_out),    f(e) = sign(e) sqrt(|e|)

    The whole batch shares one noise sample. A pass without noise uses only W and b. It computes in the dtype of `x`.

    Args:
        name: The layer's variable scope.
        x: The input.
        size: The number of outputs.
        initializer: Any value of the `initializer` setting.
        gain: The scale of an orthogonal kernel.
        sigma: The initial noise scale, times sqrt(F).
        truncated: Draw e from a normal distribution of scale `sigma`, cut at twice that, and initialize W_sigma like W.
    """
    fan_in = x.shape[-1]
    kernel_init, bias_init = initializers.kernel_and_bias(initializer, fan_in, size, gain)

    def weights(name: str, shape: list[int], init: Init | float) -> tf.Tensor:
        return tf.cast(variable(name, shape, init), x.dtype)

    with scope(name):
        kernel, bias = weights("kernel", [fan_in, size], kernel_init), weights("bias", [size], bias_init)
        y = tf.nn.bias_add(matmul(x, kernel), bias)
        if not sigma:
            return y
        kernel_sigma = weights("kernel_sigma", [fan_in, size], kernel_init if truncated else sigma / fan_in**0.5)
        bias_sigma = weights("bias_sigma", [size], sigma / (size if truncated else fan_in) ** 0.5)
        if context.current().key is None:
            return y
        noise = sigma * context.truncated_normal([fan_in + size]) if truncated else context.normal([fan_in + size])
        noise_in, noise_out = tf.split(tf.cast(tf.sign(noise) * tf.sqrt(tf.abs(noise)), x.dtype), [fan_in, size])
        return y + (matmul(x * noise_in, kernel_sigma) + bias_sigma) * noise_out


def conv2d(
    name: str,
    x: tf.Tensor,
    filters: int,
    window: tuple[int, int],
    stride: int = 1,
    padding: str = "SAME",
    *,
    initializer: str = "fan_in",
) -> tf.Tensor:
    """Apply a convolution without an activation, [B, H, W, C] to [B, H', W', filters].

    Args:
        name: The layer's variable scope.
        x: The input.
        filters: The number of output channels.
        window: The kernel's height and width.
        stride: The step between windows.
        padding: `SAME` or `VALID`.
        initializer: Any value of the `initializer` setting.
    """
    area = window[0] * window[1]
    fan_in, fan_out = area * x.shape[3], area * filters
    kernel_init, bias_init = initializers.kernel_and_bias(initializer, fan_in, fan_out, initializers.HIDDEN_GAIN)
    with scope(name):
        kernel = variable("kernel", [*window, x.shape[3], filters], kernel_init)
        bias = variable("bias", [filters], bias_init)
    return convolve(x, kernel, bias, stride, padding)


def convolve(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, stride: int, padding: str) -> tf.Tensor:
    if (x.shape[0] or 1) > 1:
        return tf.nn.bias_add(tf.nn.conv2d(x, kernel, stride, padding), bias)
    # Pad a batch of one to two: without AVX-512, oneDNN falls back to reference code that is 60 times slower.
    rows = tf.shape(x)[0]
    padded = tf.concat([x, tf.stop_gradient(x[: tf.maximum(2 - rows, 0)])], axis=0)  # A Pad would be fused away.
    return tf.nn.bias_add(tf.nn.conv2d(padded, kernel, stride, padding), bias)[:rows]


def layer_norm(name: str, x: tf.Tensor, epsilon: float = NORM_EPSILON) -> tf.Tensor:
    with scope(name):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return _standardize(x, mean, variance, epsilon)


def batch_norm(name: str, x: tf.Tensor, *, training: bool) -> tf.Tensor:
    """Normalize each feature, and then apply a learned gain and offset.

    Args:
        name: The layer's variable scope.
        x: The input, [B, ..., F].
        training: Use the batch's statistics and update their moving averages. Otherwise, use those averages.
    """
    with scope(name):
        size = [x.shape[-1]]
        moving = variable("mean", size, 0.0, trainable=False), variable("variance", size, 1.0, trainable=False)
        if not training:
            return _standardize(x, *moving)
        moments = tf.nn.moments(x, list(range(x.shape.rank - 1)))
        for var, moment in zip(moving, moments, strict=True):
            context.current().updates[name_of(var)] = var, var + (1 - BATCH_NORM_MOMENTUM) * (moment - var)
        return _standardize(x, *moments)


def _standardize(x: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor, epsilon: float = NORM_EPSILON) -> tf.Tensor:
    gain, offset = variable("gain", [x.shape[-1]], 1.0), variable("offset", [x.shape[-1]], 0.0)
    return (x - mean) * tf.rsqrt(variance + epsilon) * gain + offset
