"""The functions of `tf.layers`, which Keras 3 removed, with TensorFlow 1's arguments, defaults and variable names."""

import functools
import math
import os
import sys
from types import ModuleType
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

__all__ = [
    "average_pooling2d",
    "batch_normalization",
    "conv1d",
    "conv2d",
    "dense",
    "dropout",
    "flatten",
    "max_pooling2d",
]

Tensor = Any
_ZEROS, _ONES = tf.zeros_initializer(), tf.ones_initializer()


def dense(
    inputs: Tensor, units: int, activation: Any = None, use_bias: bool = True, kernel_initializer: Any = None,
    bias_initializer: Any = _ZEROS, kernel_regularizer: Any = None, bias_regularizer: Any = None,
    activity_regularizer: Any = None, kernel_constraint: Any = None, bias_constraint: Any = None,
    trainable: bool = True, name: Any = None, reuse: Any = None,
) -> Tensor:  # fmt: skip
    x = tf.convert_to_tensor(inputs)
    with _scope(name, "dense", reuse):
        shape = [int(x.shape[-1]), int(units)]
        kernel = _weight("kernel", shape, x, kernel_initializer, kernel_regularizer, kernel_constraint, trainable)
        y = tf.matmul(x, kernel) if x.shape.rank == 2 else tf.tensordot(x, kernel, 1)
        if use_bias:
            y += _weight("bias", shape[1:], x, bias_initializer, bias_regularizer, bias_constraint, trainable)
        return _activate(y, activation, activity_regularizer)


def _convolution(rank: int) -> Any:
    def convolution(
        inputs: Tensor, filters: int, kernel_size: Any, strides: Any = 1, padding: str = "valid",
        data_format: str = "channels_last", dilation_rate: Any = 1, activation: Any = None, use_bias: bool = True,
        kernel_initializer: Any = None, bias_initializer: Any = _ZEROS, kernel_regularizer: Any = None,
        bias_regularizer: Any = None, activity_regularizer: Any = None, kernel_constraint: Any = None,
        bias_constraint: Any = None, trainable: bool = True, name: Any = None, reuse: Any = None,
    ) -> Tensor:  # fmt: skip
        x, restore = _channels_last(tf.convert_to_tensor(inputs), data_format)
        with _scope(name, f"conv{rank}d", reuse):
            shape = [*_per_axis(kernel_size, rank), int(x.shape[-1]), int(filters)]
            kernel = _weight("kernel", shape, x, kernel_initializer, kernel_regularizer, kernel_constraint, trainable)
            if rank == 1 and padding.lower() == "causal":
                x, padding = tf.pad(x, [[0, 0], [(shape[0] - 1) * _per_axis(dilation_rate, 1)[0], 0], [0, 0]]), "valid"
            y = tf.nn.convolution(x, kernel, padding.upper(), _per_axis(strides, rank), _per_axis(dilation_rate, rank))
            if use_bias:
                y += _weight("bias", shape[-1:], x, bias_initializer, bias_regularizer, bias_constraint, trainable)
            return _activate(restore(y), activation, activity_regularizer)

    return convolution


def _pooling(pool: Any) -> Any:
    def pooling(
        inputs: Tensor, pool_size: Any, strides: Any, padding: str = "valid", data_format: str = "channels_last",
        name: Any = None,
    ) -> Tensor:  # fmt: skip
        x, restore = _channels_last(tf.convert_to_tensor(inputs), data_format)
        return restore(pool(x, _per_axis(pool_size, 2), _per_axis(strides, 2), padding.upper(), name=name))

    return pooling


conv1d, conv2d = _convolution(1), _convolution(2)
max_pooling2d, average_pooling2d = _pooling(tf.nn.max_pool2d), _pooling(tf.nn.avg_pool2d)


def flatten(inputs: Tensor, name: Any = None, data_format: str = "channels_last") -> Tensor:
    x, _ = _channels_last(tf.convert_to_tensor(inputs), data_format)
    return tf.reshape(x, [-1, math.prod(x.shape.as_list()[1:])], name)


def dropout(
    inputs: Tensor, rate: Any = 0.5, noise_shape: Any = None, seed: Any = None, training: Any = False, name: Any = None
) -> Tensor:
    x = tf.convert_to_tensor(inputs)
    if isinstance(noise_shape, list | tuple):
        noise_shape = [tf.shape(x)[i] if size is None else size for i, size in enumerate(noise_shape)]
    return tf.nn.dropout(x, noise_shape=noise_shape, seed=seed, name=name, rate=rate) if _is_training(training) else x


def batch_normalization(
    inputs: Tensor, axis: Any = -1, momentum: float = 0.99, epsilon: float = 1e-3, center: bool = True,
    scale: bool = True, beta_initializer: Any = _ZEROS, gamma_initializer: Any = _ONES,
    moving_mean_initializer: Any = _ZEROS, moving_variance_initializer: Any = _ONES, beta_regularizer: Any = None,
    gamma_regularizer: Any = None, beta_constraint: Any = None, gamma_constraint: Any = None, training: Any = False,
    trainable: bool = True, name: Any = None, reuse: Any = None, renorm: bool = False, renorm_clipping: Any = None,
    renorm_momentum: float = 0.99, fused: Any = None, virtual_batch_size: Any = None, adjustment: Any = None,
) -> Tensor:  # fmt: skip
    if renorm or virtual_batch_size or adjustment:
        raise AttributeError("tf.layers has no renorm, virtual_batch_size or adjustment here. Remove those arguments.")
    x = tf.convert_to_tensor(inputs)
    rank = x.shape.rank
    feature_axes = [i % rank for i in (axis if isinstance(axis, list | tuple) else [axis])]
    broadcast_shape = [int(x.shape[i]) if i in feature_axes else 1 for i in range(rank)]
    shape = [broadcast_shape[feature_axes[0]]] if len(feature_axes) == 1 else broadcast_shape
    reduced_axes = [i for i in range(rank) if i not in feature_axes]
    with _scope(name, "batch_normalization", reuse):
        gamma, beta = 1, 0
        if scale:
            gamma = _weight("gamma", shape, x, gamma_initializer, gamma_regularizer, gamma_constraint, trainable)
        if center:
            beta = _weight("beta", shape, x, beta_initializer, beta_regularizer, beta_constraint, trainable)
        mean, variance = moving = [
            tf.get_variable(f"moving_{name}", shape, x.dtype, _initializer(initializer), tf.no_regularizer, False)
            for name, initializer in (("mean", moving_mean_initializer), ("variance", moving_variance_initializer))
        ]
        if _is_training(training):
            mean, variance = (tf.reshape(moment, shape) for moment in tf.nn.moments(x, reduced_axes))
            unbiased = variance
            if rank == 4 and feature_axes in ([1], [3]) and fused is not False:  # The fused kernel was unbiased.
                count = tf.cast(tf.size(x) // shape[0], x.dtype)
                unbiased = variance * count / tf.maximum(count - 1, 1)
            if trainable:
                for var, moment in zip(moving, (mean, unbiased), strict=True):
                    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, tf.assign_sub(var, (1 - momentum) * (var - moment)))
        factor = tf.rsqrt(variance + epsilon) * gamma
        return x * tf.reshape(factor, broadcast_shape) + tf.reshape(beta - mean * factor, broadcast_shape)


def _scope(name: Any, default: str, reuse: Any) -> Any:
    """Number an unnamed layer's scope. As in TensorFlow 1, one with `reuse` gets the first layer's name."""
    return tf.variable_scope(name or (default if reuse else None), default, reuse=reuse or None)


def _initializer(initializer: Any) -> Any:
    return tf.keras.initializers.get(initializer) if isinstance(initializer, str) else initializer


def _weight(
    name: str, shape: list[int], like: Tensor, initializer: Any, regularizer: Any, constraint: Any, trainable: bool
) -> Tensor:
    initializer = _initializer(initializer)
    if regularizer and (of_scope := tf.get_variable_scope().regularizer):
        regularizer = functools.partial(_sum_of_penalties, [regularizer, of_scope])
    return tf.get_variable(name, shape, like.dtype, initializer, regularizer, trainable, constraint=constraint)


def _sum_of_penalties(regularizers: list[Any], weight: Tensor) -> Tensor:
    """A layer's regularizer adds to its scope's, whereas that of `tf.get_variable` replaces it."""
    terms = [term for regularizer in regularizers if (term := regularizer(weight)) is not None]
    return tf.add_n(terms) if terms else None


def _activate(y: Tensor, activation: Any, regularizer: Any) -> Tensor:
    activation = tf.keras.activations.get(activation) if isinstance(activation, str) else activation
    y = activation(y) if activation else y
    if regularizer:
        tf.losses.add_loss(regularizer(y) / tf.cast(tf.shape(y)[0], y.dtype), tf.GraphKeys.REGULARIZATION_LOSSES)
    return y


def _is_training(training: Any) -> bool:
    """Resolve `training` to a bool. A `placeholder_with_default` is never fed, so it has its default."""
    while tf.is_tensor(training) and getattr(training, "op", None) and training.op.type == "PlaceholderWithDefault":
        training = training.op.inputs[0]
    if (value := tf.get_static_value(False if training is None else training)) is None:
        raise AttributeError("tf.layers has no support for a tensor as `training`. Pass a Python bool.")
    return bool(value)


def _per_axis(size: Any, rank: int) -> list[int]:
    return [int(length) for length in size] if np.ndim(size) else [int(size)] * rank


def _channels_last(x: Tensor, data_format: str) -> tuple[Tensor, Any]:
    """Return `x` in the only layout that CPU kernels support, and a function that converts back."""
    if data_format == "channels_last":
        return x, lambda y: y
    if data_format != "channels_first":
        raise ValueError(f"data_format is {data_format!r}, but must be channels_last or channels_first.")
    last = x.shape.rank - 1
    return tf.transpose(x, [0, *range(2, last + 1), 1]), lambda y: tf.transpose(y, [0, last, *range(1, last)])


def __getattr__(name: str) -> Any:
    raise AttributeError(
        f"tf.layers has no {name} here. Use its functions {', '.join(__all__)}, or build on tf.get_variable."
    )


def install(v1: ModuleType) -> None:
    """Install this module as `tf.layers`, unless legacy Keras provides the original.

    `tensorflow.compat.v1` can be either of two module objects, depending on how it is imported.
    """
    if os.environ.get("TF_USE_LEGACY_KERAS") not in ("true", "True", "1"):
        for module in (v1, sys.modules["tensorflow._api.v2.compat.v1"], sys.modules["tensorflow.compat.v1"]):
            module.layers = sys.modules["tensorflow.compat.v1.layers"] = sys.modules[__name__]  # type: ignore[attr-defined]
