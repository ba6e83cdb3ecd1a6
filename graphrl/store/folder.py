"""`RunFolder`, which creates, locks, reads and writes the files of one run."""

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
from graphrl.core.errors import InputError, quoted
from graphrl.core.state import State
from graphrl.store import configs, files, manifest
from graphrl.store.checkpoints import Checkpoints
from graphrl.store.migrations import CURRENT_RULES, RUN_FOLDER, InputRules
from graphrl.user_code import references, snapshots, trust

PathLike = str | os.PathLike[str]

_LOCK = ".lock"


def weights_copy(key: str) -> str:
    """Return the file name of the run's copy of the weights that a setting names."""
    return "initial.npz" if key == "init_from" else f"{key}.npz"


def is_run(path: Path) -> bool:
    """Return whether this is a run's folder. Other projects keep a config.yaml beside their checkpoints too."""
    return (path / "config.yaml").is_file() and (path / "manifest.json").is_file()


# What a process may leave behind if it is killed before it has written config.yaml.
_STARTUP_LEFTOVERS = {_LOCK, "code", "manifest.json", "config.yaml", *map(weights_copy, common_keys(Flag.WEIGHTS))}


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.config, self.checkpoints = self.path / "config.yaml", Checkpoints(self.path / "checkpoints")
        self.has_steps = False  # Whether this process has taken a training step in it.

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
        """Create and lock a new run's folder. It is removed again if the run fails before its first step."""
        try:
            folder = cls(_create_default_folder(settings) if out is None else out)
            existed = out is not None and folder.path.exists()
            folder.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make the folder {error.filename}: {error.strerror}. Pick another --out."
            ) from None
        folder._refuse_if_used()
        with folder.locked():
            folder._refuse_if_used()  # Another process may have used the folder before the lock was taken.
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
        if names - (_STARTUP_LEFTOVERS if _LOCK in names else set()):
            raise InputError(f"{self.path} is not empty. Pick another --out.")

    def locked(self) -> contextlib.AbstractContextManager[object]:
        """Lock the folder against other processes, for a `with` block. The OS releases the lock after a crash."""
        try:
            return filelock.FileLock(self.path / _LOCK).acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"Another process is running in {self.path}. Stop it, or wait until it ends.") from None
        except OSError as error:
            raise InputError(f"Cannot write in {self.path}: {error.strerror}. Use a writable folder.") from None

    def initialize(self, settings: Settings, environment: dict[str, Any], **more: Any) -> None:
        """Write all that a resume from step 0 needs. The config comes last, because it marks the folder as a run."""
        stored = self._copy_code(settings)
        trust.remember(named_files.code_names(stored) + named_files.code_names(settings.plain()))
        record = {**manifest.conditions(settings, environment), **manifest.invocation(), **more}
        record["input_rules"] = CURRENT_RULES._asdict()
        self.write_manifest(record | {"exact": True, "inexact_because": [], "resumes": [], "files": self._digests()})
        self.write_config(stored)

    def _copy_code(self, settings: Settings) -> named_files.Values:
        """Copy the user's files into code/, and return the settings with the copies in place of the originals."""
        unmatched = set(settings.include_files)

        def copy(slot: str, reference: Any) -> Any:
            if not (parts := references.split_file(reference)):
                return reference
            file = snapshots.copy(parts[0], self.path / "code" / slot, settings.include_files)
            unmatched.difference_update([pattern for pattern in unmatched if snapshots.matching(file.parent, pattern)])
            return f"{file}:{parts[1]}"

        stored = named_files.map_code(settings.plain(), copy)
        if unmatched:
            raise InputError(
                f"include_files has {quoted(min(unmatched))}, which is beside no FILE.py that the settings name. Write "
                "its path relative to that file's folder, or leave it out."
            )
        return stored

    def changed_originals(self) -> list[Path]:
        """Return the user's files that now differ from the run's copies of them."""
        markers = sorted((self.path / "code").rglob(snapshots.ORIGIN))
        return [path for marker in markers for path in snapshots.changes(marker)[0]]

    @property
    def input_rules(self) -> InputRules:
        return InputRules(**self.manifest()["input_rules"])

    def read_config(self) -> Layer:
        return configs.read_layer(self.config)

    def checkpoint_config(self, checkpoint: State) -> Layer:
        """Return the config that the checkpoint holds, or config.yaml if it holds none."""
        if "settings" not in checkpoint:
            return self.read_config()
        return configs.to_layer(checkpoint["settings"], self.config)

    def write_config(self, values: named_files.Values) -> None:
        """Write config.yaml, with relative paths for files inside the folder and absolute paths for all others."""

        def relocate(path: Path) -> str:
            path, root = path.resolve(), self.path.resolve()
            return path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)

        unedited = self.config.name not in self.edited_files()
        configs.write(self.config, named_files.with_paths(values, Path(), relocate))
        if unedited:
            record = self.manifest()
            record["files"][self.config.name] = _sha256(self.config)
            self.write_manifest(record)

    def _digests(self) -> dict[str, str]:
        paths = [*snapshots.files_in(self.path / "code"), *filter(Path.exists, [self.config])]
        return {path.relative_to(self.path).as_posix(): _sha256(path) for path in paths}

    def edited_files(self) -> list[str]:
        """Return the names of the config and the code copies that have changed since graphrl wrote them."""
        now = self._digests()
        return [name for name, digest in self.manifest()["files"].items() if now.get(name) != digest]

    def manifest(self) -> dict[str, Any]:
        return files.read_versioned(self.path / "manifest.json", RUN_FOLDER)

    def summary(self) -> dict[str, Any]:
        """Return the content of summary.json, which is empty until training begins."""
        path = self.path / "summary.json"
        return files.read_json(path) if path.exists() else {}

    def has_finished(self) -> bool:
        return self.summary().get("status") == "finished"

    def write_summary(self, summary: dict[str, Any]) -> None:
        files.write_json(self.path / "summary.json", summary)

    def refuse_if_imported(self) -> None:
        if "imported" in self.manifest():
            raise InputError(
                f"{self.path} holds an imported agent, which graphrl did not train. To fine-tune it, start a new run "
                f"with --init-from {self.path}."
            )

    def write_manifest(self, record: dict[str, Any]) -> None:
        files.write_json(self.path / "manifest.json", {"format": RUN_FOLDER.version, **record})


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def folder_name(settings: Settings) -> str:
    """Return ALGO-ENV, in characters that are safe in a file name."""
    names = (name.rpartition(":")[2] for name in (settings.algo, settings.env))
    return "-".join(re.sub(r"[^\w.-]+", "_", name).strip("_") for name in names)


def _create_default_folder(settings: Settings) -> Path:
    """Create and return runs/ALGO-ENV-N, with the first N that is free."""
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (path := Path("runs", f"{folder_name(settings)}-{number}")).mkdir()
            break
    return path
