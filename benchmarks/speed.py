"""Steps per second of graphrl beside its peers. Run it on an idle machine.

    python benchmarks/speed.py [WORKLOAD...] [--baseline CHECKOUT]

The peers are installed into virtual environments of their own. The sides take turns at timed spans. A
baseline is another checkout of graphrl, which runs in this environment.
Every measurement goes into results/speed.json, from which the table is printed and docs/speed.png is drawn.
"""

import argparse
import contextlib
import dataclasses
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

from peers import NAMES, OURS, python_for
from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent
RESULTS, CHART = HERE / "results" / "speed.json", HERE.parent / "docs" / "speed.png"

Runs = dict[str, list[dict[str, Any]]]  # By side.


class Side(contextlib.AbstractContextManager["Side"]):
    """A library's process, which is idle until it is asked for a span."""

    def __init__(self, name: str, workload: str, peers: Path | None, cores: list[int], *more: str) -> None:
        self.name, self.workload = name, workload
        command = [python_for(name, peers or HERE), str(HERE / "one_side.py"), name, workload, *more]
        if name == "sb2":
            command[1:] = "-Wignore", str(HERE / "sb2_side.py"), json.dumps(dataclasses.asdict(WORKLOADS[workload]))
        start = time.perf_counter()
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
            cwd=more[0] if name == "baseline" else None,  # Its Ray workers import from there.
        )  # fmt: skip
        self._read()
        self._start_up = time.perf_counter() - start

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def _read(self) -> dict[str, Any]:
        for line in self._process.stdout or ():
            if line.startswith("answer "):
                return json.loads(line.removeprefix("answer "))
        sys.exit(f"{self.name} failed on {self.workload}")

    def span(self, threads: int) -> dict[str, Any]:
        print(threads, file=self._process.stdin, flush=True)
        result = self._read()
        rate = WORKLOADS[self.workload].steps / result["seconds"]
        print(f"  {self.workload} {self.name} on {threads}: {rate:.0f} steps/s", file=sys.stderr, flush=True)
        return result | {"steps_per_second": rate, "threads": threads, "start_up": self._start_up}


def compare(workload: str, peers: Path | None, repeats: int, baseline: Path | None) -> Runs:
    """In the first round each peer runs on one thread and on all. The better span counts, and fixes its threads."""
    cores, runs = sorted(os.sched_getaffinity(0)), Runs()
    with contextlib.ExitStack() as stack:
        options, work = {}, WORKLOADS[workload]
        ours = ["graphrl", *["one-process"] * work.one_process, *["baseline"] * bool(baseline), "floor"]
        for name in (*ours, *(work.peers if peers else ())):
            more = [str(baseline and baseline.resolve())] * (name == "baseline")
            side = stack.enter_context(Side(name, workload, peers, cores, *more))
            options[name] = [(side, len(cores))]
            if name in ("sbx", "sb2", "rltools"):  # These size their pools by the cores that the process starts with.
                options[name].append((stack.enter_context(Side(name, workload, peers, cores[:1])), 1))
            elif name in work.peers:
                options[name].append((side, 1))
        for _ in range(repeats):
            for name, tries in options.items():
                spans = [side.span(threads) for side, threads in tries]
                best = max(range(len(spans)), key=lambda i: spans[i]["steps_per_second"])
                options[name] = [tries[best]]
                runs.setdefault(name, []).append(spans[best])
    return runs


def rates(runs: Runs, side: str) -> list[float]:
    return [run["steps_per_second"] for run in runs[side]]


def ratio(runs: Runs, *sides: str) -> float:
    """To the fastest of these sides, or else of the peers."""
    others = [median(rates(runs, side)) for side in sides or set(runs) - set(OURS)]
    return median(rates(runs, "graphrl")) / max(others, default=math.nan)


def print_tables(results: dict[str, Runs]) -> None:
    sides = [side for side in NAMES if side not in OURS[1:] and any(side in runs for runs in results.values())]
    print(f"| workload | {' | '.join(NAMES[side] for side in sides)} | ratio |")
    print("| --- " * (len(sides) + 2) + "|")
    for name, runs in results.items():
        found = [rates(runs, side) if side in runs else None for side in sides]
        cells = [f"{median(r):,.0f} ({min(r):,.0f} to {max(r):,.0f})" if r else "" for r in found]
        print(f"| {name} | {' | '.join(cells)} | {ratio(runs):.2f} |")

    print(
        "\n| workload | other side | its steps per second | graphrl's ratio to it | its peak MB |\n"
        + "| --- " * 5
        + "|"
    )
    for name, runs in results.items():
        for side in (side for side in OURS[1:-1] if side in runs):
            r, peak = rates(runs, side), max(run["peak_mb"] for run in runs[side])
            spread = f"{median(r):,.0f} ({min(r):,.0f} to {max(r):,.0f})"
            print(f"| {name} | {NAMES[side]} | {spread} | {ratio(runs, side):.2f} | {peak:,.0f} |")

    for name, runs in results.items():
        for side in (
            side for side in ("graphrl", "baseline") if "session" in runs.get(side, runs["floor"])[0]["phases"]
        ):
            outside = median(run["seconds"] - run["phases"]["session"] for run in runs[side])
            alone = median(run["phases"]["environment"] for run in runs["floor"])
            print(f"\n{name}, {side}: outside the session, {outside / alone:.2f} times ALE's batch stepping alone")

    phases, floor = ("environment", "acting", "sampling", "updating", "waiting"), ("environment", "products")
    print(f"\n| workload | {' | '.join(phases)} | floor: environment | floor: products | floor's ratio |")
    print("| --- " * 9 + "|")
    for name, runs in results.items():
        spent, least = (
            [1e6 * median(run["phases"][part] for run in runs[side]) / WORKLOADS[name].steps for part in parts]
            for side, parts in (("graphrl", phases), ("floor", floor))
        )
        highest = ratio(runs) * 1e6 / median(rates(runs, "graphrl")) / sum(least)
        print(f"| {name} | {' | '.join(f'{part:,.0f}' for part in (*spent, *least))} | {highest:.1f} |")

    print("\n| workload | peak MB | start-up and warm-up, s |\n" + "| --- " * 3 + "|")
    for name, runs in results.items():
        ours = runs["graphrl"]
        print(f"| {name} | {max(run['peak_mb'] for run in ours):,.0f} | {ours[0]['start_up']:.0f} |")


def draw(results: dict[str, Runs]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 1.2 + 0.36 * len(results)), layout="constrained")
    axes, names = figure.subplots(), list(results)
    bars = axes.barh(names, [ratio(runs) for runs in results.values()], color="#4477aa")
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.margins(x=0.1)
    axes.axvline(1, color="#666666", linewidth=1)
    axes.set_xlabel("steps per second, as a multiple of the fastest peer's")
    axes.invert_yaxis()
    figure.savefig(CHART, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=f"any of: {' '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--peers", type=Path, default=HERE / ".peers", help="the peers' virtual environments")
    parser.add_argument("--baseline", type=Path, help="another checkout of graphrl to time as well")
    parser.add_argument("--no-peers", action="store_true", help="time graphrl alone, and store nothing")
    parser.add_argument("--print-only", action="store_true", help="measure nothing, and show the stored results")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()}")
    if args.no_peers:
        print_tables({name: compare(name, None, args.repeats, args.baseline) for name in args.workloads or WORKLOADS})
        return
    results: dict[str, Runs] = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.parent.mkdir(exist_ok=True)
    for workload in () if args.print_only else args.workloads or WORKLOADS:
        results[workload] = compare(workload, args.peers, args.repeats, args.baseline)
        results = {name: results[name] for name in WORKLOADS if name in results}
        RESULTS.write_text(json.dumps(json.loads(json.dumps(results), parse_float=lambda x: round(float(x), 4))) + "\n")
    print_tables(results)
    draw(results)


if __name__ == "__main__":
    main()
