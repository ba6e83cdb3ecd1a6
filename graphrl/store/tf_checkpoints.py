"""Reading the variables of a TensorFlow checkpoint, and the graph nodes of a SavedModel."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.core import backend
from graphrl.core.backend import tf
from graphrl.store import limits
from graphrl.store.limits import UnreadableError

OPTIMIZER_STATE = r".*/(Adam|RMSProp|Momentum)(_\d+)?$|(.*/)?beta[12]_power"  # TF1's names for optimizer slots.

_INDEX, _DATA = "model.index", "model.data-00000-of-00001"


def read(prefix: Path) -> dict[str, np.ndarray]:
    return from_members({name: limits.read_file(Path(f"{prefix}{Path(name).suffix}")) for name in (_INDEX, _DATA)})


def from_members(members: dict[str, bytes]) -> dict[str, np.ndarray]:
    """Read a checkpoint from its files' contents. They get plain names, because the reader treats paths as globs."""
    with tempfile.TemporaryDirectory() as folder:
        for name in (_INDEX, _DATA):
            Path(folder, name).write_bytes(members[name])
        reader = tf.train.load_checkpoint(str(Path(folder, "model")))
        shapes, types = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
        if not all(dtype.is_floating or dtype.is_integer for dtype in types.values()):
            raise UnreadableError("it holds an array of something other than numbers")
        size = sum(math.prod(shape) * types[name].size for name, shape in shapes.items())
        if size > len(members[_DATA]):
            raise UnreadableError("its variables are larger than the file that holds them, so it is cut short")
        return {name: np.asarray(reader.get_tensor(name)) for name in shapes}


def graph_nodes(saved_model: bytes) -> dict[str, Any]:
    backend.load()
    from graphrl.core.tf_internals import SavedModel

    return {node.name: node for node in SavedModel.FromString(saved_model).meta_graphs[0].graph_def.node}
