"""Working on folders on a Ray cluster's machines, which need share no disk with this one."""

from __future__ import annotations

import contextlib
import io
import math
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphrl.distributed import cluster, placement

LOST = 1  # The status of a task whose folder never came back.


class FolderTasks(contextlib.AbstractContextManager["FolderTasks"]):
    """A task gets a copy of its folder, which replaces the original once the task has ended."""

    def __init__(self, address: str, errors: str) -> None:
        """Why a folder did not come back is written to the file in it that `errors` names."""
        self._errors, self._connection = errors, contextlib.ExitStack()
        self._connection.enter_context(cluster.connected(address, 0))
        import ray  # Only now: it reads the variables that `connected` sets.

        self._ray: Any = ray
        self._grows = placement.can_grow()
        # Ray would run a lost task again in silence, from the folder as it was sent.
        self._task = self._ray.remote(scheduling_strategy="SPREAD", max_retries=0)(_work_on_copy)
        self._pending: set[Any] = set()

    def room(self) -> float:
        """The CPUs to fill with tasks now. Those that wait make an autoscaler grow."""
        return math.inf if self._grows else max(1, self._ray.cluster_resources().get("CPU", 0))

    def submit(
        self, folder: Path, needs: placement.Resources, work: Callable[..., int], *args: Any
    ) -> Callable[[], int | None]:
        """Returns a function that gives None while `work(copy, *args)` runs, and then what it returned."""
        result = self._task.options(**placement.options(needs)).remote(_pack(folder), work, *args)
        self._pending.add(result)

        def poll() -> int | None:
            if not self._ray.wait([result], timeout=0, fetch_local=False)[0]:
                return None
            self._pending.remove(result)
            try:
                status, packed = self._ray.get(result)
            except self._ray.exceptions.RayError as error:
                advice = (
                    "Its task was lost or could not start. Check that every machine has this graphrl, and run it again."
                )
                (folder / self._errors).write_text(f"{error}\n{advice}\n")
                return LOST
            _replace(folder, packed)
            return int(status)

        return poll

    def __exit__(self, *_: object) -> None:
        with self._connection:
            for result in self._pending:
                self._ray.cancel(result, force=True)


def _work_on_copy(packed: bytes, work: Callable[..., int], *args: Any) -> tuple[int, bytes]:
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(io.BytesIO(packed)) as archive:
        _extract(archive, Path(scratch))
        return work(Path(scratch), *args), _pack(Path(scratch))


def _pack(folder: Path) -> bytes:
    with io.BytesIO() as packed:
        with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
            for path in sorted(folder.rglob("*")):
                archive.write(path, path.relative_to(folder))
        return packed.getvalue()


def _extract(archive: zipfile.ZipFile, folder: Path) -> None:
    """`extractall` would lose the modes."""
    for member in archive.infolist():
        Path(archive.extract(member, folder)).chmod(member.external_attr >> 16 & 0o777)


def _replace(folder: Path, packed: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, zipfile.ZipFile(io.BytesIO(packed)) as archive:
        _extract(archive, new := Path(scratch, "new"))
        old = folder.rename(Path(scratch, "old"))
        try:
            new.rename(folder)
        except OSError:
            old.rename(folder)
            raise
