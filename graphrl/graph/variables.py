"""Creating variables, finding them by scope, flattening them, and updating target networks."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from graphrl.core.backend import tf
from graphrl.core.specs import safe_name
from graphrl.graph import context

Init = Callable[[list[int], context.Key], Any]  # Maps a shape and a random key to the initial value.

_substitutes: ContextVar[dict[str, tf.Tensor] | None] = ContextVar("substitutes", default=None)


class BuiltInInitializer:
    """The initializer of a variable from `variable`. `tf1_compat` tells users' variables apart by this class."""

    def __init__(self, name: str, shape: list[int], init: Init | float) -> None:
        self._name, self._shape, self._init = name, shape, init

    def __call__(self, *_: Any, **__: Any) -> tf.Tensor:
        if self._name.startswith("target/"):  # It is overwritten by a copy of main, so skip the random draw.
            return tf.zeros(self._shape)
        if callable(self._init):
            return self._init(self._shape, context.current().init_key(self._name))
        return tf.constant(float(self._init), shape=self._shape)


def scope(name: str, *, trainable: bool = True) -> Any:
    """Return a variable scope, for a `with` block, that reuses any variable that already exists.

    Args:
        name: A path such as `main/actor`, within the current scope.
        trainable: If false, no loss trains the variables in it.
    """

    def non_trainable(getter: Callable[..., tf.Variable], *args: Any, **options: Any) -> tf.Variable:
        return getter(*args, **options | {"trainable": False})

    getter = None if trainable else non_trainable
    return tf.variable_scope(safe_name(name), reuse=tf.AUTO_REUSE, use_resource=True, custom_getter=getter)


def variable(name: str, shape: Sequence[int], init: Init | float, *, trainable: bool = True) -> tf.Variable:
    """Create or reuse a float32 variable in the current scope.

    Args:
        name: The name within that scope.
        shape: The variable's shape.
        init: The initial value of every entry.
        trainable: If false, no loss trains it.
    """
    initializer = BuiltInInitializer(f"{tf.get_variable_scope().name}/{name}", list(shape), init)
    var = tf.get_variable(name, list(shape), tf.float32, initializer, trainable=trainable, use_resource=True)
    return substitute_for(var)


def substitute_for(var: tf.Variable) -> tf.Variable:
    """Return the tensor that `substitute_weights` has substituted for `var`, or else `var` itself."""
    return (_substitutes.get() or {}).get(name_of(var), var)


@contextlib.contextmanager
def substitute_weights(flat: tf.Tensor, variables: Sequence[tf.Variable], *, by_assignment: bool) -> Iterator[None]:
    """Make the ops that are built inside read the values of `variables` from the vector `flat`.

    Substituting tensors is faster, but a user's code may need real variables, which `by_assignment` assigns to.
    """
    if by_assignment:
        with tf.control_dependencies(assign_flat(flat, variables)):
            yield
        return
    token = _substitutes.set(dict(zip(map(name_of, variables), unflatten(flat, variables), strict=True)))
    try:
        yield
    finally:
        _substitutes.reset(token)


def name_of(var: tf.Variable) -> str:
    return str(var.name).removesuffix(":0")


def is_under(name: str, scopes: Iterable[str]) -> bool:
    """Return whether `name` is in one of the scopes. `main/critic` does not include `main/critic_2`."""
    return any(name == prefix or name.startswith(prefix + "/") for prefix in scopes)


def under(*scopes: str, trainable: bool = False) -> list[tf.Variable]:
    """Return the variables in the scopes, sorted by name."""
    candidates = tf.trainable_variables() if trainable else tf.global_variables()
    return sorted((var for var in candidates if is_under(name_of(var), scopes)), key=name_of)


def flatten(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def unflatten(flat: tf.Tensor, like: Sequence[tf.Variable]) -> list[tf.Tensor]:
    pieces = tf.split(flat, [var.shape.num_elements() for var in like])
    return [tf.reshape(piece, var.shape) for piece, var in zip(pieces, like, strict=True)]


def assign_flat(flat: tf.Tensor, variables: Sequence[tf.Variable]) -> list[tf.Operation]:
    pieces = unflatten(flat, variables)
    return [var.assign(piece, read_value=False) for var, piece in zip(variables, pieces, strict=True)]


def target_pairs() -> list[tuple[tf.Variable, tf.Variable]]:
    """Pair each `target/x` with its `main/x`, including non-trainable ones such as batch-norm statistics."""
    main = {name_of(var).removeprefix("main"): var for var in under("main")}
    return [(var, main[name_of(var).removeprefix("target")]) for var in under("target")]


def move_targets(
    pairs: Sequence[tuple[tf.Variable, tf.Variable]], tau: float, only_if: tf.Tensor | None = None
) -> tf.Operation:
    """Return the op for Polyak averaging: target += tau * (main - target). A tau of 1 copies exactly."""
    if only_if is not None:
        moved = [(target, main if tau == 1 else target + tau * (main - target)) for target, main in pairs]
        return tf.group([target.assign(tf.where_v2(only_if, x, target), read_value=False) for target, x in moved])
    if tau == 1:
        return tf.group([target.assign(main, read_value=False) for target, main in pairs])
    return tf.group([target.assign_add(tau * (main - target), read_value=False) for target, main in pairs])
