"""The cost formula of gradient averaging in docs/distributed.md, and the measurements that it is checked against."""

import math
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from timing import training_loop

from graphrl.distributed import tree

CORES, ROLLOUT_STEPS, EPOCHS, SHARD = 2, 256, 10, 32
TASK: dict[str, Any] = {
    "algo": "ppo", "env": f"{Path(__file__).resolve().with_name('slow_env.py')}:SlowEnv",
    "env_kwargs": {"env_id": "CartPole-v1"}, "num_envs": 1, "env_processes": 0, "initializer": "fan_in",
}  # fmt: skip


class Costs(NamedTuple):
    """Milliseconds and kilobytes for one update, or for the rest of an iteration, which is mostly collecting."""

    update: float
    update_cpu: float  # The learner's own, like the next three.
    update_kb: float
    apply: float
    rest_cpu: float
    rest_kb: float
    rest: float
    workers_cpu: float  # Of all workers together, in the rest.


def measure(workers: int, width: int = 64, rollout_steps: int = ROLLOUT_STEPS, epochs: int = EPOCHS) -> Costs:
    """Return the medians over five iterations, after one for the warm-up."""
    sizes = {"batch_size": SHARD * workers, "rollout_steps": rollout_steps, "n_epochs": epochs}
    updates, rows = epochs * rollout_steps // SHARD, []
    with training_loop(workers=workers, hidden_sizes=[width, width], **TASK, **sizes) as loop:
        processes = [child for child in psutil.Process().children(True) if "WorkerActor" in "".join(child.cmdline())]
        train_pass, apply = loop._train_pass, loop.learner.apply

        def counters() -> np.ndarray:
            moved = sum(actor.connection.bytes_moved for actor in loop.pool._actors.values())
            return np.array([1000 * time.perf_counter(), 1000 * time.thread_time(), moved / 1000])

        def workers_cpu() -> float:
            return 1000 * sum(sum(process.cpu_times()[:2]) for process in processes)

        def timed_pass(*args: Any) -> Any:
            collected.append(collected[0] if collected else workers_cpu())
            before, result = counters(), train_pass(*args)
            in_updates[:3] += counters() - before
            return result

        def timed_apply(*args: Any) -> Any:
            before, result = time.thread_time(), apply(*args)
            in_updates[3] += 1000 * (time.thread_time() - before)
            return result

        loop._train_pass, loop.learner.apply = timed_pass, timed_apply
        for _ in range(6):
            collected: list[float] = []
            in_updates, cpu_before, before = np.zeros(4), workers_cpu(), counters()
            loop.advance()
            wall, cpu, kb = counters() - before - in_updates[:3]
            rows.append([*in_updates / updates, cpu, kb, wall, collected[0] - cpu_before])
    return Costs(*np.median(rows[1:], axis=0))


class Formula(NamedTuple):
    """The constants, in milliseconds."""

    t_step: float
    t_step_cpu: float
    t_gradient: float
    t_apply: float
    t_link: float
    t_rollout: float

    @classmethod
    def fit(cls, costs: dict[int, Costs]) -> "Formula":
        """Fit `t_gradient` to the teams that outnumber the cores, and read the rest off teams of one and of four."""
        four, teams = costs[4], np.array([workers for workers in costs if workers > CORES])
        t_link = (four.update_cpu - four.apply) / 4
        per_worker = teams @ [costs[workers].update - four.apply for workers in teams] / (teams @ teams)
        steps = costs[1].rest / ROLLOUT_STEPS, four.workers_cpu / 4 / ROLLOUT_STEPS
        return cls(*steps, CORES * per_worker - 2 * t_link, four.apply, t_link, four.rest_cpu / 4)

    def update(self, workers: int, cores: int) -> float:
        depth = next(d for d in range(1, 9) if sum(tree.FAN_OUT**level for level in range(1, d + 1)) >= workers)
        chain = self.t_gradient + depth * (min(workers, tree.FAN_OUT) + 1) * self.t_link
        return self.t_apply + max(chain, workers * (self.t_gradient + 2 * self.t_link) / cores)

    def steps_per_second(self, workers: int, cores: int, rollout_steps: int, batch_size: int) -> float:
        collecting = rollout_steps * max(self.t_step, workers * self.t_step_cpu / cores) + workers * self.t_rollout
        updates = EPOCHS * math.ceil(workers * rollout_steps / batch_size)
        return 1000 * workers * rollout_steps / (collecting + updates * self.update(workers, cores))


def compare_with_formula() -> None:
    costs = {workers: measure(workers) for workers in (1, 4, 8, 16, 32)}
    formula, updates = Formula.fit(costs), EPOCHS * ROLLOUT_STEPS // SHARD
    print(", ".join(f"{name} = {value:.3f} ms" for name, value in formula._asdict().items()), end="\n\n")
    print("| workers | learner's CPU, ms | learner's kB | ms per update | formula | steps/s | formula | rest: ms, kB |")
    print("| --- " * 8 + "|")
    for workers, c in costs.items():
        speed = 1000 * workers * ROLLOUT_STEPS / (c.rest + updates * c.update)
        predicted = formula.steps_per_second(workers, CORES, ROLLOUT_STEPS, SHARD * workers)
        print(
            f"| {workers} | {c.update_cpu:.2f} | {c.update_kb:.0f} | {c.update:.2f} "
            f"| {formula.update(workers, CORES):.2f} | {speed:,.0f} | {predicted:,.0f} "
            f"| {c.rest_cpu:.1f}, {c.rest_kb:.0f} |"
        )
    print("\n| workers, with a core each | ms per update | speed-up at batch 512 | at 32 samples per worker |")
    print("| --- " * 4 + "|")
    for workers in (64, 256, 1024):
        speeds = [formula.steps_per_second(n, n, 1024, size or SHARD * n) for size in (512, 0) for n in (workers, 1)]
        gains = f"{speeds[0] / speeds[1]:,.0f} | {speeds[2] / speeds[3]:,.0f}"
        print(f"| {workers:,} | {formula.update(workers, workers):.2f} | {gains} |", flush=True)


def large_network() -> None:
    print("| workers, with a million weights | ms per update | learner's CPU, ms |\n| --- | --- | --- |")
    for workers in (2, 8):
        costs = measure(workers, width=704, rollout_steps=SHARD)
        print(f"| {workers} | {costs.update:.1f} | {costs.update_cpu:.1f} |", flush=True)
