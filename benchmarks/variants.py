"""Measure how graphrl's speed depends on its fast paths, the replay buffer's size and the precision.

python benchmarks/variants.py    # on an idle machine
"""

import contextlib
from typing import Any

import numpy as np
from timing import steps_per_second, summary, training_loop
from workloads import WORKLOADS


def workload_loop(workload: str, **changes: Any) -> contextlib.AbstractContextManager[Any]:
    work = WORKLOADS[workload]
    return training_loop(algo=work.algo, env=work.env, **work.settings | changes)


def compare_fast_path(workload: str) -> None:
    with workload_loop(workload) as fast, workload_loop(workload) as plain:
        plain.next_event_step, plain.collector.envs.can_run = 0, False  # These turn both fast paths off.
        steps = WORKLOADS[workload].steps
        rounds = [[steps_per_second(loop, steps=steps) for loop in (fast, plain)] for _ in range(10)]
    with_it, without_it = zip(*rounds[1:], strict=True)  # The first round is the warm-up.
    print(f"{workload}: {summary(with_it)} with its fast path, {summary(without_it)} without", flush=True)


def compare_settings(workload: str, *variants: dict[str, Any]) -> None:
    """Time the variants alternately. Their replay buffers are first filled with copies of their first transitions."""
    with contextlib.ExitStack() as stack:
        loops = [stack.enter_context(workload_loop(workload, **changes)) for changes in variants]
        for loop in loops:
            steps_per_second(loop, seconds=0.5)
            items = {key: np.array(rows) for key, rows in loop.replay.get_state()["columns"].items()}
            while len(loop.replay) < loop.replay.capacity:
                loop.replay.add(items)
        rounds = [[steps_per_second(loop, seconds=0.7) for loop in loops] for _ in range(7)]
    for changes, rates in zip(variants, zip(*rounds, strict=True), strict=True):
        print(f"{workload} with {changes}: {summary(rates)}", flush=True)


if __name__ == "__main__":
    print("Steps per second: the median, and the range")
    compare_fast_path("ppo-1env")
    compare_fast_path("dqn-step")
    for prioritized in (False, True):
        compare_settings("dqn-step", *({"buffer_size": size, "prioritized": prioritized} for size in (10**5, 10**6)))
    compare_settings("sac-step", {"precision": "float32"}, {"precision": "bfloat16"})
