"""Variables: making them, finding them by scope, flattening them, and moving targets."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from graphrl.core.backend import tf
from graphrl.graph import context

Init = Callable[[list[int], context.Key], Any]  # From a shape and a random key to the first value.

_stand_ins: ContextVar[dict[str, tf.Tensor] | None] = ContextVar("stand_ins", default=None)


class FirstValue:
    """The initializer of one of graphrl's own variables."""

    def __init__(self, name: str, shape: list[int], init: Init | float) -> None:
        self._name, self._shape, self._init = name, shape, init

    def __call__(self, *_: Any, **__: Any) -> tf.Tensor:
        if self._name.startswith("target/"):  # It starts as a copy of main, so a draw would only slow the start.
            return tf.zeros(self._shape)
        if callable(self._init):
            return self._init(self._shape, context.current().init_key(self._name))
        return tf.constant(float(self._init), shape=self._shape)


def scope(name: str, *, trainable: bool = True) -> Any:
    """A variable scope, for a `with` block, in which asking for a variable a second time gives the same one.

    Args:
        name: A path such as `main/actor`, within the current scope.
        trainable: If false, no loss moves the variables in it.
    """

    def untrained(getter: Callable[..., tf.Variable], *args: Any, **options: Any) -> tf.Variable:
        return getter(*args, **options | {"trainable": False})

    getter = None if trainable else untrained
    return tf.variable_scope(safe_name(name), reuse=tf.AUTO_REUSE, use_resource=True, custom_getter=getter)


def safe_name(name: str) -> str:
    """Users' Dict keys may hold characters that TensorFlow's names may not."""
    return re.sub(r"[^A-Za-z0-9_./-]", lambda match: f"_{ord(match[0]):x}", name)


def variable(name: str, shape: Sequence[int], init: Init | float, *, trainable: bool = True) -> tf.Variable:
    """A float32 variable of the current scope.

    Args:
        name: Its name within that scope.
        shape: Its shape.
        init: The number that it starts at.
        trainable: If false, no loss moves it.
    """
    initializer = FirstValue(f"{tf.get_variable_scope().name}/{name}", list(shape), init)
    return standing_for(
        tf.get_variable(name, list(shape), tf.float32, initializer, trainable=trainable, use_resource=True)
    )


def standing_for(var: tf.Variable) -> tf.Variable:
    """Itself, except within `taking`."""
    return (_stand_ins.get() or {}).get(name_of(var), var)


@contextlib.contextmanager
def taking(flat: tf.Tensor, these: Sequence[tf.Variable], *, by_assignment: bool) -> Iterator[None]:
    """What is built inside sees the pieces of a flat vector as these variables' values. It is quicker if the pieces
    simply stand in for them, but a user's code may need real variables."""
    if by_assignment:
        with tf.control_dependencies(assign_flat(flat, these)):
            yield
        return
    token = _stand_ins.set(dict(zip(map(name_of, these), unflatten(flat, these), strict=True)))
    try:
        yield
    finally:
        _stand_ins.reset(token)


def name_of(var: tf.Variable) -> str:
    return str(var.name).removesuffix(":0")


def is_under(name: str, scopes: Iterable[str]) -> bool:
    """Whole path segments are compared: `main/critic` does not take in `main/critic_2`."""
    return any(name == prefix or name.startswith(prefix + "/") for prefix in scopes)


def under(*scopes: str, trainable: bool = False) -> list[tf.Variable]:
    """The variables of some scopes, sorted by name."""
    pool = tf.trainable_variables() if trainable else tf.global_variables()
    return sorted((var for var in pool if is_under(name_of(var), scopes)), key=name_of)


def flatten(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def unflatten(flat: tf.Tensor, like: Sequence[tf.Variable]) -> list[tf.Tensor]:
    pieces = tf.split(flat, [var.shape.num_elements() for var in like])
    return [tf.reshape(piece, var.shape) for piece, var in zip(pieces, like, strict=True)]


def assign_flat(flat: tf.Tensor, these: Sequence[tf.Variable]) -> list[tf.Operation]:
    return [var.assign(piece, read_value=False) for var, piece in zip(these, unflatten(flat, these), strict=True)]


def target_pairs() -> list[tuple[tf.Variable, tf.Variable]]:
    """Each `target/x` with its `main/x`, trained or not: batch-norm statistics must follow too."""
    main = {name_of(var).removeprefix("main"): var for var in under("main")}
    return [(var, main[name_of(var).removeprefix("target")]) for var in under("target")]


def move_targets(pairs: Sequence[tuple[tf.Variable, tf.Variable]], tau: float) -> tf.Operation:
    """Polyak averaging: target += tau * (main - target). With a tau of 1 it is an exact copy."""
    if tau == 1:
        return tf.group([target.assign(main, read_value=False) for target, main in pairs])
    return tf.group([target.assign_add(tau * (main - target), read_value=False) for target, main in pairs])
