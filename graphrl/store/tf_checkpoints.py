"""The variables in a TensorFlow checkpoint, and the nodes in a SavedModel."""

from __future__ import annotations

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.core import backend
from graphrl.core.backend import tf
from graphrl.store import limits
from graphrl.store.limits import UnreadableError

OPTIMIZER_STATE = r".*/(Adam|RMSProp|Momentum)(_\d+)?$|(.*/)?beta[12]_power"  # The names that TensorFlow 1 gives it.

_PARTS = (".index", ".data-00000-of-00001")


def read(prefix: Path) -> dict[str, np.ndarray]:
    return from_members({f"model{part}": limits.read_file(Path(f"{prefix}{part}")) for part in _PARTS})


def from_members(members: dict[str, bytes]) -> dict[str, np.ndarray]:
    """TensorFlow's reader takes a path as a pattern, so it gets copies under plain names."""
    with tempfile.TemporaryDirectory() as folder:
        for part in _PARTS:
            Path(folder, f"model{part}").write_bytes(members[f"model{part}"])
        reader = tf.train.load_checkpoint(str(Path(folder, "model")))
        shapes, types = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
        if not all(dtype.is_floating or dtype.is_integer for dtype in types.values()):
            raise UnreadableError("it holds an array of something other than numbers")
        if sum(math.prod(shape) * types[name].size for name, shape in shapes.items()) > len(
            members[f"model{_PARTS[1]}"]
        ):
            raise UnreadableError("its variables are larger than the file that holds them, so it is cut short")
        return {name: np.asarray(reader.get_tensor(name)) for name in shapes}


def graph_nodes(saved_model: bytes) -> dict[str, Any]:
    backend.load()
    from graphrl.core.tf_internals import SavedModel

    return {node.name: node for node in SavedModel.FromString(saved_model).meta_graphs[0].graph_def.node}
