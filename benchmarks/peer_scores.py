"""Train Stable-Baselines3 on a recipe whose published figure graphrl does not reach.

    python benchmarks/peer_scores.py RECIPE [--seeds N] [--seed N]

This shows whether another implementation falls short too. The hyperparameters are written out here and not read from
the recipe, so that a mistake in the recipe would show as well.
"""

import argparse
import importlib
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import gymnasium
from peers import PEERS_FOLDER, python_for

EPISODES = 100


def _sb3(module: str = "") -> Any:
    """Import a module of Stable-Baselines3, which only the peers' environment has."""
    return importlib.import_module(f"stable_baselines3{module}")


def zoo_dqn(env_id: str, steps: int, seed: int, **options: float) -> float:
    """Return the final greedy policy's mean return. Time limits count as terminations, as in the Zoo's runs."""
    make = _sb3(".common.env_util").make_vec_env
    model = _sb3().DQN(
        "MlpPolicy", make(env_id), seed=seed, policy_kwargs={"net_arch": [256, 256]}, learning_starts=1000,
        replay_buffer_kwargs={"handle_timeout_termination": False}, **options,
    )  # fmt: skip
    return _sb3(".common.evaluation").evaluate_policy(model.learn(steps), make(env_id, 10, seed=10**6), EPISODES)[0]


def baselines_ppo2(env_id: str, seed: int) -> float:
    """Return the mean of the last training episodes, with ppo2's hyperparameters.

    One difference remains: ppo2 takes the larger of the clipped and the plain value error, and SB3 the clipped one.
    """

    class TerminalTimeLimit(gymnasium.Wrapper):
        def step(self, action: Any) -> Any:
            observation, reward, terminated, truncated, info = self.env.step(action)
            return observation, reward, terminated or truncated, False, info

    env = _sb3(".common.env_util").make_vec_env(env_id, wrapper_class=TerminalTimeLimit)
    model = _sb3().PPO(
        "MlpPolicy", _sb3(".common.vec_env").VecNormalize(env), seed=seed, learning_rate=lambda left: 3e-4 * left,
        clip_range_vf=0.2, vf_coef=0.25, stats_window_size=EPISODES,
    )  # fmt: skip
    return mean(episode["r"] for episode in model.learn(1_000_000).ep_info_buffer)


RECIPES: dict[str, Callable[[int], float]] = {
    "zoo-dqn/cartpole": partial(
        zoo_dqn, "CartPole-v1", 50_000, learning_rate=2.3e-3, batch_size=64, buffer_size=100_000,
        target_update_interval=10, train_freq=256, gradient_steps=128, exploration_fraction=0.16,
        exploration_final_eps=0.04,
    ),
    "zoo-dqn/mountain-car": partial(
        zoo_dqn, "MountainCar-v0", 120_000, learning_rate=4e-3, batch_size=128, buffer_size=10_000, gamma=0.98,
        target_update_interval=600, train_freq=16, gradient_steps=8, exploration_fraction=0.2,
        exploration_final_eps=0.07,
    ),
    "baselines-ppo2/walker2d": partial(baselines_ppo2, "Walker2d-v4"),
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("--seeds", type=int, default=5, help="how many to run")
    parser.add_argument("--seed", type=int, default=0, help="the first of them")
    parser.add_argument("--peers", type=Path, default=PEERS_FOLDER, help="the folder of the peers' environments")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.inside:
        options = [args.recipe, f"--seeds={args.seeds}", f"--seed={args.seed}", "--inside"]
        subprocess.run([python_for("sb3", args.peers), __file__, *options], check=True)
        return
    importlib.import_module("torch").set_num_threads(1)
    scores = []
    for seed in range(args.seed, args.seed + args.seeds):
        scores.append(RECIPES[args.recipe](seed))
        print(f"{args.recipe}, seed {seed}: {scores[-1]:.1f}", flush=True)
    print(f"mean: {mean(scores):.1f}")


if __name__ == "__main__":
    main()
