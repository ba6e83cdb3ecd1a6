"""A state tree in one file: an uncompressed zip of state.json and one .npy for each array.

The zip's CRC-32 of each member is the checksum. Nothing is pickled, and arrays are streamed, not copied.
"""

from __future__ import annotations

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
from graphrl.store.files import replacing
from graphrl.store.migrations import CHECKPOINT

MAP_ABOVE_BYTES = 1 << 24


class DamagedError(InputError):
    """The file is not the one that was written."""


def write(path: Path, tree: State) -> None:
    description, arrays = split(tree)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("state.json", json.dumps({"format": CHECKPOINT.version, "state": description}))
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                if isinstance(array, Rows):
                    header = {"descr": "|u1", "fortran_order": False, "shape": (len(array.rows), array.width)}
                    np.lib.format.write_array_header_1_0(member, header)
                    member.writelines(array)
                else:
                    np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read(path: Path, only: Sequence[str] | None = None) -> State:
    """The tree, or `only` some of its top branches. Large arrays are mapped from the file, read-only."""
    try:
        with zipfile.ZipFile(path) as archive:
            if "state.json" not in archive.namelist():
                raise DamagedError(f"{path} is damaged, or is not a checkpoint: it has no state.json.")
            limits.check_ratio(archive, path.stat().st_size)
            content = json.loads(archive.read("state.json"))
            state = CHECKPOINT.upgrade(content.get("state"), content["format"], path)
            branches = {key: value for key, value in state.items() if only is None or key in only}
            tree: State = join(branches, lambda name: _read_array(path, archive, name))
            return tree
    except InputError:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception as error:  # Flipped bits make the zip, JSON and .npy readers fail in many ways.
        raise DamagedError(f"{path} is damaged ({error}).") from None


def _read_array(path: Path, archive: zipfile.ZipFile, name: str) -> np.ndarray:
    info = archive.getinfo(name)
    with archive.open(info) as member:
        if info.file_size <= MAP_ABOVE_BYTES:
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
        while member.read(MAP_ABOVE_BYTES):  # The checksum is compared at the member's end.
            pass
    return array


def split(tree: State) -> tuple[Any, dict[str, Any]]:
    """The tree as JSON values, in which arrays are the names of members, and those arrays."""
    arrays: dict[str, Any] = {}
    return _describe(tree, "", arrays), arrays


def _describe(value: Any, where: str, arrays: dict[str, Any]) -> Any:
    """Not a closure: a recursive one is a reference cycle, which would keep the arrays alive long after the save."""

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
        items = [_describe(item, f"{where}/{i}", arrays) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _describe(item, f"{where}/{key}".lstrip("/"), arrays) for key, item in value.items()}
        return {"$pairs": _describe(list(value.items()), where, arrays)}
    if isinstance(value, str | int | float | None):
        return value
    raise InputError(
        f"A checkpoint cannot hold the {type(value).__name__} at {where}. "
        "Make get_state return arrays, numbers and text, in lists and dicts."
    )


def join(value: Any, load: Callable[[str], np.ndarray]) -> Any:
    """Undoes `split`."""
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
        case list():
            return [join(item, load) for item in value]
    return value
