"""Copying a run's folder while the run writes to it, so that the copy can always be resumed."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from graphrl.store.files import PARTIAL

CHUNK_BYTES = 1 << 25  # A checkpoint with a replay buffer may not fit in memory, or in Ray's object store.


class Version(NamedTuple):
    """What identifies the content of a file, and its permissions."""

    modified_ns: int
    inode: int
    size: int
    mode: int


Listing = Mapping[str, Version]  # By relative path. A subfolder has only its mode.
Read = Callable[[str, int], bytes]  # Returns the chunk of a file that begins at an offset.


class Snapshot:
    """A folder's files at one moment. They are held open, so the run may replace or delete them meanwhile."""

    def __init__(self, folder: Path) -> None:
        self._files: dict[str, IO[bytes]] = {}
        self.listing: dict[str, Version] = {}
        while not self._open_all(folder):
            self.close()

    def _open_all(self, folder: Path) -> bool:
        """Open every file, and return whether none was added, replaced or deleted during that."""
        self.listing = {}
        with contextlib.suppress(FileNotFoundError):
            before = _inodes(folder)
            for name in before:
                if (folder / name).is_dir():
                    self.listing[name] = Version(0, 0, 0, (folder / name).stat().st_mode)
                else:
                    self._files[name] = (folder / name).open("rb")
                    found = os.fstat(self._files[name].fileno())
                    self.listing[name] = Version(found.st_mtime_ns, found.st_ino, found.st_size, found.st_mode)
            return _inodes(folder) == before
        return False

    def read(self, name: str, offset: int) -> bytes:
        self._files[name].seek(offset)
        return self._files[name].read(min(CHUNK_BYTES, self.listing[name].size - offset))

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()


def _inodes(folder: Path) -> dict[str, int]:
    paths = (path for path in sorted(folder.rglob("*")) if path.suffix != PARTIAL and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.stat().st_ino for path in paths if path.exists()}


def copy(listing: Listing, read: Read, write: Callable[[str, int, bytes], object]) -> None:
    """Call `write(name, mode, chunk)` for each chunk of the listed files, and once for an empty file or a subfolder."""
    for name, version in listing.items():
        for offset in range(0, max(version.size, 1), CHUNK_BYTES):
            write(name, version.mode, read(name, offset) if version.size else b"")


def append(path: Path, mode: int, chunk: bytes) -> None:
    """Add a chunk to a file, or create a subfolder. Either gets the permissions of `mode`, and stays writable."""
    if stat.S_ISDIR(mode):
        path.mkdir(stat.S_IMODE(mode) | 0o700, exist_ok=True)
        return
    path.touch(stat.S_IMODE(mode) | 0o600)
    with path.open("ab") as file:
        file.write(chunk)
        file.flush()
        os.fsync(file.fileno())


def update(folder: Path, held: Listing, wanted: Listing, read: Read) -> None:
    """Change `folder` from the snapshot `held` to the snapshot `wanted`, and fetch only the files that differ.

    No file is replaced before all have arrived. They then take their places in the order in which a run writes them,
    with the logs first, because a checkpoint counts their rows.
    """
    changed = {name: version for name, version in wanted.items() if version != held.get(name)}
    partials = {name: folder / (name + PARTIAL) for name in changed if not stat.S_ISDIR(changed[name].mode)}

    def discard_partials() -> None:
        for partial in partials.values():
            partial.unlink(missing_ok=True)

    discard_partials()
    try:
        copy(changed, read, lambda name, mode, chunk: append(partials.get(name, folder / name), mode, chunk))
        for name in sorted(partials, key=lambda name: (not name.endswith(".csv"), wanted[name].modified_ns)):
            partials[name].replace(folder / name)
    finally:
        discard_partials()
    for name in held.keys() - wanted.keys():
        if not stat.S_ISDIR(held[name].mode):
            (folder / name).unlink(missing_ok=True)
