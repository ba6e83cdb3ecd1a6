"""Print the memory of an Ape-X run over time: the learner's, the workers' and Ray's. Linux only.

    python benchmarks/memory.py [MINUTES]

The replay buffer holds 5,000 stacked frames and is full within the first minute.
"""

import importlib
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import psutil

import graphrl
from graphrl.extend import Callback

ENV = f"{Path(__file__).resolve().parent / 'slow_env.py'}:SlowEnv"
SETTINGS: dict[str, Any] = {
    "env_kwargs": {"env_id": "graphrl/Catch-v0", "seconds": 0.01}, "frame_stack": 2, "hidden_sizes": [], "workers": 2,
    "buffer_size": 5000, "batch_size": 16, "train_freq": 50, "n_step": 3, "total_timesteps": 10**9, "log_freq": 200,
    "eval_freq": 50_000, "eval_episodes": 2, "checkpoint_minutes": 3,
}  # fmt: skip


def megabytes(processes: Iterable[psutil.Process]) -> float:
    """Return the processes' anonymous memory, which excludes mapped files and Ray's object store."""
    text = "".join(Path(f"/proc/{process.pid}/smaps_rollup").read_text() for process in processes)
    return sum(map(int, re.findall(r"Anonymous:\s+(\d+)", text))) / 1024


class MemoryLogger(Callback):
    def __init__(self, minutes: float) -> None:
        self.marks, self.start = [minutes * tenth / 10 for tenth in range(1, 11)], time.monotonic()

    def on_log(self, row: Mapping[str, float | None]) -> bool:
        if self.marks and time.monotonic() - self.start >= 60 * self.marks[0]:
            learner = psutil.Process()
            others = [child for child in learner.children(recursive=True) if child.status() != "zombie"]
            workers = [child for child in others if "ray::WorkerActor" in "".join(child.cmdline())]
            sizes = [megabytes(group) for group in ([learner], workers, set(others) - set(workers))]
            address = importlib.import_module("ray").get_runtime_context().gcs_address
            store = importlib.import_module("ray._private.internal_api").memory_summary(address, stats_only=True)
            sizes.append(int(re.findall(r"Plasma memory usage (\d+) MiB", store)[0]))
            cells = " | ".join(f"{size:.0f}" for size in sizes)
            print(f"| {self.marks.pop(0):g} | {row['step']:,} | {cells} |", flush=True)
        return not self.marks


if __name__ == "__main__":
    print("| minute | steps | learner MB | workers MB | Ray's daemons MB | object store MB |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as out:
        logger = MemoryLogger(float(sys.argv[1]) if len(sys.argv) > 1 else 20)
        graphrl.train("dqn", ENV, out=out, quiet=True, callbacks=[logger], **SETTINGS)
