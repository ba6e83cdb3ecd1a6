"""Measure the steps per second of graphrl and of other libraries. Run it on an idle machine.

    python benchmarks/speed.py [WORKLOAD...] [--no-peers] [--baseline CHECKOUT]

The other libraries are installed into virtual environments of their own. Each library runs in its own process (see
speed_runner.py), and they are timed alternately, so that a drift in the machine's speed affects all alike. The
measurements go into results/speed.json, from which docs/generate.py fills the tables of the docs.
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
from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "results" / "speed.json"

Measurement = dict[str, Any]


class Runner(contextlib.AbstractContextManager["Runner"]):
    """A process that has warmed one library up on one workload, and is idle between measurements."""

    def __init__(self, library: str, workload: str, cores: list[int], args: argparse.Namespace) -> None:
        self._library, self._workload = library, workload
        checkout = args.baseline.resolve() if library == "baseline" else HERE.parent
        script = [HERE / "speed_runner.py", library, workload, checkout]
        if library == "sb2":
            script = ["-Wignore", HERE / "speed_runner_sb2.py", json.dumps(dataclasses.asdict(WORKLOADS[workload]))]
        self._process = subprocess.Popen(
            [python_for(library, args.peers), *map(str, script)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
            cwd=checkout,  # Ray workers import graphrl from there.
        )
        self._read_reply()

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def measure(self, threads: int) -> Measurement:
        print(threads, file=self._process.stdin, flush=True)
        reply = self._read_reply()
        return reply | {"steps_per_second": WORKLOADS[self._workload].steps / reply["seconds"], "threads": threads}

    def _read_reply(self) -> Measurement:
        for line in self._process.stdout or ():
            if line.startswith("reply "):
                return json.loads(line.removeprefix("reply "))
        sys.exit(f"{self._library} failed on {self._workload}")


def compare(workload: str, args: argparse.Namespace) -> dict[str, list[Measurement]]:
    """Return each library's measurements. A peer first tries one thread and all cores, and then keeps the faster."""
    cores, work = sorted(os.sched_getaffinity(0)), WORKLOADS[workload]
    libraries = ["graphrl"]
    if work.uses_subprocesses:
        libraries.append("one-process")
    if args.baseline:
        libraries.append("baseline")
    if not args.no_peers:
        libraries += work.peers

    with contextlib.ExitStack() as stack:
        candidates = {}
        for library in libraries:
            runner = stack.enter_context(Runner(library, workload, cores, args))
            candidates[library] = [(runner, len(cores))]
            if library in ("sbx", "sb2", "rltools"):  # These size their thread pools when the process starts.
                runner = stack.enter_context(Runner(library, workload, cores[:1], args))
            if library in work.peers:
                candidates[library].append((runner, 1))

        results: dict[str, list[Measurement]] = {library: [] for library in libraries}
        for _ in range(args.repeats):
            for library in libraries:
                tried = [(runner.measure(threads), runner) for runner, threads in candidates[library]]
                best, runner = max(tried, key=lambda pair: pair[0]["steps_per_second"])
                candidates[library] = [(runner, best["threads"])]
                results[library].append(best)
    return results


def store(workload: str, results: dict[str, list[Measurement]]) -> None:
    rounded = json.loads(json.dumps(results), parse_float=lambda text: round(float(text), 4))
    RESULTS.write_text(json.dumps(json.loads(RESULTS.read_text()) | {workload: rounded}) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=f"any of: {' '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", type=Path, default=PEERS_FOLDER, help="the folder of the peers' environments")
    parser.add_argument("--baseline", type=Path, help="another checkout of graphrl to time as well")
    parser.add_argument("--no-peers", action="store_true", help="time graphrl alone, and store nothing")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()}")
    for workload in args.workloads or WORKLOADS:
        results = compare(workload, args)
        for library, measurements in results.items():
            rates = [one["steps_per_second"] for one in measurements]
            print(f"{workload}, {library}: {summary(rates)} steps per second", flush=True)
        if not args.no_peers:
            store(workload, results)


if __name__ == "__main__":
    main()
