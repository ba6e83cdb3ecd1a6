"""Time an environment step through `env_python`, and the same step within that interpreter.

python benchmarks/bridge.py PYTHON [ID ...]
"""

import contextlib
import statistics
import subprocess
import sys
from typing import Any

from graphrl.envs.construction import make
from graphrl.envs.source import EnvSource

STEPS, ROUNDS = 5000, 7

# Both interpreters run this code. Resets are not timed, because they happen once per episode.
TIMING = """
import time
def microseconds(env, action, steps):
    spent = 0
    env.reset()
    for _ in range(steps):
        start = time.perf_counter()
        done = env.step(action)[2]
        spent += time.perf_counter() - start
        if done:
            env.reset()
    return spent / steps * 1e6
"""
ALONE = """
import gym, importlib, sys
module, _, name = sys.argv[1].rpartition(":")
importlib.import_module(module or "gym")
env = gym.make(name).unwrapped
print(microseconds(env, env.action_space.sample() * 0, int(sys.argv[2])))
"""


def main(python: str, names: list[str]) -> None:
    timing: dict[str, Any] = {}
    exec(TIMING, timing)
    for name in names:
        alone, bridged = [], []
        with contextlib.closing(make(EnvSource(name, python=python)).env) as env:
            action = env.action_space.sample() * 0
            for _ in range(ROUNDS):
                printed = subprocess.check_output([python, "-W", "ignore", "-c", TIMING + ALONE, name, str(STEPS)])
                alone.append(float(printed.split()[-1]))
                bridged.append(timing["microseconds"](env, action if action.ndim else int(action), STEPS))
        there, here = statistics.median(alone), statistics.median(bridged)
        print(f"{name}: {there:.0f} µs alone, {here:.0f} µs through env_python, which adds {here - there:.0f} µs")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:] or ["gym:CartPole-v1", "gym:Pendulum-v0"])
