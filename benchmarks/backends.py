"""Compare ALE's vector environment and EnvPool with the Python environments that they replace.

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


def count_differences(game: str) -> str:
    """Count the differences between both backends in three games with the same no-ops and actions, none sticky."""
    steps = largest = differing = rewards = lives = 0
    for seed in range(3):
        with start(name := f"{game}NoFrameskip-v4", "native", seed, atari=True, life_loss_terminates=True) as native:
            python: Any = gym.wrappers.AtariPreprocessing(gym.make(name), noop_max=0)
            lives_left = python.reset()[1]["lives"]
            for _ in range(native.env.reset(options={"reset_mask": np.zeros(1, bool)})[1]["episode_frame_number"][0]):
                python.env.step(0)
            rng, over = np.random.default_rng(seed), False
            while not over:
                step = native.step(action := rng.integers(python.action_space.n, size=1))
                frame, reward, over, _, info = python.step(action[0])
                gap = np.abs(step.next_obs["obs"][0] - frame.astype(int))
                steps, largest, differing = steps + 1, max(largest, gap.max()), differing + gap.any()
                rewards += step.reward[0] != reward
                lives += step.terminated[0] != (over or info["lives"] < lives_left) or bool(step.finished) != over
                lives_left = info["lives"]
    return f"{steps:,} | {differing:,} | {largest} | {rewards} | {lives}"


def random_score(game: str, backend: Backend) -> str:
    """Return the mean score of random play with sticky actions, and its standard error."""
    with start(f"ALE/{game}-v5", backend, atari=True) as envs:
        rng, choices = np.random.default_rng(0), read_specs(EnvSource(f"ALE/{game}-v5")).action.choices
        steps = (envs.step(rng.integers(choices)) for _ in itertools.count())
        scores = [one.score for one in itertools.islice((one for s in steps for one in s.finished), EPISODES)]
    return f"{np.mean(scores):,.1f} ± {np.std(scores, ddof=1) / EPISODES**0.5:.1f}"


def envpool_difference(name: str, other: str) -> float:
    """Return the largest difference between two ids' observations and rewards in 1,000 steps from the same seed."""
    with start(name, "envpool") as one, start(other, "envpool") as two:
        space, gap = one.env.single_action_space, 0.0
        for _ in range(1000):
            action = np.array([space.sample()])
            a, b = one.step(action), two.step(action)
            gap = max(gap, np.abs(a.next_obs["obs"] - b.next_obs["obs"]).max(), abs(a.reward - b.reward).max())
    return gap


def pendulum_errors(name: str) -> list[float]:
    """Return the angle's largest error under v0's and v1's dynamics. v0 clips the speed after the move, v1 before."""
    errors = np.zeros(2)
    with start(name, "envpool") as envs:
        for _ in range(199):
            cos, sin, speed = envs.obs["obs"][0].tolist()
            torque = 2.0 if speed >= 0 else -2.0
            new_speed = speed + (15 * sin + 3 * torque) * 0.05
            after = envs.step(np.array([[torque]], np.float32)).next_obs["obs"]
            angles = np.arctan2(sin, cos) + 0.05 * np.array([new_speed, np.clip(new_speed, -8, 8)])
            errors = np.maximum(errors, np.hypot(np.cos(angles) - after[0, 0], np.sin(angles) - after[0, 1]))
    return errors.tolist()


if __name__ == "__main__":
    print("| game | steps | frames that differ | by at most | rewards | lives and ends | python | native | envpool |")
    backends: tuple[Backend, ...] = ("python", "native", "envpool")
    for game in GAMES:
        print(f"| {game} | {count_differences(game)} | {' | '.join(random_score(game, one) for one in backends)} |")
    for name, old, new in (("Pendulum", 0, 1), ("LunarLander", 2, 3), ("HalfCheetah", 3, 4)):
        gap = envpool_difference(f"{name}-v{old}", f"{name}-v{new}")
        print(f"EnvPool's {name}-v{old} and -v{new} differ by at most {gap:.1e}")
    for name in ("Pendulum-v0", "Pendulum-v1"):
        v0_error, v1_error = pendulum_errors(name)
        print(f"EnvPool's {name} is within {v0_error:.0e} of v0's dynamics, and within {v1_error:.0e} of v1's")
