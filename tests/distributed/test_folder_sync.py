"""Copies of a folder that changes while it is copied."""

import contextlib
from pathlib import Path

import pytest

from graphrl.distributed import folder_sync
from graphrl.distributed.folder_sync import Snapshot
from graphrl.store import files

FIRST = {"progress.csv": "step\n1\n", "stderr.txt": "", "checkpoints/1.npz": "one", "config.yaml": "seed: 0"}


def content(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in Path(folder).rglob("*") if path.is_file()}


def save_again():
    with Path("run/progress.csv").open("a") as file:
        file.write("2\n")
    files.write_text(Path("run/checkpoints/2.npz"), "the second")
    Path("run/checkpoints/1.npz").unlink()


@pytest.fixture
def held(monkeypatch):
    """The listing of `run`, whose copy is `copy`."""
    monkeypatch.setattr(folder_sync, "CHUNK_BYTES", 4)
    for folder in ("run/checkpoints", "copy"):
        Path(folder).mkdir(parents=True)
    for name, text in FIRST.items():
        Path("run", name).write_text(text)
    with contextlib.closing(Snapshot(Path("run"))) as snapshot:
        folder_sync.update(Path("copy"), {}, snapshot.listing, snapshot.read)
    assert content("copy") == FIRST
    return snapshot.listing


def test_only_what_has_changed_is_fetched(held):
    save_again()
    expected, fetched = content("run"), set()
    Path("run/checkpoints/3.npz.partial").write_text("half")
    Path("copy/progress.csv.partial").write_text("left by a kill")
    with contextlib.closing(Snapshot(Path("run"))) as now:
        folder_sync.update(Path("copy"), held, now.listing, lambda name, at: fetched.add(name) or now.read(name, at))
    assert content("copy") == expected and fetched == {"progress.csv", "checkpoints/2.npz"}


def test_a_snapshot_keeps_what_the_run_deletes_and_leaves_out_what_it_adds(held):
    with contextlib.closing(Snapshot(Path("run"))) as snapshot:
        save_again()
        folder_sync.update(Path("copy"), {}, snapshot.listing, snapshot.read)
    assert content("copy") == FIRST


def test_a_snapshot_is_taken_again_if_the_run_saves_meanwhile(held, monkeypatch):
    def save_before_the_second_look(folder, original=folder_sync._inodes):
        if next(looks) == 1:
            save_again()
        return original(folder)

    looks = iter(range(9))
    monkeypatch.setattr(folder_sync, "_inodes", save_before_the_second_look)
    with contextlib.closing(Snapshot(Path("run"))) as snapshot:
        folder_sync.update(Path("copy"), held, snapshot.listing, snapshot.read)
    assert content("copy") == content("run") != FIRST


@pytest.mark.parametrize("name", ["progress.csv", "checkpoints/2.npz"])
def test_a_transfer_that_breaks_changes_nothing(name, held):
    def read(*place):
        if place == (name, 4):
            raise ConnectionError
        return now.read(*place)

    save_again()
    with contextlib.closing(Snapshot(Path("run"))) as now, pytest.raises(ConnectionError):
        folder_sync.update(Path("copy"), held, now.listing, read)
    assert content("copy") == FIRST
