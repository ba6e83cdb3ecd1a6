"""Running many jobs in parallel, as processes on this machine or as actors on a Ray cluster."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from graphrl.algorithms import registry
from graphrl.core import gpus
from graphrl.core.resources import cores
from graphrl.core.specs import ObsSpecs, Specs
from graphrl.distributed import cluster, placement, ray_job
from graphrl.distributed.remote_runs import RemoteRuns
from graphrl.experiments.job import ERROR_FILE, Job, set_failed
from graphrl.runtime.tuning import PerformanceTuner
from graphrl.store.folder import RunFolder
from graphrl.store.logs import read_rows
from graphrl.training.progress import print_line
from graphrl.training.signals import StopSignals

POLL_SECONDS, PRINT_SECONDS = 0.2, 30
QUEUED_CPUS = 256  # Runs that wait in Ray's queue make an autoscaler grow.

Poll = Callable[[], int | None]  # Returns a job's exit status, or None while it runs.


@dataclass(frozen=True)
class JobOptions:
    jobs: int | None = None  # How many run at once. The default is as many as there are cores for.
    stop_at: int | None = None
    address: str | None = None
    quiet: bool = False  # Print only failures.


def run_all(root: Path, folders: Sequence[Path], options: JobOptions) -> Iterator[tuple[Path, bool]]:
    """Run the unfinished jobs in `folders`, which lie below `root`. Yield each as it ends, and whether it failed.

    After a signal, the runs save before this exits.
    """
    waiting = [folder for folder in folders if not Job.read(folder).done]
    running: dict[Path, Poll] = {}
    done, total, printed_at = len(folders) - len(waiting), len(folders), time.monotonic()
    if not options.quiet:
        print_line(f"Runs in {root}: {done} of {total} done. After a stop, the same command continues them.")
    with contextlib.ExitStack() as stack:
        runs: _LocalRuns | _ClusterRuns
        if (address := options.address or cluster.job_address()) and waiting:
            ray_job.allow_time_to_save()
            stack.enter_context(cluster.connected(address, 0))
            runs = _ClusterRuns(options.stop_at)
        else:
            runs = _LocalRuns(options.stop_at)
        stack.callback(runs.close)
        sizes = {folder: 1 if options.jobs else _cores_needed(folder) for folder in waiting}
        signals = stack.enter_context(StopSignals())
        while (waiting or running) and not signals.received:
            limit = options.jobs or runs.cpu_limit()
            while waiting and (not running or sum(sizes[folder] for folder in (*running, waiting[0])) <= limit):
                folder = waiting.pop(0)
                set_failed(folder, failed=False)
                running[folder] = runs.start(folder)
            ended = {folder: status for folder, poll in running.items() if (status := poll()) is not None}
            for folder, status in ended.items():
                del running[folder]
                done += 1
                set_failed(folder, failed=bool(status))
                if status or not options.quiet:
                    print_line(f"[{done}/{total}] {folder.relative_to(root)} {_describe_exit(folder, status)}")
                yield folder, bool(status)
            if not options.quiet and time.monotonic() - printed_at >= PRINT_SECONDS:
                printed_at = time.monotonic()
                _print_steps(root, running)
            if not ended:
                time.sleep(POLL_SECONDS)
    signals.exit_if_signalled()


def _cores_needed(folder: Path) -> int:
    return 1 + int(Job.read(folder).settings.get("workers", 0))


def _wants_gpu(folder: Path) -> bool:
    settings = registry.stored_settings(RunFolder(folder).read_config())
    specs = RunFolder(folder).manifest().get("specs")
    if not specs:  # Without its spaces, the size of the run's networks is unknown.
        return settings.device != "cpu"
    specs = (Specs if "action" in specs else ObsSpecs).from_plain(specs)
    return PerformanceTuner(registry.instance(settings, specs)).wants_gpu


class _LocalRuns:
    """The processes of jobs on this machine."""

    def __init__(self, stop_at: int | None) -> None:
        self._stop_at, self._gpus = stop_at, gpus.visible()
        self._processes: dict[subprocess.Popen[bytes], str | None] = {}  # With the GPU that each was assigned.

    def cpu_limit(self) -> float:
        return cores()

    def start(self, folder: Path) -> Poll:
        """Start a job. If it wants a GPU and names none, it sees only the GPU that has the fewest runs."""
        self._processes = {process: gpu for process, gpu in self._processes.items() if process.poll() is None}
        gpu = None
        if self._gpus and _wants_gpu(folder) and ":" not in RunFolder(folder).read_config().values["device"]:
            gpu = min(self._gpus, key=list(self._processes.values()).count)
        process = _start_process(folder, self._stop_at, gpu)
        self._processes[process] = gpu
        return process.poll

    def close(self) -> None:
        """Ask the remaining processes to save and exit, and wait for them."""
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            process.wait()


def _start_process(folder: Path, stop_at: int | None, visible_gpus: str | None) -> subprocess.Popen[bytes]:
    root = str(Path(__file__).resolve().parents[2])  # graphrl may be run from a clone, without being installed.
    env = {"OMP_NUM_THREADS": "1", **os.environ}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [root, env.get("PYTHONPATH")]))
    if visible_gpus is not None:
        env["CUDA_VISIBLE_DEVICES"] = visible_gpus
    command = [sys.executable, "-m", "graphrl.experiments.run_job", str(folder), *([str(stop_at)] if stop_at else [])]
    with (folder / ERROR_FILE).open("wb") as errors:
        # In a session of its own, the process does not get a terminal's Ctrl-C on top of the signal from `close`.
        return subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors, start_new_session=True
        )


class _ClusterRuns:
    """The jobs on a Ray cluster."""

    def __init__(self, stop_at: int | None) -> None:
        self._stop_at, self._remote = stop_at, RemoteRuns(ERROR_FILE)
        # Asking an autoscaler takes seconds, so jobs of one size share the answer.
        self._resources = functools.cache(lambda cpus, cards: placement.for_run({"CPU": cpus, "GPU": cards}))

    def cpu_limit(self) -> float:
        return placement.total_cpus() + QUEUED_CPUS

    def start(self, folder: Path) -> Poll:
        needs = self._resources(_cores_needed(folder), int(_wants_gpu(folder)))
        start = functools.partial(_start_in_actor, stop_at=self._stop_at, has_gpu=bool(needs["GPU"]))
        return self._remote.start(folder, needs, start)

    def close(self) -> None:
        self._remote.close()


def _start_in_actor(folder: Path, *, stop_at: int | None, has_gpu: bool) -> subprocess.Popen[bytes]:
    # The run's workers then get a private Ray, on the CPUs that this actor has been granted.
    os.environ.pop(cluster.RAY_JOB_VARIABLE, None)
    # Ray shows an actor only the GPU that it asked for, but hides none from an actor that asked for none.
    return _start_process(folder, stop_at, None if has_gpu else "")


def _describe_exit(folder: Path, status: int) -> str:
    if not status:
        return "has ended."
    if status < 0:
        cause = f"It was ended by {signal.Signals(-status).name}."
    else:
        lines = (folder / ERROR_FILE).read_text(errors="replace").strip().splitlines()
        cause = lines[-1] if lines else f"It ended with status {status}."
    return f"failed. {cause} See {folder / ERROR_FILE}"


def _print_steps(root: Path, folders: Iterable[Path]) -> None:
    for folder in folders:
        if rows := read_rows(folder / "progress.csv"):
            print_line(f"  {folder.relative_to(root)}: step {int(rows[-1]['step']):,}")
