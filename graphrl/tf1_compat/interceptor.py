"""Hooks into TensorFlow while a user's code builds its part of a graph."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from graphrl.core import global_rngs, tf_internals
from graphrl.core.backend import tf
from graphrl.tf1_compat.errors import raise_unsupported, user_location
from graphrl.tf1_compat.patching import Patches, patched, shape_patches
from graphrl.tf1_compat.random_ops import RandomOps
from graphrl.tf1_compat.side_effects import SideEffects
from graphrl.tf1_compat.variables import VariableTracker, seed_for
from graphrl.user_code import error_hints

_ALLOWED_STATEFUL_OPS = (
    "ReadVariableOp", "ResourceGather", "VarIsInitializedOp", "VariableShape", "If", "While", "Case", "TensorArray",
    "StatefulPartitionedCall", "Assert", "Print", "CheckNumerics",
)  # fmt: skip


class Interceptor:
    """Makes the variables, random ops and side effects of TF1 code explicit. There is one for each graph."""

    def __init__(self, inexact_reasons: list[str]) -> None:
        """Any reason why the user's code may not be reproducible is appended to `inexact_reasons`."""
        self.inexact_reasons, self.random_ops = inexact_reasons, RandomOps()
        self.variables = VariableTracker(self.random_ops, inexact_reasons)
        self.side_effects: SideEffects  # From the latest forward pass.
        self.constants: dict[int, str] = {}  # The location of each float constant of the latest pass, by its hash.
        self.batch_means: dict[tf.Operation, tuple[str, str]] = {}  # Means over the batch: their scope and location.
        self.warnings: dict[str, None] = {}  # An ordered set.

    def warn(self, location: str, text: str) -> None:
        self.warnings[f"{location}: {text}"] = None

    @contextlib.contextmanager
    def intercepting(self) -> Iterator[None]:
        """Install the hooks for one forward pass."""
        self.side_effects, self.constants = SideEffects(lambda: self.variables.creating), {}
        self.variables.requested.clear()
        with contextlib.ExitStack() as stack:
            stack.enter_context(global_rngs.seeded(seed_for("")))
            for patch in self._patches():
                stack.enter_context(patched(*patch))
            tf_internals.op_callbacks.add_op_callback(self._on_op)
            stack.callback(tf_internals.op_callbacks.remove_op_callback, self._on_op)
            stack.callback(self.side_effects.clear_collections)
            options = {"reuse": tf.AUTO_REUSE, "custom_getter": self._get_variable, "auxiliary_name_scope": False}
            stack.enter_context(tf.variable_scope(tf.get_variable_scope(), **options))
            stack.enter_context(tf.variable_creator_scope(self.variables.create))
            with error_hints.as_input_errors():
                yield

    @contextlib.contextmanager
    def discard_side_effects(self) -> Iterator[None]:
        """Wrap a call of a network that trains nothing, as in acting or in a target network."""
        with self.side_effects.discard():
            before = dict(self.side_effects.assigned)
            yield
            for name, location in self.side_effects.assigned.items():
                if name not in before and name.endswith("/moving_variance"):
                    raise_unsupported(
                        "this batch norm also uses batch statistics while the agent acts, on a single observation. "
                        "Add an argument `training` to the function, and pass it to the batch norm.",
                        location,
                    )

    def _patches(self) -> Patches:
        variable = tf_internals.resource_variable_ops.ResourceVariable
        return [
            *self.random_ops.patches(),
            *self.side_effects.patches(),
            *shape_patches(),
            (tf_internals.variable_scope._pure_variable_scope, "__enter__", self._enter_scope),
            (variable, "initialized_value", lambda _, var: var.initial_value),
        ]

    def _enter_scope(self, original: Any, block: Any) -> Any:
        """Start a new call of a network on entering a scope such as main/actor, or one from graphrl's `scope`."""
        outer = network_of(tf.get_variable_scope().name)
        scope = original(block)
        inner = scope.name
        if len(outer) > 1 and inner.startswith(("main/", "target/")) and network_of(inner) != outer:
            raise_unsupported(
                f"this re-enters another network's scope, as tf.make_template does. {error_hints.INSIDE_HINT}"
            )
        is_network = inner.count("/") <= 1
        if is_network or block._use_resource:  # graphrl's `scope` sets use_resource.
            self.variables.restart_numbering(inner)
        if is_network:  # NumPy's draws for a network, such as a fixed projection, must be the same in every call.
            random.seed(seed_for(inner))
            np.random.seed(seed_for(inner))
        return scope

    def _get_variable(self, getter: Callable[..., tf.Variable], name: str, **options: Any) -> tf.Variable:
        var = self.variables.get(getter, name, **options | {"regularizer": None})
        if options["regularizer"]:
            self.side_effects.regularize(var, options["regularizer"])
        return var

    def _on_op(self, kind: str, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
        """Inspect each new op of type `kind`: reject the unsupported, and record what `objective_checks` needs."""
        if graph is None:
            return
        if self.variables.creating:
            if "Random" in kind and _is_stateful(kind) and not outputs[0].op.get_attr("seed"):
                raise_unsupported(
                    f"graphrl cannot seed {kind}. Initialize with tf.random_normal, tf.random_uniform or np.random."
                )
        elif kind == "Const":
            if outputs[0].dtype.is_floating:
                self.constants.setdefault(hash(outputs[0].op.get_attr("value").SerializeToString()), user_location())
        elif kind == "Mean" and inputs[0].shape[:1].as_list() == [None]:
            if np.any(tf.get_static_value(inputs[1]) == 0):
                self.batch_means[outputs[0].op] = tf.get_variable_scope().name, user_location()
        elif kind == "Placeholder" and not graph.building_function:
            raise_unsupported(f"tf.placeholder would never be fed. {error_hints.PLACEHOLDER_HINT}")
        elif kind == "PlaceholderWithDefault":
            self.warn(user_location(), f"this placeholder always has its default. {error_hints.PLACEHOLDER_HINT}")
        elif "PyFunc" in kind:
            self.inexact_reasons.append(
                f"{user_location()} calls Python from the graph, which graphrl cannot seed, checkpoint or export."
            )
        elif _is_stateful(kind) and not kind.startswith(_ALLOWED_STATEFUL_OPS):
            raise_unsupported(
                f"{kind} has state that graphrl cannot seed or save. For noise, build on tf.random_normal, "
                "tf.random_uniform, tf.multinomial or tf.nn.dropout. For a statistic, use tf.assign."
            )


def _is_stateful(kind: str) -> bool:
    return bool(getattr(tf_internals.op_def_registry.get(kind), "is_stateful", False))


def network_of(name: str) -> tuple[str, ...]:
    """Return the network that a scope or a variable belongs to: the first two parts of its name."""
    return tuple(name.split("/")[:2])
