"""What the native back ends show, beside the Python environments that they stand for.

python benchmarks/backends.py
"""

import contextlib
import itertools
from typing import Any

import gymnasium as gym
import numpy as np

from graphrl.core import seeding
from graphrl.envs.source import Backend, EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.envs.vector import VectorEnv, make_vector_env

GAMES, EPISODES = ("Pong", "Breakout", "Seaquest", "SpaceInvaders"), 30


def start(name: str, backend: Backend, seed: int = 0, **options: Any) -> contextlib.closing[VectorEnv]:
    source = EnvSource(name, backend=backend, **options)
    return contextlib.closing(make_vector_env(source, read_specs(source), [seeding.stream(seed, "env")]))


def step_for_step(game: str) -> str:
    """Three games without sticky actions. The Python side is given the same number of no-ops, and the same actions."""
    steps = largest = differing = rewards = lives = 0
    for seed in range(3):
        with start(name := f"{game}NoFrameskip-v4", "native", seed, atari=True, life_loss_terminates=True) as native:
            python: Any = gym.wrappers.AtariPreprocessing(gym.make(name), noop_max=0)
            left = python.reset()[1]["lives"]
            for _ in range(native.env.reset(options={"reset_mask": np.zeros(1, bool)})[1]["episode_frame_number"][0]):
                python.env.step(0)
            rng, over = np.random.default_rng(seed), False
            while not over:
                step = native.step(action := rng.integers(python.action_space.n, size=1))
                frame, reward, over, _, info = python.step(action[0])
                gap = np.abs(step.next_obs["obs"][0] - frame.astype(int))
                steps, largest, differing = steps + 1, max(largest, gap.max()), differing + gap.any()
                rewards += step.reward[0] != reward
                lives += step.terminated[0] != (over or info["lives"] < left) or bool(step.finished) != over
                left = info["lives"]
    return f"{steps:,} | {differing:,} | {largest} | {rewards} | {lives}"


def random_score(game: str, backend: Backend) -> str:
    """With sticky actions: the mean score of random play, and its standard error."""
    with start(f"ALE/{game}-v5", backend, atari=True) as envs:
        rng, choices = np.random.default_rng(0), read_specs(EnvSource(f"ALE/{game}-v5")).action.choices
        steps = (envs.step(rng.integers(choices)) for _ in itertools.count())
        scores = [one.score for one in itertools.islice((one for s in steps for one in s.finished), EPISODES)]
    return f"{np.mean(scores):,.1f} ± {np.std(scores, ddof=1) / EPISODES**0.5:.1f}"


def envpools_gap(name: str, other: str) -> float:
    """The largest difference between two ids' observations and rewards, in 1,000 steps from the same seed."""
    with start(name, "envpool") as one, start(other, "envpool") as two:
        space, gap = one.env.single_action_space, 0.0
        for _ in range(1000):
            a, b = (envs.step(action) for action in [np.array([space.sample()])] for envs in (one, two))
            gap = max(gap, np.abs(a.next_obs["obs"] - b.next_obs["obs"]).max(), abs(a.reward - b.reward).max())
    return gap


def pendulums_errors(name: str) -> list[float]:
    """How far the angle is from each rule's while the pendulum spins: v0 clips the speed after the move, v1 before."""
    errors = np.zeros(2)
    with start(name, "envpool") as envs:
        for _ in range(199):
            cos, sin, speed = envs.obs["obs"][0].tolist()
            torque = 2.0 if speed >= 0 else -2.0
            new_speed, after = (
                speed + (15 * sin + 3 * torque) * 0.05,
                envs.step(np.array([[torque]], np.float32)).next_obs["obs"],
            )
            angles = np.arctan2(sin, cos) + 0.05 * np.array([new_speed, np.clip(new_speed, -8, 8)])
            errors = np.maximum(errors, np.hypot(np.cos(angles) - after[0, 0], np.sin(angles) - after[0, 1]))
    return errors.tolist()


if __name__ == "__main__":
    print("| game | steps | frames that differ | by at most | rewards | lives and ends | python | native | envpool |")
    backends: tuple[Backend, ...] = ("python", "native", "envpool")
    for game in GAMES:
        print(f"| {game} | {step_for_step(game)} | {' | '.join(random_score(game, one) for one in backends)} |")
    for old, new in (
        ("Pendulum-v0", "Pendulum-v1"),
        ("LunarLander-v2", "LunarLander-v3"),
        ("HalfCheetah-v3", "HalfCheetah-v4"),
    ):
        print(f"EnvPool's {old} and {new} differ by at most {envpools_gap(old, new):.1e}")
    for name in ("Pendulum-v0", "Pendulum-v1"):
        print(
            "EnvPool's {} is within {:.0e} of the rule of v0, and {:.0e} of v1's".format(name, *pendulums_errors(name))
        )
