"""Replay whole episodes that agents played in their own libraries, and print how their imports compare.

    cd tests/foreign
    SB3_PYTHON make_zoo_runs.py FOLDER
    TF1_PYTHON make_tf1_games.py FOLDER
    cd ../..
    python benchmarks/imported_episodes.py FOLDER --env-python TF1_PYTHON

These agents have CNNs, so they are too large for the tests, which replay the runs in tests/foreign/zoo.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from foreign import episodes  # type: ignore[import-not-found]

TOLERANCE = 1e-4


def equal_steps(theirs: dict[str, Any], ours: dict[str, Any]) -> int:
    """Count the steps with the same image and the same action."""
    steps = zip(theirs["actions"], ours["actions"], theirs["checksums"], ours["checksums"], strict=False)
    return sum(np.allclose(a, b, atol=TOLERANCE, rtol=0) and x == y for a, b, x, y in steps)


def compare(folder: Path, python: str) -> bool:
    """Print a row of the table, and return whether all the episodes are equal."""
    settings = {} if folder.name.startswith("sb3") else {"env_python": python}
    with tempfile.TemporaryDirectory() as out:
        pairs = list(episodes.replay(folder, out, **settings))
    steps = sum(max(len(one["actions"]) for one in pair) for pair in pairs)
    equal, scores = sum(equal_steps(*pair) for pair in pairs), [[pair[i]["score"] for pair in pairs] for i in (0, 1)]
    cells = (", ".join(f"{score:.5g}" for score in column) for column in scores)
    print(f"| {folder.name} | {equal:,} of {steps:,} | {' | '.join(cells)} |", flush=True)
    return equal == steps and np.allclose(scores[0], scores[1], atol=TOLERANCE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--env-python", required=True)
    args = parser.parse_args()
    print("| agent | equal steps | the library's scores | graphrl's |\n| --- | --- | --- | --- |")
    results = [compare(record.parent, args.env_python) for record in sorted(args.folder.glob(f"*/{episodes.RECORD}"))]
    sys.exit(0 if results and all(results) else 1)
