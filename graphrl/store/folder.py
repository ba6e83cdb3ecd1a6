"""A run's folder."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from graphrl.config import named_files
from graphrl.config.fields import Flag
from graphrl.config.layers import Layer
from graphrl.config.settings import Settings
from graphrl.config.training import common_keys
from graphrl.core.errors import InputError
from graphrl.core.state import State
from graphrl.store import configs, files, manifest
from graphrl.store.checkpoints import Checkpoints
from graphrl.store.migrations import RUN_FOLDER, InputRules
from graphrl.user_code import references, snapshots, trust

PathLike = str | os.PathLike[str]

_LOCK = ".lock"


def weights_copy(key: str) -> str:
    """Return the file name of the run's copy of the weights that a setting names."""
    return "initial.npz" if key == "init_from" else f"{key}.npz"


# What a process leaves that is killed before it has written its config.
_OF_A_BEGINNING = {_LOCK, "code", "manifest.json", "config.yaml", *map(weights_copy, common_keys(Flag.WEIGHTS))}


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.config, self.checkpoints = self.path / "config.yaml", Checkpoints(self.path / "checkpoints")
        self.has_steps = False  # This process has trained in it.

    @classmethod
    def open(cls, path: PathLike) -> RunFolder:
        folder = cls(path)
        if not folder.config.is_file():
            raise InputError(
                f"{path} is not a run's folder: it has no config.yaml. Name the folder that a run printed."
            )
        folder.manifest()  # Refuses a newer format.
        return folder

    @classmethod
    @contextlib.contextmanager
    def create(cls, out: PathLike | None, settings: Settings) -> Iterator[RunFolder]:
        """A new, locked folder. If the run fails before its first step, the folder goes again."""
        try:
            folder = cls(_new_name(settings) if out is None else out)
            existed = out is not None and folder.path.exists()
            folder.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make the folder {error.filename}: {error.strerror}. Pick another --out."
            ) from None
        folder._refuse_if_used()
        with folder.locked():
            folder._refuse_if_used()  # Another process may have come and gone in between.
            try:
                yield folder
            except Exception:
                if not folder.has_steps and not folder.checkpoints.folder.exists():
                    for entry in folder.path.iterdir():
                        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
                    if not existed:
                        folder.path.rmdir()
                raise

    def _refuse_if_used(self) -> None:
        if self.config.exists():
            raise InputError(f"{self.path} already holds a run. Continue it with resume, or pick another --out.")
        names = {entry.name.removesuffix(files.PARTIAL) for entry in self.path.iterdir()}
        if names - (_OF_A_BEGINNING if _LOCK in names else set()):
            raise InputError(f"{self.path} is not empty. Pick another --out.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system drops the lock with its process, so a crash leaves none behind."""
        lock = filelock.FileLock(self.path / _LOCK, timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"Another process is running in {self.path}. Stop it, or wait until it ends.") from None
        except OSError as error:
            raise InputError(f"Cannot write in {self.path}: {error.strerror}. Use a folder that is yours.") from None
        try:
            yield
        finally:
            lock.release()

    def begin(self, settings: Settings, environment: dict[str, Any], **more: Any) -> None:
        """Write all that a resume from step 0 needs. The config comes last, because it marks the folder as a run."""
        unmatched = set(settings.include_files)

        def copy_code(place: str, reference: Any) -> Any:
            if not (parts := references.split_file(reference)):
                return reference
            copy = snapshots.copy(parts[0], self.path / "code" / place, settings.include_files)
            unmatched.difference_update([one for one in unmatched if snapshots.matching(copy.parent, one)])
            return f"{copy}:{parts[1]}"

        stored = named_files.map_code(settings.plain(), copy_code)
        for pattern in sorted(unmatched):
            raise InputError(
                f"include_files has {pattern}, which is beside no FILE.py that the settings name. Give its path from "
                "that file's folder, or leave it out."
            )
        trust.remember(named_files.code_names(stored) + named_files.code_names(settings.plain()))
        record = {**manifest.conditions(settings, environment), **manifest.invocation(), **more}
        record["input_rules"] = InputRules()._asdict()
        self.write_manifest(record | {"exact": True, "inexact_because": [], "resumes": [], "files": self._digests()})
        self.write_config(stored)

    def changed_originals(self) -> list[Path]:
        """The user's files that are no longer as the run has kept them."""
        markers = sorted((self.path / "code").rglob(snapshots.ORIGIN))
        return [path for marker in markers for path in snapshots.changes(marker)[0]]

    @property
    def input_rules(self) -> InputRules:
        return InputRules(**self.manifest()["input_rules"])

    def read_config(self) -> Layer:
        return configs.read_layer(self.config)

    def config_of(self, checkpoint: State) -> Layer:
        """Return the config that the checkpoint holds, or config.yaml if it holds none."""
        if "settings" not in checkpoint:
            return self.read_config()
        return configs.layer_of(checkpoint["settings"], self.config)

    def write_config(self, values: named_files.Values) -> None:
        """Files in the folder are named relative to it, and all others by their whole paths."""

        def relocate(path: Path) -> str:
            inside = path.resolve().is_relative_to(self.path.resolve())
            return path.resolve().relative_to(self.path.resolve()).as_posix() if inside else str(path.resolve())

        unedited = self.config.name not in self.edited_files()
        configs.write(self.config, named_files.with_paths(values, Path(), relocate))
        if unedited and "files" in (record := self.manifest()):
            record["files"][self.config.name] = _sha256(self.config)
            self.write_manifest(record)

    def _digests(self) -> dict[str, str]:
        paths = [*snapshots.copies_in(self.path / "code"), *filter(Path.exists, [self.config])]
        return {path.relative_to(self.path).as_posix(): _sha256(path) for path in paths}

    def edited_files(self) -> list[str]:
        """Of the config and the copies of the user's code, those that are not as graphrl wrote them."""
        now = self._digests()
        return [name for name, digest in self.manifest().get("files", {}).items() if now.get(name) != digest]

    def manifest(self) -> dict[str, Any]:
        return files.read_versioned(self.path / "manifest.json", RUN_FOLDER)

    def summary(self) -> dict[str, Any]:
        """Empty if the run has not begun to train."""
        path = self.path / "summary.json"
        return files.read_json(path) if path.exists() else {}

    def has_finished(self) -> bool:
        return self.summary().get("status") == "finished"

    def write_summary(self, summary: dict[str, Any]) -> None:
        files.write_json(self.path / "summary.json", summary)

    def refuse_if_imported(self) -> None:
        if "imported" in self.manifest():
            raise InputError(
                f"{self.path} holds an imported agent, which graphrl did not train. To train it on, start a new run "
                f"with --init-from {self.path}."
            )

    def write_manifest(self, record: dict[str, Any]) -> None:
        files.write_json(self.path / "manifest.json", {"format": RUN_FOLDER.version, **record})


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def folder_name(settings: Settings) -> str:
    """ALGO-ENV."""
    return "-".join(
        re.sub(r"[^\w.-]+", "_", name.rpartition(":")[2]).strip("_") for name in (settings.algo, settings.env)
    )


def _new_name(settings: Settings) -> Path:
    """Claims runs/ALGO-ENV-N, with the first N that is free."""
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (path := Path("runs", f"{folder_name(settings)}-{number}")).mkdir()
            break
    return path
