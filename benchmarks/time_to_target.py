"""Seconds from starting Python until an agent has learned, beside both peers. Run it on an idle machine.

    python benchmarks/time_to_target.py [--seeds N...]

Every side has the settings of graphrl's preset, with constant rates. It is scored on the same 20 episodes at fixed
steps, and the time that this takes is left out.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from peers import NAMES, baselines_model, python_for

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

EPISODES = 20
TASKS: dict[str, tuple[str, float, int]] = {"sac": ("Pendulum-v1", -200, 1000), "ppo": ("CartPole-v1", 475, 5120)}
PRESETS: dict[str, dict[str, Any]] = {
    "sac": {"hidden_sizes": [256, 256], "learning_rate": 1e-3, "learning_starts": 1000, "batch_size": 256},
    "ppo": {
        "hidden_sizes": [64, 64], "learning_rate": 1e-3, "clip_range": 0.2, "num_envs": 8, "rollout_steps": 32,
        "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8,
    },
}  # fmt: skip
MAX_STEPS = 200_000


class Judge:
    """Prints the steps and the time, by the system's clock, once a policy has reached the target."""

    def __init__(self, algo: str) -> None:
        (self.env_id, self.target, self.period), self.spent = TASKS[algo], 0.0

    def reached(self, step: int, act: Callable[[Any], Any]) -> bool:
        import gymnasium as gym

        start, total, env = time.time(), 0.0, gym.make(self.env_id)
        for episode in range(EPISODES):
            obs, done = env.reset(seed=10**6 + episode)[0], False
            while not done:
                obs, reward, terminated, truncated, _ = env.step(act(obs))
                total, done = total + float(reward), terminated or truncated
        if total / EPISODES >= self.target:
            print("reached", step, start - self.spent, flush=True)
        self.spent += time.time() - start
        return total / EPISODES >= self.target


def train_graphrl(algo: str, seed: int) -> None:
    from graphrl.config.layers import Layer
    from graphrl.extend import Callback
    from graphrl.training import launch, plan, resolve

    kind: Any = plan.RolloutPlan if algo == "ppo" else plan.ReplayPlan
    judge, loops, build = Judge(algo), [], kind.build_loop

    def remembered(self: Any) -> Any:  # The judge needs the live policy, which a callback does not get.
        loops.append(build(self))
        return loops[0]

    def act(obs: Any) -> Any:
        return loops[0].actor.specs.action.to_env(loops[0].actor.greedy({"obs": obs[None]})["action"])[0]

    class Stop(Callback):
        def on_log(self, row: Any) -> bool:
            return judge.reached(row["step"], act)

    kind.build_loop = remembered
    watching = {"log_freq": judge.period, "eval_freq": 0, "eval_episodes": 1, "total_timesteps": MAX_STEPS}
    settings = resolve.resolve([Layer("benchmark", {"algo": algo, "seed": seed, **PRESETS[algo], **watching})])
    with tempfile.TemporaryDirectory() as out:
        launch.start(settings, out=out, callbacks=[Stop()])


def train_peer(side: str, algo: str, seed: int) -> None:
    judge = Judge(algo)
    model = baselines_model(side, algo, judge.env_id, PRESETS[algo], seed)
    for step in range(judge.period, MAX_STEPS, judge.period):
        model.learn(judge.period, reset_num_timesteps=False)
        if judge.reached(step, lambda obs: model.predict(obs, deterministic=True)[0]):
            return


def measure(side: str, algo: str, seed: int, peers: Path) -> tuple[float, int]:
    command, start = [python_for(side, peers), __file__, "--inside", side, algo, str(seed)], time.time()
    words = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    return (float(words[-1]) - start, int(words[-2])) if "reached" in words else (float("inf"), MAX_STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--peers", type=Path, default=HERE / ".peers", help="the peers' virtual environments")
    args, sides = parser.parse_args(), ("graphrl", "sb3", "sbx")
    print(
        f"| seconds: median (each seed, at its step) | {' | '.join(NAMES[side] for side in sides)} |\n"
        + "| --- " * 4
        + "|"
    )
    for algo, (env_id, target, _) in TASKS.items():
        rounds = [[measure(side, algo, seed, args.peers) for side in sides] for seed in args.seeds]
        cells = [
            f"{median(s for s, _ in runs):.0f} ({', '.join(f'{s:.0f} at {step:,}' for s, step in runs)})"
            for runs in zip(*rounds, strict=True)
        ]
        print(f"| {algo} to {target:g} on {env_id} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] != ["--inside"]:
        main()
    elif sys.argv[2] == "graphrl":
        train_graphrl(sys.argv[3], int(sys.argv[4]))
    else:
        train_peer(sys.argv[2], sys.argv[3], int(sys.argv[4]))
