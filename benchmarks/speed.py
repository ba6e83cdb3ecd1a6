"""Steps per second of graphrl beside its peers. Run it on an idle machine.

    python benchmarks/speed.py [WORKLOAD...]

The peers are installed into virtual environments of their own. The sides take turns, each in a new process.
Every measurement goes into results/speed.json, from which the table is printed and docs/speed.png is drawn.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

from peers import NAMES, python_for
from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent
RESULTS, CHART = HERE / "results" / "speed.json", HERE.parent / "docs" / "speed.png"

Runs = dict[str, list[dict[str, Any]]]  # By side.


def measure(side: str, workload: str, threads: int, peers: Path) -> dict[str, Any]:
    """JAX sizes its pool by the cores that it may use, so SBX's thread count is set as its number of cores."""
    cores = sorted(os.sched_getaffinity(0))[: threads if side == "sbx" else None]
    done = subprocess.run(
        [python_for(side, peers), HERE / "one_side.py", side, workload, str(threads)],
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    if done.returncode:
        sys.exit(f"{side} failed on {workload}:\n{done.stderr}")
    result: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    print(f"  {workload} {side} on {threads}: {result['steps_per_second']:.0f} steps/s", file=sys.stderr, flush=True)
    return result | {"threads": threads}


def compare(workload: str, peers: Path, repeats: int) -> Runs:
    """In the first round each peer runs on one thread and on all. The better run counts, and fixes its threads."""
    cores = len(os.sched_getaffinity(0))
    runs: Runs = {side: [] for side in ("graphrl", *WORKLOADS[workload].peers)}
    for _ in range(repeats):
        for side, found in runs.items():
            options = {found[0]["threads"]} if found else {cores} if side == "graphrl" else {1, cores}
            tries = [measure(side, workload, threads, peers) for threads in options]
            found.append(max(tries, key=lambda result: result["steps_per_second"]))
    return runs


def rates(runs: Runs, side: str) -> list[float]:
    return [run["steps_per_second"] for run in runs[side]]


def ratio(runs: Runs) -> float:
    return median(rates(runs, "graphrl")) / max(median(rates(runs, side)) for side in runs if side != "graphrl")


def print_tables(results: dict[str, Runs]) -> None:
    sides = [side for side in NAMES if any(side in runs for runs in results.values())]
    print(f"| workload | {' | '.join(NAMES[side] for side in sides)} | ratio | target |")
    print("| --- " * (len(sides) + 3) + "|")
    for name, runs in results.items():
        found = [rates(runs, side) if side in runs else None for side in sides]
        cells = [f"{median(r):,.0f} ({min(r):,.0f} to {max(r):,.0f})" if r else "" for r in found]
        target = WORKLOADS[name].target
        print(f"| {name} | {' | '.join(cells)} | {ratio(runs):.2f} | {target:g}{', missed' * (ratio(runs) < target)} |")

    phases = ("environment", "acting", "sampling", "updating", "waiting", "other")
    print(f"\n| µs a step | {' | '.join(phases)} | peak MB |\n" + "| --- " * 8 + "|")
    for name, runs in results.items():
        ours, steps = runs["graphrl"], WORKLOADS[name].steps
        cells = [f"{1e6 * median(run['phases'][phase] for run in ours) / steps:,.0f}" for phase in phases]
        print(f"| {name} | {' | '.join(cells)} | {max(run['peak_mb'] for run in ours):,.0f} |")


def draw(results: dict[str, Runs]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 1.2 + 0.36 * len(results)), layout="constrained")
    axes, names = figure.subplots(), list(results)
    bars = axes.barh(names, [ratio(runs) for runs in results.values()], color="#4477aa", label="graphrl")
    axes.bar_label(bars, fmt="%.2f", label_type="center", color="white")
    axes.scatter([WORKLOADS[name].target for name in names], names, marker="|", s=300, color="#cc3311", label="target")
    axes.set_xlabel("steps per second, as a multiple of the fastest peer's")
    axes.invert_yaxis()
    axes.legend(loc="upper right", markerscale=0.6)
    figure.savefig(CHART, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=f"any of: {' '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", type=Path, default=HERE / ".peers", help="the peers' virtual environments")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()}")
    results: dict[str, Runs] = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.parent.mkdir(exist_ok=True)
    for workload in args.workloads or WORKLOADS:
        results[workload] = compare(workload, args.peers, args.repeats)
        results = {name: results[name] for name in WORKLOADS if name in results}
        RESULTS.write_text(json.dumps(json.loads(json.dumps(results), parse_float=lambda x: round(float(x), 3))) + "\n")
    print_tables(results)
    draw(results)


if __name__ == "__main__":
    main()
