"""Atomic file writes, so that a crash leaves either the old content or the new, and reading JSON files."""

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
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary file that replaces `path` when the block ends without an error."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # The rename is durable only once the folder has been synced.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def disk_failure(error: BaseException, folder: Path) -> str | None:
    """Return a message if the error comes from a full disk or from writing in `folder`, or else None."""
    if not isinstance(error, OSError):
        return None
    is_in_folder = isinstance(error.filename, str) and Path(error.filename).parent == folder
    if is_in_folder or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
        return f"Cannot write {error.filename or folder}: {error.strerror}. Free some disk space, or fix that file."
    return None


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a missing or damaged file, or one whose keys are not the expected ones, as an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise InputError(f"Cannot read {path}: {cause}. Restore it from a copy of the run.") from None


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        return dict(json.loads(path.read_bytes()))


def read_versioned(path: Path, kind: Format) -> dict[str, Any]:
    """Return a JSON file's content in the newest version of its format, without the key `format`."""
    content = read_json(path)
    return kind.upgrade(content, content.pop("format", None), path)
