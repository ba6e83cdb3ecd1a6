"""NumPy versions of TensorFlow's ops. A policy that applies any other op to its inputs runs in the session."""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrl.core.backend import tf

Kernel = Callable[..., Any]

# OpenBLAS keeps a product to one thread up to this many multiply-adds, so that its rounding cannot depend on the cores.
MAX_SINGLE_THREADED = 262_144

_ZERO, _ONE = (np.array(value, np.float32) for value in (0, 1))


def _special(name: str) -> Kernel:
    """Wrap a function of `scipy.special`, so that SciPy's slow import happens only on first use."""
    function = functools.cache(lambda: getattr(importlib.import_module("scipy.special"), name))
    return lambda x: function()(x)


def _elu(x: np.ndarray, slope: float = 1) -> np.ndarray:
    return np.where(x > 0, x, slope * np.expm1(x))


def _floor_div(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Floor the rounded quotient, as TensorFlow does. `np.floor_divide` floors the exact one."""
    return np.floor(x / y) if x.dtype.kind == "f" else np.floor_divide(x, y)


def _log_softmax(x: np.ndarray) -> np.ndarray:
    x = x - np.maximum.reduce(x, -1, keepdims=True)
    return x - np.log(np.add.reduce(np.exp(x), -1, keepdims=True))


# Elementwise ops can process many steps' noise at once.
ELEMENTWISE: dict[str, Kernel] = {
    "Add": np.add, "AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply, "RealDiv": np.divide, "Pow": np.power,
    "Maximum": np.maximum, "Minimum": np.minimum, "FloorDiv": _floor_div, "FloorMod": np.mod,
    "Neg": np.negative, "Abs": np.abs, "Sign": np.sign, "Square": np.square, "Sqrt": np.sqrt, "Floor": np.floor,
    "Exp": np.exp, "Expm1": np.expm1, "Log": np.log, "Log1p": np.log1p, "Sin": np.sin, "Cos": np.cos, "Tanh": np.tanh,
    "Greater": np.greater, "GreaterEqual": np.greater_equal, "Less": np.less, "LessEqual": np.less_equal,
    "Equal": np.equal, "NotEqual": np.not_equal, "LogicalAnd": np.logical_and, "LogicalOr": np.logical_or,
    "LogicalNot": np.logical_not, "SelectV2": np.where, "BitwiseAnd": np.bitwise_and, "ZerosLike": np.zeros_like,
    "OnesLike": np.ones_like, "Ndtri": _special("ndtri"), "Erf": _special("erf"), "Erfc": _special("erfc"),
    "Sigmoid": _special("expit"), "Elu": _elu,
    "Relu": functools.partial(np.maximum, _ZERO),
    "Relu6": lambda x: np.minimum(np.maximum(x, _ZERO), 6),
    "Selu": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "Softplus": functools.partial(np.logaddexp, _ZERO),
    "Softsign": lambda x: x / (np.abs(x) + _ONE),
    "Rsqrt": lambda x: _ONE / np.sqrt(x),
    "SquaredDifference": lambda x, y: np.square(x - y),
}  # fmt: skip
IDENTITIES = ("Identity", "IdentityN", "StopGradient", "PreventGradient")
SHAPE_OPS: dict[str, Kernel] = {"Shape": np.shape, "Size": np.size, "Rank": np.ndim}

_WITHOUT_ATTRIBUTES: dict[str, Kernel] = {
    "LogSoftmax": _log_softmax,
    "Softmax": lambda x: np.exp(_log_softmax(x)),
    "Reshape": np.ndarray.reshape,
    "ExpandDims": lambda x, axis: np.expand_dims(x, axis.item()),
    "Transpose": np.transpose,
    "Tile": np.tile,
    "Fill": np.full,
    "BroadcastTo": np.broadcast_to,
    "ConcatV2": lambda *parts: np.concatenate(parts[:-1], parts[-1].item()),
}
_REDUCTIONS: dict[str, Kernel] = {
    "Sum": np.add.reduce, "Prod": np.multiply.reduce, "Max": np.maximum.reduce, "Min": np.minimum.reduce,
    "Mean": np.mean,
}  # fmt: skip


class UnsupportedGraphError(Exception):
    """The graph cannot run in NumPy. The message names the obstacle."""


def is_elementwise(op: tf.Operation) -> bool:
    return op.type in ELEMENTWISE or op.type in ("Cast", "LeakyRelu")


def layout_inputs(op: tf.Operation) -> slice:
    """Return which of an op's inputs are sizes, axes or indices. Its output shape is fixed only if those are."""
    if is_elementwise(op) or op.type in ("MatMul", "SparseMatMul", "BiasAdd", "Pack"):
        return slice(0)
    return {"Split": slice(1), "Fill": slice(1), "ConcatV2": slice(-1, None)}.get(op.type, slice(1, None))


def kernel(op: tf.Operation, examples: list[np.ndarray]) -> Kernel:
    """Return a NumPy function for the op, for inputs shaped like `examples`. Several outputs come as a list."""
    kind, attribute = op.type, op.get_attr
    if kind in ELEMENTWISE or kind in _WITHOUT_ATTRIBUTES:
        return ELEMENTWISE.get(kind) or _WITHOUT_ATTRIBUTES[kind]
    if kind in ("MatMul", "SparseMatMul") and not (attribute("transpose_a") or attribute("transpose_b")):
        if examples[1].size > MAX_SINGLE_THREADED:
            raise UnsupportedGraphError("a large layer")
        if len(examples[0]) * examples[1].size <= MAX_SINGLE_THREADED:
            return np.ndarray.dot
        return lambda x, weights: np.matmul(x[:, None], weights)[:, 0]
    if kind == "BiasAdd" and attribute("data_format") == b"NHWC":
        return np.add
    if kind in _REDUCTIONS:
        reduce, keep, dtype = _REDUCTIONS[kind], attribute("keep_dims"), examples[0].dtype
        return lambda x, axes: np.asarray(reduce(x, tuple(axes.flat), dtype, keepdims=keep))
    dtype = op.outputs[0].dtype.as_numpy_dtype
    match kind:
        case "Cast":
            return lambda x: x.astype(dtype)
        case "LeakyRelu":
            slope = np.float32(attribute("alpha"))
            return lambda x: np.where(x > _ZERO, x, slope * x)
        case "ArgMax":
            return lambda x, axis: x.argmax(axis.item()).astype(dtype)
        case "Squeeze":
            return operator.methodcaller("squeeze", tuple(attribute("squeeze_dims")) or None)
        case "Pack":
            axis = attribute("axis")
            return lambda *parts: np.stack(parts, axis)
        case "Unpack":
            axis = attribute("axis")
            return lambda x: list(np.moveaxis(x, axis, 0))
        case "Split":
            count = attribute("num_split")
            return lambda axis, x: _split(x, [x.shape[axis] // count] * count, axis.item())
        case "SplitV" if examples[1].min() >= 0:
            return lambda x, sizes, axis: _split(x, sizes.tolist(), axis.item())
        case "OneHot" if attribute("axis") == -1:
            return lambda x, depth, on, off: np.where(x[..., None] == np.arange(depth), on, off)
        case "StridedSlice":
            masks = [attribute(f"{name}_mask") for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")]
            return lambda x, *ranges: x[_index(masks, *ranges)]
    raise UnsupportedGraphError(f"the op {kind}")


def _split(x: np.ndarray, sizes: list[int], axis: int) -> list[np.ndarray]:
    """Split as `np.split` does, with less overhead."""
    before, start, parts = (slice(None),) * (axis % x.ndim), 0, []
    for size in sizes:
        parts.append(x[(*before, slice(start, start + size))])
        start += size
    return parts


def _index(masks: list[int], begin: np.ndarray, end: np.ndarray, strides: np.ndarray) -> tuple[Any, ...]:
    index: list[Any] = []
    for i, (start, stop, step) in enumerate(zip(begin.tolist(), end.tolist(), strides.tolist(), strict=True)):
        from_first, to_last, ellipsis, new_axis, shrink = (mask >> i & 1 for mask in masks)
        span = slice(None if from_first else start, None if to_last else stop, step)
        index.append(... if ellipsis else None if new_axis else start if shrink else span)
    return tuple(index)


def philox(stream: int, seed: int, counters: np.ndarray, count: int) -> np.ndarray:
    """Return the bits that `graph.context.Key` draws at each (seed, counter), as int32 [len(counters), count].

    The generator is Philox4x32-10 (Salmon et al., 2011).
    """
    low, word = np.uint64(0xFFFFFFFF), np.uint64(32)
    first = np.uint64(seed % 2**64) + np.arange(-(-count // 4), dtype=np.uint64)
    second = counters.astype(np.uint64)[:, None] + (first < np.uint64(seed % 2**64))
    a, b, c, d = np.broadcast_arrays(first & low, first >> word, second & low, second >> word)
    for i in range(10):
        key0, key1 = np.uint64((stream + i * 0x9E3779B9) % 2**32), np.uint64(((stream >> 32) + i * 0xBB67AE85) % 2**32)
        mul0, mul1 = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (mul1 >> word) ^ b ^ key0, mul1 & low, (mul0 >> word) ^ d ^ key1, mul0 & low
    return np.stack([a, b, c, d], axis=-1).reshape(len(counters), -1)[:, :count].astype(np.int32)
