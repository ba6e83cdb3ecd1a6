"""The time that a workload would take if it were nothing but environment steps and matrix products at full speed."""

import itertools
import time
from typing import Any

import numpy as np
from workloads import Workload

from graphrl.core import resources
from graphrl.envs.making import make
from graphrl.envs.source import EnvSource
from graphrl.envs.vector.backends import native_class, resolved

ENV_STEPS, BATCH_STEPS, SIDE = 2000, 512, 1024
NATURE_CNN = [20 * 20 * 32 * 256, 9 * 9 * 64 * 512, 7 * 7 * 64 * 576, 3136 * 512]  # Multiply-adds, by layer.


def flops_per_step(work: Workload, obs: int, actions: int) -> float:
    """Of the updates alone. Training a network is a pass forward, one for the weights, and one for the inputs."""
    s = work.settings

    def mlp(inputs: int, outputs: int) -> list[int]:
        return [a * b for a, b in itertools.pairwise([inputs, *s["hidden_sizes"], outputs])]

    def trained(layers: list[int]) -> int:
        return 3 * sum(layers) - layers[0]

    if work.algo == "ppo" and work.env.startswith("ALE/"):
        return 2 * s["n_epochs"] * trained(NATURE_CNN)
    if work.algo == "ppo":
        return 2 * s["n_epochs"] * (trained(mlp(obs, actions)) + trained(mlp(obs, 1)))
    critic, actor = mlp(obs + actions, 1), mlp(obs, actions * (2 if work.algo == "sac" else 1))
    q = NATURE_CNN if work.env.startswith("ALE/") else mlp(obs, actions)
    critics = sum(actor) + 2 * sum(critic) + 2 * trained(critic)
    per_item = {
        "sac": critics + trained(actor) + 4 * sum(critic),
        "td3": critics + (trained(actor) + 2 * sum(critic)) / 2,
        "dqn": sum(q) + trained(q),
    }[work.algo]
    return 2 * per_item * s["batch_size"] * s["gradient_steps"] / s["train_freq"]


def step_alone(work: Workload) -> tuple[float, Any, Any]:
    """The seconds for one environment's step with random actions, and the spaces. A batch takes all cores."""
    count, is_game = work.settings.get("num_envs", 1), work.env.startswith("ALE/")
    source = EnvSource(work.env, atari=is_game, backend=work.backend.get("env_backend", "auto"))
    if (source := resolved(source)).backend != "python":
        batch = native_class(source).make(source, count, 0, resources.cores())
        actions = [np.array([batch.single_action_space.sample() for _ in range(count)]) for _ in range(BATCH_STEPS)]
        batch.reset()
        start = time.perf_counter()
        for action in actions:
            batch.step(action)
        seconds = (time.perf_counter() - start) / BATCH_STEPS / count
        return seconds, batch.single_observation_space, batch.single_action_space
    env, limit, _ = make(source)
    env.action_space.seed(0)
    actions, length = [env.action_space.sample() for _ in range(ENV_STEPS)], 0
    env.reset(seed=0)
    start = time.perf_counter()
    for action in actions:
        length += 1
        if any(env.step(action)[2:4]) or length == limit:
            env.reset()
            length = 0
    processes = work.settings.get("workers", resources.cores() if work.one_process else 1)
    return (time.perf_counter() - start) / ENV_STEPS / processes, env.observation_space, env.action_space


def measure(work: Workload) -> dict[str, Any]:
    """The environment steps by itself, and NumPy multiplies large matrices on all cores."""
    environment, *spaces = step_alone(work)
    matrix, rounds, start = np.ones((SIDE, SIDE), np.float32), 20, time.perf_counter()
    for _ in range(rounds):
        matrix @ matrix
    peak = rounds * 2 * SIDE**3 / (time.perf_counter() - start)
    time.sleep(0.3)  # NumPy's threads spin for a while, and would take that from the next side.

    outputs = int(getattr(spaces[1], "n", 0)) or spaces[1].shape[0]
    products = flops_per_step(work, spaces[0].shape[0], outputs) / peak
    phases = {"environment": environment * work.steps, "products": products * work.steps}
    return {"seconds": sum(phases.values()), "phases": phases, "gflops": peak / 1e9}
