"""Shortcuts that make graphs quicker to build and change no number. The `own_graphs` fixture turns them off."""

import functools
import math
import sys

from graphrl.core.backend import tf
from graphrl.graph import context
from graphrl.graph.variables import BuiltInInitializer

MAX_CONSTANT_SIZE = 100_000  # Above this, copying a constant costs more than the ops that it replaces.


def install(patch):
    patch.setattr(BuiltInInitializer, "__call__", initial_value)
    if "tensorflow" in sys.modules:  # Tests that need no graph should not wait for the import.
        from tensorflow.python.util import tf_stack

        # Each op records the stack that created it, which is deep under pytest. Only TensorFlow's errors show it.
        stack = tf_stack.extract_stack()
        patch.setattr(tf_stack, "extract_stack", lambda stacklevel=1: stack)


def initial_value(initializer, *_, build=BuiltInInitializer.__call__, **__):
    """Run a random initializer eagerly, so that the graph gets one constant instead of dozens of ops."""
    from tensorflow.python.eager.context import eager_mode

    is_small_and_random = callable(initializer._init) and math.prod(initializer._shape) <= MAX_CONSTANT_SIZE
    if not is_small_and_random or has_gpu() or initializer._name.startswith("target/") or context.current().interceptor:
        return build(initializer)
    with eager_mode():
        value = build(initializer).numpy()
    return tf.constant(value)


@functools.cache
def has_gpu():
    """Return whether eager ops would run on a GPU, where they can round differently."""
    return bool(tf.config.list_physical_devices("GPU"))
