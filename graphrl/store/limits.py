"""Size limits for untrusted files, and readers that enforce them."""

import io
import json
import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

MAX_BYTES = 1 << 30  # Applies to a file, to an unpacked archive, and to all the arrays in a file.
MAX_OPCODES = 500_000
MAX_DEPTH = 50
MAX_MEMBERS = 10_000
MAX_JSON_VALUES = 1_000_000
# Weights hardly compress, so an archive may unpack to at most FREE_BYTES plus MAX_RATIO times its own size.
FREE_BYTES, MAX_RATIO = 64 << 20, 10


class UnreadableError(Exception):
    """A file cannot be read. The message is a clause, to which the caller adds the file's name."""


def read_file(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise UnreadableError(f"{path.name} is larger than the limit of {MAX_BYTES >> 30} GiB")
    return path.read_bytes()


def read_json(content: bytes) -> Any:
    if len(content) > FREE_BYTES or sum(map(content.count, b",[{")) > MAX_JSON_VALUES:
        raise UnreadableError(f"its JSON is past the limit of {FREE_BYTES >> 20} MiB or {MAX_JSON_VALUES:,} values")
    return json.loads(content)


def check_ratio(archive: zipfile.ZipFile, size: int) -> None:
    """Raise if an archive of `size` bytes would unpack to far more, as a zip bomb does."""
    if sum(member.file_size for member in archive.infolist()) > FREE_BYTES + MAX_RATIO * size:
        raise UnreadableError(
            f"it unpacks to more than the limit of {FREE_BYTES >> 20} MiB and {MAX_RATIO} times its size"
        )


def unzipped(content: bytes) -> dict[str, bytes]:
    """Return an archive's files by name. The limits hold because `zipfile` stops at a member's declared size."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if archive.infolist() and archive.infolist()[0].header_offset:  # zipfile found a nested archive instead.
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
    """Return a view of the bytes as an array, or raise unless they are numbers that fill the shape."""
    is_valid_shape = len(shape) <= 8 and all(type(size) is int and 0 <= size < MAX_BYTES for size in shape)
    if dtype.kind not in "biuf" or not is_valid_shape:
        raise UnreadableError("it holds an array of something other than numbers")
    if math.prod(shape) * dtype.itemsize != len(content):
        raise UnreadableError("an array in it has more or fewer bytes than its shape says")
    return np.frombuffer(content, dtype).reshape(shape, order="F" if fortran else "C")


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UnreadableError(f"the arrays to read are larger than the limit of {MAX_BYTES >> 30} GiB")


def npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Read an .npy file's shape, whether it is in Fortran order, and its dtype."""
    major, _ = np.lib.format.read_magic(stream)
    return (np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0)(stream)


def read_npy(content: bytes) -> np.ndarray:
    """Read an .npy file. `np.load` would allocate whatever size a header claims before it reads the data."""
    shape, fortran, dtype = npy_header(stream := io.BytesIO(content))
    return array_from(stream.read(), dtype, shape, fortran=fortran)


def read_npz(content: bytes) -> dict[str, np.ndarray]:
    return {name.removesuffix(".npy"): read_npy(member) for name, member in unzipped(content).items()}
