"""Ray tasks that each work on a copy of a folder, so that the cluster's machines need no shared disk."""

from __future__ import annotations

import io
import math
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphrl.distributed import placement

_LOST = "Its Ray task was lost or could not start. Check that every machine has this graphrl, and run it again."


class FolderTasks:
    """Submits tasks, inside `cluster.connected`. When one has ended, its copy replaces the original folder.

    If a task is lost, the reason is written to `error_file` in the original.
    """

    def __init__(self, error_file: str) -> None:
        import ray

        self._ray: Any = ray
        self._error_file, self._can_grow = error_file, placement.has_autoscaler()
        # By default Ray would silently rerun a lost task, from the folder as it was sent.
        self._task = self._ray.remote(scheduling_strategy="SPREAD", max_retries=0)(_work_on_copy)
        self._pending: set[Any] = set()

    def cpu_limit(self) -> float:
        """Return how many CPUs to fill with tasks. An autoscaler gets all at once, since waiting tasks make it grow."""
        return math.inf if self._can_grow else max(1, self._ray.cluster_resources().get("CPU", 0))

    def submit(
        self, folder: Path, needs: placement.Resources, work: Callable[..., int], *args: Any
    ) -> Callable[[], int | None]:
        """Start `work(copy, *args)`. Return a function that, like `Popen.poll`, gives its exit status or None."""
        reference = self._task.options(**placement.ray_options(needs)).remote(_pack(folder), work, *args)
        self._pending.add(reference)

        def poll() -> int | None:
            if not self._ray.wait([reference], timeout=0, fetch_local=False)[0]:
                return None
            self._pending.remove(reference)
            try:
                status, packed = self._ray.get(reference)
            except self._ray.exceptions.RayError as error:
                (folder / self._error_file).write_text(f"{error}\n{_LOST}\n")
                return 1
            _replace(folder, packed)
            return int(status)

        return poll

    def close(self) -> None:
        for reference in self._pending:
            self._ray.cancel(reference, force=True)


def _work_on_copy(packed: bytes, work: Callable[..., int], *args: Any) -> tuple[int, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        _unpack(packed, Path(scratch))
        return work(Path(scratch), *args), _pack(Path(scratch))


def _pack(folder: Path) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    return packed.getvalue()


def _unpack(packed: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        for member in archive.infolist():  # `extractall` would lose the files' permissions.
            Path(archive.extract(member, folder)).chmod(member.external_attr >> 16 & 0o777)


def _replace(folder: Path, packed: bytes) -> None:
    """Replace `folder` with the packed copy. If that fails, the original stays."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        _unpack(packed, new := Path(scratch, "new"))
        old = folder.rename(Path(scratch, "old"))
        try:
            new.rename(folder)
        except OSError:
            old.rename(folder)
            raise
