"""TensorFlow's random ops, drawn from graphrl's keys: they repeat, resume, and are off in a pass without noise."""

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
from graphrl.tf1_compat.refusals import StandIns, here, refuse

Uniform = Callable[[Any], "tf.Tensor"]  # From a shape to noise in (0, 1).

_TAIL = 0.5 * math.erfc(math.sqrt(2))  # Beyond two deviations, on one side.


class Draw(NamedTuple):
    remake: Callable[[Uniform], tf.Tensor]
    scope: str
    place: str


class Noise:
    def __init__(self) -> None:
        self.draws: dict[tf.Operation, Draw] = {}
        self._uniform: Uniform | None = None  # While a variable's first value is being drawn.

    def stand_ins(self) -> StandIns:
        ops = tf_internals.gen_random_ops
        return [
            (ops, "random_standard_normal", self._elementwise(tf.math.ndtri)),
            (ops, "truncated_normal", self._elementwise(lambda u: tf.math.ndtri(_TAIL + (1 - 2 * _TAIL) * u))),
            (ops, "random_uniform", self._elementwise(lambda u: u)),
            (ops, "random_uniform_int", self._integers),
            (ops, "multinomial", self._categories),
            (tf_internals.nn_ops, "_dropout", self._dropout),
            # Only an op's own seed counts. The graph's would tie the draws to the order of building.
            (tf_internals.random_seed, "get_seed", lambda _, seed: (0, 0) if seed is None else _own_seed(seed)),
        ]

    @contextlib.contextmanager
    def first_value_of(self, name: str) -> Iterator[None]:
        numbers = itertools.count()
        before, self._uniform = (
            self._uniform,
            lambda shape: context.current().init_key(f"{name}#{next(numbers)}").uniform(shape),
        )
        try:
            yield
        finally:
            self._uniform = before

    def redrawn(self, value: tf.Tensor) -> tf.Tensor:
        """A first value whose noise was drawn before anyone knew what it was for. Call it within `first_value_of`."""
        assert self._uniform
        copies: dict[tf.Operation, list[tf.Tensor]] = {}
        for op in sorted(tracing.ancestors([value]), key=lambda op: op._id):
            if op in self.draws:
                copies[op] = [self.draws[op].remake(self._uniform)]
            elif any(x.op in copies for x in op.inputs):
                inputs = [copies[x.op][x.value_index] if x.op in copies else x for x in op.inputs]
                dtypes, attrs = [x.dtype for x in op.outputs], dict(op.node_def.attr)
                copies[op] = op.graph._create_op_internal(op.type, inputs, dtypes, attrs=attrs).outputs
        return copies[value.op][value.value_index] if value.op in copies else value

    def _draw(self, remake: Callable[[Uniform], tf.Tensor]) -> tf.Tensor:
        graph = tf.get_default_graph()
        while not self._uniform and graph is not context.current().graph and graph.building_function:
            if not isinstance(graph, tf_internals.control_flow_util_v2.CondBranchFuncGraph):
                refuse("noise inside a loop or a tf.function would be the same in each round. Draw it outside.")
            graph = graph.outer_graph
        result = tf.identity(remake(self._uniform or context.uniform))
        if not self._uniform:
            self.draws[result.op] = Draw(remake, tf.get_variable_scope().name, here())
        return result

    def _elementwise(self, transform: Callable[[tf.Tensor], tf.Tensor]) -> Callable[..., tf.Tensor]:
        def draw(plain: Any, shape: Any, dtype: Any, seed: int = 0, seed2: int = 0, name: Any = None) -> tf.Tensor:
            if self._uniform and seed:  # An initializer with a seed of its own repeats as it is.
                return plain(shape, dtype, seed=seed, seed2=seed2)
            return self._draw(lambda uniform: tf.cast(transform(uniform(_shape(shape))), dtype))

        return draw

    def _integers(self, plain: Any, shape: Any, minval: Any, maxval: Any, **_: Any) -> tf.Tensor:
        span = tf.cast(maxval - minval, tf.float64)
        return self._draw(lambda u: minval + tf.cast(tf.cast(u(_shape(shape)), tf.float64) * span, minval.dtype))

    def _categories(self, plain: Any, logits: Any, num_samples: Any, output_dtype: Any = None, **_: Any) -> tf.Tensor:
        """The largest of the logits plus Gumbel noise."""
        scores, shape = tf.cast(logits, tf.float32)[:, None], [tf.shape(logits)[0], num_samples, tf.shape(logits)[1]]
        return self._draw(
            lambda u: tf.argmax(scores - tf.log(-tf.log(u(shape))), 2, output_type=output_dtype or tf.int64)
        )

    def _dropout(self, plain: Any, x: Any, **options: Any) -> tf.Tensor:
        return tf.convert_to_tensor(x) if context.current().key is None else plain(x=x, **options)


def _shape(shape: tf.Tensor) -> tf.Tensor:
    """As a constant where it is known, so that a first value does not depend on an input for its shape."""
    known = tf.get_static_value(shape)
    return tf.cast(shape, tf.int32) if known is None else tf.constant(known, tf.int32)


def _own_seed(seed: int) -> tuple[int, int]:
    return tf_internals.random_seed.DEFAULT_GRAPH_SEED, seed % (2**31 - 1)
