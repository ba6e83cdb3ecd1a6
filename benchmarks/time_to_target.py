"""Measure the seconds from starting Python until an agent reaches a target return. Run it on an idle machine.

    python benchmarks/time_to_target.py [--seeds N...]

graphrl, Stable-Baselines3 and SBX all use the hyperparameters of graphrl's presets, with constant learning rates. Each
is evaluated on the same 20 episodes at fixed steps, and the evaluations' time is not counted.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from peers import PEERS_FOLDER, python_for, sb3_model
from timing import summary

EPISODES = 20
# By algorithm: the environment, the target return, and the steps between evaluations.
TASKS: dict[str, tuple[str, float, int]] = {"sac": ("Pendulum-v1", -200, 1000), "ppo": ("CartPole-v1", 475, 5120)}
PRESETS: dict[str, dict[str, Any]] = {
    "sac": {"hidden_sizes": [256, 256], "learning_rate": 1e-3, "learning_starts": 1000, "batch_size": 256},
    "ppo": {
        "hidden_sizes": [64, 64], "learning_rate": 1e-3, "clip_range": 0.2, "num_envs": 8, "rollout_steps": 32,
        "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8,
    },
}  # fmt: skip
MAX_STEPS = 200_000


class TargetCheck:
    """Evaluates a policy. Once that reaches the target, it prints the system time, less the time spent evaluating."""

    def __init__(self, algo: str) -> None:
        (self.env_id, self.target, self.period), self.spent = TASKS[algo], 0.0

    def reached(self, act: Callable[[Any], Any]) -> bool:
        import gymnasium as gym

        start, total, env = time.time(), 0.0, gym.make(self.env_id)
        for episode in range(EPISODES):
            obs, done = env.reset(seed=10**6 + episode)[0], False
            while not done:
                obs, reward, terminated, truncated, _ = env.step(act(obs))
                total, done = total + float(reward), terminated or truncated
        if total / EPISODES >= self.target:
            print("reached", start - self.spent, flush=True)
        self.spent += time.time() - start
        return total / EPISODES >= self.target


def train_graphrl(algo: str, seed: int) -> None:
    from graphrl.config.layers import Layer
    from graphrl.extend import Callback
    from graphrl.training import launch, plan, resolve

    plan_class: Any = plan.RolloutPlan if algo == "ppo" else plan.ReplayPlan
    check, loops, build = TargetCheck(algo), [], plan_class.build_loop

    def build_and_keep(self: Any) -> Any:  # A callback has no access to the live policy.
        loops.append(build(self))
        return loops[0]

    def act(obs: Any) -> Any:
        return loops[0].actor.specs.action.to_env(loops[0].actor.greedy({"obs": obs[None]})["action"])[0]

    class Stop(Callback):
        def on_log(self, row: Any) -> bool:
            return check.reached(act)

    plan_class.build_loop = build_and_keep
    logging = {"log_freq": check.period, "eval_freq": 0, "eval_episodes": 1, "total_timesteps": MAX_STEPS}
    settings = resolve.resolve([Layer("benchmark", {"algo": algo, "seed": seed, **PRESETS[algo], **logging})])
    with tempfile.TemporaryDirectory() as out:
        launch.start(settings, out, launch.RunOptions(callbacks=[Stop()]))


def train_peer(library: str, algo: str, seed: int) -> None:
    check = TargetCheck(algo)
    model = sb3_model(library, algo, check.env_id, PRESETS[algo], seed)
    for _ in range(check.period, MAX_STEPS, check.period):
        model.learn(check.period, reset_num_timesteps=False)
        if check.reached(lambda obs: model.predict(obs, deterministic=True)[0]):
            return


def seconds_to_target(library: str, algo: str, seed: int, peers: Path) -> float:
    command, start = [python_for(library, peers), __file__, "--inside", library, algo, str(seed)], time.time()
    words = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    return float(words[-1]) - start if "reached" in words else float("inf")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--peers", type=Path, default=PEERS_FOLDER, help="the folder of the peers' environments")
    args, libraries = parser.parse_args(), ("graphrl", "sb3", "sbx")
    print(f"| seconds | {' | '.join(libraries)} |\n| --- | --- | --- | --- |")
    for algo, (env_id, target, _) in TASKS.items():
        rounds = [[seconds_to_target(library, algo, seed, args.peers) for library in libraries] for seed in args.seeds]
        cells = map(summary, zip(*rounds, strict=True))
        print(f"| {algo} to {target:g} on {env_id} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] != ["--inside"]:
        main()
    elif sys.argv[2] == "graphrl":
        train_graphrl(sys.argv[3], int(sys.argv[4]))
    else:
        train_peer(sys.argv[2], sys.argv[3], int(sys.argv[4]))
