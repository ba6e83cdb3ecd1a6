"""EnvPool's batches."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from graphrl.core.errors import ConstructionError, InputError, import_extra, suggestion
from graphrl.core.specs import Arrays
from graphrl.envs import ids
from graphrl.envs.source import EnvSource
from graphrl.envs.vector.base import RawStep
from graphrl.envs.vector.batch import BatchVectorEnv
from graphrl.envs.vector.threads import thread_options, without_preemption

_OURS = ("num_envs", "batch_size", "seed", "env_seed", "max_num_players")  # Arguments that graphrl decides.
# Raw scores and whole games, as under atari_preprocessing.
_ATARI = {"stack_num": 1, "episodic_life": False, "reward_clip": False, "use_fire_reset": False}


def _id(source: EnvSource) -> str:
    return re.sub(r"^ALE/|(NoFrameskip)?-v\d+$", "", source.name) + "-v5" if source.atari else source.name


def _package() -> Any:
    return import_extra("envpool", "envpool", "env_backend=envpool")


def has(source: EnvSource) -> bool:
    return _id(source) in _package().list_all_envs()


class EnvPoolVectorEnv(BatchVectorEnv):
    """A pool takes its seeds when it is made, and resets chosen environments by their indices."""

    @classmethod
    def make(cls, source: EnvSource, count: int, seed: int, cores: int) -> Any:
        envpool, name, kwargs = _package(), _id(source), source.kwargs
        for key in kwargs.keys() & _OURS:
            raise InputError(f"env_kwargs has {key}, which graphrl sets for EnvPool. Leave it out.")
        if source.atari:
            game = ids.atari_game(source.name)
            kwargs = {"repeat_action_probability": game["repeat_action_probability"], **kwargs, **_ATARI}
        if name not in (known := envpool.list_all_envs()):
            raise InputError(f"EnvPool has no {name}.{suggestion(name, known)} Otherwise set env_backend to auto.")
        kwargs = thread_options(count, cores) | kwargs
        kwargs |= {"max_episode_steps": source.limit} if source.limit else {}
        kwargs |= {"render_mode": "rgb_array"} if source.renders else {}
        seeds = np.random.default_rng(seed).integers(1 << 31, size=count).tolist()
        try:
            with warnings.catch_warnings(), without_preemption():
                warnings.filterwarnings("ignore", message=".*precision lowered")
                pool = envpool.make_gymnasium(name, num_envs=count, seed=seeds, **kwargs)
                _ = pool.observation_space, pool.action_space  # They are built, and warn, on first use.
        except Exception as error:
            raise ConstructionError(ids.construction_advice(f"EnvPool's {name}", error)) from error
        return pool

    def _read_conventions(self) -> None:
        self._mode, self._lives = AutoresetMode.DISABLED, np.zeros(self.count, np.int32)
        self.limit = None if self._source.limit or self._source.atari else self._source.fallback_limit

    def _first_reset(self, seed: int) -> tuple[Any, Any]:
        obs, info = self._batch.reset()
        self._lives[:] = info.get("lives", 0)
        return obs, info

    def _read(self, obs: Any, info: Any, count: int) -> Arrays:
        return super()._read(obs[:, 0] if self._source.atari else obs, info, count)

    def _step(self, actions: np.ndarray) -> RawStep:
        frames, reward, ends = super()._step(actions)
        if self._source.life_loss_terminates:
            lost, self._lives = self._info["lives"] < self._lives, self._info["lives"].copy()
            if lost.any():
                ends = (ends[0] | lost, ends[1]) if ends else (lost, self._nowhere)
        return frames, reward, ends

    def _reset_some(self, mask: np.ndarray) -> Arrays:
        obs, info = self._batch.reset(envs := np.flatnonzero(mask))
        self._lives[envs] = info.get("lives", 0)
        rows = np.maximum(mask.cumsum() - 1, 0)  # It answers only for those that it has reset.
        return {name: part[rows] for name, part in self._read(obs, info, len(envs)).items()}
