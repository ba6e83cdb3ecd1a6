"""graphrl against itself: the replay's size, the run's length, bfloat16 and the shortcuts. Run it on an idle machine.

python benchmarks/variants.py
"""

import contextlib
import tempfile
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import psutil
from loops import rate, spread, started
from workloads import WORKLOADS

import graphrl
from graphrl.extend import Callback


def take_turns(variants: dict[str, tuple[str, dict[str, Any]]]) -> None:
    """Each variant is a workload with some changes. Its replay is filled with copies of its first items."""
    with contextlib.ExitStack() as stack:
        loops = {}
        for name, (workload, changes) in variants.items():
            work = WORKLOADS[workload]
            loop = loops[name] = stack.enter_context(started(algo=work.algo, env=work.env, **work.settings | changes))
            rate(loop, 0.5)
            items = {key: np.array(rows) for key, rows in loop.replay.get_state()["columns"].items()}
            while len(loop.replay) < loop.replay.capacity:
                loop.replay.add(items)
        rounds = [{name: rate(loop, 0.7) for name, loop in loops.items()} for _ in range(7)]
    for name in variants:
        print(f"| {name} | {spread([rates[name] for rates in rounds])} |", flush=True)


def shortcuts() -> None:
    """The loops' second forms beside their plain ones."""
    for workload in ("ppo-1env", "dqn-step"):
        work = WORKLOADS[workload]
        with contextlib.ExitStack() as stack:
            fast, plain = (stack.enter_context(started(algo=work.algo, env=work.env, **work.settings)) for _ in "ab")
            plain.horizon, plain.collector.envs.can_run = 0, False
            rounds = [[timed(loop, work.steps) for loop in (fast, plain)] for _ in range(10)][1:]
        print(f"| {workload} | {' | '.join(spread(list(rates)) for rates in zip(*rounds, strict=True))} |", flush=True)


def timed(loop: Any, steps: int) -> float:
    start, last = time.perf_counter(), loop.steps + steps
    while loop.steps < last:
        loop.advance()
    return steps / (time.perf_counter() - start)


def long_run() -> None:
    """One whole run, whose small replay is full before the first mark."""
    marks = {}

    class Marks(Callback):
        def on_log(self, row: Mapping[str, float | None]) -> None:
            marks[row["step"]] = time.perf_counter(), psutil.Process().memory_info().rss / 2**20

    work = WORKLOADS["dqn-step"]
    settings: dict[str, Any] = work.settings | {"buffer_size": 2000, "eval_freq": 0, "total_timesteps": 105_000}
    with tempfile.TemporaryDirectory() as out:
        graphrl.train(work.algo, "CartPole-v1", out=out, quiet=True, callbacks=[Marks()], **settings)
    print("\n| steps after the first 5,000 | seconds | MB |\n| --- | --- | --- |")
    for steps in (10_000, 100_000):
        print(f"| {steps:,} | {marks[5000 + steps][0] - marks[5000][0]:.2f} | {marks[5000 + steps][1]:.0f} |")


if __name__ == "__main__":
    print("| workload | with its shortcut | without |\n| --- | --- | --- |")
    shortcuts()
    long_run()
    print("\n| variant | steps/s |\n| --- | --- |")
    for prioritized in (False, True):
        kind = "prioritized" if prioritized else "uniform"
        sizes = {f"dqn-step, {size:,} items, {kind}": size for size in (100_000, 1_000_000)}
        take_turns({name: ("dqn-step", {"buffer_size": n, "prioritized": prioritized}) for name, n in sizes.items()})
    take_turns({f"sac-step, {kind}": ("sac-step", {"precision": kind}) for kind in ("float32", "bfloat16")})
