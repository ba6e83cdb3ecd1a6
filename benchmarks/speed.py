"""Steps per second of graphrl beside Stable-Baselines3 and SBX. Run it on an idle machine.

    python benchmarks/speed.py [WORKLOAD...]

The peers are installed into a virtual environment of their own. The sides take turns, each in a new process.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent
PEER_PACKAGES = [
    ["torch==2.13.0"],
    ["stable-baselines3==2.9.2", "sbx-rl==0.28.0", "gymnasium[mujoco]", "box2d", "pygame-ce"],
]


def peer_python(venv: Path) -> str:
    python = venv / "bin" / "python"
    if not python.exists() or subprocess.run([python, "-c", "import sbx"], capture_output=True).returncode:
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        for packages in PEER_PACKAGES:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return str(python)


def measure(python: str, side: str, workload: str, threads: int) -> dict[str, float]:
    """JAX sizes its pool by the cores that it may use, so a peer's thread count is also its number of cores."""
    cores = sorted(os.sched_getaffinity(0))[:threads]
    done = subprocess.run(
        [python, HERE / "one_side.py", side, workload, str(threads)],
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    if done.returncode:
        sys.exit(f"{side} failed on {workload}:\n{done.stderr}")
    result: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    print(f"  {workload} {side} on {threads}: {result['steps_per_second']:.0f} steps/s", file=sys.stderr, flush=True)
    return result


def compare(workload: str, peers: str, repeats: int) -> str:
    cores = len(os.sched_getaffinity(0))
    sides = {"graphrl": (sys.executable, cores)}
    for peer in ("sb3", "sbx"):  # A trial finds each peer's best thread count.
        trials = {threads: measure(peers, peer, workload, threads)["steps_per_second"] for threads in {1, cores}}
        sides[peer] = peers, max(trials, key=trials.__getitem__)
    rounds = [
        {side: measure(python, side, workload, threads) for side, (python, threads) in sides.items()}
        for _ in range(repeats)
    ]
    rates = {side: [results[side]["steps_per_second"] for results in rounds] for side in sides}
    medians = {side: statistics.median(found) for side, found in rates.items()}
    cells = [f"{medians[side]:,.0f} ({min(found):,.0f} to {max(found):,.0f})" for side, found in rates.items()]
    ratio = medians["graphrl"] / max(medians["sb3"], medians["sbx"])
    peak = max(results["graphrl"]["peak_mb"] for results in rounds)
    return f"| {workload} | {' | '.join(cells)} | {ratio:.2f} | {peak:,.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=f"any of: {' '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", type=Path, default=HERE / ".peers", help="the peers' virtual environment")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()}")
    peers = peer_python(args.peers)
    print("| workload | graphrl | Stable-Baselines3 | SBX | ratio to the faster peer | graphrl's peak MB |")
    print("| --- | --- | --- | --- | --- | --- |")
    for workload in args.workloads or WORKLOADS:
        print(compare(workload, peers, args.repeats), flush=True)


if __name__ == "__main__":
    main()
