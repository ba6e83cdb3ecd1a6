"""Prioritized replay at a million items, beside cpprb.

python benchmarks/replay.py [PEERS_FOLDER]
"""

import importlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from peers import python_for

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

SIZE, BATCH = 1_000_000, 256
SHAPES = {"obs": (17,), "action": (6,), "reward": (), "discount": (), "next_obs": (17,)}


def block(count: int) -> dict[str, np.ndarray]:
    return {name: np.ones((count, *shape), np.float32) for name, shape in SHAPES.items()}


def operations() -> dict[str, dict[str, Callable[[], Any]]]:
    from graphrl.core.specs import Column
    from graphrl.data.replay import PrioritizedReplay

    rng = np.random.default_rng(0)
    ours = PrioritizedReplay(
        {name: Column(shape) for name, shape in SHAPES.items()}, SIZE, rng, alpha=0.6, epsilon=1e-6
    )
    layout = {name: {"shape": shape or 1} for name, shape in SHAPES.items()}
    theirs = importlib.import_module("cpprb").PrioritizedReplayBuffer(SIZE, layout, alpha=0.6)
    for _ in range(100):
        errors = rng.random(SIZE // 100)
        ours.add(block(len(errors)), errors)
        theirs.add(**block(len(errors)), priorities=errors)
    one, many, errors = block(1), block(BATCH), rng.random(BATCH)

    def slots() -> np.ndarray:
        return rng.integers(SIZE, size=BATCH)

    return {
        "add 1": {"graphrl": lambda: ours.add(one), "cpprb": lambda: theirs.add(**one)},
        "add 256": {"graphrl": lambda: ours.add(many), "cpprb": lambda: theirs.add(**many)},
        "sample 256": {"graphrl": lambda: ours.sample(1, BATCH, 0.4), "cpprb": lambda: theirs.sample(BATCH, 0.4)},
        "update 256": {
            "graphrl": lambda: ours.update_priorities(slots() + (ours.added - SIZE), errors),
            "cpprb": lambda: theirs.update_priorities(slots(), errors),
        },
    }


def microseconds(operation: Callable[[], Any]) -> float:
    start = time.perf_counter()
    for _ in range(500):
        operation()
    return (time.perf_counter() - start) / 500 * 1e6


def beside_cpprb() -> None:
    print("| µs | graphrl | cpprb |\n| --- | --- | --- |")
    for name, sides in operations().items():
        rounds = [[microseconds(operation) for operation in sides.values()] for _ in range(5)]
        cells = [f"{statistics.median(t):.0f} ({min(t):.0f} to {max(t):.0f})" for t in zip(*rounds, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["--inside"]:
        beside_cpprb()
    else:
        peers = Path(sys.argv[1]) if sys.argv[1:] else HERE / ".peers"
        subprocess.run([python_for("cpprb", peers), __file__, "--inside"], check=True)
