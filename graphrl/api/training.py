"""Training one run, and checking what it needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphrl.api.arguments import layer_of
from graphrl.config.layers import Layer
from graphrl.envs.source import EnvFunction
from graphrl.store.folder import PathLike
from graphrl.store.results import Run
from graphrl.training import launch
from graphrl.training.callback import Callback
from graphrl.training.check_device import check_all
from graphrl.training.check_env import Finding
from graphrl.training.progress import Progress, say
from graphrl.training.resolve import resolve
from graphrl.training.verify import Verification
from graphrl.training.verify import verify as repeat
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
    """Train an agent, or a keypoint model. After Ctrl-C it saves, and then raises `KeyboardInterrupt`.

    Args:
        algo: An algorithm's name, `FILE.py:Class`, or a class.
        env: An environment's name, or a function or class that makes one. By default it is the algorithm's own.
        config: A YAML file, a preset's name, or a run whose settings to take.
        out: The run's folder. By default it is a new one under `runs/`.
        resume: Continue a run of the same settings in `out`, or return it if it has finished.
        stop_at: Pause at this step, and leave the schedules as they are.
        address: The Ray cluster for the workers, as `HOST:PORT`. By default a private one is started.
        quiet: Show no progress.
        callbacks: Instances of `Callback`.
        trust_code: Run the code that a run in `config`, `init_from` or `out` names, whoever trained it.
        **settings: Any setting. An `encoder` and `wrappers` may be functions or classes, and `init_from` a run.
    """
    function = env if callable(env) else None
    with trust.granted(trust_code):
        return launch.start(
            resolve([layer_of("train()", algo, env, settings)], config),
            out=out,
            stop_at=stop_at,
            env_function=function,
            address=address,
            callbacks=_with_progress(callbacks, quiet),
            or_resume=resume,
        )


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
    """Continue a run from its newest checkpoint. It ends with the weights that an unbroken run would have.

    Args:
        path: The run, or its folder.
        env: The function that makes the environment, if the run was given one.
        stop_at: Pause again at this step.
        address: The Ray cluster for the workers.
        quiet: Show no progress.
        callbacks: Instances of `Callback`.
        trust_code: Run the code that it names, even if you have not trained with that yourself.
        **settings: A larger `total_timesteps`, new schedules, or settings that do not change what is learned.
    """
    changes = Layer("resume()", settings)
    with trust.granted(trust_code):
        return launch.resume(
            path,
            changes,
            stop_at=stop_at,
            env_function=env,
            address=address,
            callbacks=_with_progress(callbacks, quiet),
        )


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
    """Train a run again from its config, writing nothing, and compare the weights all along.

    Args:
        path: The run, or its folder.
        stop_at: End at the first recorded step from this one on.
        device: Repeat it on another device.
        dataset: The dataset's new place, if it has moved.
        address: The Ray cluster for the workers.
        env: The function that makes the environment, if the run was given one.
        trust_code: Run the code that it names, even if you have not trained with that yourself.
    """
    with trust.granted(trust_code):
        return repeat(path, stop_at=stop_at, device=device, dataset=dataset, env_function=env, address=address)


def check(
    env: str | EnvFunction | None = None, *, device: str | None = None, quiet: bool = False, **settings: Any
) -> list[Finding]:
    """Try an environment or a GPU out before training, and print what fits it and what is wrong with it.

    Args:
        env: An environment's name, or a function or class that makes one.
        device: `gpu` or `gpu:N`, on which each kind of learner is then trained and compared with the CPU.
        quiet: Print nothing.
        **settings: Settings of the environment, such as `env_kwargs` and `wrappers`.
    """
    found = []
    for finding in check_all([layer_of("check()", None, env, settings)], device, env if callable(env) else None):
        found.append(finding)
        if not quiet:
            say(str(finding))
    return found


def _with_progress(callbacks: Sequence[Callback], quiet: bool) -> Sequence[Callback]:
    return callbacks if quiet else [*callbacks, Progress()]
