"""Break runs at random moments, start each again with the same command, and compare the end with an unbroken run's.

    python benchmarks/faults.py single ppo tree apex --faults 34 --seed 0 [--disk FOLDER]

The seed decides the faults and the steps at which they come. `--disk` names a small file system that the runs are put
on and that may be filled up. Without it, no disk is filled.
"""

import argparse
import collections
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import psutil

from graphrl.store import archive
from graphrl.store.folder import RunFolder
from graphrl.store.logs import read_rows

RUN = [sys.executable, str(Path(__file__).resolve().parents[1] / "run.py")]
COMMON = "hidden_sizes=[32] log_freq=200 eval_freq=1000 eval_episodes=2 checkpoint_freq=2000 learner_path=plain"
RUNS = {  # The settings of each kind of run, and its steps per fault.
    "single": ("algo=dqn env=CartPole-v1 env_processes=1 train_freq=4 gradient_steps=1 batch_size=32", 1500),
    "ppo": ("algo=ppo env=Pendulum-v1 workers=2 num_envs=1 rollout_steps=128 batch_size=128 normalize_obs=true", 1000),
    "tree": ("algo=ppo env=Pendulum-v1 workers=9 num_envs=1 rollout_steps=32 batch_size=72 normalize_obs=true", 2000),
    "apex": ("algo=td3 env=Pendulum-v1 workers=2 train_freq=4 batch_size=32 prioritized=true n_step=3", 1500),
}
SIGNALS = [
    f"{name} to {victim}" for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1") for victim in ("the driver", "all")
]
KILLS = ["SIGKILL to the driver", "SIGKILL to all", "SIGKILL at the start", "SIGTERM at the start"]
COMMAND_LINES = {  # What identifies each kind of process in its command line.
    "a worker": "ray::WorkerActor", "an inner node": "ray::WorkerActor", "the raylet": "/raylet",
    "the GCS": "/gcs_server", "an environment": "serve(",
}  # fmt: skip
LOGS = ("progress", "episodes", "eval")


class Job:
    """A training command that can be started again and again, and all the processes that it has started."""

    def __init__(self, settings: str, folder: Path, temporary: Path, *flags: str) -> None:
        self.folder, self._temporary = folder, temporary
        self._command = [*RUN, "--resume", f"--out={folder}", *flags, *(f"--set={one}" for one in settings.split())]
        self._seen: set[psutil.Process] = set()
        self.driver: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        """Start the command unless it is running, and return its main process."""
        if not self.driver:
            self._errors = tempfile.TemporaryFile()  # noqa: SIM115
            env = os.environ | {"TMPDIR": str(self._temporary)}
            self.driver = subprocess.Popen(
                self._command, env=env, stdout=subprocess.DEVNULL, stderr=self._errors, start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # In case this runs under nohup.
            )  # fmt: skip
            self._began = time.time()
        return self.driver

    def processes(self) -> list[psutil.Process]:
        """Return the running processes, with the main process last."""
        driver = psutil.Process(self.start().pid)
        self._seen |= set(processes := [*driver.children(recursive=True), driver])
        return processes

    def step(self) -> int:
        """Return the last logged step, or 0 if the current process has not logged yet."""
        with contextlib.suppress(OSError, ValueError, IndexError):
            summary = self.folder / "summary.json"
            if summary.stat().st_mtime > self._began:
                return int(read_rows(self.folder / "progress.csv")[-1]["step"])
        return 0

    def reach(self, step: int) -> int:
        driver = self.start()
        wait_for(lambda: self.step() >= step or driver.poll() is not None, f"step {step}")
        require(driver.poll() is None, f"it ended before step {step}: {self._stderr()}")
        return self.step()

    def end(self, *statuses: int) -> str:
        """Wait until all processes have ended, check the exit status, and return the standard error."""
        status, self.driver = self.start().wait(300), None
        errors = self._stderr()
        self._errors.close()
        require(status in statuses, f"it ended with {status}: {errors}")
        require("Traceback" not in errors, errors)
        _, alive = psutil.wait_procs(list(filter(is_alive, self._seen)), timeout=10)
        require(not any(map(is_alive, alive)), f"it left {alive}")
        return errors

    def leftovers(self) -> list[Path]:
        return list(self._temporary.iterdir())

    def kill(self) -> None:
        for process in self.processes() if self.driver and self.driver.poll() is None else ():
            send(process, signal.SIGKILL)

    def _stderr(self) -> str:
        return os.pread(self._errors.fileno(), 10_000, 0).decode(errors="replace")


def require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def wait_for(condition: Callable[[], object], what: str, seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        require(time.monotonic() < deadline, f"timed out waiting for {what}")
        time.sleep(0.02)


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def send(process: psutil.Process, number: int) -> None:
    with contextlib.suppress(psutil.Error):
        process.send_signal(number)


def find_processes(processes: Sequence[psutil.Process], mark: str) -> list[psutil.Process]:
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error, IndexError):
            if mark in (process.cmdline()[2] if mark == "serve(" else process.cmdline()[0]):
                found.append(process)
    return found


def inner_node(workers: Sequence[psutil.Process]) -> psutil.Process:
    """Return the worker that has the most connections to other workers, and so has children in the tree."""
    ends = {worker: [(one.laddr, one.raddr) for one in worker.net_connections("tcp")] for worker in workers}
    local = {here for own in ends.values() for here, _ in own}
    neighbours = {worker: sum(there in local for _, there in own) for worker, own in ends.items()}
    require(max(neighbours.values()) > 1, "no worker has children")
    return max(workers, key=neighbours.__getitem__)


def inject(job: Job, fault: str, step: int, rng: random.Random) -> None:
    name, _, victim = fault.partition(" to ")
    if fault.endswith("at the start"):
        if job.driver:
            job.driver.terminate()
            job.end(128 + signal.SIGTERM)
        job.start()
        time.sleep(rng.uniform(0.5, 8))
        send(job.processes()[-1], number := signal.Signals[fault.split()[0]])
        job.end(-number, 128 + number)
        wait_for(lambda: not job.leftovers(), "the temporary folders to go", 30)
        return
    reached = job.reach(step)
    time.sleep(rng.uniform(0, 0.1))
    processes = job.processes()
    if fault in SIGNALS + KILLS:
        for process in rng.sample(processes, len(processes)) if victim == "all" else processes[-1:]:
            send(process, number := signal.Signals[name])
        job.end(-number if name == "SIGKILL" else 128 + number)
        if name == "SIGKILL":
            for left in job.leftovers() if victim == "all" else ():  # No process survived to remove it.
                shutil.rmtree(left)
            return
    elif victim in ("a worker", "an environment", "an inner node"):
        found = find_processes(processes, COMMAND_LINES[victim])
        send(inner_node(found) if victim == "an inner node" else rng.choice(found), signal.SIGKILL)
        job.reach(max(reached, job.step()) + 600)  # The run must recover without a restart.
        return
    elif victim:
        send(find_processes(processes, COMMAND_LINES[victim])[0], signal.SIGKILL)
        errors = job.end(1)
        require(errors.count("error:") == 1 and "has ended" in errors, errors)
    elif fault == "a full disk":
        with contextlib.suppress(OSError), (job.folder.parent / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 16))
        errors = job.end(1)
        (job.folder.parent / "filler").unlink()
        require(errors.count("error:") == 1, errors)
        return
    else:  # "logs saved again": a spreadsheet program rewrites the CSV files of the stopped run.
        send(processes[-1], signal.SIGTERM)
        job.end(128 + signal.SIGTERM)
        for path in job.folder.glob("*.csv"):
            text = path.read_text().replace("\n", "\r\n")
            path.write_bytes((text.rstrip() if rng.random() < 0.5 else text).encode("utf-8-sig"))
    saved = RunFolder(job.folder).checkpoints.newest(["steps"])
    require(saved and saved["steps"] >= reached, f"step {reached} was not saved")
    require(RunFolder(job.folder).summary()["status"] != "running", "its status is still running")
    require(not job.leftovers(), f"it left {job.leftovers()}")


def differences(folder: Path, unbroken: Path) -> list[str]:
    def rows(run: Path, log: str) -> list[dict[str, str]]:
        timed = ("wall_time", "steps_per_second", "time_")
        return [{k: v for k, v in row.items() if not k.startswith(timed)} for row in read_rows(run / f"{log}.csv")]

    found = [f"{log}.csv" for log in LOGS if rows(folder, log) != rows(unbroken, log)]
    hashes = rows(folder, "hashes")  # A stop adds a row.
    if any(row not in hashes for row in rows(unbroken, "hashes")):
        found.append("hashes.csv")
    ours, theirs = (RunFolder(run).summary() for run in (folder, unbroken))
    found += [key for key in ("weights_sha256", "exact", "status") if ours[key] != theirs[key]]
    ours, theirs = (archive.read(RunFolder(run).checkpoints.best) for run in (folder, unbroken))
    same = all(np.array_equal(ours["model"][name], value) for name, value in theirs["model"].items())
    if not same or ours["steps"] != theirs["steps"]:
        found.append("best.npz")
    return found


def campaign(run: str, faults: Sequence[str], rng: random.Random, disk: Path | None = None) -> list[str]:
    """Inject the faults, and return what differs from an uninterrupted run. Raise if a fault is mishandled."""
    settings, spacing = RUNS[run]
    settings = f"{COMMON} {settings} total_timesteps={spacing * (len(faults) + 3)}"
    steps = sorted(rng.randrange(400, spacing * len(faults)) for _ in faults)
    with tempfile.TemporaryDirectory(dir=disk) as folder, tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        job = Job(settings, Path(folder, "broken"), Path(temporary))
        try:
            for fault, step in zip(faults, steps, strict=True):
                print(f"{run}: {fault}, from step {step:,}", file=sys.stderr, flush=True)
                inject(job, fault, step, rng)
            job.reach(steps[-1])
            job.processes()
            job.end(0)
        finally:
            job.kill()
        require(not job.leftovers(), f"it left {job.leftovers()}")
        in_process = " worker_backend=in_process" if "workers" in settings else ""
        Job(settings + in_process, Path(folder, "unbroken"), Path(temporary)).end(0)
        return differences(job.folder, Path(folder, "unbroken"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", choices=list(RUNS))
    parser.add_argument("--faults", type=int, default=34, help="for each run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--disk", type=Path)
    args = parser.parse_args()
    for run in args.runs:
        victims = ["an environment"] * 3 if run == "single" else ["a worker", "a worker", "the raylet", "the GCS"]
        kinds = [*SIGNALS, *KILLS, *(f"SIGKILL to {victim}" for victim in victims), "logs saved again"]
        if args.disk:
            kinds.append("a full disk")
        if run == "tree":  # Its 9 workers start slowly, so it gets only the faults that it survives without a restart.
            kinds = ["SIGKILL to an inner node", "SIGKILL to a worker"]
        rng = random.Random(f"{run} {args.seed}")
        faults = [kind for _ in range(0, args.faults, len(kinds)) for kind in rng.sample(kinds, len(kinds))]
        faults = faults[: args.faults]
        found = campaign(run, faults, rng, args.disk)
        require(not found, f"{run} differs from the unbroken run in {', '.join(found)}")
        print(json.dumps({"run": run, "seed": args.seed, "survived": collections.Counter(faults)}), flush=True)


if __name__ == "__main__":
    main()
