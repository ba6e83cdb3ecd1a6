"""A file is replaced whole or not at all, and reaches the disk in an order that survives a power cut."""

import os
from pathlib import Path

import pytest

from graphrl.store import files


def test_the_file_is_synced_before_the_rename_and_the_folder_after_it(monkeypatch):
    (path := Path("run/file.txt")).parent.mkdir()
    path.write_text("old")
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor), path.read_text())))
    files.write_text(path, "newer")
    (file, before), (folder, after) = synced
    assert os.path.samestat(file, path.stat()) and file.st_size == len("newer") and before == "old"
    assert os.path.samestat(folder, path.parent.stat()) and after == "newer"


def test_a_failed_write_leaves_only_the_old_file():
    (path := Path("file.txt")).write_text("old")
    with pytest.raises(ZeroDivisionError), files.atomic_write(path) as file:
        file.write(b"half")
        raise ZeroDivisionError
    assert path.read_text() == "old" and list(Path().glob("file*")) == [path]
