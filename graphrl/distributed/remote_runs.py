"""Running a sweep's runs on a cluster's machines, which need no shared disk.

A Ray actor starts each run's process in a copy of its folder. A thread of the driver keeps the original up to date, so
a run that is stopped, or loses its machine, continues from its last checkpoint.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import logging
import os
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphrl.core.errors import InputError
from graphrl.distributed import cluster_cleanup, folder_sync, placement
from graphrl.distributed.folder_sync import Listing, Snapshot
from graphrl.store.folder import RunFolder

SYNC_SECONDS = 10
WAIT_SECONDS = 0.5  # How soon a thread notices a stop.
RESTARTS = 3  # In a row, without a new checkpoint.

StartProcess = Callable[[Path], subprocess.Popen[bytes]]

log = logging.getLogger("graphrl")


class RemoteRuns:
    """Starts runs, inside `cluster.connected`. If one cannot go on, the reason is written to its `error_file`."""

    def __init__(self, error_file: str) -> None:
        import ray

        self._ray: Any = ray
        self._error_file, self._stopping = error_file, threading.Event()
        self._actor_class = self._ray.remote(scheduling_strategy="SPREAD")(RunActor)
        self._threads = concurrent.futures.ThreadPoolExecutor(max_workers=1 << 16)  # The caller limits the runs.
        self._actors: dict[Path, Any] = {}

    def start(self, folder: Path, needs: placement.Resources, start_process: StartProcess) -> Callable[[], int | None]:
        """Run `start_process(copy)` on a machine. Return a function that, like `Popen.poll`, gives its exit status."""
        future = self._threads.submit(self._run, RunFolder(folder), needs, start_process)
        return lambda: future.result() if future.done() else None

    def close(self) -> None:
        """Ask the remaining runs to save and exit, and wait until their checkpoints have arrived."""
        self._stopping.set()
        try:
            self._threads.shutdown()
        except KeyboardInterrupt:  # A second Ctrl-C. No thread may outlive the connection, or it would start a new Ray.
            for actor in list(self._actors.values()):
                self._ray.kill(actor)
            self._threads.shutdown()
            raise

    def _run(self, folder: RunFolder, needs: placement.Resources, start_process: StartProcess) -> int | None:
        losses = 0
        while True:
            checkpoints, has_begun = folder.checkpoints.paths(), False
            actor = self._actors[folder.path] = self._actor_class.options(**placement.ray_options(needs)).remote()
            try:
                has_begun = self._wait_for_machine(actor)
                return self._attempt(actor, folder, start_process) if has_begun else None
            except (self._ray.exceptions.RayError, OSError, InputError) as error:
                losses = 1 + (losses if folder.checkpoints.paths() == checkpoints else 0)
                if self._stopping.is_set():
                    return None
                if losses > RESTARTS or not self._is_loss(error):
                    (folder.path / self._error_file).write_text(self._explain(error))
                    return 1
                if has_begun:  # Until Ray has noticed that a machine is lost, it may pick the same one again.
                    log.warning("The run in %s was lost with its machine. It continues on another.", folder.path)
            finally:
                self._ray.kill(self._actors.pop(folder.path))

    def _is_loss(self, error: Exception) -> bool:
        kinds = self._ray.exceptions
        is_death = isinstance(error, kinds.RayActorError | kinds.ObjectLostError | kinds.OutOfMemoryError)
        return is_death and not getattr(error, "actor_init_failed", False)

    def _explain(self, error: Exception) -> str:
        if not isinstance(error, self._ray.exceptions.RayError):
            return f"{error}\n"
        return f"{error}\nRay could not run it. Check that every machine has this graphrl and free disk space.\n"

    def _wait_for_machine(self, actor: Any) -> bool:
        """Wait until the actor has started, and return False if a stop comes first."""
        ready = actor.__ray_ready__.remote()
        while not self._ray.wait([ready], timeout=WAIT_SECONDS)[0]:
            if self._stopping.is_set():
                return False
        return bool(self._ray.get(ready))

    def _attempt(self, actor: Any, folder: RunFolder, start_process: StartProcess) -> int:
        """Run on one machine until the process ends, and return its exit status."""
        get = self._ray.get
        with folder.locked():
            with contextlib.closing(Snapshot(folder.path)) as original:
                folder_sync.copy(original.listing, original.read, lambda *chunk: get(actor.append.remote(*chunk)))
            held, status = get(actor.start.remote(start_process)), None
            while status is None:
                due = time.monotonic() + SYNC_SECONDS
                while status is None and (time.monotonic() < due or self._stopping.is_set()):
                    status = get(actor.wait.remote(WAIT_SECONDS, self._stopping.is_set()))
                listing = get(actor.snapshot.remote())
                folder_sync.update(folder.path, held, listing, lambda *place: get(actor.read.remote(*place)))
                held = listing
        with contextlib.suppress(self._ray.exceptions.RayError):  # The results have arrived.
            get(actor.close.remote())
        return int(status)


class RunActor:
    """The Ray actor that holds a run's process and the copy of its folder."""

    def __init__(self) -> None:
        self._resources = contextlib.ExitStack()
        self._folder = self._resources.enter_context(cluster_cleanup.temporary_folder(detach=True))
        self._snapshot, self._is_stopping = Snapshot(self._folder), False

    def append(self, name: str, mode: int, chunk: bytes) -> None:
        """Add a chunk to a file of the copy, or create a subfolder."""
        folder_sync.append(self._folder / name, mode, chunk)

    def start(self, start_process: StartProcess) -> Listing:
        """Start the run, and return the listing of the copy as it was sent."""
        listing = self.snapshot()
        os.environ[cluster_cleanup.CLUSTER_VARIABLE] = str(self._folder)  # The process then ends with its folder.
        self._process = start_process(self._folder)
        return listing

    def wait(self, seconds: float, stop: bool) -> int | None:
        """Return the process's exit status, or None if it still runs after `seconds`. With `stop`, ask it to save."""
        if stop and not self._is_stopping:
            self._is_stopping = True
            self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode

    def snapshot(self) -> Listing:
        self._snapshot.close()
        self._snapshot = Snapshot(self._folder)
        return self._snapshot.listing

    def read(self, name: str, offset: int) -> bytes:
        return self._snapshot.read(name, offset)

    def close(self) -> None:
        self._snapshot.close()
        self._resources.close()
