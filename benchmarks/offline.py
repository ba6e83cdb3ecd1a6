"""Train CQL on five episodes of a CartPole expert, with and without its penalty.

python benchmarks/offline.py [SEED...]
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import graphrl


def measure(seed: int, folder: Path) -> None:
    dataset = folder / "steps.npz"
    options: dict[str, Any] = {"env": "CartPole-v1", "seed": seed, "eval_freq": 0, "quiet": True}
    runs = [graphrl.train("ppo", out=folder / "expert", **options)]
    graphrl.collect(runs[0], dataset, episodes=5)
    for alpha in (1, 0):
        runs.append(graphrl.train("cql", dataset=dataset, cql_alpha=alpha, out=folder / f"alpha-{alpha}", **options))
    print(f"| {seed} | {' | '.join(f'{graphrl.evaluate(run).mean:.1f}' for run in runs)} |", flush=True)


if __name__ == "__main__":
    print("| seed | expert | cql | cql_alpha 0 |\n| --- | --- | --- | --- |")
    for seed in list(map(int, sys.argv[1:])) or range(3):
        with tempfile.TemporaryDirectory() as scratch:
            measure(seed, Path(scratch))
