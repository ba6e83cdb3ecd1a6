"""The memory of an Ape-X run over time: the learner, the workers, and Ray's object store. Linux only.

    python benchmarks/memory.py [MINUTES]

The replay holds 5,000 stacked frames and is full within the first minute.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
SETTINGS = [
    "env_kwargs.env_id=graphrl/Catch-v0", "frame_stack=2", "hidden_sizes=[]", "buffer_size=5000", "batch_size=16",
    "train_freq=50", "n_step=3", "eval_freq=50_000", "eval_episodes=2", "checkpoint_minutes=3",
]  # fmt: skip


def megabytes(process: psutil.Process, field: str) -> float:
    lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":")) / 1024


def main(minutes: float) -> None:
    with tempfile.TemporaryDirectory() as out:
        flags = ["--algo", "dqn", "--env", f"{HERE / 'waiting_env.py'}:Waiting", "--workers", "2", "-n", "1e9"]
        command = [sys.executable, str(HERE.parent / "run.py"), *flags, "--out", out, "--quiet"]
        with subprocess.Popen([*command, *(f"--set={setting}" for setting in SETTINGS)]) as run:
            print(
                "| minute | steps | learner MB | workers MB | Ray's daemons MB | object store MB |"
                + "\n"
                + "| --- " * 6
                + "|"
            )
            try:
                for tenth in range(1, 11):
                    time.sleep(6 * minutes)
                    learner = psutil.Process(run.pid)
                    others = [child for child in learner.children(recursive=True) if child.status() != "zombie"]
                    workers = [child for child in others if "_Host" in "".join(child.cmdline())]
                    groups = [learner], workers, [child for child in others if child not in workers]
                    sizes = [sum(megabytes(process, "Anonymous") for process in group) for group in groups]
                    sizes.append(sum(megabytes(process, "Pss_Shmem") for process in [learner, *others]))
                    steps = Path(out, "progress.csv").read_text().splitlines()[-1].partition(",")[0]
                    print(
                        f"| {tenth * minutes / 10:g} | {steps} | {' | '.join(f'{mb:.0f}' for mb in sizes)} |",
                        flush=True,
                    )
            finally:
                run.terminate()


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 20)
