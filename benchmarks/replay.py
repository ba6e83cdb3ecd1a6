"""Time a prioritized replay buffer of a million transitions, and cpprb's.

python benchmarks/replay.py [PEERS_FOLDER]
"""

import importlib
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from peers import PEERS_FOLDER, python_for
from timing import summary

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # cpprb's environment does not have graphrl.

SIZE, BATCH = 1_000_000, 256
SHAPES = {"obs": (17,), "action": (6,), "reward": (), "discount": (), "next_obs": (17,)}


def transitions(count: int) -> dict[str, np.ndarray]:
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
        ours.add(transitions(len(errors)), errors)
        theirs.add(**transitions(len(errors)), priorities=errors)
    one, many, errors = transitions(1), transitions(BATCH), rng.random(BATCH)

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


def print_table() -> None:
    print("| µs | graphrl | cpprb |\n| --- | --- | --- |")
    for name, by_library in operations().items():
        rounds = [[microseconds(operation) for operation in by_library.values()] for _ in range(5)]
        cells = map(summary, zip(*rounds, strict=True))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["--inside"]:
        print_table()
    else:
        peers = Path(sys.argv[1]) if sys.argv[1:] else PEERS_FOLDER
        subprocess.run([python_for("cpprb", peers), __file__, "--inside"], check=True)
