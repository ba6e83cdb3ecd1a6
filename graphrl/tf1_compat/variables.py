"""`tf.get_variable` and `tf.Variable`: one variable for all uses of a network, which starts from the seed."""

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
from graphrl.graph import context
from graphrl.graph.variables import FirstValue, safe_name
from graphrl.tf1_compat import keras, tracing
from graphrl.tf1_compat.random_ops import Noise
from graphrl.tf1_compat.refusals import here, refuse

UNSEEDED = (
    "{place} builds on numbers that differ from one call to the next. Draw them with TensorFlow's initializers or with "
    "np.random's own functions, which graphrl seeds."
)


def seed_for(name: str) -> int:
    """For the global generators. A target network gets its main network's."""
    name = f"main{name.removeprefix('target')}" if name.startswith("target") else name
    return (context.current().init_seed + zlib.crc32(name.encode())) % 2**32


class Variables:
    def __init__(self, noise: Noise, inexact_reasons: list[str]) -> None:
        self._noise, self._doubts = noise, inexact_reasons
        self.places: dict[str, str] = {}  # Of the variables that users' code made, by name.
        self.plain: set[str] = set()  # Those that came from `tf.Variable`.
        self.asked_for: set[str] = set()  # In the latest pass.
        self._counts = collections.Counter[str]()  # Of each name's `tf.Variable`s in this use of its network.
        self.making = self._asks_plain = False
        self._first_values: dict[str, bytes | None] = {}  # Digests, and None once two have been compared.

    def begin_use(self, scope: str) -> None:
        """A network is built again, so the numbers of its `tf.Variable`s start again."""
        for name in [name for name in self._counts if not scope or name.startswith(f"{scope}/")]:
            del self._counts[name]

    def get(self, getter: Callable[..., tf.Variable], name: str, **options: Any) -> Any:
        """The custom getter, but for the regularizer."""
        is_own, known = isinstance(options["initializer"], FirstValue), name in self.places
        is_plain, self._asks_plain = self._asks_plain, False
        if known and is_plain != (name in self.plain):
            refuse(f"both tf.Variable and tf.get_variable make {name}. Rename one of them.")
        if options.get("constraint") or options.get("partitioner"):
            refuse(f"{name} has a constraint or a partitioner, which graphrl does not apply. Clip it where it is used.")
        if not is_own and not known:
            self.places[name] = here()
            self.plain |= {name} if is_plain else set()
        self.asked_for.add(name)
        options["initializer"] = keras.with_fresh_seeds(options["initializer"])
        before, self.making = self.making, True
        try:
            with global_rngs.seeded(seed_for(name)), self._noise.first_value_of(name):
                if not is_own and not tf.get_default_graph().building_function:
                    self._compare(name, options)
                if tf.is_tensor(first := options["initializer"]) and not known:
                    options["initializer"] = self._from_tensor(name, first)
                var = getter(name, **options | {"use_resource": True})
        finally:
            self.making = before
        if not known and var.dtype != tf.float32 and name.startswith(("main/", "target/")):
            refuse(f"{name} is {var.dtype.name}, and a network's variables must be float32. Cast it where it is used.")
        return var

    def create(self, next_creator: Callable[..., tf.Variable], **options: Any) -> Any:
        """The variable creator. A `tf.Variable` is numbered among those of its name, and so is found again by the next
        use of the network."""
        if self.making:
            return next_creator(**options)
        own = {"regularizer": tf.no_regularizer, "constraint": options.get("constraint"), **keras.weight_being_made()}
        base = safe_name(options.get("name") or "Variable")
        count = self._counts[path := f"{tf.get_variable_scope().name}/{base}"]
        self._counts[path] += 1
        suffix, first = f"_{count}" if count else "", own.pop("first_value", options["initial_value"])
        if callable(first):
            with global_rngs.seeded(seed_for(path + suffix)):
                first = first()
        first = tf.convert_to_tensor(first, options.get("dtype"))
        trainable, self._asks_plain = options.get("trainable") is not False, True
        return tf.get_variable(base + suffix, None, first.dtype, first, trainable=trainable, **own)

    def _from_tensor(self, name: str, first: tf.Tensor) -> tf.Tensor:
        first = self._noise.redrawn(tf.convert_to_tensor(first))
        if any(op.type == "Placeholder" for op in tracing.ancestors([first])):
            refuse(f"the first value of {name} depends on an input. Take sizes from x.shape, not from tf.shape(x).")
        return first

    def _compare(self, name: str, options: dict[str, Any]) -> None:
        """The first two calls must offer the same first value, or else no seed decides it."""
        if self._first_values.get(name, b"") is None:
            return
        first, shape = options["initializer"], options["shape"]
        if tf.is_tensor(first):
            digest = tracing.structure(tf.convert_to_tensor(first), self._noise.draws)
        elif callable(first):
            digest = self._digest_of(name, first, shape, options["dtype"])
        else:
            digest = b"" if first is None else hashlib.sha256(np.asarray(first).tobytes()).digest()
        if (earlier := self._first_values.get(name)) not in (None, digest):
            self._doubts.append(UNSEEDED.format(place=self.places[name]))
        self._first_values[name] = digest if earlier is None else None

    def _digest_of(self, name: str, initializer: Any, shape: Any, dtype: Any) -> bytes:
        initializer = initializer() if isinstance(initializer, type) else initializer
        if shape is not None:
            initializer = functools.partial(initializer, tf.TensorShape(shape).as_list(), dtype=dtype)
        try:
            with tf.Graph().as_default(), global_rngs.seeded(seed_for(name)), self._noise.first_value_of(name):
                return tracing.structure(tf.convert_to_tensor(initializer()))
        except (TypeError, ValueError):  # It needs the graph that it is for. If it is faulty, the getter says so.
            return b""
