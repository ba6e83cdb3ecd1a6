"""Hooks for `tf.get_variable` and `tf.Variable`, so that all calls of a network share seeded variables."""

from __future__ import annotations

import collections
import functools
import hashlib
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrl.core import global_rngs
from graphrl.core.backend import tf
from graphrl.core.specs import safe_name
from graphrl.graph import context
from graphrl.graph.variables import BuiltInInitializer
from graphrl.tf1_compat import keras, tracing
from graphrl.tf1_compat.errors import raise_unsupported, user_location
from graphrl.tf1_compat.random_ops import RandomOps

UNSEEDED_REASON = (
    "{location} uses numbers that differ from one call to the next. Draw them with TensorFlow's initializers or with "
    "np.random's global functions, which graphrl seeds."
)


def seed_for(name: str) -> int:
    """Return the seed of the global generators for a scope or variable. A target network gets its main network's."""
    name = f"main{name.removeprefix('target')}" if name.startswith("target") else name
    return (context.current().init_seed + zlib.crc32(name.encode())) % 2**32


class VariableTracker:
    """Creates the variables of a user's code, and finds them again in later calls of the same network."""

    def __init__(self, random_ops: RandomOps, inexact_reasons: list[str]) -> None:
        self._random_ops, self._inexact_reasons = random_ops, inexact_reasons
        self.locations: dict[str, str] = {}  # Where the user's code created each variable, by name.
        self.from_constructor: set[str] = set()  # The names of those that `tf.Variable(...)` created.
        self.requested: set[str] = set()  # The names that the latest pass asked for.
        self.creating = False  # Whether the ops being built belong to a variable or its initializer.
        self._in_constructor = False  # Whether the next `get` comes from `tf.Variable(...)`.
        self._counts = collections.Counter[str]()  # The `tf.Variable`s of each name in this call of their network.
        self._initial_digests: dict[str, bytes | None] = {}  # None once two calls have been compared.

    def restart_numbering(self, scope: str) -> None:
        """Number the `tf.Variable`s of a scope from 0 again, because its network is being called again."""
        for name in [name for name in self._counts if not scope or name.startswith(f"{scope}/")]:
            del self._counts[name]

    def get(self, getter: Callable[..., tf.Variable], name: str, **options: Any) -> Any:
        """Create or reuse a variable. This is the `custom_getter`, except that `Interceptor` handles regularizers."""
        is_built_in, exists = isinstance(options["initializer"], BuiltInInitializer), name in self.locations
        via_constructor, self._in_constructor = self._in_constructor, False
        if exists and via_constructor != (name in self.from_constructor):
            raise_unsupported(f"both tf.Variable and tf.get_variable create {name}. Rename one of them.")
        if options.get("constraint") or options.get("partitioner"):
            raise_unsupported(f"{name} has an unsupported constraint or partitioner. Clip it where it is used.")
        if not is_built_in and not exists:
            self.locations[name] = user_location()
            if via_constructor:
                self.from_constructor.add(name)
        self.requested.add(name)
        options["initializer"] = keras.with_fresh_seeds(options["initializer"])
        before, self.creating = self.creating, True
        try:
            with global_rngs.seeded(seed_for(name)), self._random_ops.initializing(name):
                if not is_built_in and not tf.get_default_graph().building_function:
                    self._check_reproducible(name, options)
                if tf.is_tensor(options["initializer"]) and not exists:
                    options["initializer"] = self._redraw(name, options["initializer"])
                var = getter(name, **options | {"use_resource": True})
        finally:
            self.creating = before
        if not exists and var.dtype != tf.float32 and name.startswith(("main/", "target/")):
            raise_unsupported(f"{name} is {var.dtype.name}, but must be float32. Cast it where it is used.")
        return var

    def create(self, next_creator: Callable[..., tf.Variable], **options: Any) -> Any:
        """Turn `tf.Variable(...)` into `tf.get_variable`, with a numbered name that the next call repeats."""
        if self.creating:
            return next_creator(**options)
        extra = {"regularizer": tf.no_regularizer, "constraint": options.get("constraint")}
        extra |= keras.current_weight_options()
        base = safe_name(options.get("name") or "Variable")
        path = f"{tf.get_variable_scope().name}/{base}"
        suffix = f"_{self._counts[path]}" if self._counts[path] else ""
        self._counts[path] += 1
        initial = extra.pop("initial_value", options["initial_value"])
        if callable(initial):
            with global_rngs.seeded(seed_for(path + suffix)):
                initial = initial()
        initial = tf.convert_to_tensor(initial, options.get("dtype"))
        trainable = options.get("trainable") is not False
        self._in_constructor = True
        return tf.get_variable(base + suffix, None, initial.dtype, initial, trainable=trainable, **extra)

    def _redraw(self, name: str, initial: tf.Tensor) -> tf.Tensor:
        initial = self._random_ops.redraw(tf.convert_to_tensor(initial))
        if any(op.type == "Placeholder" for op in tracing.ancestors([initial])):
            raise_unsupported(f"{name}'s initial value depends on an input. Take sizes from x.shape, not tf.shape(x).")
        return initial

    def _check_reproducible(self, name: str, options: dict[str, Any]) -> None:
        """Mark the run as inexact if the first two calls give a variable different initial values."""
        if self._initial_digests.get(name, b"") is None:
            return
        initial, shape = options["initializer"], options["shape"]
        if tf.is_tensor(initial):
            digest = tracing.fingerprint(tf.convert_to_tensor(initial), self._random_ops.draws)
        elif callable(initial):
            digest = self._digest_of(name, initial, shape, options["dtype"])
        else:
            digest = b"" if initial is None else hashlib.sha256(np.asarray(initial).tobytes()).digest()
        earlier = self._initial_digests.get(name)
        if earlier not in (None, digest):
            self._inexact_reasons.append(UNSEEDED_REASON.format(location=self.locations[name]))
        self._initial_digests[name] = digest if earlier is None else None

    def _digest_of(self, name: str, initializer: Any, shape: Any, dtype: Any) -> bytes:
        initializer = initializer() if isinstance(initializer, type) else initializer
        if shape is not None:
            initializer = functools.partial(initializer, tf.TensorShape(shape).as_list(), dtype=dtype)
        try:
            with tf.Graph().as_default(), global_rngs.seeded(seed_for(name)), self._random_ops.initializing(name):
                return tracing.fingerprint(tf.convert_to_tensor(initializer()))
        except (TypeError, ValueError):  # It may need its own graph. If it is really faulty, the getter will raise.
            return b""
