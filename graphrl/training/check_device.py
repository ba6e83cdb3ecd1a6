"""Trying a device out: each kind of learner makes a few updates on it twice, and once on the CPU."""

from __future__ import annotations

import contextlib
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.config.layers import Layer, build
from graphrl.config.settings import Settings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError, RunError
from graphrl.envs.source import EnvFunction
from graphrl.runtime import devices
from graphrl.training.check_env import Finding, check
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve

TOLERANCE = 1e-2  # Of the distance that the weights move.

# A large epsilon, because Adam turns a gradient that is only rounding into a whole step.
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


def check_all(layers: Sequence[Layer], device: str | None, function: EnvFunction | None = None) -> Iterator[Finding]:
    """The environment that the settings name, if there are any, and then the device, if there is one."""
    keys = {key for layer in layers for key in layer.values}
    if "env" not in keys and (keys or not device):
        raise InputError("There is nothing to check. Name an environment with --env, or a GPU with --device gpu.")
    yield from check(layers, function) if keys else ()
    yield from try_device(device) if device else ()


def try_device(device: str) -> Iterator[Finding]:
    chosen = build(Settings, [Layer("the command line", {"device": device})]).device
    chosen = "gpu" if chosen == "auto" else chosen  # It would leave networks as small as these on the CPU.
    name = devices.pick(chosen)
    card = devices.describe(name) or {}
    yield Finding("ok", f"Device: {name}" + "".join(f", {key} {value}" for key, value in card.items()))
    with tempfile.TemporaryDirectory() as scratch:
        for kind, settings in KINDS.items():
            data = {"dataset": _random_dataset(Path(scratch))} if settings.get("env") == "none" else {}
            yield _compare(f"{kind} ({settings['algo']})", _COMMON | settings | data, chosen)


def _compare(kind: str, settings: dict[str, Any], device: str) -> Finding:
    began = time.monotonic()
    try:
        expected, first, second = (_move(settings | {"device": one}) for one in ("cpu", device, device))
    except (tf.errors.OpError, RunError) as error:
        return Finding("problem", f"{kind}: it fails. {str(getattr(error, 'message', error)).strip()[-400:]}")
    distance = float(np.linalg.norm(first - expected) / np.linalg.norm(expected))
    repeats = np.array_equal(first, second)
    text = (
        f"{kind}: {'repeats bit for bit' if repeats else 'does not repeat'}; differs from the CPU by {distance:.1e} of "
        f"the distance moved, where {TOLERANCE:g} is allowed ({time.monotonic() - began:.0f} s)"
    )
    return Finding("ok" if repeats and distance <= TOLERANCE else "problem", text)


def _move(settings: dict[str, Any]) -> np.ndarray:
    """How the first updates change the weights."""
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
