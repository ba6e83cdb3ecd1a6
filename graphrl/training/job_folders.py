"""Keeping the runs of a Ray job out of its working directory, which is a temporary copy that Ray deletes."""

from __future__ import annotations

import contextlib
import filecmp
import logging
from pathlib import Path

from graphrl.config import named_files
from graphrl.config.fields import Flag
from graphrl.config.settings import Settings
from graphrl.core.errors import InputError
from graphrl.distributed import ray_job
from graphrl.store import files
from graphrl.store.folder import PathLike, RunFolder
from graphrl.user_code import snapshots

LASTING_ROOT = "~/graphrl-jobs"

log = logging.getLogger("graphrl")


def _lasting(path: PathLike) -> Path:
    """Return where to write `path`: below `LASTING_ROOT` if it lies in a job's working directory, else at `path`."""
    path, working_dir = Path(path).expanduser(), ray_job.working_dir()
    if not working_dir:
        return path
    if not (path := path.resolve()).is_relative_to(working_dir):
        return path
    name = path.relative_to(working_dir)
    if not ray_job.is_on_head():  # An autoscaler may remove this machine, and the next job may get another.
        raise InputError(
            f"{name} is in the job's working directory, which Ray deletes, and this job does not run on the head "
            "node. Name an absolute path on a disk that the machines share."
        )
    return Path(LASTING_ROOT).expanduser() / name


def redirected(path: PathLike) -> Path:
    """Return where to write `path`. If that is elsewhere, leave a link, by which the rest of the job finds it."""
    given, target = Path(path).expanduser(), _lasting(path)
    if target in (given, given.resolve()):
        return target
    if given.is_file() or any(entry.is_file() for entry in given.rglob("*")):
        raise InputError(
            f"{path} was uploaded with the job, and Ray deletes that copy. Name a new path, or copy it to the cluster "
            "and name its absolute path there."
        )
    with contextlib.suppress(OSError):  # The caller reports it if the target cannot be written.
        target.parent.mkdir(parents=True, exist_ok=True)
        given.parent.mkdir(parents=True, exist_ok=True)
        given.symlink_to(target)
    log.warning("Ray deletes a job's working directory, so %s is kept in %s on the head node.", path, target)
    return target


def create(out: PathLike | None, settings: Settings) -> contextlib.AbstractContextManager[RunFolder]:
    """Call `RunFolder.create`, for a place that outlives the job."""
    if out is None:
        return RunFolder.create(None, settings, _lasting("runs"))
    return RunFolder.create(redirected(out), settings)


def follow_upload(folder: RunFolder) -> list[Path]:
    """Point a run that an earlier job began at this job's upload of the user's code and dataset.

    Return the uploaded files that differ from the run's copies, or are missing. If there are any, nothing changes.
    """
    if not ray_job.working_dir():
        return []
    moved: dict[Path, Path] = {}
    changed: list[Path] = []
    for marker in sorted((folder.path / "code").rglob(snapshots.ORIGIN)):
        before = str(snapshots.origin_of(marker))
        if (now := ray_job.in_working_dir(before)) != before:
            names = [path.relative_to(marker.parent) for path in snapshots.files_in(marker.parent)]
            _, differing, missing = filecmp.cmpfiles(marker.parent, now, names, shallow=False)
            moved[marker] = Path(now)
            changed += [Path(now, name) for name in differing + missing]
    values = folder.read_config().values
    paths = {key: ray_job.in_working_dir(path) for key, path in named_files.with_flag(values, Flag.PATH).items()}
    paths = {key: path for key, path in paths.items() if path != values[key] and Path(path).exists()}
    if (moved or paths) and not changed:
        with folder.locked():
            for marker, origin in moved.items():
                with files.atomic_write(marker) as file:
                    file.write(bytes(origin))
            if paths:
                folder.write_config({**values, **paths})
    return changed
