"""Stateless replacements for TensorFlow's random ops. They use graphrl's keys, so runs repeat and resume exactly."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from graphrl.core import tf_internals
from graphrl.core.backend import tf
from graphrl.graph import context
from graphrl.tf1_compat import tracing
from graphrl.tf1_compat.errors import raise_unsupported, user_location
from graphrl.tf1_compat.patching import Patches

Uniform = Callable[[Any], "tf.Tensor"]  # Maps a shape to uniform noise in (0, 1).

_TAIL = 0.5 * math.erfc(math.sqrt(2))  # The normal distribution's mass above two standard deviations.


class RandomDraw(NamedTuple):
    sample: Callable[[Uniform], tf.Tensor]  # Rebuilds the draw from another source of noise.
    scope: str
    location: str


class RandomOps:
    """Computes each random op from uniform noise, and records where the user's code drew it."""

    def __init__(self) -> None:
        self.draws: dict[tf.Operation, RandomDraw] = {}
        self._init_uniform: Uniform | None = None  # Set while a variable's initial value is being built.

    def patches(self) -> Patches:
        ops = tf_internals.gen_random_ops
        return [
            (ops, "random_standard_normal", self._elementwise(tf.math.ndtri)),
            (ops, "truncated_normal", self._elementwise(lambda u: tf.math.ndtri(_TAIL + (1 - 2 * _TAIL) * u))),
            (ops, "random_uniform", self._elementwise(lambda u: u)),
            (ops, "random_uniform_int", self._random_int),
            (ops, "multinomial", self._multinomial),
            (tf_internals.nn_ops, "_dropout", self._dropout),
            # Only an op's own seed counts. The graph's seed would tie the draws to the order of building.
            (tf_internals.random_seed, "get_seed", lambda _, seed: (0, 0) if seed is None else _op_seed(seed)),
        ]

    @contextlib.contextmanager
    def initializing(self, name: str) -> Iterator[None]:
        """Key the draws inside by the name of the variable that they initialize."""
        counter, before = itertools.count(), self._init_uniform
        self._init_uniform = lambda shape: context.current().init_key(f"{name}#{next(counter)}").uniform(shape)
        try:
            yield
        finally:
            self._init_uniform = before

    def redraw(self, value: tf.Tensor) -> tf.Tensor:
        """Rebuild an initial value, such as `tf.Variable(tf.random_normal(...))`'s, with the keys of `initializing`."""
        assert self._init_uniform
        copies: dict[tf.Operation, list[tf.Tensor]] = {}
        for op in sorted(tracing.ancestors([value]), key=lambda op: op._id):
            if op in self.draws:
                copies[op] = [self.draws[op].sample(self._init_uniform)]
            elif any(x.op in copies for x in op.inputs):
                inputs = [copies[x.op][x.value_index] if x.op in copies else x for x in op.inputs]
                dtypes, attrs = [x.dtype for x in op.outputs], dict(op.node_def.attr)
                copies[op] = op.graph._create_op_internal(op.type, inputs, dtypes, attrs=attrs).outputs
        return copies[value.op][value.value_index] if value.op in copies else value

    def _draw(self, sample: Callable[[Uniform], tf.Tensor]) -> tf.Tensor:
        graph = tf.get_default_graph()
        while not self._init_uniform and graph is not context.current().graph and graph.building_function:
            if not isinstance(graph, tf_internals.control_flow_util_v2.CondBranchFuncGraph):
                raise_unsupported("noise in a loop or tf.function would repeat in each iteration. Draw it outside.")
            graph = graph.outer_graph
        result = tf.identity(sample(self._init_uniform or context.uniform))
        if not self._init_uniform:
            self.draws[result.op] = RandomDraw(sample, tf.get_variable_scope().name, user_location())
        return result

    def _elementwise(self, transform: Callable[[tf.Tensor], tf.Tensor]) -> Callable[..., tf.Tensor]:
        def draw(original: Any, shape: Any, dtype: Any, seed: int = 0, seed2: int = 0, name: Any = None) -> tf.Tensor:
            if self._init_uniform and seed:  # An initializer with its own seed is already reproducible.
                return original(shape, dtype, seed=seed, seed2=seed2)
            return self._draw(lambda uniform: tf.cast(transform(uniform(_static_shape(shape))), dtype))

        return draw

    def _random_int(self, original: Any, shape: Any, minval: Any, maxval: Any, **_: Any) -> tf.Tensor:
        span = tf.cast(maxval - minval, tf.float64)
        return self._draw(lambda u: minval + tf.cast(tf.cast(u(_static_shape(shape)), tf.float64) * span, minval.dtype))

    def _multinomial(
        self, original: Any, logits: Any, num_samples: Any, output_dtype: Any = None, **_: Any
    ) -> tf.Tensor:
        """Sample with the Gumbel-max trick."""
        scores, shape = tf.cast(logits, tf.float32)[:, None], [tf.shape(logits)[0], num_samples, tf.shape(logits)[1]]
        return self._draw(
            lambda u: tf.argmax(scores - tf.log(-tf.log(u(shape))), 2, output_type=output_dtype or tf.int64)
        )

    def _dropout(self, original: Any, x: Any, **options: Any) -> tf.Tensor:
        return tf.convert_to_tensor(x) if context.current().key is None else original(x=x, **options)


def _static_shape(shape: tf.Tensor) -> tf.Tensor:
    """Return the shape as a constant if it is known, so that an initial value does not depend on an input."""
    known = tf.get_static_value(shape)
    return tf.cast(shape, tf.int32) if known is None else tf.constant(known, tf.int32)


def _op_seed(seed: int) -> tuple[int, int]:
    return tf_internals.random_seed.DEFAULT_GRAPH_SEED, seed % (2**31 - 1)
