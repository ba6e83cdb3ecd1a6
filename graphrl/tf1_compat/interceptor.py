"""The surroundings in which a user's code builds its part of one graph."""

from __future__ import annotations

import contextlib
import functools
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from graphrl.core import global_rngs, tf_internals
from graphrl.core.backend import tf
from graphrl.graph import context
from graphrl.tf1_compat.random_ops import Noise
from graphrl.tf1_compat.refusals import StandIns, here, refuse
from graphrl.tf1_compat.side_effects import Effects
from graphrl.tf1_compat.variables import Variables, seed_for
from graphrl.user_code import error_hints

_HARMLESS = (
    "ReadVariableOp", "ResourceGather", "VarIsInitializedOp", "VariableShape", "If", "While", "Case", "TensorArray",
    "StatefulPartitionedCall", "Assert", "Print", "CheckNumerics",
)  # fmt: skip


class _Size(int):
    """TF1's dimensions had their size under `value`."""

    @property
    def value(self) -> int:
        return int(self)


class Interceptor:
    def __init__(self, inexact_reasons: list[str]) -> None:
        """`inexact_reasons` gets the reasons why the code is not known to repeat."""
        self.inexact_reasons, self.noise = inexact_reasons, Noise()
        self.variables = Variables(self.noise, inexact_reasons)
        self.effects: Effects  # Of the latest pass, as are the constants.
        self.constants: dict[int, str] = {}  # By a hash of each real one, its place.
        self.batch_means: dict[tf.Operation, tuple[str, str]] = {}  # Each one's scope and place.
        self.warnings: dict[str, None] = {}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Around a forward pass."""
        self.effects, self.constants = Effects(lambda: self.variables.making), {}
        self.variables.asked_for.clear()
        with contextlib.ExitStack() as stack:
            stack.enter_context(global_rngs.seeded(seed_for("")))
            for owner, name, stand_in in [*self.noise.stand_ins(), *self.effects.stand_ins(), *self._stand_ins()]:
                stack.enter_context(_replaced(owner, name, stand_in))
            tf_internals.op_callbacks.add_op_callback(self._on_op)
            stack.callback(tf_internals.op_callbacks.remove_op_callback, self._on_op)
            stack.callback(self.effects.clear_collections)
            options = {"reuse": tf.AUTO_REUSE, "custom_getter": self._get, "auxiliary_name_scope": False}
            stack.enter_context(tf.variable_scope(tf.get_variable_scope(), **options))
            stack.enter_context(tf.variable_creator_scope(self.variables.create))
            with error_hints.explained():
                yield

    @contextlib.contextmanager
    def discarded(self) -> Iterator[None]:
        """Around a use of a network that trains nothing."""
        with self.effects.discarded():
            before = dict(self.effects.assigned)
            yield
            for name, place in self.effects.assigned.items():
                if name not in before and name.endswith("/moving_variance"):
                    refuse(
                        "this batch norm reads the batch also while the agent acts, when that is one observation. Give "
                        "the function an argument `training`, and pass that on.",
                        place,
                    )

    def _stand_ins(self) -> StandIns:
        return [
            (tf.TensorShape, "__getitem__", _item),
            (tf.TensorShape, "__iter__", _items),
            (tf_internals.variable_scope._pure_variable_scope, "__enter__", self._enter),
            (
                tf_internals.resource_variable_ops.ResourceVariable,
                "initialized_value",
                lambda _, var: var.initial_value,
            ),
        ]

    def _enter(self, plain: Any, block: Any) -> Any:
        """A scope such as main/actor, or one from graphrl's `scope`, begins a use of a network."""
        outer, inner = network_of(tf.get_variable_scope().name), (scope := plain(block)).name
        if len(outer) > 1 and inner.startswith(("main/", "target/")) and network_of(inner) != outer:
            refuse(f"it goes back into the scope of another network, as a template does. {error_hints.INSIDE}")
        if (is_top := inner.count("/") <= 1) or block._use_resource:
            self.variables.begin_use(inner)
        if is_top:  # What NumPy draws for a network, such as a fixed projection, is the same in each use of it.
            random.seed(seed_for(inner))
            np.random.seed(seed_for(inner))
        return scope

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
        elif kind == "Mean" and inputs[0].shape[:1].as_list() == [None]:
            if np.any(tf.get_static_value(inputs[1]) == 0):
                self.batch_means[outputs[0].op] = tf.get_variable_scope().name, here()
        elif kind == "Placeholder" and not graph.building_function:
            refuse(f"tf.placeholder would never be fed. {error_hints.PLACEHOLDER}")
        elif kind == "PlaceholderWithDefault":
            self.warnings[f"{here()}: this placeholder always has its default. {error_hints.PLACEHOLDER}"] = None
        elif "PyFunc" in kind:
            self.inexact_reasons.append(
                f"{here()} calls Python from the graph. No seed, checkpoint or export covers that."
            )
        elif _is_stateful(kind) and not kind.startswith(_HARMLESS):
            refuse(
                f"{kind} has a state that graphrl can neither seed nor save. For noise, build on tf.random_normal, "
                "tf.random_uniform, tf.multinomial or tf.nn.dropout. For a statistic, use tf.assign."
            )


def _is_stateful(kind: str) -> bool:
    return bool(getattr(tf_internals.op_def_registry.get(kind), "is_stateful", False))


def network_of(name: str) -> tuple[str, ...]:
    """Of a scope or a variable, as in main/policy."""
    return tuple(name.split("/")[:2])


def _sized(size: Any) -> Any:
    return _Size(size) if type(size) is int else size


def _item(plain: Any, shape: tf.TensorShape, key: Any) -> Any:
    return _sized(plain(shape, key)) if error_hints.is_users(sys._getframe(2)) else plain(shape, key)


def _items(plain: Any, shape: tf.TensorShape) -> Any:
    return map(_sized, plain(shape)) if error_hints.is_users(sys._getframe(2)) else plain(shape)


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
