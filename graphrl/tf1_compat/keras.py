"""Support for Keras 3's layers and initializers, which keep state that TF1's put into the graph."""

import functools
import sys
import traceback
from typing import Any

from graphrl.tf1_compat.errors import raise_unsupported


def with_fresh_seeds(initializer: Any) -> Any:
    """Make an unseeded Keras initializer draw a new seed per call, or layers that share it would be identical."""
    if not type(initializer).__module__.startswith("keras.") or initializer.get_config().get("seed", 0) is not None:
        return initializer
    return lambda shape, dtype=None: initializer.from_config(initializer.get_config())(shape, dtype)


def current_weight_options() -> dict[str, Any]:
    """Return the `initial_value`, `regularizer` and `constraint` of the weight that a Keras layer is creating.

    Keras passes none of them to `tf.Variable`, so they are read from the stack. Outside Keras the result is empty.
    """
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    keras_frames = [frame for frame in frames if str(frame.f_globals.get("__name__")).startswith("keras.")]
    if any(type(frame.f_locals.get("self")).__name__ == "SeedGenerator" for frame in keras_frames):
        raise_unsupported("Keras' random layers have their own generator. Use tf.layers.dropout or tf.random_normal.")
    arguments = next((frame.f_locals for frame in keras_frames if frame.f_code.co_name == "add_weight"), None)
    if arguments is None:
        return {}
    if arguments["self"].activity_regularizer:
        raise_unsupported("graphrl cannot see the loss of a Keras activity_regularizer. Use tf.layers for this layer.")
    initial = functools.partial(with_fresh_seeds(arguments["initializer"]), arguments["shape"], "float32")
    return {"initial_value": initial} | {key: arguments[key] for key in ("regularizer", "constraint") if arguments[key]}
