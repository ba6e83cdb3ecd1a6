"""A self-test for a GPU: each kind of learner makes a few updates twice on it, and once on the CPU."""

from __future__ import annotations

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.config.layers import Layer, build
from graphrl.config.settings import Settings
from graphrl.core.backend import tf
from graphrl.core.errors import RunError
from graphrl.runtime import devices
from graphrl.training.check_env import Finding
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve

TOLERANCE = 1e-2  # The allowed difference from the CPU, relative to the distance that the weights move.

# A large epsilon, because Adam would turn a gradient that is only rounding error into a full step.
_COMMON = {"adam_epsilon": 1e-3, "learner_path": "plain"}
_REPLAY = {"buffer_size": 1000, "learning_starts": 200, "train_freq": 10, "gradient_steps": 4, "batch_size": 32}
_ROLLOUT = {"env": "Pendulum-v1", "rollout_steps": 32, "num_envs": 2}
_PPO = {"algo": "ppo", "batch_size": 32, "n_epochs": 2, **_ROLLOUT}
KINDS: dict[str, dict[str, Any]] = {
    "plain ops": {"algo": "sac", **_REPLAY},
    "delayed updates": {"algo": "td3", **_REPLAY},
    "convolutions": {"algo": "dqn", "env": "graphrl/Catch-v0", **_REPLAY},
    "stacked frames": {"algo": "dqn", "env": "graphrl/Catch-v0", "frame_stack": 2, "learner_path": "xla", **_REPLAY},
    "an LSTM": {"algo": "drqn", "env": "CartPole-v1", **_REPLAY},
    "an XLA loop": {**_PPO, "learner_path": "xla"},
    "averaged gradients": {**_PPO, "workers": 1, "worker_backend": "in_process"},
    "a line search": {"algo": "trpo", **_ROLLOUT},
    "a dataset": {"algo": "cql", "env": "none"},
}


def check_device(device: str) -> Iterator[Finding]:
    chosen = build(Settings, [Layer("the command line", {"device": device})]).device
    chosen = "gpu" if chosen == "auto" else chosen  # auto would leave networks this small on the CPU.
    name = devices.pick(chosen)
    details = devices.describe(name) or {}
    yield Finding("ok", f"Device: {name}" + "".join(f", {key} {value}" for key, value in details.items()))
    with tempfile.TemporaryDirectory() as scratch:
        for kind, settings in KINDS.items():
            data = {"dataset": _random_dataset(Path(scratch))} if settings.get("env") == "none" else {}
            yield _compare(f"{kind} ({settings['algo']})", _COMMON | settings | data, chosen)


def _compare(kind: str, settings: dict[str, Any], device: str) -> Finding:
    start = time.monotonic()
    try:
        expected, first, second = (_weight_change(settings | {"device": one}) for one in ("cpu", device, device))
    except (tf.errors.OpError, RunError) as error:
        return Finding("problem", f"{kind}: it failed. {str(getattr(error, 'message', error)).strip()[-400:]}")
    distance = float(np.linalg.norm(first - expected) / np.linalg.norm(expected))
    repeats = np.array_equal(first, second)
    text = (
        f"{kind}: {'repeats bit for bit' if repeats else 'does not repeat'}; differs from the CPU by {distance:.1e} of "
        f"the distance moved, where {TOLERANCE:g} is allowed ({time.monotonic() - start:.0f} s)"
    )
    return Finding("ok" if repeats and distance <= TOLERANCE else "problem", text)


def _weight_change(settings: dict[str, Any]) -> np.ndarray:
    """Return the change in the flat weights over the first updates."""
    with contextlib.closing(make_plan(resolve([Layer("the self-test", settings)])).build_loop()) as loop:
        before = loop.model.get_weights()
        while loop.learner.updates < 4:
            loop.advance()
        return loop.model.get_weights() - before


def _random_dataset(folder: Path) -> str:
    rng, path, count = np.random.default_rng(0), folder / "steps.npz", 500
    steps: dict[str, Any] = {"observations": rng.random((count, 4), np.float32), "actions": rng.integers(2, size=count)}
    np.savez(path, **steps, rewards=rng.random(count), terminals=np.arange(count) % 50 == 49)
    return str(path)
