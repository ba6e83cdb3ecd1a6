"""Reading the files of `torch.save` without PyTorch."""

from __future__ import annotations

import io
import math
from typing import Any

import numpy as np

from graphrl.importers import unpickling
from graphrl.importers.unpickling import Call, Name
from graphrl.store import limits
from graphrl.store.limits import UnreadableError

_DTYPES = {"Float": "<f4", "Double": "<f8", "Half": "<f2", "Long": "<i8", "Int": "<i4", "Byte": "u1", "Bool": "?"}


def read_tensors(content: bytes) -> dict[str, np.ndarray]:
    """Read a saved dict of tensors, such as a `state_dict`."""
    dtypes: dict[str, np.dtype[Any]] = {}

    def storage_key(pid: Any) -> str:
        """Note the dtype of the storage that a persistent id refers to, and return its key."""
        kind, key = pid[1].name.removesuffix("Storage") if isinstance(pid[1], Name) else "", pid[2]
        if kind not in _DTYPES or not isinstance(key, str):
            raise UnreadableError(f"it has tensors of the type {kind}, which graphrl does not read")
        dtypes[key] = np.dtype(_DTYPES[kind])
        return key

    if content.startswith(b"PK"):
        members = {name.partition("/")[2]: member for name, member in limits.unzipped(content).items()}
        if members.get("byteorder", b"little") != b"little":
            raise UnreadableError("it was saved on a big-endian machine")
        saved = unpickling.loads(members["data.pkl"], storage_key)
        storages = {key: members[f"data/{key}"] for key in dtypes}
    else:  # Before PyTorch 1.6: five pickles (magic number, version, system, object, storage keys), then the storages.
        stream = io.BytesIO(content)
        *_, saved, keys = (unpickling.loads(stream, storage_key) for _ in range(5))
        storages = {key: stream.read(int.from_bytes(stream.read(8), "little") * dtypes[key].itemsize) for key in keys}
    tensors = {name: _tensor(call, storages, dtypes) for name, call in (saved or {}).items() if call is not None}
    if sum(tensor.nbytes for tensor in tensors.values()) > limits.MAX_BYTES:
        raise UnreadableError(f"its tensors are larger than the limit of {limits.MAX_BYTES >> 30} GiB")
    return tensors


def _tensor(call: Call, storages: dict[str, bytes], dtypes: dict[str, np.dtype[Any]]) -> np.ndarray:
    """Return the tensor that a recorded call would rebuild, as a view of its storage."""
    if call.name == "_rebuild_parameter":
        call = call.args[0]
    if call.name != "_rebuild_tensor_v2":
        raise UnreadableError("it holds something other than tensors where the weights belong")
    key, offset, shape, strides = call.args[:4]
    size, content = dtypes[key].itemsize, storages[key]
    if not all(type(n) is int and n >= 0 for n in (offset, *shape, *strides)) or math.prod(shape) * size > len(content):
        raise UnreadableError("a tensor in it is larger than its storage")
    # The constructor checks that every index stays inside the buffer.
    return np.ndarray(shape, dtypes[key], content, offset * size, [stride * size for stride in strides])
