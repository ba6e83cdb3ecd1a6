"""Measure how Ray workers change the training speed. Run it on an idle machine.

python benchmarks/workers.py [PART...]
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tree_costs
from timing import steps_per_second, summary, training_loop

from graphrl.distributed import cluster

HERE = Path(__file__).resolve().parent
SLOW_ENV: dict[str, Any] = {"env": f"{HERE / 'slow_env.py'}:SlowEnv", "env_kwargs": {"env_id": "CartPole-v1"}}
LIGHT_DQN: dict[str, Any] = {  # Its learner is too light to be the bottleneck.
    "algo": "dqn", "num_envs": 1, "hidden_sizes": [64, 64], "train_freq": 25, "learning_starts": 0,
    "prioritized": True, "exploration_ladder": False,
}  # fmt: skip
_LONG = {"rollout_steps": 1024, "n_epochs": 10, "num_envs": 1}
PPO_TASKS: dict[str, dict[str, Any]] = {
    "HalfCheetah, batch 512": _LONG | {"env": "HalfCheetah-v5", "batch_size": 512},
    "BipedalWalker, batch 512": _LONG | {"env": "BipedalWalker-v3", "batch_size": 512},
    "HalfCheetah, batch 64": _LONG | {"env": "HalfCheetah-v5", "batch_size": 64},
    "HalfCheetah, batch 64, `rollouts`": _LONG | {"env": "HalfCheetah-v5", "batch_size": 64, "worker_mode": "rollouts"},
    "HalfCheetah, its preset": {"env": "HalfCheetah-v5"},
    "CartPole, its preset": {"env": "CartPole-v1"},
}


def steady_rates(loop: Any, seconds: float) -> list[float]:
    """Return three measurements of the steps per second, after a warm-up of the same length."""
    return [steps_per_second(loop, seconds=seconds) for _ in range(4)][1:]


def scaling(counts: tuple[int, ...], **settings: Any) -> None:
    print("| workers | steps/s |\n| --- | --- |")
    for workers in counts:
        with training_loop(workers=workers, **SLOW_ENV, **settings) as loop:
            print(f"| {workers} | {summary(steady_rates(loop, 2))} |", flush=True)


def gains() -> None:
    """Time PPO with and without two workers, alternately, with the same hyperparameters and number of environments."""
    print("| task | no workers | 2 workers | ratio |\n| --- | --- | --- | --- |")
    for name, task in PPO_TASKS.items():
        with training_loop(algo="ppo", workers=2, **task) as distributed:
            s = distributed.settings
            same = {key: s.plain()[key] for key in ("rollout_steps", "batch_size", "n_epochs", "learning_rate")}
            with training_loop(algo="ppo", env=s.env, num_envs=s.all_envs, **same) as local:
                steps = max(8192, s.all_envs * s.rollout_steps)
                rounds = [[steps_per_second(loop, steps=steps) for loop in (local, distributed)] for _ in range(8)]
        without, with_two = zip(*rounds[1:], strict=True)  # The first round is the warm-up.
        ratio = statistics.median(with_two) / statistics.median(without)
        print(f"| {name} | {summary(without)} | {summary(with_two)} | {ratio:.2f} |", flush=True)


def slow_worker() -> None:
    """Slow one of 8 free-running workers down tenfold. Ideally, the speed falls to that of 7.1 workers."""
    with tempfile.TemporaryDirectory() as scratch:
        trigger = Path(scratch, "slow-down")
        settings = SLOW_ENV | LIGHT_DQN | {"env_kwargs": SLOW_ENV["env_kwargs"] | {"trigger": str(trigger)}}
        with training_loop(workers=8, worker_mode="free_running", **settings) as loop:
            print(f"8 equal workers: {summary(steady_rates(loop, 4))} steps/s", flush=True)
            trigger.touch()
            print(f"one of them 10 times slower: {summary(steady_rates(loop, 4))} steps/s", flush=True)
        if trigger.exists():
            sys.exit("No worker was slowed down.")


PARTS: dict[str, Callable[[], None]] = {
    "ppo-gains": gains,
    "tree": tree_costs.compare_with_formula,
    "tree-large": tree_costs.large_network,
    "apex-scaling": lambda: scaling((1, 8), **LIGHT_DQN),
    "apex-slow-worker": slow_worker,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of: {' '.join(PARTS)} (default: all)")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    with cluster.connected(None, 32):
        for part in parts:
            print(f"\n{part}\n")
            PARTS[part]()


if __name__ == "__main__":
    main()
