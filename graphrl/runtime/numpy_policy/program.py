"""Translating a part of a graph into NumPy calls, for a fixed batch size.

Each tensor is recomputed only as often as its inputs change:

    constants, and what follows from shapes    once
    the weights, and what follows from them    by the session, after they have changed
    noise, and what follows from it            for a block of steps at once
    the rest                                   at each step
"""

from __future__ import annotations

import contextvars
import enum
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from graphrl.core.backend import tf
from graphrl.core.specs import Arrays
from graphrl.graph.objective import Tensors
from graphrl.runtime.model import Model
from graphrl.runtime.numpy_policy import kernels
from graphrl.runtime.numpy_policy.kernels import Kernel, UnsupportedGraphError

MAX_MULTIPLY_ADDS = 4_000_000  # Beyond this, the session's overhead is small beside the arithmetic.
NOISE_PER_BLOCK, MAX_STEPS_PER_BLOCK = 16_384, 512

Call = tuple[Kernel, Sequence[int], int]  # A kernel, its arguments' slots, and its result's slot.


class Rate(enum.IntEnum):
    """How often a value is recomputed, as in the table above."""

    ONCE = 0
    WEIGHTS = 1
    NOISE = 2
    STEP = 3


class Program:
    """The translation, which is traced by running the ops on zeros. Each tensor has a slot in one list of values.

    The constructor raises `UnsupportedGraphError` if the graph cannot be translated.
    """

    def __init__(self, model: Model[Any], feeds: Tensors, fetches: Tensors, rows: int) -> None:
        self._values, self._rates = list[Any](), list[Rate]()
        self._slots: dict[str, int] = {}  # By the tensor's name.
        self._calls: dict[Rate, list[Call]] = {Rate.WEIGHTS: [], Rate.NOISE: [], Rate.STEP: []}
        self._draws: list[tuple[int, int, tuple[int, ...]]] = []  # Each random op's slot, stream and shape.
        self._key, self._multiply_adds = feeds.get("key"), 0
        self._feeds: dict[str, int] = {}  # The slots, by the feed's name.
        for name, tensor in feeds.items():
            if tensor is not self._key:
                zeros = np.zeros((rows, *tensor.shape[1:]), tensor.dtype.name)
                self._feeds[name] = self._slots[tensor.name] = self._add(zeros, Rate.STEP)
        ops, constants, weights = _partition(feeds.values(), fetches.values())
        self._read_weights, self._version = model.function({}, weights, writes=False), model.weights_version
        for tensors, rate in ((constants, Rate.ONCE), (weights, Rate.WEIGHTS)):
            for name, value in model.session.run(tensors).items():
                self._slots[name] = self._add(np.asarray(value), rate)
        with np.errstate(all="ignore"):
            for op in ops:
                self._add_op(op)
            self._fetches = [(name, self._copy_if_shared(self._slot(tensor))) for name, tensor in fetches.items()]
        size = sum(math.prod(shape) for _, _, shape in self._draws)
        self._block_steps = min(MAX_STEPS_PER_BLOCK, -(-NOISE_PER_BLOCK // size)) if size else 0
        self._block: tuple[int, int] | None = None  # The seed and number of the current block of noise.
        self._cached_version, self._step = -1, self._compile_step()
        # Silence NumPy: a NaN action is reported later. Entering a context is faster than `np.errstate`.
        self._quiet = contextvars.Context()
        self._quiet.run(np.seterr, all="ignore")

    def __call__(self, inputs: Mapping[str, Any]) -> Arrays:
        quiet, row = self._quiet.copy(), 0
        if self._cached_version != self._version.number:
            self.load_weights()
        if self._block_steps:
            seed, counter = inputs["key"]
            number, row = divmod(counter, self._block_steps)
            if self._block != (seed, number):
                quiet.run(self._draw_block, int(seed), int(number))
        return quiet.run(self._step, self._values, inputs, row)

    def _compile_step(self) -> Callable[[list[Any], Mapping[str, Any], int], Arrays]:
        """Write the calls of a step out as a Python function. A loop over them would take twice as long."""

        def read(slot: int) -> str:
            return {Rate.STEP: f"x{slot}", Rate.NOISE: f"values[{slot}][row]"}.get(self._rates[slot], f"values[{slot}]")

        calls = self._calls[Rate.STEP]
        lines = [f"x{slot} = inputs[{name!r}]" for name, slot in self._feeds.items()]
        lines += [f"x{slot} = kernel{slot}({', '.join(map(read, arguments))})" for _, arguments, slot in calls]
        lines += ["return {" + ", ".join(f"{name!r}: x{slot}" for name, slot in self._fetches) + "}"]
        names: dict[str, Any] = {f"kernel{slot}": kernel for kernel, _, slot in calls}
        exec("\n    ".join(["def step(values, inputs, row):", *lines]), names)
        return names["step"]

    def load_weights(self) -> None:
        self._cached_version = self._version.number
        if self._read_weights.fetches:
            for name, value in self._read_weights({}).items():
                self._values[self._slots[name]] = value
        self._quiet.copy().run(_run, self._calls[Rate.WEIGHTS], self._values)

    def _draw_block(self, seed: int, number: int) -> None:
        counters = number * self._block_steps + np.arange(self._block_steps)
        for slot, stream, shape in self._draws:
            self._values[slot] = kernels.philox(stream, seed, counters, math.prod(shape)).reshape(len(counters), *shape)
        _run(self._calls[Rate.NOISE], self._values)
        self._block = seed, number

    def _add_op(self, op: tf.Operation) -> None:
        if op.type == "Bitcast" and op.inputs[0] is self._key:
            return  # The position in the stream of noise, which only a draw may read.
        if op.type == "StatelessRandomUniformFullIntV2":
            self._slots[op.outputs[0].name] = self._add_draw(op)
            return
        slots = [self._slot(tensor) for tensor in op.inputs]
        examples = [self._values[slot] for slot in slots]
        if op.type in kernels.IDENTITIES:
            self._slots |= {output.name: slot for output, slot in zip(op.outputs, slots, strict=True)}
            return
        if op.type in kernels.SHAPE_OPS:
            value = np.array(kernels.SHAPE_OPS[op.type](examples[0]), op.outputs[0].dtype.name)
            self._slots[op.outputs[0].name] = self._add(value, Rate.ONCE)
            return
        if any(self._rates[slot] != Rate.ONCE for slot in slots[kernels.layout_inputs(op)]):
            raise UnsupportedGraphError("a shape that depends on values")
        self._multiply_adds += len(examples[0]) * examples[1].size if op.type.endswith("MatMul") else 0
        if self._multiply_adds > MAX_MULTIPLY_ADDS:
            raise UnsupportedGraphError("large layers")
        kernel, elementwise = kernels.kernel(op, examples), kernels.is_elementwise(op)
        if elementwise or op.type == "BiasAdd":
            slots = [self._without_broadcast(slot, np.broadcast_shapes(*map(np.shape, examples))) for slot in slots]
        result = self._call(kernel, slots, elementwise=elementwise)
        is_list = isinstance(self._values[result], list)
        for i, output in enumerate(op.outputs):
            slot = self._call(operator.itemgetter(i), [result]) if is_list else result
            value = self._values[slot]
            if value.dtype != output.dtype.name or not output.shape.is_compatible_with(value.shape):
                raise UnsupportedGraphError(f"the op {op.type} on {output.dtype.name}")
            self._slots[output.name] = slot if isinstance(value, np.ndarray) else self._call(np.asarray, [slot])

    def _add_draw(self, op: tf.Operation) -> int:
        shape, stream, position, _ = op.inputs
        fixed = [self._slot(tensor) for tensor in (shape, stream)]
        uses_key = position.op.type == "Bitcast" and position.op.inputs[0] is self._key
        if not uses_key or op.outputs[0].dtype != "int32" or any(self._rates[slot] != Rate.ONCE for slot in fixed):
            raise UnsupportedGraphError("a random op that graphrl did not build")
        sizes, (number,) = (self._values[slot].tolist() for slot in fixed)
        slot = self._add(np.ones(sizes, np.int32), Rate.NOISE)
        self._draws.append((slot, number, tuple(sizes)))
        return slot

    def _call(self, kernel: Kernel, slots: Sequence[int], *, elementwise: bool = False) -> int:
        rates, value = {self._rates[slot] for slot in slots}, kernel(*(self._values[slot] for slot in slots))
        noise = [slot for slot in slots if self._rates[slot] == Rate.NOISE]
        rate = max(rates)
        if noise:  # A block of noise has an extra leading axis, which only an elementwise op can ignore.
            broadcasts = elementwise and all(self._values[slot].ndim == value.ndim for slot in noise)
            rate = rate if broadcasts and Rate.WEIGHTS not in rates else Rate.STEP
        slot = self._add(value, rate)
        if rate != Rate.ONCE:
            self._calls[rate].append((kernel, slots, slot))
        return slot

    def _without_broadcast(self, slot: int, shape: tuple[int, ...]) -> int:
        """Reshape a constant or weight to the result's shape if its size allows. Broadcasting is slower."""
        value = self._values[slot]
        if self._rates[slot] <= Rate.WEIGHTS and value.size == math.prod(shape) and value.shape != shape:
            return self._call(operator.methodcaller("reshape", shape), [slot])
        return slot

    def _copy_if_shared(self, slot: int) -> int:
        """Copy an output that would otherwise be a cached value or an input."""
        if self._rates[slot] != Rate.STEP or slot in self._feeds.values():
            any_feed = next(iter(self._feeds.values()))  # Depending on it makes the copy at each step.
            return self._call(lambda value, _: np.array(value), [slot, any_feed])
        return slot

    def _slot(self, tensor: tf.Tensor) -> int:
        if tensor.name not in self._slots:
            raise UnsupportedGraphError("another use of the noise's key")
        return self._slots[tensor.name]

    def _add(self, value: Any, rate: Rate) -> int:
        self._values.append(value)
        self._rates.append(rate)
        return len(self._values) - 1


def _run(calls: list[Call], values: list[Any]) -> None:
    for kernel, arguments, slot in calls:
        values[slot] = kernel(*map(values.__getitem__, arguments))


def needed_ops(feeds: Iterable[tf.Tensor], fetches: Iterable[tf.Tensor]) -> list[tf.Operation]:
    """Return the ops that compute the fetches from the feeds, in creation order, which puts each after its inputs."""
    fed, found = {tensor.name for tensor in feeds}, set[Any]()
    waiting = [tensor.op for tensor in fetches if tensor.name not in fed]
    while waiting:
        if (op := waiting.pop()) not in found:
            found.add(op)
            waiting += [*(tensor.op for tensor in op.inputs if tensor.name not in fed), *op.control_inputs]
    return sorted(found, key=lambda op: op._id)


def _partition(feeds: Iterable[tf.Tensor], fetches: Iterable[tf.Tensor]) -> tuple[list[tf.Operation], Tensors, Tensors]:
    """Return the ops that depend on the feeds, and the constant and weight-dependent tensors that are also read."""
    rates, ops = {tensor.name: Rate.STEP for tensor in feeds}, []
    for op in needed_ops(feeds, fetches):
        reads = op.type in ("VarHandleOp", "ReadVariableOp")
        if op.control_inputs or (op.op_def.is_stateful and not reads):
            raise UnsupportedGraphError(f"the op {op.type}, which has a side effect or waits for one")
        rate = max([Rate.WEIGHTS if reads else Rate.ONCE, *(rates[tensor.name] for tensor in op.inputs)])
        rates |= {tensor.name: rate for tensor in op.outputs}
        if rate == Rate.STEP:
            ops.append(op)
    read = [*fetches, *(tensor for op in ops for tensor in op.inputs)]
    if any(tensor.dtype.name in ("bfloat16", "float16", "resource", "string", "variant") for tensor in read):
        raise UnsupportedGraphError("a dtype that is not supported")
    constants, weights = ({x.name: x for x in read if rates[x.name] == rate} for rate in (Rate.ONCE, Rate.WEIGHTS))
    return ops, constants, weights
