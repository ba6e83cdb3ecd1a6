"""A run's folder as an order for work, which any process on any machine can carry out or take up again."""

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
from graphrl.store import files
from graphrl.store.folder import RunFolder
from graphrl.store.migrations import JOB
from graphrl.training import launch
from graphrl.user_code import references, snapshots

# Runs side by side get a core each, unless their settings ask for more.
ONE_CORE = Layer("the study", {"intra_op_threads": 1, "inter_op_threads": 1})
# With cores to spare, a large network runs two ops at once, as it does alone. That changes no result.
SPARE_CORES = Layer("the study", ONE_CORE.values | {"inter_op_threads": None})

FILE = "order.json"


@dataclass(frozen=True)
class Job:
    settings: dict[str, Any]  # As they were asked for, before the run made its automatic choices.
    code_sha256: str  # Of the user's files that they name.
    beside_sha256: str | None = None  # Of the modules that those import. The first orders have none.
    train_episodes: int | None = None  # The run ends after this many episodes past its warm-up.
    final_episodes: int | None = None  # Its last weights are then scored on this many fresh episodes.
    stochastic: bool = False  # In those, the policy samples its actions.
    done: bool = False
    final_return: float | None = None
    failed: bool = False  # Its last process ended badly. One that is killed cannot say so itself.

    @classmethod
    def of(cls, settings: Settings, **protocol: Any) -> Job:
        digest, others = hashlib.sha256(), hashlib.sha256()

        def add(_: str, name: Any) -> None:
            if parts := references.split_file(name):
                digest.update(parts[0].read_bytes())
                for path in sorted(snapshots.modules_of(parts[0], imported=False) - {parts[0].resolve()}):
                    others.update(path.read_bytes())

        named_files.map_code(settings.plain(), add)
        return cls(settings.plain(), digest.hexdigest(), beside_sha256=others.hexdigest(), **protocol)

    @classmethod
    def read(cls, folder: Path) -> Job:
        return cls(**files.read_versioned(folder / FILE, JOB))

    def write(self, folder: Path) -> None:
        files.write_json(folder / FILE, {"format": JOB.version, **dataclasses.asdict(self)})


def mark(folder: Path, *, failed: bool) -> None:
    if (order := Job.read(folder)).failed != failed and not order.done:
        dataclasses.replace(order, failed=failed).write(folder)


def _check(folder: Path, settings: Settings, order: Job) -> None:
    """Refuse a folder that holds anything but the same order."""
    if not (folder / FILE).exists():
        raise InputError(f"{folder} is in the way: it is no run of this study. Move it, or pick another --out.")
    stored = Job.read(folder)
    stored = dataclasses.replace(stored, settings=with_defaults(type(settings), stored.settings))
    then, now = (
        json.loads(json.dumps(one.settings))
        | {"train_episodes": one.train_episodes, "window": one.final_episodes, "sampling": one.stochastic}
        for one in (stored, order)
    )
    # These two change no result.
    now = {key: value for key, value in now.items() if key not in ("inter_op_threads", "env_processes")}
    if now["device"] == "auto":  # The run goes on where it began.
        del now["device"]
    if changes := [f"{key} was {then[key]}" for key in now if then.get(key, now[key]) != now[key]]:
        raise InputError(f"{folder} holds a run with other settings: {', '.join(changes[:3])}. Pick another --out.")
    if stored.code_sha256 != order.code_sha256 or stored.beside_sha256 not in (None, order.beside_sha256):
        raise InputError(f"Your code has changed since the run in {folder} began. Remove it, or pick another --out.")
    if not stored.done:
        run = RunFolder.open(folder)
        for config in (run.read_config(), run.config_of(run.checkpoints.newest(["settings"]) or {})):
            registry.stored_settings(config)  # Its job will trust it.


def place(planned: Mapping[Path, tuple[Settings, Job]]) -> None:
    """Check the folders that are there, and only then make the others. Each appears whole or not at all."""
    for folder, (settings, order) in planned.items():
        if folder.exists():
            _check(folder, settings, order)
    for folder, (settings, order) in planned.items():
        if not folder.exists():
            partial = folder.with_name(folder.name + files.PARTIAL)
            shutil.rmtree(partial, ignore_errors=True)
            launch.lay_out(settings, partial)
            order.write(partial)
            partial.rename(folder)
