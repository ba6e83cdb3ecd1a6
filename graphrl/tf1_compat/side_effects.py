"""What TF1 code leaves behind beside its result: assignments, regularization losses and other collections."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from graphrl.core import tf_internals
from graphrl.core.backend import tf
from graphrl.graph import context
from graphrl.graph.variables import name_of
from graphrl.tf1_compat.refusals import StandIns, here, refuse

_OWNED = ("variables", "trainable_variables", "model_variables", "while_context", "cond_context")


class Entry(NamedTuple):
    collection: str
    value: Any
    place: str


class Effects:
    """Those of one forward pass. An assignment is put off until the update's end, when all gradients are known."""

    def __init__(self, making: Callable[[], bool]) -> None:
        self._making, self._forward = making, context.current()
        self.entries: list[Entry] = []
        self.assigned: dict[str, str] = {}  # By variable, the place.
        self._regularized: set[str] = set()

    def stand_ins(self) -> StandIns:
        variable = tf_internals.resource_variable_ops.ResourceVariable
        return [
            (variable, "assign", self._assignment(lambda old, value: value)),
            (variable, "assign_add", self._assignment(lambda old, delta: old + delta)),
            (variable, "assign_sub", self._assignment(lambda old, delta: old - delta)),
            (tf_internals.cond_v2, "cond_v2", self._cond),
            (tf.Graph, "add_to_collection", self._add),
            (tf.train.ExponentialMovingAverage, "apply", _refuse_averages),
        ]

    def regularize(self, var: tf.Variable, regularizer: Callable[[tf.Variable], tf.Tensor | None]) -> None:
        """Once in a pass, however often the variable is asked for."""
        if (name := name_of(var)) not in self._regularized:
            self._regularized.add(name)
            with self._forward.graph.as_default(), tf.name_scope(f"{name}/Regularizer/"):
                if (term := regularizer(var)) is not None:
                    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, term)

    @contextlib.contextmanager
    def discarded(self) -> Iterator[None]:
        """For a use of a network that trains nothing."""
        count, kept = len(self.entries), (dict(self._forward.updates), dict(self.assigned), set(self._regularized))
        yield
        self.clear_collections(count)
        del self.entries[count:]
        self._forward.updates, self.assigned, self._regularized = kept

    def clear_collections(self, start: int = 0) -> None:
        """Each pass has its own, so that `tf.get_collection` finds every entry once."""
        for collection, value, _ in self.entries[start:]:
            items = self._forward.graph.get_collection_ref(collection)
            items[:] = [item for item in items if item is not value]

    def _add(self, plain: Any, graph: tf.Graph, name: Any, value: Any) -> None:
        plain(graph, name, value)
        if isinstance(name, str) and name not in _OWNED and not self._making():
            self.entries.append(Entry(name, value, here()))

    def _assignment(self, result: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]) -> Callable[..., tf.Tensor]:
        def assign(plain: Any, var: tf.Variable, *args: Any, **options: Any) -> tf.Tensor:
            if self._making():
                return plain(var, *args, **options)
            name, value = name_of(var), args[0] if args else options.get("value", options.get("delta"))
            if var.trainable:
                refuse(
                    f"it assigns to {name}, which is trained. graphrl applies the gradients and moves the targets. "
                    "For a statistic, pass trainable=False."
                )
            if tf.get_default_graph() is not self._forward.graph:
                refuse(f"it assigns to {name} inside tf.cond or a loop. Branch on `training`, or use tf.where.")
            _, old = self._forward.updates.get(name, (var, var))
            new = tf.identity(result(old, tf.convert_to_tensor(value, var.dtype)))
            self._forward.updates[name], self.assigned[name] = (var, new), here()
            return new

        return assign

    def _cond(self, plain: Any, pred: Any, true_fn: Any, false_fn: Any, *args: Any, **options: Any) -> Any:
        """A branch on `training` is decided now. The other is built too, for the variables that it makes."""
        if self._making() or (known := tf.get_static_value(pred)) is None:
            return plain(pred, true_fn, false_fn, *args, **options)
        results = []
        for taken, branch in ((bool(known), true_fn), (not known, false_fn)):
            with contextlib.nullcontext() if taken else self.discarded():
                results.append(branch())
        return tf.nest.map_structure(_as_output, results[not known])


def _as_output(value: Any) -> Any:
    return value if value is None or isinstance(value, tf.Operation) else tf.convert_to_tensor(value)


def _refuse_averages(*_: Any, **__: Any) -> None:
    refuse(
        "ExponentialMovingAverage makes other variables in each use of the network. Use tf.layers.batch_normalization, "
        "or tf.assign to a variable with trainable=False. Target networks go under target/."
    )
