"""What to tell a user whose TF1 code fails on today's TensorFlow, and where in that code it happened."""

import contextlib
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType

from graphrl.core.errors import InputError

INSIDE = "Make variables, layers and tensors inside the network function, on each call, and keep none of them."
PLACEHOLDER = (
    "graphrl feeds the graph itself. Take `training` as an argument in place of a flag, use a number for a rate, and "
    "read the inputs from the function's arguments."
)
_CURES = {
    r"contrib": (
        "tf.contrib is gone. Use tf.layers.dense, conv2d, flatten and batch_normalization for its layers, "
        "tf.glorot_uniform_initializer() for xavier_initializer, and `lambda w: scale * tf.nn.l2_loss(w)` for "
        "l2_regularizer."
    ),
    r"placeholder": PLACEHOLDER,
    r"rnn_cell|LSTMCell|GRUCell|RNNCell": "Set lstm_size, or use lstm from graphrl.extend.",
    r"module 'tensorflow(\.(?!compat\.v1)\w+|\._api\.v2\.(?!compat\.v1)\w+)?' has no attribute": (
        "That name is TensorFlow 1's: write `import tensorflow.compat.v1 as tf`."
    ),
    r"'NoneType' object has no attribute 'value'": "The batch's size is not known in advance: use tf.shape(x)[0].",
    r"capture an EagerTensor|must be from the same graph|is out of scope|not an element of this graph": INSIDE,
    r"tf\.layers has no": "",
}
_LIBRARIES = ("graphrl", "tensorflow", "keras", "tf_keras", "numpy", *sys.stdlib_module_names)


def cure_for(error: BaseException) -> str | None:
    """None for an error that is not known to come from TensorFlow's changes."""
    return next((cure for pattern, cure in _CURES.items() if re.search(pattern, str(error))), None)


def is_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _LIBRARIES and "__autograph_generated" not in frame.f_code.co_filename


def place(error: BaseException | None = None) -> str | None:
    """The innermost line of a user's code in the error's traceback, or without an error in the present call."""
    frames: Iterable[tuple[FrameType, int]] = traceback.walk_stack(sys._getframe())
    if error:
        frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    return next((f"{frame.f_code.co_filename}, line {line}" for frame, line in frames if is_users(frame)), None)


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """An error with a known cure becomes a sentence. Any other is a fault in the code, whose traceback is wanted."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) and not str(error).startswith("in user code"):
            raise
        if isinstance(error.__context__, InputError):  # AutoGraph, as in tf.map_fn, raises its own in its place.
            raise error.__context__ from None
        if (cure := cure_for(error)) is None or not (where := place(error)):
            raise
        raise InputError(f"{where}: {str(error).splitlines()[0].rstrip('.')}. {cure}".strip()) from error
