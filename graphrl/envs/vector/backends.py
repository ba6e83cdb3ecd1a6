"""Choosing a back end, as `env_backend` says, and making its environments."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from graphrl.core import resources
from graphrl.core.errors import InputError
from graphrl.core.specs import Specs
from graphrl.envs import ids
from graphrl.envs.gym_compat.standalone.adapter import close
from graphrl.envs.making import make
from graphrl.envs.observations import Tell
from graphrl.envs.source import Backend, EnvSource
from graphrl.envs.vector import atari, envpool
from graphrl.envs.vector.atari import AtariVectorEnv
from graphrl.envs.vector.auto_restart import AutoRestartVectorEnv
from graphrl.envs.vector.base import VectorEnv
from graphrl.envs.vector.batch import BatchVectorEnv
from graphrl.envs.vector.envpool import EnvPoolVectorEnv
from graphrl.envs.vector.python import PythonVectorEnv

ENVS_PER_PROCESS = 4  # With fewer, a step's round trip costs more than the process saves.


class Description(NamedTuple):
    """Of one environment, before its frames are stacked."""

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    limit: int | None  # Its time limit, if that is known.


def make_vector_env(
    source: EnvSource,
    specs: Specs,
    seeds: Sequence[np.random.Generator],
    tell: Tell | None = None,
    *,
    cores: int | None = None,
) -> VectorEnv:
    """Make an environment for each of the `seeds`. Unless there is a `tell`, each new warning is logged.

    By default its threads and processes may take every core. Their number changes no result.
    """
    source = resolved(source)
    cores = cores or (1 if os.environ.get("OMP_NUM_THREADS") == "1" else resources.cores())
    if source.backend != "python":
        return native_class(source)(source, specs, seeds, tell, cores)
    if source.processes is None:
        is_slow = not source.foreign and ids.extra_of(source.name) in ("mujoco", "box2d")
        processes = min(cores, len(seeds) // ENVS_PER_PROCESS) if is_slow else 0
        source = dataclasses.replace(source, processes=processes if processes > 1 else 0)
    can_restart = (source.processes or source.python) and source.restorable and not source.carries_over
    return (AutoRestartVectorEnv if can_restart else PythonVectorEnv)(source, specs, seeds, tell, cores)


def describe(source: EnvSource) -> Description:
    source = resolved(source)
    if source.backend == "python":
        env, limit, inner_limit = make(source)
        close(env)
        return Description(env.observation_space, env.action_space, limit or inner_limit)
    with contextlib.closing(native_class(source).make(source, 1, 0, 1)) as batch:
        space = batch.single_observation_space
        space = gym.spaces.Box(0, 255, space.shape[1:], np.uint8) if source.atari else space  # A stack of one frame.
        if source.backend == "envpool":
            return Description(space, batch.single_action_space, batch.config["max_episode_steps"])
        limit = source.limit or getattr(source.registration, "max_episode_steps", None)
        return Description(space, batch.single_action_space, limit)


def native_class(source: EnvSource) -> type[AtariVectorEnv | BatchVectorEnv]:
    if source.backend == "envpool":
        return EnvPoolVectorEnv
    return AtariVectorEnv if source.atari else BatchVectorEnv


def resolved(source: EnvSource) -> EnvSource:
    """Pin the source, and settle its back end.

    What comes only as a batch is native. Otherwise `auto` is native for Atari games, and Python for all else, whose
    episodes then resume exactly however long the run is.
    """
    if source.is_resolved:
        return source
    source = source.pinned()
    only_batch, backend = _is_only_a_batch(source), source.backend
    if backend != "python" and not source.insists and not _serves(source, backend, only_batch):
        backend = "auto"
    if only_batch and backend == "python" and source.insists:
        raise InputError(f"{source.name} is a native batch, which env_backend=python cannot step. Set it to auto.")
    if only_batch and backend != "envpool":
        backend = "native"
    elif backend == "auto":
        backend = "python" if not source.atari or _obstacle(source, "native", only_batch) else "native"
    if backend != "python" and (obstacle := _obstacle(source, backend, only_batch)):
        subject = f"{source.name}, which is a native batch," if only_batch else f"env_backend={backend}"
        cure = "give a single environment" if only_batch else "set env_backend to python"
        raise InputError(f"{subject} cannot honour {obstacle}. Change that, or {cure}.")
    return dataclasses.replace(source, backend=backend, is_resolved=True)


def _serves(source: EnvSource, backend: Backend, only_batch: bool) -> bool:
    return not _obstacle(source, backend, only_batch) and (backend != "envpool" or envpool.has(source))


def _is_only_a_batch(source: EnvSource) -> bool:
    if source.python:
        return False
    if not source.function:
        return bool(source.registration and not source.registration.entry_point)
    parameters = inspect.signature(source.function).parameters if callable(source.function) else {}
    if "num_envs" not in parameters:
        return False
    if "num_envs" in source.kwargs or parameters["num_envs"].default is not inspect.Parameter.empty:
        with contextlib.suppress(InputError):  # A single environment may have an argument of that name too.
            made = BatchVectorEnv.construct(source, 1, 0)
            close(made)
            return isinstance(made, gym.vector.VectorEnv)
        return False
    return True


def _obstacle(source: EnvSource, backend: Backend, only_batch: bool) -> str | None:
    """The first setting that this native back end cannot honour."""
    given: dict[str, Any] = {
        "wrappers": source.wrappers,
        "env_python": source.python,
        "env_processes": source.processes,
    }
    given |= {"hindsight": source.has_goals, "env_kwargs.num_envs": "num_envs" in source.kwargs}
    is_game = not source.function and not source.python and ids.is_atari_game(source.name)
    if source.atari:
        given["atari_preprocessing"] = not is_game
        given |= {f"env_kwargs.{key}": True for key in source.kwargs if backend == "native" and key not in atari.KWARGS}
    elif is_game:
        given["atari_preprocessing=false"] = True
    elif backend == "envpool":
        given[f"env={source.name}, which is no id of EnvPool's"] = source.function or ":" in source.name
    elif not only_batch:
        has_batch = source.registration and source.registration.vector_entry_point
        given[f"env={source.name}, which has no vector_entry_point"] = not has_batch
    return next((name for name, value in given.items() if value), None)
