"""Keras 3's layers and initializers, which keep to themselves what those of TF1 handed to the graph."""

from __future__ import annotations

import functools
import sys
import traceback
from typing import Any

from graphrl.tf1_compat.refusals import refuse


def with_fresh_seeds(initializer: Any) -> Any:
    """One without a seed draws it in its constructor, and would give every layer that shares it the same values."""
    if not type(initializer).__module__.startswith("keras.") or initializer.get_config().get("seed", 0) is not None:
        return initializer
    return lambda shape, dtype=None: initializer.from_config(initializer.get_config())(shape, dtype)


def weight_being_made() -> dict[str, Any]:
    """If a Keras layer is making a variable: its `first_value`, `regularizer` and `constraint`."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    within = [frame for frame in frames if str(frame.f_globals.get("__name__")).startswith("keras.")]
    if any(type(frame.f_locals.get("self")).__name__ == "SeedGenerator" for frame in within):
        refuse("Keras' random layers keep a generator of their own. Use tf.layers.dropout or tf.random_normal.")
    given = next((frame.f_locals for frame in within if frame.f_code.co_name == "add_weight"), None)
    if given is None:
        return {}
    if given["self"].activity_regularizer:
        refuse("Keras keeps an activity_regularizer's loss to itself. Use the function of tf.layers for this layer.")
    first = functools.partial(with_fresh_seeds(given["initializer"]), given["shape"], "float32")
    return {"first_value": first} | {key: given[key] for key in ("regularizer", "constraint") if given[key]}
