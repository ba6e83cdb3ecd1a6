"""How much a foreign file may ask of this process, and reading within that."""

from __future__ import annotations

import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

MAX_BYTES = 1 << 30  # Of a file, of what an archive unpacks to, and of all the arrays in a file.
MAX_OPCODES = 500_000
MAX_DEPTH = 50
MAX_MEMBERS = 10_000
MAX_JSON_VALUES = 1_000_000
# Weights hardly compress, so an archive unpacks to at most these bytes and this many times its own size.
FREE_BYTES, MAX_RATIO = 64 << 20, 10


class UnreadableError(Exception):
    """Why a file cannot be read, as a clause. Whoever catches it adds the file's name."""


def read_file(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise UnreadableError(f"{path.name} is larger than the limit of {MAX_BYTES >> 30} GiB")
    return path.read_bytes()


def read_json(content: bytes) -> Any:
    if len(content) > FREE_BYTES or sum(map(content.count, b",[{")) > MAX_JSON_VALUES:
        raise UnreadableError(f"its JSON is past the limit of {FREE_BYTES >> 20} MiB or {MAX_JSON_VALUES:,} values")
    return json.loads(content)


def check_ratio(archive: zipfile.ZipFile, size: int) -> None:
    if sum(member.file_size for member in archive.infolist()) > FREE_BYTES + MAX_RATIO * size:
        raise UnreadableError(
            f"it unpacks to more than the limit of {FREE_BYTES >> 20} MiB and {MAX_RATIO} times its size"
        )


def unzipped(content: bytes) -> dict[str, bytes]:
    """An archive's files, in memory. `zipfile` gives no more of a member than the size that it declares."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if archive.infolist() and archive.infolist()[0].header_offset:  # What was found is an archive inside it.
            raise UnreadableError("it is damaged: its end is missing")
        if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_BYTES:
            raise UnreadableError(
                f"it unpacks to more than the limit of {MAX_BYTES >> 30} GiB or {MAX_MEMBERS:,} files"
            )
        check_ratio(archive, len(content))
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise UnreadableError("it is compressed in a way that none of the libraries uses")
        return {member.filename: archive.open(member).read(member.file_size + 1) for member in members}


def array_from(content: Any, dtype: np.dtype[Any], shape: Any, *, fortran: bool = False) -> np.ndarray:
    """A view of the bytes, which must be numbers and fill the shape."""
    if (
        dtype.kind not in "biuf"
        or len(shape) > 8
        or not all(type(size) is int and 0 <= size < MAX_BYTES for size in shape)
    ):
        raise UnreadableError("it holds an array of something other than numbers")
    if math.prod(shape) * dtype.itemsize != len(content):
        raise UnreadableError("an array in it has more or fewer bytes than its shape says")
    return np.frombuffer(content, dtype).reshape(shape, order="F" if fortran else "C")


def read_npz(content: bytes) -> dict[str, np.ndarray]:
    """`np.load` would set aside the memory that a header asks for before it looks at the data."""
    arrays = {}
    for name, member in unzipped(content).items():
        major, _ = np.lib.format.read_magic(stream := io.BytesIO(member))
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
        arrays[name.removesuffix(".npy")] = array_from(stream.read(), dtype, shape, fortran=fortran)
    return arrays
