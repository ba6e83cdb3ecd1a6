"""Temporary replacements for TensorFlow's functions."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from graphrl.core.backend import tf
from graphrl.graph import context
from graphrl.user_code import error_hints

# An object, its attribute, and the replacement, which gets the original function as its first argument.
Patches = list[tuple[Any, str, Callable[..., Any]]]


@contextlib.contextmanager
def patched(owner: Any, name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Replace `owner.name` in the current forward pass only. Other threads still call the original."""
    original, forward = getattr(owner, name), context.current()

    @functools.wraps(original)
    def wrapper(*args: Any, **options: Any) -> Any:
        return replacement(original, *args, **options) if context.is_current(forward) else original(*args, **options)

    setattr(owner, name, wrapper)
    try:
        yield
    finally:
        setattr(owner, name, original)


class _Dimension(int):
    @property
    def value(self) -> int:
        return int(self)


def shape_patches() -> Patches:
    """Return the patches that make `x.shape[1].value` work, as it did in TF1, but only in the user's code."""

    def dimension(size: Any) -> Any:
        return _Dimension(size) if type(size) is int else size

    def getitem(original: Any, shape: tf.TensorShape, key: Any) -> Any:
        return dimension(original(shape, key)) if error_hints.is_user_frame(sys._getframe(2)) else original(shape, key)

    def iterate(original: Any, shape: tf.TensorShape) -> Any:
        return map(dimension, original(shape)) if error_hints.is_user_frame(sys._getframe(2)) else original(shape)

    return [(tf.TensorShape, "__getitem__", getitem), (tf.TensorShape, "__iter__", iterate)]
