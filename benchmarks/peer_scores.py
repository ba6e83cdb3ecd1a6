"""Stable-Baselines3's own scores on the Zoo's rows, on today's environments and on many seeds.

    python benchmarks/peer_scores.py RECIPE [--seeds N] [--seed N]

A figure of the Zoo is one run. Where a rerun falls short of it, this tells whether the source's library does too. The
settings are given in that library's terms and not read from the recipe, so that a mistake in the recipe shows as well.
"""

import argparse
import importlib
import subprocess
from pathlib import Path
from statistics import mean
from typing import Any

from peers import python_for

EPISODES = 100
DQN = {"policy_kwargs": {"net_arch": [256, 256]}, "learning_starts": 1000}
ROWS: dict[str, tuple[str, str, int, dict[str, Any]]] = {
    "zoo-dqn/cartpole": ("DQN", "CartPole-v1", 50_000, DQN | {
        "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "target_update_interval": 10,
        "train_freq": 256, "gradient_steps": 128, "exploration_fraction": 0.16, "exploration_final_eps": 0.04,
    }),
    "zoo-dqn/mountain-car": ("DQN", "MountainCar-v0", 120_000, DQN | {
        "learning_rate": 4e-3, "batch_size": 128, "buffer_size": 10_000, "gamma": 0.98, "target_update_interval": 600,
        "train_freq": 16, "gradient_steps": 8, "exploration_fraction": 0.2, "exploration_final_eps": 0.07,
    }),
}  # fmt: skip


def score(recipe: str, seed: int) -> float:
    """The final weights' mean return without noise. A time limit is terminal, as it was in the Zoo's runs."""
    importlib.import_module("torch").set_num_threads(1)
    algo, env_id, steps, options = ROWS[recipe]
    make = importlib.import_module("stable_baselines3.common.env_util").make_vec_env
    model = getattr(importlib.import_module("stable_baselines3"), algo)(
        "MlpPolicy", make(env_id), seed=seed, replay_buffer_kwargs={"handle_timeout_termination": False}, **options
    )
    evaluate = importlib.import_module("stable_baselines3.common.evaluation").evaluate_policy
    return evaluate(model.learn(steps), make(env_id, 10, seed=10**6), EPISODES)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe", choices=ROWS)
    parser.add_argument("--seeds", type=int, default=5, help="how many to run")
    parser.add_argument("--seed", type=int, default=0, help="the first of them")
    parser.add_argument("--peers", type=Path, default=Path(__file__).parent / ".peers", help="the peers' environments")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.inside:
        options = [args.recipe, f"--seeds={args.seeds}", f"--seed={args.seed}", "--inside"]
        subprocess.run([python_for("sb3", args.peers), __file__, *options], check=True)
        return
    scores = []
    for seed in range(args.seed, args.seed + args.seeds):
        scores.append(score(args.recipe, seed))
        print(f"{args.recipe}, seed {seed}: {scores[-1]:.1f}", flush=True)
    print(f"mean: {mean(scores):.1f}")


if __name__ == "__main__":
    main()
