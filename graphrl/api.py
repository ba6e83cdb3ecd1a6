"""The commands as Python functions. Bad input raises `InputError`, and a failed run `RunError`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphrl.cli.progress import Progress
from graphrl.config.layers import Layer
from graphrl.envs.source import FUNCTION, EnvFunction
from graphrl.errors import InputError
from graphrl.experiment import launch
from graphrl.experiment.collect import collect
from graphrl.experiment.evaluate import evaluate
from graphrl.experiment.export import export as write_export
from graphrl.experiment.folder import PathLike
from graphrl.experiment.policy import TrainedPolicy
from graphrl.experiment.resolve import resolve
from graphrl.experiment.results import Callback, Run
from graphrl.experiment.verify import Verdict
from graphrl.experiment.verify import verify as repeat

__all__ = ["collect", "evaluate", "export", "load", "resume", "train", "verify"]


def train(
    algo: str | None = None,
    env: str | EnvFunction | None = None,
    *,
    config: PathLike | None = None,
    out: PathLike | None = None,
    stop_at: int | None = None,
    address: str | None = None,
    quiet: bool = False,
    callbacks: Sequence[Callback] = (),
    **settings: Any,
) -> Run:
    """Train an agent. Any setting may be given by name. `env` may be a function that returns an environment."""
    if not (env is None or isinstance(env, str) or callable(env)):
        raise InputError("env must be a name, or a function that makes an environment: a run needs several of them.")
    named = {"algo": algo, "env": FUNCTION if callable(env) else env}
    layer = Layer("train()", {key: value for key, value in named.items() if value is not None} | settings)
    function = env if callable(env) else None
    return launch.start(
        resolve([layer], config),
        out=out,
        stop_at=stop_at,
        env_function=function,
        address=address,
        callbacks=_with_progress(callbacks, quiet),
    )


def resume(
    path: PathLike,
    *,
    env: EnvFunction | None = None,
    stop_at: int | None = None,
    address: str | None = None,
    quiet: bool = False,
    callbacks: Sequence[Callback] = (),
    **settings: Any,
) -> Run:
    """Continue a run from its newest checkpoint. `total_timesteps` extends it; schedules may be given anew."""
    changes = Layer("resume()", settings)
    return launch.resume(
        path, changes, stop_at=stop_at, env_function=env, address=address, callbacks=_with_progress(callbacks, quiet)
    )


def load(path: PathLike, *, best: bool = False) -> TrainedPolicy:
    """A run's newest policy, or its best by evaluation. Neither the environment nor the replay is needed."""
    return TrainedPolicy(path, best=best)


def verify(
    path: PathLike,
    *,
    stop_at: int | None = None,
    device: str | None = None,
    dataset: PathLike | None = None,
    address: str | None = None,
    env: EnvFunction | None = None,
) -> Verdict:
    """Repeat a run from its config, and tell whether the weights are `identical` all along."""
    return repeat(path, stop_at=stop_at, device=device, dataset=dataset, env_function=env, address=address)


def export(path: PathLike, to: PathLike, *, best: bool = False) -> Path:
    """Write a run's policy as a SavedModel that plain TensorFlow loads."""
    write_export(path, to, best=best)
    return Path(to)


def _with_progress(callbacks: Sequence[Callback], quiet: bool) -> Sequence[Callback]:
    return callbacks if quiet else [*callbacks, Progress()]
