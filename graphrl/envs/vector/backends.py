"""Choosing a back end according to `env_backend`, and creating its vector environment."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from graphrl.core import resources
from graphrl.core.errors import InputError
from graphrl.core.specs import Specs
from graphrl.envs import ids
from graphrl.envs.construction import make
from graphrl.envs.gym_compat.standalone.adapter import close
from graphrl.envs.gym_compat.standalone.factory import shorten
from graphrl.envs.observations import WarnFn
from graphrl.envs.source import Backend, EnvSource
from graphrl.envs.vector import atari, envpool
from graphrl.envs.vector.atari import AtariVectorEnv
from graphrl.envs.vector.auto_restart import AutoRestartVectorEnv
from graphrl.envs.vector.base import VectorEnv
from graphrl.envs.vector.batch import BatchVectorEnv
from graphrl.envs.vector.envpool import EnvPoolVectorEnv
from graphrl.envs.vector.python import PythonVectorEnv

ENVS_PER_PROCESS = 4  # With fewer, a step's round trip costs more than the process saves.


def make_vector_env(
    source: EnvSource,
    specs: Specs,
    seeds: Sequence[np.random.Generator],
    warn: WarnFn | None = None,
    *,
    cores: int | None = None,
) -> VectorEnv:
    """Create a vector environment with one environment for each of the `seeds`.

    Warnings go to `warn`, or else each is logged once. `cores` limits its threads and subprocesses, and does not affect
    the results.
    """
    source = resolve_backend(source)
    cores = cores or (1 if os.environ.get("OMP_NUM_THREADS") == "1" else resources.cores())
    if source.backend != "python":
        return _native_class(source)(source, specs, seeds, warn, cores)
    if source.processes is None:
        is_slow = not source.has_user_code and ids.required_extra(source.name) in ("mujoco", "box2d")
        processes = min(cores, len(seeds) // ENVS_PER_PROCESS) if is_slow else 0
        source = dataclasses.replace(source, processes=processes if processes > 1 else 0)
    can_restart = (source.processes or source.python) and source.restorable and not source.has_cross_episode_state
    return (AutoRestartVectorEnv if can_restart else PythonVectorEnv)(source, specs, seeds, warn, cores)


class Description(NamedTuple):
    observation_space: gym.Space[Any]  # Without frame stacking.
    action_space: gym.Space[Any]
    limit: int | None  # The time limit, if it is known.


def describe(source: EnvSource) -> Description:
    with single_instance(source) as (_, description):
        return description


@contextlib.contextmanager
def single_instance(source: EnvSource) -> Iterator[tuple[Any, Description]]:
    """Create one environment, or a native batch of one, and yield it with its description."""
    source = resolve_backend(source)
    if source.backend == "python":
        env, limit, inner_limit = make(source)
        try:
            yield env, Description(env.observation_space, env.action_space, limit or inner_limit)
        finally:
            close(env)
        return
    with contextlib.closing(_native_class(source).make(source, 1, 0, 1)) as batch:
        space = batch.single_observation_space
        space = gym.spaces.Box(0, 255, space.shape[1:], np.uint8) if source.atari else space  # A stack of one frame.
        if source.backend == "envpool":
            limit = batch.config["max_episode_steps"]
        else:
            limit = source.limit or getattr(source.registration, "max_episode_steps", None)
        yield batch, Description(space, batch.single_action_space, limit)


def _native_class(source: EnvSource) -> type[AtariVectorEnv | BatchVectorEnv]:
    if source.backend == "envpool":
        return EnvPoolVectorEnv
    return AtariVectorEnv if source.atari else BatchVectorEnv


def resolve_backend(source: EnvSource) -> EnvSource:
    """Return the source with its names imported and its back end chosen, or raise if that back end cannot run it.

    An environment that exists only as a vector environment is native. Otherwise `auto` picks native for Atari games,
    and Python for the rest, because Python episodes resume exactly however long the run is.
    """
    if source.is_resolved:
        return source
    source = source.import_names()
    vector_only, backend = _is_vector_only(source), source.backend
    if backend != "python" and not source.backend_required:
        is_missing = backend == "envpool" and not envpool.provides(source)
        if is_missing or _unsupported_setting(source, backend, vector_only):
            backend = "auto"
    if vector_only and backend == "python" and source.backend_required:
        raise InputError(f"{source.name} is a native batch, which env_backend=python cannot step. Set it to auto.")
    if vector_only and backend != "envpool":
        backend = "native"
    elif backend == "auto":
        backend = "native" if source.atari and not _unsupported_setting(source, "native", vector_only) else "python"
    if backend != "python" and (setting := _unsupported_setting(source, backend, vector_only)):
        subject = f"{source.name}, which is a native batch," if vector_only else f"env_backend={backend}"
        fix = "pass a single environment" if vector_only else "set env_backend to python"
        raise InputError(f"{subject} does not support {setting}. Change that, or {fix}.")
    return dataclasses.replace(source, backend=backend, is_resolved=True)


def _is_vector_only(source: EnvSource) -> bool:
    """Return whether the source creates a gymnasium `VectorEnv`, and cannot create a single environment."""
    if source.python:
        return False
    if not source.function:
        return bool(source.registration and not source.registration.entry_point)
    parameters = inspect.signature(source.function).parameters if callable(source.function) else {}
    if "num_envs" not in parameters:
        return False
    if "num_envs" not in source.kwargs and parameters["num_envs"].default is inspect.Parameter.empty:
        return True
    try:  # A single environment may have an argument of that name too, so only the result can show which it is.
        env = BatchVectorEnv.construct(source, 1, 0)
    except InputError:
        return False
    close(env)
    return isinstance(env, gym.vector.VectorEnv)


def _unsupported_setting(source: EnvSource, backend: Backend, vector_only: bool) -> str | None:
    """Return the first setting in use that this native back end does not support."""
    in_use: dict[str, Any] = {
        "wrappers": source.wrappers,
        "env_python": source.python,
        "env_processes": source.processes,
        "hindsight": source.has_goals,
        "env_kwargs.num_envs": "num_envs" in source.kwargs,
    }
    is_game = not source.function and not source.python and ids.is_atari_game(source.name)
    if source.atari:
        in_use["atari_preprocessing"] = not is_game
        if backend == "native":
            in_use |= {f"env_kwargs.{key}": True for key in source.kwargs if key not in atari.SUPPORTED_KWARGS}
    elif is_game:
        in_use["atari_preprocessing=false"] = True
    elif backend == "envpool":
        in_use[f"env={shorten(source.name)}, which is not an EnvPool id"] = source.function or ":" in source.name
    elif not vector_only:
        has_entry_point = source.registration and source.registration.vector_entry_point
        in_use[f"env={shorten(source.name)}, which has no vector_entry_point"] = not has_entry_point
    return next((name for name, value in in_use.items() if value), None)
