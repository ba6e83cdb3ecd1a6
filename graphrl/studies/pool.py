"""Carrying out many orders side by side, here or on a Ray cluster."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from graphrl.distributed.folder_tasks import FolderTasks
from graphrl.studies.orders import Order, mark
from graphrl.training.signals import StopSignals

POLL_SECONDS = 0.2
ERRORS = "stderr.txt"


class Watcher:
    """Told how a pool's runs fare."""

    def on_start(self, waiting: Sequence[Path], done: int) -> None: ...

    def on_tick(self, running: Sequence[Path]) -> None: ...

    def on_end(self, folder: Path, failure: str | None) -> None: ...


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_all(
    folders: Sequence[Path], watcher: Watcher, *, jobs: int | None, address: str | None, stop_at: int | None
) -> Iterator[tuple[Path, str | None]]:
    """Yields each folder as its process ends, with why it failed, or None. A signal lets local runs save first."""
    waiting = [folder for folder in folders if not Order.read(folder).done]
    watcher.on_start(waiting, len(folders) - len(waiting))
    with contextlib.ExitStack() as stack:
        start: Callable[[Path], Callable[[], int | None]]
        if address and waiting:
            tasks = stack.enter_context(FolderTasks(address, ERRORS))
            room, start = jobs or tasks.cpus, lambda folder: tasks.submit(folder, _run_to_end, stop_at)
        else:
            room, start = jobs or cores(), stack.enter_context(_LocalRuns(stop_at)).start
        sizes = {folder: 1 if jobs else 1 + Order.read(folder).settings.get("workers", 0) for folder in waiting}
        signals, running = stack.enter_context(StopSignals()), dict[Path, Callable[[], int | None]]()
        while (waiting or running) and not signals.received:
            while waiting and (not running or sum(sizes[folder] for folder in (*running, waiting[0])) <= room):
                folder = waiting.pop(0)
                mark(folder, failed=False)
                running[folder] = start(folder)
            time.sleep(POLL_SECONDS)
            watcher.on_tick(list(running))
            for folder, poll in list(running.items()):
                if (status := poll()) is not None:
                    del running[folder]
                    failure = _reason(folder, status) if status else None
                    mark(folder, failed=bool(status))
                    watcher.on_end(folder, failure)
                    yield folder, failure
    signals.pass_on()


class _LocalRuns(contextlib.AbstractContextManager["_LocalRuns"]):
    """On leaving, the processes that still run are asked to save and end, and are waited for."""

    def __init__(self, stop_at: int | None) -> None:
        self._stop_at, self._processes = stop_at, list[subprocess.Popen[bytes]]()

    def start(self, folder: Path) -> Callable[[], int | None]:
        self._processes = [process for process in self._processes if process.poll() is None]
        self._processes.append(_start(folder, self._stop_at))
        return self._processes[-1].poll

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            process.wait()


def _start(folder: Path, stop_at: int | None) -> subprocess.Popen[bytes]:
    """In a session of its own, so that a terminal's Ctrl-C does not reach it as a second signal."""
    root = str(Path(__file__).resolve().parents[2])  # graphrl may be run from a clone, without being installed.
    path = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "graphrl.studies.job", str(folder), *([str(stop_at)] if stop_at else [])]
    with (folder / ERRORS).open("wb") as errors:
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors, start_new_session=True,
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": path},
        )  # fmt: skip


def _run_to_end(folder: Path, stop_at: int | None) -> int:
    with _start(folder, stop_at) as process:
        return process.wait()


def _reason(folder: Path, status: int) -> str:
    if status < 0:
        return f"It was ended by {signal.Signals(-status).name}."
    lines = (folder / ERRORS).read_text(errors="replace").strip().splitlines()
    return lines[-1] if lines else f"It ended with status {status}."
