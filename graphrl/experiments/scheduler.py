"""Carrying out many orders side by side, here or on a Ray cluster."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from graphrl.algorithms import registry
from graphrl.core import gpus
from graphrl.core.resources import cores
from graphrl.core.specs import ObsSpecs, Specs
from graphrl.distributed import cluster, placement
from graphrl.distributed.folder_tasks import FolderTasks
from graphrl.experiments.job import Job, mark
from graphrl.runtime.tuning import Tuner
from graphrl.store.folder import RunFolder
from graphrl.training.signals import StopSignals

POLL_SECONDS = 0.2
ERRORS = "stderr.txt"


class Watcher:
    """Told how a pool's runs fare."""

    def on_start(self, waiting: Sequence[Path], done: int) -> None: ...

    def on_tick(self, running: Sequence[Path]) -> None: ...

    def on_end(self, folder: Path, failure: str | None) -> None: ...


def run_all(
    folders: Sequence[Path], watcher: Watcher, *, jobs: int | None, address: str | None, stop_at: int | None
) -> Iterator[tuple[Path, str | None]]:
    """Yields each folder as its process ends, with why it failed, or None. A signal lets local runs save first."""
    waiting = [folder for folder in folders if not Job.read(folder).done]
    watcher.on_start(waiting, len(folders) - len(waiting))
    with contextlib.ExitStack() as stack:
        start: Callable[[Path], Callable[[], int | None]]
        room: Callable[[], float]
        if (address := address or cluster.of_job()) and waiting:
            tasks = stack.enter_context(FolderTasks(address, ERRORS))
            room, start = tasks.room, functools.partial(_submit, tasks, stop_at)
        else:
            room, start = cores, stack.enter_context(_LocalRuns(stop_at)).start
        sizes = {folder: 1 if jobs else _cores_of(folder) for folder in waiting}
        signals, running = stack.enter_context(StopSignals()), dict[Path, Callable[[], int | None]]()
        while (waiting or running) and not signals.received:
            limit = jobs or room()
            while waiting and (not running or sum(sizes[folder] for folder in (*running, waiting[0])) <= limit):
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


def _cores_of(folder: Path) -> int:
    return 1 + int(Job.read(folder).settings.get("workers", 0))


def _wants_gpu(folder: Path) -> bool:
    """A run whose manifest lacks its spaces cannot be sized, and counts as wanting one unless it is set to the CPU."""
    settings, specs = (
        registry.stored_settings(RunFolder(folder).read_config()),
        RunFolder(folder).manifest().get("specs"),
    )
    if not specs:
        return settings.device != "cpu"
    return Tuner(registry.instance(settings, (Specs if "action" in specs else ObsSpecs).from_plain(specs))).wants_gpu


def _submit(tasks: FolderTasks, stop_at: int | None, folder: Path) -> Callable[[], int | None]:
    needs = placement.for_task({"CPU": _cores_of(folder), "GPU": int(_wants_gpu(folder))})
    return tasks.submit(folder, needs, _run_to_end, stop_at, bool(needs["GPU"]))


class _LocalRuns(contextlib.AbstractContextManager["_LocalRuns"]):
    """On leaving, the processes that still run are asked to save and end, and are waited for."""

    def __init__(self, stop_at: int | None) -> None:
        self._stop_at, self._cards = stop_at, gpus.visible()
        self._processes: dict[subprocess.Popen[bytes], str | None] = {}  # With the card that each was given.

    def start(self, folder: Path) -> Callable[[], int | None]:
        """A run that wants a GPU and names none sees only the card that has the fewest runs."""
        self._processes = {process: card for process, card in self._processes.items() if process.poll() is None}
        card = None
        if self._cards and _wants_gpu(folder) and ":" not in RunFolder(folder).read_config().values["device"]:
            card = min(self._cards, key=list(self._processes.values()).count)
        process = _start(folder, self._stop_at, card)
        self._processes[process] = card
        return process.poll

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            process.wait()


def _start(folder: Path, stop_at: int | None, card: str | None) -> subprocess.Popen[bytes]:
    """In a session of its own, so that a terminal's Ctrl-C does not reach it as a second signal."""
    root = str(Path(__file__).resolve().parents[2])  # graphrl may be run from a clone, without being installed.
    path = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "graphrl.experiments.run_job", str(folder), *([str(stop_at)] if stop_at else [])]
    seen = {} if card is None else {"CUDA_VISIBLE_DEVICES": card}
    with (folder / ERRORS).open("wb") as errors:
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors, start_new_session=True,
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": path, **seen},
        )  # fmt: skip


def _run_to_end(folder: Path, stop_at: int | None, has_gpu: bool) -> int:
    """Ray shows a task the card that it has asked for, but hides none from one that has asked for none."""
    os.environ.pop(cluster.JOB, None)  # The run's workers use the CPUs that this task has been granted.
    with _start(folder, stop_at, None if has_gpu else "") as process:
        return process.wait()


def _reason(folder: Path, status: int) -> str:
    if status < 0:
        return f"It was ended by {signal.Signals(-status).name}."
    lines = (folder / ERRORS).read_text(errors="replace").strip().splitlines()
    return lines[-1] if lines else f"It ended with status {status}."
