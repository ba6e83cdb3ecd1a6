"""A job is one run of a sweep or a reproduction. Its folder has all that a process on any machine needs to run it."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphrl.algorithms import registry
from graphrl.config import named_files
from graphrl.config.fields import with_defaults
from graphrl.config.layers import Layer
from graphrl.config.settings import Settings
from graphrl.core.errors import InputError
from graphrl.distributed import ray_job
from graphrl.store import files
from graphrl.store.folder import RunFolder
from graphrl.store.migrations import JOB
from graphrl.training import job_folders, launch
from graphrl.user_code import references, snapshots

# Parallel runs get a core each, unless their settings ask for more.
ONE_CORE = Layer("the experiment", {"intra_op_threads": 1, "inter_op_threads": 1})
# With cores to spare, a large network runs two ops at once, as it does alone. The result is the same.
SPARE_CORES = Layer("the experiment", ONE_CORE.values | {"inter_op_threads": None})

FILE = "order.json"
ERROR_FILE = "stderr.txt"


@dataclass(frozen=True)
class Job:
    """What to run, and how it ended. The fields' names are the keys of the stored file."""

    settings: dict[str, Any]  # As they were requested, before the run made its automatic choices.
    code_sha256: str  # The hash of the user's files that the settings name.
    beside_sha256: str | None = None  # The hash of the local modules that those import. Old files lack it.
    train_episodes: int | None = None  # The run ends after this many episodes past its warm-up.
    final_episodes: int | None = None  # Its final weights are then scored on this many fresh episodes.
    stochastic: bool = False  # Whether the policy samples its actions in those episodes.
    done: bool = False
    final_return: float | None = None
    failed: bool = False  # The scheduler sets it, because a killed process cannot record its own failure.

    @classmethod
    def of(cls, settings: Settings, **protocol: Any) -> Job:
        code, imported = hashlib.sha256(), hashlib.sha256()

        def hash_file(_: str, name: Any) -> None:
            if parts := references.split_file(name):
                code.update(parts[0].read_bytes())
                for path in sorted(snapshots.local_modules(parts[0], imported=False) - {parts[0].resolve()}):
                    imported.update(path.read_bytes())

        named_files.map_code(settings.plain(), hash_file)
        return cls(settings.plain(), code.hexdigest(), beside_sha256=imported.hexdigest(), **protocol)

    @classmethod
    def read(cls, folder: Path) -> Job:
        with files.reading(folder / FILE):
            return cls(**files.read_versioned(folder / FILE, JOB))

    def write(self, folder: Path) -> None:
        files.write_json(folder / FILE, {"format": JOB.version, **dataclasses.asdict(self)})


def set_failed(folder: Path, *, failed: bool) -> None:
    if (job := Job.read(folder)).failed != failed and not job.done:
        dataclasses.replace(job, failed=failed).write(folder)


def _check_same_job(folder: Path, settings: Settings, job: Job) -> None:
    """Raise unless the existing `folder` holds the same job."""
    if not (folder / FILE).exists():
        raise InputError(f"{folder} is in the way: it is not a run of this experiment. Move it, or pick another --out.")
    stored = Job.read(folder)
    stored = dataclasses.replace(stored, settings=with_defaults(type(settings), stored.settings))
    then, now = (
        json.loads(json.dumps(one.settings))
        | {"train_episodes": one.train_episodes, "window": one.final_episodes, "sampling": one.stochastic}
        for one in (stored, job)
    )
    then = {key: ray_job.in_working_dir(value) if isinstance(value, str) else value for key, value in then.items()}
    for key in ("inter_op_threads", "env_processes"):  # They do not affect the result.
        now.pop(key, None)
    for key in ("device", "worker_mode"):
        if now.get(key) == "auto":  # The run continues with the choice that it began with.
            del now[key]
    if changes := [f"{key} was {then[key]}" for key in now if then.get(key, now[key]) != now[key]]:
        raise InputError(f"{folder} holds a run with other settings: {', '.join(changes[:3])}. Pick another --out.")
    if stored.code_sha256 != job.code_sha256 or stored.beside_sha256 not in (None, job.beside_sha256):
        raise InputError(f"Your code has changed since the run in {folder} began. Remove it, or pick another --out.")
    if not stored.done:
        job_folders.follow_upload(run := RunFolder.open(folder))
        for config in (run.read_config(), run.checkpoint_config(run.checkpoints.newest(["settings"]) or {})):
            registry.stored_settings(config)  # This refuses untrusted code, which the job's process would run.


def create_folders(planned: Mapping[Path, tuple[Settings, Job]]) -> None:
    """Check the folders that exist, and only then create the others. Each is created atomically."""
    for folder, (settings, job) in planned.items():
        if folder.exists():
            _check_same_job(folder, settings, job)
    for folder, (settings, job) in planned.items():
        if not folder.exists():
            partial = folder.with_name(folder.name + files.PARTIAL)
            shutil.rmtree(partial, ignore_errors=True)
            launch.create_unstarted_run(settings, partial)
            job.write(partial)
            partial.rename(folder)
