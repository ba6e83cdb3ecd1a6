"""The EnvPool back end."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from graphrl.core.errors import ConstructionError, InputError, import_extra, suggestion
from graphrl.core.specs import Arrays
from graphrl.envs import ids
from graphrl.envs.gym_compat.standalone.factory import shorten
from graphrl.envs.source import EnvSource
from graphrl.envs.vector.base import RawStep
from graphrl.envs.vector.batch import BatchVectorEnv
from graphrl.envs.vector.threads import thread_options, without_preemption

_RESERVED_KWARGS = ("num_envs", "batch_size", "seed", "env_seed", "max_num_players")  # graphrl decides these.
# Raw scores and whole games, as under atari_preprocessing.
_ATARI_KWARGS = {"stack_num": 1, "episodic_life": False, "reward_clip": False, "use_fire_reset": False}


def _envpool_id(source: EnvSource) -> str:
    return re.sub(r"^ALE/|(NoFrameskip)?-v\d+$", "", source.name) + "-v5" if source.atari else source.name


def _import_envpool() -> Any:
    return import_extra("envpool", "envpool", "env_backend=envpool")


def provides(source: EnvSource) -> bool:
    return _envpool_id(source) in _import_envpool().list_all_envs()


class EnvPoolVectorEnv(BatchVectorEnv):
    """An EnvPool batch. It is seeded when it is created, and resets environments by index instead of by mask."""

    @classmethod
    def make(cls, source: EnvSource, count: int, seed: int, cores: int) -> Any:
        envpool, name, kwargs = _import_envpool(), _envpool_id(source), thread_options(count, cores) | source.kwargs
        if reserved := [key for key in _RESERVED_KWARGS if key in kwargs]:
            raise InputError(f"env_kwargs has {reserved[0]}, which graphrl sets for EnvPool. Leave it out.")
        if source.atari:
            sticky = ids.atari_kwargs(source.name)["repeat_action_probability"]
            noops = max(source.noop_max, 1)  # EnvPool takes at least one.
            kwargs = {"repeat_action_probability": sticky, "noop_max": noops, **kwargs, **_ATARI_KWARGS}
        if name not in (known := envpool.list_all_envs()):
            hint = suggestion(name, known)
            raise InputError(f"EnvPool has no {shorten(name)}.{hint} Otherwise set env_backend to auto.")
        if source.limit:
            kwargs["max_episode_steps"] = source.limit
        if source.renders:
            kwargs["render_mode"] = "rgb_array"
        seeds = np.random.default_rng(seed).integers(1 << 31, size=count).tolist()
        try:
            with warnings.catch_warnings(), without_preemption():
                warnings.filterwarnings("ignore", message=".*precision lowered")
                pool = envpool.make_gymnasium(name, num_envs=count, seed=seeds, **kwargs)
                _ = pool.observation_space, pool.action_space  # They are built on first use, which warns.
        except Exception as error:
            raise ConstructionError(ids.construction_error_message(f"EnvPool's {name}", error)) from error
        return pool

    def _read_autoreset_mode(self) -> None:
        self._mode, self._lives = AutoresetMode.DISABLED, np.zeros(self.count, np.int32)
        self.limit = None if self._source.limit or self._source.atari else self._source.fallback_limit

    def _first_reset(self, seed: int) -> tuple[Any, Any]:
        obs, info = self.env.reset()
        self._lives[:] = info.get("lives", 0)
        return obs, info

    def _read(self, obs: Any, info: Any, count: int) -> Arrays:
        return super()._read(obs[:, 0] if self._source.atari else obs, info, count)

    def _step(self, actions: np.ndarray) -> RawStep:
        frames, reward, ends = super()._step(actions)
        if self._source.life_loss_terminates:
            lost, self._lives = self._info["lives"] < self._lives, self._info["lives"].copy()
            if lost.any():
                ends = (ends[0] | lost, ends[1]) if ends else (lost, self._all_false)
        return frames, reward, ends

    def _reset_some(self, mask: np.ndarray) -> Arrays:
        envs = np.flatnonzero(mask)
        obs, info = self.env.reset(envs)
        self._lives[envs] = info.get("lives", 0)
        rows = np.maximum(mask.cumsum() - 1, 0)  # EnvPool returns rows only for the environments that it has reset.
        return {name: part[rows] for name, part in self._read(obs, info, len(envs)).items()}
