"""Measure the steps per second of graphrl and of other libraries. Run it on an idle machine.

    python benchmarks/speed.py [WORKLOAD...] [--device gpu] [--no-peers] [--baseline CHECKOUT]

The other libraries are installed into virtual environments of their own. Each library runs in its own process (see
speed_runner.py), and they are timed alternately, so that a drift in the machine's speed affects all alike. The
measurements go into results/speed.json, from which docs/generate.py fills the tables of the docs. A GPU's go into
results/speed-gpu.json.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from peers import PEERS_FOLDER, python_for
from timing import summary
from workloads import BY_DEVICE

HERE = Path(__file__).resolve().parent
RESULTS = {"cpu": HERE / "results" / "speed.json", "gpu": HERE / "results" / "speed-gpu.json"}

Measurement = dict[str, Any]


class Runner(contextlib.AbstractContextManager["Runner"]):
    """A process that warms one library up on one workload, and is idle between measurements."""

    def __init__(self, library: str, workload: str, cores: list[int], args: argparse.Namespace) -> None:
        self._library, self._workload, self._work = library, workload, BY_DEVICE[args.device][workload]
        checkout = args.baseline.resolve() if library == "baseline" else HERE.parent
        script = [HERE / "speed_runner.py", library, workload, checkout, args.device]
        if library == "sb2":
            script = ["-Wignore", HERE / "speed_runner_sb2.py", json.dumps(dataclasses.asdict(self._work))]
        python = python_for(library if library in self._work.peers else "graphrl", args.peers, gpu=args.device == "gpu")
        self._process = subprocess.Popen(
            [python, *map(str, script)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
            cwd=checkout,  # Ray workers import graphrl from there.
        )

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def measure(self, threads: int) -> Measurement:
        print(threads, file=self._process.stdin, flush=True)
        reply = self.read_reply()
        return reply | {"steps_per_second": self._work.steps / reply["seconds"], "threads": threads}

    def read_reply(self) -> Measurement:
        for line in self._process.stdout or ():
            if line.startswith("reply "):
                return json.loads(line.removeprefix("reply "))
        sys.exit(f"{self._library} failed on {self._workload}")


Candidates = dict[str, list[tuple[Runner, int]]]  # By library, the runners and thread counts of which one is timed.


def start(workload: str, args: argparse.Namespace, stack: contextlib.ExitStack) -> Candidates:
    """Start a workload's runners. On the CPU, a peer may use one thread or all cores."""
    cores, work = sorted(os.sched_getaffinity(0)), BY_DEVICE[args.device][workload]
    libraries = ["graphrl", *work.variants]
    if args.baseline:
        libraries.append("baseline")
    if not args.no_peers:
        libraries += work.peers

    candidates = {}
    for library in libraries:
        runner = stack.enter_context(Runner(library, workload, cores, args))
        candidates[library] = [(runner, len(cores))]
        if library in work.peers and args.device == "cpu":
            if library in ("sbx", "sb2", "rltools"):  # These size their thread pools when the process starts.
                runner = stack.enter_context(Runner(library, workload, cores[:1], args))
            candidates[library].append((runner, 1))
    return candidates


def compare(candidates: Candidates, repeats: int) -> dict[str, list[Measurement]]:
    """Return each library's measurements. A library tries each of its candidates once, and then keeps the fastest."""
    results: dict[str, list[Measurement]] = {library: [] for library in candidates}
    for _ in range(repeats):
        for library in candidates:
            tried = [(runner.measure(threads), runner) for runner, threads in candidates[library]]
            best, runner = max(tried, key=lambda pair: pair[0]["steps_per_second"])
            candidates[library] = [(runner, best["threads"])]
            results[library].append(best)
    return results


def run(workloads: list[str], args: argparse.Namespace) -> None:
    """Warm these workloads up together, and then time one after the other."""
    with contextlib.ExitStack() as stack:
        started = {workload: start(workload, args, stack) for workload in workloads}
        for runner in {runner for each in started.values() for own in each.values() for runner, _ in own}:
            runner.read_reply()
        for workload, candidates in started.items():
            results = compare(candidates, args.repeats)
            for library, measurements in results.items():
                rates = [one["steps_per_second"] for one in measurements]
                print(f"{workload}, {library}: {summary(rates)} steps per second", flush=True)
            if not args.no_peers:
                store(RESULTS[args.device], workload, results)


def store(path: Path, workload: str, results: dict[str, list[Measurement]]) -> None:
    rounded = json.loads(json.dumps(results), parse_float=lambda text: round(float(text), 4))
    path.write_text(json.dumps(json.loads(path.read_text()) | {workload: rounded}) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = "; ".join(f"on the {device.upper()}, {' '.join(workloads)}" for device, workloads in BY_DEVICE.items())
    parser.add_argument("workloads", nargs="*", help=f"any of these (default: all): {names}")
    parser.add_argument("--device", choices=BY_DEVICE, default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", type=Path, default=PEERS_FOLDER, help="the folder of the peers' environments")
    parser.add_argument("--baseline", type=Path, help="another checkout of graphrl to time as well")
    parser.add_argument("--no-peers", action="store_true", help="time graphrl alone, and store nothing")
    args = parser.parse_args()
    workloads = args.workloads or list(BY_DEVICE[args.device])
    if unknown := set(workloads) - set(BY_DEVICE[args.device]):
        parser.error(f"there is no workload {unknown.pop()} on the {args.device.upper()}")
    # A GPU's time is dear, and its machine has the memory to warm everything up at once.
    for group in [workloads] if args.device == "gpu" else [[workload] for workload in workloads]:
        run(group, args)


if __name__ == "__main__":
    main()
