"""The functions for a single run: `train`, `resume`, `verify` and `check`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphrl.api.arguments import arguments_to_layer
from graphrl.config.layers import Layer
from graphrl.envs.source import EnvFunction
from graphrl.store.folder import PathLike
from graphrl.store.results import Run
from graphrl.training import launch
from graphrl.training.callback import Callback
from graphrl.training.check import check_all
from graphrl.training.check_env import Finding
from graphrl.training.progress import ProgressDisplay, print_line
from graphrl.training.resolve import resolve
from graphrl.training.verify import Verification
from graphrl.training.verify import verify as verify_run
from graphrl.user_code import trust


def train(
    algo: str | type | None = None,
    env: str | EnvFunction | None = None,
    *,
    config: PathLike | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    stop_at: int | None = None,
    address: str | None = None,
    quiet: bool = False,
    callbacks: Sequence[Callback] = (),
    trust_code: bool = False,
    **settings: Any,
) -> Run:
    """Train an agent, and return its results. On Ctrl-C, save a checkpoint and then raise `KeyboardInterrupt`.

    Args:
        algo: The algorithm: a name such as `"sac"`, `"FILE.py:Class"`, or a class.
        env: The environment: an id, or a function or class that creates one. Each algorithm has a default.
        config: A YAML file, a preset's name, or an earlier run to take settings from. `**settings` override it.
        out: The folder to write the run to. The default is a new folder under `runs/`.
        resume: If `out` holds a run with the same settings, continue it, or return it if it has finished.
        stop_at: Pause at this step. Schedules still span `total_timesteps`, so the run can be resumed. At 0, it
            only saves its initial weights, which `evaluate` and `export` can then use.
        address: The Ray cluster for the workers, as `HOST:PORT`. By default a private local one is started.
        quiet: Do not show progress.
        callbacks: Instances of `Callback`, which observe the run and can pause it.
        trust_code: Allow the code named by someone else's run in `config`, `init_from` or `out` to execute.
        **settings: Any setting, such as `total_timesteps`. `encoder` and `wrappers` also accept functions and
            classes, and `init_from` accepts a run.
    """
    options = launch.RunOptions(stop_at, address, _with_progress(callbacks, quiet), env if callable(env) else None)
    with trust.granted(trust_code):
        resolved = resolve([arguments_to_layer("train()", algo, env, settings)], config)
        return launch.start(resolved, out, options, or_resume=resume)


def resume(
    path: PathLike,
    *,
    env: EnvFunction | None = None,
    stop_at: int | None = None,
    address: str | None = None,
    quiet: bool = False,
    callbacks: Sequence[Callback] = (),
    trust_code: bool = False,
    **settings: Any,
) -> Run:
    """Continue a run from its newest checkpoint. An exact run ends with the weights of an uninterrupted one.

    Args:
        path: The run, or its folder.
        env: The function that creates the environment, if you passed one to `train`.
        stop_at: Pause again at this step.
        address: The Ray cluster for the workers, as `HOST:PORT`.
        quiet: Do not show progress.
        callbacks: Instances of `Callback`. A run does not store its callbacks, so pass them again.
        trust_code: Allow the code that the run names to execute, even if you have never trained with it.
        **settings: A larger `total_timesteps`, new schedules, or settings that do not affect learning.
    """
    options = launch.RunOptions(stop_at, address, _with_progress(callbacks, quiet), env)
    with trust.granted(trust_code):
        return launch.resume(path, Layer("resume()", settings), options)


def verify(
    path: PathLike,
    *,
    stop_at: int | None = None,
    device: str | None = None,
    dataset: PathLike | None = None,
    address: str | None = None,
    env: EnvFunction | None = None,
    trust_code: bool = False,
) -> Verification:
    """Train a run again from its config, and compare the weights at every recorded step. Nothing is written.

    Args:
        path: The run, or its folder.
        stop_at: Stop at the first recorded step at or after this one.
        device: The device to train on, in place of the run's own.
        dataset: The path of the run's dataset, if it has moved.
        address: The Ray cluster for the workers, as `HOST:PORT`.
        env: The function that creates the environment, if you passed one to `train`.
        trust_code: Allow the code that the run names to execute, even if you have never trained with it.
    """
    with trust.granted(trust_code):
        return verify_run(path, stop_at=stop_at, device=device, dataset=dataset, env_function=env, address=address)


def check(
    env: str | EnvFunction | None = None, *, device: str | None = None, quiet: bool = False, **settings: Any
) -> list[Finding]:
    """Test an environment or a GPU before training. Print and return the findings.

    Args:
        env: The environment: an id, or a function or class that creates one.
        device: `gpu` or `gpu:N`. Each kind of learner makes a few updates on it, which are compared with the CPU's.
        quiet: Do not print the findings.
        **settings: Settings of the environment, such as `env_kwargs` and `wrappers`.
    """
    findings, layer = [], arguments_to_layer("check()", None, env, settings)
    for finding in check_all([layer], device, env if callable(env) else None):
        findings.append(finding)
        if not quiet:
            print_line(str(finding))
    return findings


def _with_progress(callbacks: Sequence[Callback], quiet: bool) -> Sequence[Callback]:
    return callbacks if quiet else [*callbacks, ProgressDisplay()]
