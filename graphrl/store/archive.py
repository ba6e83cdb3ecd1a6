"""The checkpoint file: a state tree as an uncompressed zip of state.json and one .npy for each array.

The CRC-32 of each zip member serves as the checksum. Nothing is pickled, and arrays are streamed, not copied.
"""

import json
import struct
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.core.errors import InputError
from graphrl.core.state import Rows, State
from graphrl.store import limits
from graphrl.store.files import atomic_write
from graphrl.store.migrations import CHECKPOINT

MEMMAP_ABOVE_BYTES = 1 << 24


class DamagedError(InputError):
    """A checkpoint file is corrupt or truncated."""


def write(path: Path, tree: State) -> None:
    json_tree, arrays = split(tree)
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("state.json", json.dumps({"format": CHECKPOINT.version, "state": json_tree}))
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                if isinstance(array, Rows):
                    header = {"descr": "|u1", "fortran_order": False, "shape": (len(array.rows), array.width)}
                    np.lib.format.write_array_header_1_0(member, header)
                    member.writelines(array)
                else:
                    np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read(path: Path, only: Sequence[str] | None = None) -> State:
    """Return the tree, or `only` some of its top-level keys. Large arrays are memory-mapped, read-only."""
    try:
        with zipfile.ZipFile(path) as archive:
            if "state.json" not in archive.namelist():
                raise DamagedError(f"{path} is damaged, or is not a checkpoint: it has no state.json.")
            limits.check_ratio(archive, path.stat().st_size)
            content = json.loads(archive.read("state.json"))
            state = CHECKPOINT.upgrade(content.get("state"), content["format"], path)
            branches = {key: value for key, value in state.items() if only is None or key in only}
            return join(branches, lambda name: _read_array(path, archive, name))
    except InputError:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception as error:  # Flipped bits make the zip, JSON and .npy readers fail in many ways.
        raise DamagedError(f"{path} is damaged ({error}).") from None


def _read_array(path: Path, archive: zipfile.ZipFile, name: str) -> np.ndarray:
    info = archive.getinfo(name)
    with archive.open(info) as member:
        if info.file_size <= MEMMAP_ABOVE_BYTES:
            array = np.lib.format.read_array(member, allow_pickle=False)
        else:
            np.lib.format.read_magic(member)
            shape, fortran, dtype = np.lib.format.read_array_header_1_0(member)
            if dtype.hasobject:
                raise ValueError(f"{name} holds Python objects")
            with path.open("rb") as file:  # The data follows the zip's local header, name and extra field.
                file.seek(info.header_offset + 26)
                start = info.header_offset + 30 + sum(struct.unpack("<HH", file.read(4))) + member.tell()
            array = np.asarray(np.memmap(path, dtype, "r", start, shape, "F" if fortran else "C"))
        while member.read(MEMMAP_ABOVE_BYTES):  # zipfile verifies the checksum at the member's end.
            pass
    return array


def split(tree: State) -> tuple[Any, dict[str, Any]]:
    """Split a tree into JSON values and a dict of arrays, to which the JSON refers by name."""
    arrays: dict[str, Any] = {}
    return _to_json(tree, "", arrays), arrays


def _to_json(value: Any, where: str, arrays: dict[str, Any]) -> Any:
    """Return `value` as JSON values, and add its arrays to `arrays`.

    As a recursive closure of `split`, this would be a reference cycle that keeps the arrays alive after the save.
    """

    def store(array: np.ndarray | Rows) -> str:
        name = f"{where}.npy" if f"{where}.npy" not in arrays else f"{where}.{len(arrays)}.npy"
        arrays[name] = array
        return name

    if type(value) in (str, int, float):
        return value
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return {"$array" if isinstance(value, np.ndarray) else "$scalar": store(np.asarray(value))}
    if isinstance(value, Rows):
        return {"$array": store(value)}
    if isinstance(value, bytes):
        return {"$bytes": store(np.frombuffer(value, np.uint8))}
    if isinstance(value, list | tuple):
        items = [_to_json(item, f"{where}/{i}", arrays) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _to_json(item, f"{where}/{key}".lstrip("/"), arrays) for key, item in value.items()}
        return {"$pairs": _to_json(list(value.items()), where, arrays)}
    if isinstance(value, str | int | float | None):
        return value
    raise InputError(
        f"A checkpoint cannot hold the {type(value).__name__} at {where}. "
        "Make get_state return arrays, numbers and text, in lists and dicts."
    )


def join(value: Any, load: Callable[[str], np.ndarray]) -> Any:
    """Rebuild the tree that `split` took apart. `load` returns an array by its name."""
    if not isinstance(value, dict | list):
        return value
    match value:
        case {"$array": name}:
            return load(name)
        case {"$scalar": name}:
            return load(name)[()]
        case {"$bytes": name}:
            return load(name).tobytes()
        case {"$tuple": items}:
            return tuple(join(items, load))
        case {"$pairs": pairs}:
            return dict(join(pairs, load))
        case dict():
            return {key: join(item, load) for key, item in value.items()}
    return [join(item, load) for item in value]
