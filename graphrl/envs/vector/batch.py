"""Native batches that are seeded as a whole: any gymnasium `VectorEnv`, in each of its reset modes."""

from __future__ import annotations

import contextlib
import copy
import math
import multiprocessing
import os
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from graphrl.core import global_rngs
from graphrl.core.errors import ConstructionError, InputError, RunError
from graphrl.core.specs import Arrays, Specs
from graphrl.core.state import State
from graphrl.envs import env_checker, ids
from graphrl.envs.gym_compat.standalone import adapter, factory, wire
from graphrl.envs.making import constructing, generators_of
from graphrl.envs.observations import Tell, finite
from graphrl.envs.source import EnvSource
from graphrl.envs.vector.base import NOT_DETERMINISTIC, EnvStep, RawStep, VectorEnv, non_finite_reward
from graphrl.envs.vector.records import ActionRecords
from graphrl.user_code import references

MAX_REPLAY_SECONDS, MAX_RECORD_BYTES = 60, 256_000_000


class BatchVectorEnv(VectorEnv):
    """The batch's state is its own if it has `get_state` and `set_state`. Otherwise it is its seed and every action
    since, for as long as replaying those would be quick."""

    def __init__(
        self, source: EnvSource, specs: Specs, seeds: Sequence[np.random.Generator], tell: Tell | None, cores: int
    ) -> None:
        super().__init__(source, specs, seeds)
        self._tell, self._cores, self._open = tell, cores, contextlib.ExitStack()
        self._globals = global_rngs.GlobalGenerators(0, generators_of(source)) if source.foreign else None
        self._reader: env_checker.WatchingReader | None = None
        spec = specs.action
        dtype = spec.dtype if self._is_box else np.result_type(*map(np.min_scalar_type, spec.low + spec.high))
        most = MAX_RECORD_BYTES // (self.count * spec.size * np.dtype(dtype).itemsize)
        self._records = ActionRecords(spec, [slice(None)], most, dtype)
        try:
            self.reset()
        except BaseException:
            self.close()
            raise

    @staticmethod
    def construct(source: EnvSource, count: int, seed: int) -> Any:
        """Call the source's function or its id's `vector_entry_point`."""
        kwargs: dict[str, Any] = copy.deepcopy(source.kwargs) | {"num_envs": count}
        try:
            with constructing(source, seed):
                if source.function:
                    return factory.call(source.function, kwargs, source.renders)
                assert source.registration
                kwargs |= {"max_episode_steps": source.limit} if source.limit else {}
                kwargs |= {"render_mode": "rgb_array"} if source.renders else {}
                with references.under_its_own_name(source.module):  # An entry point may name the file so.
                    return gym.make_vec(source.registration, vectorization_mode="vector_entry_point", **kwargs)
        except Exception as error:
            raise ConstructionError(ids.construction_advice(source.name, error)) from error

    @classmethod
    def make(cls, source: EnvSource, count: int, seed: int, cores: int) -> Any:
        others = multiprocessing.active_children()
        batch = cls.construct(source, count, seed)
        for child in set(multiprocessing.active_children()) - set(others):
            with contextlib.suppress(OSError):  # Ctrl-C reaches a whole group, and they must stay for the checkpoint.
                os.setpgid(child.pid or 0, 0)
        lacking = [name for name in ("single_observation_space", "single_action_space") if not hasattr(batch, name)]
        if (found := getattr(batch, "num_envs", None)) == count and not lacking:
            return batch
        adapter.close(batch)
        if lacking:
            raise InputError(f"{source.name} has no {lacking[0]}. Set it to the space of one environment.")
        raise InputError(f"{source.name} was asked for {count} environments, and has {found}. Let it use num_envs.")

    def _start(self, seed: int) -> None:
        """Make the batch anew, since a reset need not clear it, and begin its episodes."""
        self.close()
        self._batch = self.make(self._source, self.count, seed, self._cores)
        self._open.callback(adapter.close, self._batch)
        self._seed, self._seconds, self._resetting = seed, 0.0, None
        self._read_conventions()
        if self._reader is None:
            space, outline = self._batch.single_observation_space, adapter.outline(self._batch)
            self._reader = env_checker.WatchingReader(self._source, self._specs, space, outline, self._tell)
        if self._globals:
            self._globals.seed(factory.globals_seed(seed))
        self._begin(self._everyone, self._read(*self._first_reset(seed), self.count))
        self._has_own_state = adapter.has_own_state(self._batch)
        if self._source.restorable and not self._has_own_state:
            self._records.begin(0)

    def _first_reset(self, seed: int) -> tuple[Any, Any]:
        return self._batch.reset(seed=seed)

    def _read_conventions(self) -> None:
        source = self._source
        try:
            self._mode = AutoresetMode(self._batch.metadata["autoreset_mode"])
        except (KeyError, ValueError):
            raise InputError(
                f"{source.name} does not say when it resets. Set its metadata['autoreset_mode'] to one of gymnasium's "
                "AutoresetMode.NEXT_STEP, SAME_STEP and DISABLED."
            ) from None
        # Many batches ignore a reset_mask and reset everything, so one is given only where it is known to work.
        self._takes_masks = self._mode is AutoresetMode.DISABLED or type(self._batch) in (SyncVectorEnv, AsyncVectorEnv)
        resets_singly = self._takes_masks or self.count == 1
        self.skips = self._mode is AutoresetMode.NEXT_STEP and not resets_singly
        if source.limit and source.function and not resets_singly:
            raise InputError(
                f"max_episode_steps would have to reset single environments of {source.name}, which resets them "
                "itself. Give the batch a time limit of its own, or let it use AutoresetMode.DISABLED."
            )
        has_limit = bool(source.registration and (source.limit or source.registration.max_episode_steps))
        self.limit = None if has_limit or not resets_singly else source.limit or source.fallback_limit

    def _read(self, obs: Any, info: Any, count: int) -> Arrays:
        assert self._reader
        return self._reader.look_over(self._reader.read(obs, rows=count), info)

    def step(self, action: np.ndarray) -> EnvStep:
        began = perf_counter()
        result = super().step(action)
        self._seconds += perf_counter() - began
        if self._seconds > MAX_REPLAY_SECONDS:
            self._records.give_up(0)
        return result

    def _step(self, actions: np.ndarray) -> RawStep:
        if self._globals:
            self._globals.take()
        try:
            result = self._batch.step(actions)
        except (EOFError, ConnectionError) as error:
            raise RunError(f"{self._source.name} has lost one of its processes: {error!r}.") from error
        try:
            obs, *columns, self._info = result
            reward, terminated, truncated = (
                np.array(column, dtype).reshape(self.count)
                for column, dtype in zip(columns, (float, bool, bool), strict=True)
            )
        except (TypeError, ValueError):
            raise InputError(
                f"The step of {self._source.name} must return observations, rewards, terminations, truncations and "
                "info, with one number and two flags for each environment. Mend it."
            ) from None
        if not finite(reward):
            raise non_finite_reward(self._source.name)
        frames, over = self._read(obs, self._info, self.count), terminated | truncated
        self._frames = frames
        if self._resetting is not None:
            terminated, over = terminated & ~self._resetting, over & ~self._resetting
        self._reset_by_batch: tuple[np.ndarray, Arrays] | None = None
        if not over.any():
            return frames, reward, None
        if self._mode is AutoresetMode.SAME_STEP:
            self._reset_by_batch, frames = (over, frames), self._with_final_obs(frames, np.flatnonzero(over))
        return frames, reward, (terminated, over)

    def _with_final_obs(self, frames: Arrays, envs: np.ndarray) -> Arrays:
        assert self._reader
        if isinstance(self._info, list):
            final: Any = [info.get("final_obs") for info in self._info]
        else:
            final = self._info.get("final_obs") if isinstance(self._info, dict) else None
        if final is None:
            raise InputError(
                f"{self._source.name} resets in the same step, but its info has no final_obs. Put each ended episode's "
                "last observation there, as gymnasium's SyncVectorEnv does."
            )
        frames = {name: rows.copy() for name, rows in frames.items()}
        if isinstance(final, dict | tuple):  # It is batched as observations are.
            last = {name: rows[envs] for name, rows in self._reader.read(final, rows=self.count).items()}
        else:
            last = self._reader.read([final[env] for env in envs])
        for name, rows in last.items():
            frames[name][envs] = rows
        return frames

    def _next_episodes(self, envs: list[int]) -> tuple[list[dict[str, Any]], Arrays | None]:
        done_already, frames = self._reset_by_batch or (self._nowhere, {})
        infos = [info_of(self._info, env, final=done_already[env]) for env in envs]
        if self.skips:
            return infos, None
        if not done_already[envs].all():
            frames = self._reset_some(np.isin(self._everyone, envs) & ~done_already)
        return infos, {name: rows[envs] for name, rows in frames.items()}

    def _reset_some(self, mask: np.ndarray) -> Arrays:
        """Return observations with a row for every environment, of which the masked ones count."""
        obs, info = self._batch.reset(options={"reset_mask": mask}) if self._takes_masks else self._batch.reset()
        frames = self._read(obs, info, self.count)
        if self._mode is AutoresetMode.DISABLED and any(
            (rows != self._frames[name])[~mask].any() for name, rows in frames.items()
        ):
            raise InputError(
                f"{self._source.name} changed the observations of environments that its reset_mask left out. Let its "
                "reset keep those as they are, or let it reset itself, with another autoreset_mode."
            )
        return frames

    def reset(self) -> None:
        self._start(int(self._seeds[0].integers(1 << 30)))  # With room for gymnasium's seed + i within an int32.

    def close(self) -> None:
        try:
            self._open.close()
        finally:
            global_rngs.give_back()

    @property
    def env(self) -> Any:
        return self._batch

    def render(self) -> Any:
        frames = self._batch.render()
        return None if frames is None else frames[0]

    def get_state(self) -> State:
        state = {"seeds": self._seeds[0].bit_generator.state, "seed": self._seed, "scores": self._scores.copy()}
        state |= {"seconds": self._seconds, **self._recorded(0, slice(None))}
        if self._has_own_state and self._source.restorable:
            state |= {"own": self._batch.get_state(), "np_random": self._batch.np_random.bit_generator.state}
            state |= {"obs": self.obs, "lengths": self.lengths, "resetting": self._resetting}
            state["global_generators"] = self._globals and self._globals.get_state()
        return {"envs": [state]}

    def set_state(self, state: State) -> None:
        (saved,) = state["envs"]
        self._seeds[0].bit_generator.state = saved["seeds"]
        self.restart_reasons = [reason := self._restore(saved)] * self.count
        if reason:
            self.reset()

    def _restore(self, saved: State) -> str | None:
        if not self._source.restorable:
            return "restore_env is off"
        if "own" not in saved and "actions" not in saved:
            limits = f"{MAX_REPLAY_SECONDS} seconds or {math.ceil(MAX_RECORD_BYTES / 1e6)} MB"
            return f"the batch's actions were not recorded: restore_env was off, or they came to more than {limits}"
        self._start(saved["seed"])
        self._seconds = saved["seconds"]
        if "own" in saved:
            self._batch.np_random.bit_generator.state = saved["np_random"]
            self._batch.set_state(copy.deepcopy(saved["own"]))
            if self._globals:
                self._globals.set_state(saved["global_generators"])
            self._place(self._everyone, saved["obs"], saved["scores"], saved["lengths"])
            self._resetting = saved["resetting"]
            return None
        for actions in saved["actions"]:
            self._settle(*self._step(actions.astype(self._specs.action.dtype)))
        self._records.begin(0, saved["actions"])
        same = self.obs_digest(slice(None)) == saved["obs_digest"] and np.array_equal(self._scores, saved["scores"])
        return None if same else NOT_DETERMINISTIC


def info_of(info: Any, env: int, *, final: bool = False) -> dict[str, Any]:
    """One environment's part of a batch's info: a list of them, or a dict in which `_KEY` masks the environments that
    have KEY. With `final`, that of the episode which the batch has just left behind."""
    if isinstance(info, list):
        return wire.plain_copy(info[env].get("final_info", info[env]) if final else info[env])
    if not isinstance(info, dict):
        return {}
    if final and "final_info" in info:
        return info_of(info["final_info"], env)
    found = {}
    for key, values in info.items():
        is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in info
        if is_mask or key in ("final_obs", "final_info") or (f"_{key}" in info and not info[f"_{key}"][env]):
            continue
        if isinstance(values, dict):
            found[key] = info_of(values, env)
        else:
            is_column = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.ndim)
            found[key] = wire.plain_copy(values[env] if is_column and len(values) > env else values)
    return found
