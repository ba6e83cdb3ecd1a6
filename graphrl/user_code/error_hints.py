"""Hints for errors that a user's TF1 code hits on current TensorFlow, and the line of that code at fault."""

import contextlib
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType

from graphrl.core.errors import InputError

INSIDE_HINT = "Make variables, layers and tensors inside the network function, on each call, and keep none of them."
PLACEHOLDER_HINT = (
    "graphrl feeds the graph itself. Take `training` as an argument in place of a flag, use a number for a rate, and "
    "read the inputs from the function's arguments."
)
_HINTS = {
    r"contrib": (
        "tf.contrib is gone. Use tf.layers.dense, conv2d, flatten and batch_normalization for its layers, "
        "tf.glorot_uniform_initializer() for xavier_initializer, and `lambda w: scale * tf.nn.l2_loss(w)` for "
        "l2_regularizer."
    ),
    r"placeholder": PLACEHOLDER_HINT,
    r"rnn_cell|LSTMCell|GRUCell|RNNCell": "Set lstm_size, or use lstm from graphrl.extend.",
    r"module 'tensorflow(\.(?!compat\.v1)\w+|\._api\.v2\.(?!compat\.v1)\w+)?' has no attribute": (
        "That name is TensorFlow 1's: write `import tensorflow.compat.v1 as tf`."
    ),
    r"'NoneType' object has no attribute 'value'": "The batch's size is not known in advance: use tf.shape(x)[0].",
    r"capture an EagerTensor|must be from the same graph|is out of scope|not an element of this graph": INSIDE_HINT,
    r"tf\.layers has no": "",
}
_LIBRARIES = ("graphrl", "tensorflow", "keras", "tf_keras", "numpy", *sys.stdlib_module_names)


def hint_for(error: BaseException) -> str | None:
    """Return how to fix an error that is known to come from changes in TensorFlow, or None for any other."""
    return next((hint for pattern, hint in _HINTS.items() if re.search(pattern, str(error))), None)


def is_user_frame(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _LIBRARIES and "__autograph_generated" not in frame.f_code.co_filename


def user_location(error: BaseException | None = None) -> str | None:
    """Return the innermost line of user code in the error's traceback, or without an error, in the call stack."""
    frames: Iterable[tuple[FrameType, int]] = traceback.walk_stack(sys._getframe())
    if error:
        frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    return next((f"{frame.f_code.co_filename}, line {line}" for frame, line in frames if is_user_frame(frame)), None)


@contextlib.contextmanager
def as_input_errors() -> Iterator[None]:
    """Turn an error with a known fix into an InputError. Any other error is a bug, so it keeps its traceback."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) and not str(error).startswith("in user code"):
            raise
        if isinstance(error.__context__, InputError):  # AutoGraph, as in tf.map_fn, replaces the original error.
            raise error.__context__ from None
        if (hint := hint_for(error)) is None or not (where := user_location(error)):
            raise
        raise InputError(f"{where}: {str(error).splitlines()[0].rstrip('.')}. {hint}".strip()) from error
