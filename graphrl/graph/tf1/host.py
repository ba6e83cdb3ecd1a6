"""The surroundings in which a user's code builds its part of one graph."""

from __future__ import annotations

import contextlib
import functools
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from graphrl import generators
from graphrl.backend import advice, internals, tf
from graphrl.graph import context
from graphrl.graph.tf1.effects import Effects
from graphrl.graph.tf1.faults import StandIns, here, refuse
from graphrl.graph.tf1.noise import Noise
from graphrl.graph.tf1.variables import Variables, seed_for

_HARMLESS = (
    "ReadVariableOp", "ResourceGather", "VarIsInitializedOp", "VariableShape", "If", "While", "Case", "TensorArray",
    "StatefulPartitionedCall", "Assert", "Print", "CheckNumerics",
)  # fmt: skip


class _Size(int):
    """TF1's dimensions had their size under `value`."""

    @property
    def value(self) -> int:
        return int(self)


class Host:
    def __init__(self, doubts: list[str]) -> None:
        """`doubts` gets the reasons why the code is not known to repeat."""
        self.doubts, self.noise = doubts, Noise()
        self.variables = Variables(self.noise, doubts)
        self.effects: Effects  # Of the latest pass, as are the constants.
        self.constants: dict[int, str] = {}  # By a hash of each real one, its place.
        self.warnings: dict[str, None] = {}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Around a forward pass."""
        self.effects, self.constants = Effects(lambda: self.variables.making), {}
        with contextlib.ExitStack() as stack:
            stack.enter_context(generators.seeded(seed_for("")))
            for owner, name, stand_in in [*self.noise.stand_ins(), *self.effects.stand_ins(), *_stand_ins()]:
                stack.enter_context(_replaced(owner, name, stand_in))
            internals.op_callbacks.add_op_callback(self._on_op)
            stack.callback(internals.op_callbacks.remove_op_callback, self._on_op)
            stack.callback(self.effects.clear_collections)
            options = {"reuse": tf.AUTO_REUSE, "custom_getter": self._get, "auxiliary_name_scope": False}
            stack.enter_context(tf.variable_scope(tf.get_variable_scope(), **options))
            stack.enter_context(tf.variable_creator_scope(self.variables.create))
            with advice.explained():
                yield

    def discarded(self) -> contextlib.AbstractContextManager[None]:
        return self.effects.discarded()

    def _get(self, getter: Callable[..., tf.Variable], name: str, **options: Any) -> tf.Variable:
        var = self.variables.get(getter, name, **options | {"regularizer": None})
        if options["regularizer"]:
            self.effects.regularize(var, options["regularizer"])
        return var

    def _on_op(self, kind: str, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
        if graph is None:
            return
        if self.variables.making:
            if "Random" in kind and _is_stateful(kind) and not outputs[0].op.get_attr("seed"):
                refuse(f"no seed decides {kind}. Start from tf.random_normal, tf.random_uniform or np.random.")
        elif kind == "Const":
            if outputs[0].dtype.is_floating:
                self.constants.setdefault(hash(outputs[0].op.get_attr("value").SerializeToString()), here())
        elif kind == "Placeholder" and not graph.building_function:
            refuse(f"tf.placeholder would never be fed. {advice.PLACEHOLDER}")
        elif kind == "PlaceholderWithDefault":
            self.warnings[f"{here()}: this placeholder always has its default. {advice.PLACEHOLDER}"] = None
        elif "PyFunc" in kind:
            self.doubts.append(f"{here()} calls Python from the graph. No seed, checkpoint or export covers that.")
        elif _is_stateful(kind) and not kind.startswith(_HARMLESS):
            refuse(
                f"{kind} has a state that graphrl can neither seed nor save. For noise, build on tf.random_normal, "
                "tf.random_uniform, tf.multinomial or tf.nn.dropout. For a statistic, use tf.assign."
            )


def _is_stateful(kind: str) -> bool:
    return bool(getattr(internals.op_def_registry.get(kind), "is_stateful", False))


def _stand_ins() -> StandIns:
    def sized(size: Any) -> Any:
        return _Size(size) if type(size) is int else size

    def item(plain: Any, shape: tf.TensorShape, key: Any) -> Any:
        return sized(plain(shape, key)) if advice.is_users(sys._getframe(2)) else plain(shape, key)

    def items(plain: Any, shape: tf.TensorShape) -> Any:
        return map(sized, plain(shape)) if advice.is_users(sys._getframe(2)) else plain(shape)

    def enter(plain: Any, block: Any) -> Any:
        """What NumPy draws for a network, such as a fixed projection, is the same in each use of it."""
        if (scope := plain(block)).name.count("/") <= 1:
            random.seed(seed_for(scope.name))
            np.random.seed(seed_for(scope.name))
        return scope

    scopes = internals.variable_scope._pure_variable_scope
    return [(tf.TensorShape, "__getitem__", item), (tf.TensorShape, "__iter__", items), (scopes, "__enter__", enter)]


@contextlib.contextmanager
def _replaced(owner: Any, name: str, stand_in: Callable[..., Any]) -> Iterator[None]:
    """Only for the present forward pass: other threads go on getting TensorFlow's own."""
    plain, forward = getattr(owner, name), context.current()

    @functools.wraps(plain)
    def replacement(*args: Any, **options: Any) -> Any:
        return stand_in(plain, *args, **options) if context.is_current(forward) else plain(*args, **options)

    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, plain)
