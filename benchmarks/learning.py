"""Rerun the results on the algorithms' pages, and score each on 100 new episodes with the deterministic policy.

    python benchmarks/learning.py 'sac-*' --seeds 0 1 2

Each result is printed as one line of JSON.
"""

import argparse
import fnmatch
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RUN, EXAMPLES = [sys.executable, str(ROOT / "run.py")], shlex.quote(str(ROOT / "examples"))

FLICKER = "--env graphrl/Catch-v0 --set env_kwargs.flicker=true"
SAME_EVALUATIONS = "--set eval_freq=5000 --set eval_episodes=200"
GAME = f"--env {EXAMPLES}/tasks.py:TicTacToe -n 200_000 --num-envs 8"
CLIMB = f"--env {EXAMPLES}/tasks.py:SparseMountainCar -n 100_000"
AS_RND = "--num-envs 8 --set rollout_steps=128 --set batch_size=256 --set n_epochs=4 --set learning_rate=1e-3"
AS_RND += " --set ent_coef=0.01 --set normalize_obs=true --set obs_clip=5"
DRIVE = f"--env {EXAMPLES}/tasks.py:Courier -n 200_000"
ROWS = {
    **{f"{algo}-pendulum": f"--algo {algo}" for algo in ("sac", "td3", "ddpg")},
    "ppo-cartpole": "--algo ppo",
    "ppo-cartpole-workers": "--algo ppo --workers 2 -n 99_840",
    "ppo-lunar-lander": "--algo ppo --env LunarLander-v3",
    "ppo-lunar-lander-workers": "--algo ppo --env LunarLander-v3 --workers 2 -n 999_424",
    "ppo-no-velocity": "--algo ppo --env graphrl/CartPoleNoVel-v1",
    "ppo-no-velocity-no-lstm": "--algo ppo --env graphrl/CartPoleNoVel-v1 --set lstm_size=0",
    "a2c-cartpole": "--algo a2c",
    "a2c-cartpole-workers": "--algo a2c --workers 2",
    "impala-cartpole-workers": "--algo impala --workers 2",
    "vpg-cartpole": "--algo vpg",
    "trpo-cartpole": "--algo trpo",
    "trpo-pendulum": "--algo trpo --env Pendulum-v1",
    "sac-value-pendulum": "--algo sac --set value_network=true",
    "ppo-sde": "--config ppo/sde",
    "sac-sde": "--config sac/sde",
    "c51-cartpole": "--algo c51",
    "rainbow-cartpole": "--algo c51 --config rainbow",
    "iqn-cartpole": "--algo iqn",
    "qr-dqn-cartpole": "--algo iqn --config qr-dqn",
    "ppo-tic-tac-toe": f"--algo ppo {GAME} --set rollout_steps=128",
    "dqn-tic-tac-toe": f"--algo dqn {GAME} --set hidden_sizes=[64,64] --set train_freq=8",
    "rnd-climb": f"--algo {EXAMPLES}/rnd.py:RND {CLIMB}",
    "ppo-climb": f"--algo ppo {CLIMB} {AS_RND}",
    "ppo-lagrangian-drive": f"--algo {EXAMPLES}/ppo_lagrangian.py:PPOLagrangian {DRIVE}",
    "ppo-drive": f"--algo ppo {DRIVE} --num-envs 8 --set rollout_steps=200 --set batch_size=200 --set info_keys=[cost]",
    "tqc-pendulum": f"--algo {EXAMPLES}/tqc.py:TQC -n 10_000",
    "crossq-pendulum": f"--algo {EXAMPLES}/crossq.py:CrossQ -n 10_000 --set hidden_sizes=[64,64]",
    **{f"{algo}-reach": f"--algo {algo} --config reach" for algo in ("dqn", "ddpg", "td3", "sac")},
    **{f"{a}-reach-plain": f"--algo {a} --config reach --set hindsight=0" for a in ("dqn", "ddpg", "td3", "sac")},
    "dqn-cartpole": "--algo dqn",
    "dqn-acrobot": "--algo dqn --env Acrobot-v1",
    "dqn-catch": "--algo dqn --env graphrl/Catch-v0",
    "dqn-flicker": f"--algo dqn {FLICKER} -n 1e5 --set frame_stack=1 --set train_freq=10 {SAME_EVALUATIONS}",
    "drqn-flicker": "--algo drqn --config flicker",
    "dqn-recall": "--algo dqn --env graphrl/Recall-v0 --set env_kwargs.actions=Discrete -n 5000",
    "drqn-recall": "--algo drqn --env graphrl/Recall-v0 --set env_kwargs.actions=Discrete -n 5000",
    "d4pg-pendulum": "--algo d4pg",
    "sac-pendulum-workers": "--algo sac --workers 2",
    "d4pg-pendulum-workers": "--algo d4pg --workers 2",
    "dqn-cartpole-workers": "--algo dqn --workers 2",
}


def score(folder: Path, name: str, *flags: str) -> dict[str, float]:
    """Return the success rate in percent if there is one, or else the mean return, and the mean of each `sum_KEY`."""
    printed = subprocess.run([*RUN, "evaluate", str(folder), *flags], check=True, capture_output=True, text=True)
    success = re.search(r"Success rate (.*)%", printed.stdout)
    sums = {key: float(mean) for key, mean in re.findall(r"(?m)^Mean (sum_.*) (\S+)$", printed.stdout)}
    return {name: float(success[1] if success else printed.stdout.split()[1]), **sums}


def measure(row: str, seed: int, out: Path, extra: list[str]) -> None:
    folder = out / f"{row}-{seed}"
    flags = [*shlex.split(ROWS[row]), *extra, "--seed", str(seed), "--out", str(folder), "--quiet"]
    subprocess.run([*RUN, *flags], check=True)
    summary = json.loads((folder / "summary.json").read_text())
    result = {"row": row, "seed": seed, "steps": summary["steps"], **score(folder, "final")}
    if row.startswith(("dqn", "drqn", "c51", "rainbow", "iqn", "qr-dqn")):  # Their final weights' score is unstable.
        result |= score(folder, "best", "--best")
    print(json.dumps(result | {"weights_sha256": summary["weights_sha256"][:16]}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="+", help=f"patterns over: {' '.join(ROWS)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=2, help="runs at once")
    parser.add_argument("--out", type=Path, help="keep the runs here")
    parser.add_argument("--set", action="append", default=[], help="a setting for every run")
    args = parser.parse_args()
    rows = [row for pattern in args.rows for row in fnmatch.filter(ROWS, pattern)]
    if not rows:
        parser.error("no row matches")
    extra = [f"--set={assignment}" for assignment in args.set]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        out = args.out or Path(scratch)
        for job in [pool.submit(measure, row, seed, out, extra) for row in rows for seed in args.seeds]:
            job.result()


if __name__ == "__main__":
    main()
