"""Writing files so that a crash leaves the old content or the new, and nothing in between."""

import contextlib
import errno
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from graphrl.core.errors import InputError
from graphrl.store.migrations import Format

PARTIAL = ".partial"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # The rename lasts only once its folder is on disk.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def disk_failure(error: BaseException, folder: Path) -> str | None:
    """A sentence, if the error is a full disk's, or one of writing in this folder."""
    if not isinstance(error, OSError):
        return None
    is_here = isinstance(error.filename, str) and Path(error.filename).parent == folder
    if is_here or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
        return f"Cannot write {error.filename or folder}: {error.strerror}. Free some disk space, or mend that file."
    return None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path}: {error}. Restore it from a copy of the run.") from None


def read_versioned(path: Path, kind: Format) -> dict[str, Any]:
    """A JSON file's content in the newest version of its format, without the key `format`."""
    content = read_json(path)
    return kind.upgrade(content, content.pop("format", None), path)
