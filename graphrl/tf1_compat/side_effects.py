"""The side effects of TF1 code: assignments, regularization losses and other collection entries."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from graphrl.core import tf_internals
from graphrl.core.backend import tf
from graphrl.graph import context
from graphrl.graph.variables import name_of
from graphrl.tf1_compat.errors import raise_unsupported, user_location
from graphrl.tf1_compat.patching import Patches

_BUILT_IN_COLLECTIONS = ("variables", "trainable_variables", "model_variables", "while_context", "cond_context")


class CollectionEntry(NamedTuple):
    collection: str
    value: Any
    location: str


class SideEffects:
    """The side effects of one forward pass. Assignments are deferred until the update has computed all gradients."""

    def __init__(self, is_creating: Callable[[], bool]) -> None:
        self._is_creating, self._forward = is_creating, context.current()
        self.entries: list[CollectionEntry] = []
        self.assigned: dict[str, str] = {}  # The location of each assignment, by variable name.
        self._regularized: set[str] = set()

    def patches(self) -> Patches:
        variable = tf_internals.resource_variable_ops.ResourceVariable
        return [
            (variable, "assign", self._assignment(lambda old, value: value)),
            (variable, "assign_add", self._assignment(lambda old, delta: old + delta)),
            (variable, "assign_sub", self._assignment(lambda old, delta: old - delta)),
            (tf_internals.cond_v2, "cond_v2", self._cond),
            (tf.Graph, "add_to_collection", self._add_to_collection),
            (tf.train.ExponentialMovingAverage, "apply", _reject_moving_average),
        ]

    def regularize(self, var: tf.Variable, regularizer: Callable[[tf.Variable], tf.Tensor | None]) -> None:
        """Add a variable's regularization loss, once per pass however often the variable is requested."""
        if (name := name_of(var)) not in self._regularized:
            self._regularized.add(name)
            with self._forward.graph.as_default(), tf.name_scope(f"{name}/Regularizer/"):
                if (term := regularizer(var)) is not None:
                    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, term)

    @contextlib.contextmanager
    def discard(self) -> Iterator[None]:
        """Drop the side effects of the code inside, which is a call of a network that trains nothing."""
        count = len(self.entries)
        saved = dict(self._forward.updates), dict(self.assigned), set(self._regularized)
        yield
        self.clear_collections(count)
        del self.entries[count:]
        self._forward.updates, self.assigned, self._regularized = saved

    def clear_collections(self, start: int = 0) -> None:
        """Remove this pass's entries, so that `tf.get_collection` in the next pass finds no duplicates."""
        for collection, value, _ in self.entries[start:]:
            items = self._forward.graph.get_collection_ref(collection)
            items[:] = [item for item in items if item is not value]

    def _add_to_collection(self, original: Any, graph: tf.Graph, name: Any, value: Any) -> None:
        original(graph, name, value)
        if isinstance(name, str) and name not in _BUILT_IN_COLLECTIONS and not self._is_creating():
            self.entries.append(CollectionEntry(name, value, user_location()))

    def _assignment(self, result: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]) -> Callable[..., tf.Tensor]:
        def assign(original: Any, var: tf.Variable, *args: Any, **options: Any) -> tf.Tensor:
            if self._is_creating():
                return original(var, *args, **options)
            name, value = name_of(var), args[0] if args else options.get("value", options.get("delta"))
            if var.trainable:
                raise_unsupported(
                    f"this assigns to the trainable variable {name}, but graphrl applies gradients and target updates "
                    "itself. For a statistic, pass trainable=False."
                )
            if tf.get_default_graph() is not self._forward.graph:
                raise_unsupported(f"{name} is assigned in a tf.cond or loop. Branch on `training` or use tf.where.")
            _, old = self._forward.updates.get(name, (var, var))
            new = tf.identity(result(old, tf.convert_to_tensor(value, var.dtype)))
            self._forward.updates[name], self.assigned[name] = (var, new), user_location()
            return new

        return assign

    def _cond(self, original: Any, pred: Any, true_fn: Any, false_fn: Any, *args: Any, **options: Any) -> Any:
        """Resolve a constant condition, such as `training`, now. The other branch is built only for its variables."""
        if self._is_creating() or (condition := tf.get_static_value(pred)) is None:
            return original(pred, true_fn, false_fn, *args, **options)
        with contextlib.nullcontext() if condition else self.discard():
            if_true = true_fn()
        with self.discard() if condition else contextlib.nullcontext():
            if_false = false_fn()
        return tf.nest.map_structure(_as_output, if_true if condition else if_false)


def _as_output(value: Any) -> Any:
    return value if value is None or isinstance(value, tf.Operation) else tf.convert_to_tensor(value)


def _reject_moving_average(*_: Any, **__: Any) -> None:
    raise_unsupported(
        "ExponentialMovingAverage creates new variables in every call of a network. Use tf.layers.batch_normalization, "
        "or tf.assign to a variable with trainable=False. Target networks go under target/."
    )
