"""The back end for any gymnasium `VectorEnv`, in each autoreset mode. Such a batch is seeded as a whole."""

from __future__ import annotations

import contextlib
import copy
import functools
import multiprocessing
import os
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from graphrl.core import action_masks, global_rngs
from graphrl.core.errors import ConstructionError, InputError, RunError
from graphrl.core.specs import MASK, Arrays, Specs
from graphrl.core.state import State
from graphrl.envs import ids
from graphrl.envs.construction import construction_context, find_shared_rngs
from graphrl.envs.env_checker import CheckingObsReader
from graphrl.envs.gym_compat.standalone import adapter, factory, introspection, wire
from graphrl.envs.observations import WarnFn, all_finite
from graphrl.envs.source import EnvSource
from graphrl.envs.step_info import MaskMethod, final_infos, mask_in, numbers_in, split_batch
from graphrl.envs.vector.base import NOT_DETERMINISTIC, EnvStep, RawStep, VectorEnv, non_finite_reward
from graphrl.envs.vector.records import ActionRecords
from graphrl.user_code import references

MAX_REPLAY_SECONDS, MAX_RECORD_BYTES = 60, 256_000_000


class BatchVectorEnv(VectorEnv):
    """A native batch, saved through its own `get_state` and `set_state` if it has them.

    Otherwise it is saved as its seed and every action since, for as long as replaying those would be quick.
    """

    def __init__(
        self, source: EnvSource, specs: Specs, seeds: Sequence[np.random.Generator], warn: WarnFn | None, cores: int
    ) -> None:
        super().__init__(source, specs, seeds)
        self._warn, self._cores, self._cleanup = warn, cores, contextlib.ExitStack()
        self._rngs = global_rngs.GlobalGenerators(0, find_shared_rngs(source)) if source.has_user_code else None
        spec, self._reads_masks = specs.action, bool(specs.mask and not specs.mask.is_observed)
        dtype = spec.dtype if self._is_box else np.result_type(*map(np.min_scalar_type, spec.low + spec.high))
        max_steps = MAX_RECORD_BYTES // (self.count * spec.size * np.dtype(dtype).itemsize)
        self._records = ActionRecords(spec, [slice(None)], max_steps, dtype)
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
            with construction_context(source, seed):
                if source.function:
                    return factory.call(source.function, kwargs, source.renders)
                assert source.registration
                if source.limit:
                    kwargs["max_episode_steps"] = source.limit
                if source.renders:
                    kwargs["render_mode"] = "rgb_array"
                with references.importable_by_stem(source.module):  # An entry point may refer to the file by that name.
                    return gym.make_vec(source.registration, vectorization_mode="vector_entry_point", **kwargs)
        except Exception as error:
            raise ConstructionError(ids.construction_error_message(source.name, error)) from error

    @classmethod
    def make(cls, source: EnvSource, count: int, seed: int, cores: int) -> Any:
        """Create a batch of `count` environments, and validate it."""
        earlier_children = multiprocessing.active_children()
        batch = cls.construct(source, count, seed)
        # Ctrl-C signals the whole process group, and the batch's processes must survive for the last checkpoint.
        for child in set(multiprocessing.active_children()) - set(earlier_children):
            with contextlib.suppress(OSError):
                os.setpgid(child.pid or 0, 0)
        missing = [name for name in ("single_observation_space", "single_action_space") if not hasattr(batch, name)]
        size = getattr(batch, "num_envs", None)
        if size == count and not missing:
            return batch
        adapter.close(batch)
        if missing:
            raise InputError(f"{source.name} has no {missing[0]}. Set it to the space of one environment.")
        raise InputError(f"{source.name} was asked for {count} environments, and has {size}. Make it use num_envs.")

    def _recreate(self, seed: int) -> None:
        """Create the batch again and start its episodes. A plain reset might leave state behind."""
        self.close()
        self.env = self.make(self._source, self.count, seed, self._cores)
        self._cleanup.callback(adapter.close, self.env)
        self._seed, self._seconds, self._resetting = seed, 0.0, None
        self._read_autoreset_mode()
        self._mask_method = batch_mask_method(self.env) if self._reads_masks else None
        if self._rngs:
            self._rngs.seed(factory.global_rng_seed(seed))
        self._start_episodes(self._all_envs, self._read(*self._first_reset(seed), self.count))
        self._has_own_state = introspection.has_own_state(self.env)
        if self._source.restorable and not self._has_own_state:
            self._records.begin(0)

    def _first_reset(self, seed: int) -> tuple[Any, Any]:
        return self.env.reset(seed=seed)

    def _read_autoreset_mode(self) -> None:
        """Find out how the batch resets, and so whether this class can enforce a time limit."""
        source = self._source
        try:
            self._mode = AutoresetMode(self.env.metadata["autoreset_mode"])
        except (KeyError, ValueError):
            raise InputError(
                f"{source.name} does not declare when it resets. Set its metadata['autoreset_mode'] to one of "
                "gymnasium's AutoresetMode.NEXT_STEP, SAME_STEP and DISABLED."
            ) from None
        # Many batches ignore a reset_mask and reset everything, so one is passed only where it is known to work.
        self._takes_masks = self._mode is AutoresetMode.DISABLED or type(self.env) in (SyncVectorEnv, AsyncVectorEnv)
        can_reset_one = self._takes_masks or self.count == 1
        self.resets_on_next_step = self._mode is AutoresetMode.NEXT_STEP and not can_reset_one
        if source.limit and source.function and not can_reset_one:
            raise InputError(
                f"max_episode_steps would have to reset single environments of {source.name}, which resets them "
                "itself. Add a time limit to the batch, or use AutoresetMode.DISABLED."
            )
        has_own_limit = bool(source.registration and (source.limit or source.registration.max_episode_steps))
        self.limit = None if has_own_limit or not can_reset_one else source.limit or source.fallback_limit

    @functools.cached_property
    def _reader(self) -> CheckingObsReader:
        space, properties = self.env.single_observation_space, introspection.inspect_env(self.env)
        return CheckingObsReader(self._source, self.specs, space, properties, self._warn)

    def _read(self, obs: Any, info: Any, count: int) -> Arrays:
        masks: Any = ()
        if self._mask_method:
            masks = self._mask_method()
            if not (isinstance(masks, list) and len(masks) == count):
                masks = action_masks.read(masks, count, self.specs.action, self._source.name)
        elif self._reads_masks:
            masks = [mask_in(own) for own in split_batch(info, count, action_masks.KEYS)]
        return self._reader.check(self._reader.read_with_masks(obs, masks, rows=count), info)

    def _info_values(self) -> np.ndarray:
        infos = split_batch(self._info, self.count, self._source.info_keys)
        if self._autoreset:
            finals = final_infos(self._info, self.count, self._source.info_keys)
            for env in np.flatnonzero(self._autoreset[0]):
                infos[env] = infos[env] if finals[env] is None else finals[env]
        return numbers_in(infos, self._source)

    def step(self, action: np.ndarray) -> EnvStep:
        start = perf_counter()
        result = super().step(action)
        self._seconds += perf_counter() - start
        if self._seconds > MAX_REPLAY_SECONDS:
            self._records.drop(0)
        return result

    def _step(self, actions: np.ndarray) -> RawStep:
        if self._rngs:
            self._rngs.take()
        try:
            result = self.env.step(self.specs.action.nest(actions))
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
                "info, with one number and two flags for each environment. Fix its step method."
            ) from None
        if not all_finite(reward):
            raise non_finite_reward(self._source.name)
        frames, needs_reset = self._read(obs, self._info, self.count), terminated | truncated
        self._frames = frames
        if self._resetting is not None:
            terminated, needs_reset = terminated & ~self._resetting, needs_reset & ~self._resetting
        self._autoreset: tuple[np.ndarray, Arrays] | None = None  # In SAME_STEP mode: a mask, and first observations.
        if not needs_reset.any():
            return frames, reward, None
        if self._mode is AutoresetMode.SAME_STEP:
            self._autoreset, frames = (needs_reset, frames), self._with_final_obs(frames, np.flatnonzero(needs_reset))
        return frames, reward, (terminated, needs_reset)

    def _with_final_obs(self, frames: Arrays, envs: np.ndarray) -> Arrays:
        """Return a copy of `frames` in which these environments have their final observations from `info`."""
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
        masks = [mask_in(info) for info in final_infos(self._info, self.count, action_masks.KEYS)]
        if isinstance(final, dict | tuple):  # It is batched like a Dict or Tuple observation.
            whole = self._reader.read_with_masks(final, masks, rows=self.count)
            last = {name: rows[envs] for name, rows in whole.items()}
        else:
            last = self._reader.read_with_masks([final[env] for env in envs], [masks[env] for env in envs])
        for name, rows in last.items():
            frames[name][envs] = rows
        return frames

    def _next_episodes(self, envs: list[int]) -> tuple[list[dict[str, Any]], Arrays | None]:
        already_reset, frames = self._autoreset or (self._all_false, {})
        infos = [info_of(self._info, env, final=already_reset[env]) for env in envs]
        if self.resets_on_next_step:
            return infos, None
        if not already_reset[envs].all():
            frames = self._reset_some(np.isin(self._all_envs, envs) & ~already_reset)
        return infos, {name: rows[envs] for name, rows in frames.items()}

    def _reset_some(self, mask: np.ndarray) -> Arrays:
        """Reset the masked environments. The result has a row for every environment, but only theirs are valid."""
        obs, info = self.env.reset(options={"reset_mask": mask}) if self._takes_masks else self.env.reset()
        frames = self._read(obs, info, self.count)
        if self._mode is AutoresetMode.DISABLED:
            changed = any((rows != self._frames[name])[~mask].any() for name, rows in frames.items() if name != MASK)
            if changed:
                raise InputError(
                    f"{self._source.name} changed the observations of environments that its reset_mask left out. Make "
                    "reset keep those unchanged, or use another autoreset_mode."
                )
        return frames

    def reset(self) -> None:
        self._recreate(int(self._seeds[0].integers(1 << 30)))  # gymnasium's seed + i must still fit an int32.

    def close(self) -> None:
        try:
            self._cleanup.close()
        finally:
            global_rngs.release()

    def render(self) -> Any:
        frames = self.env.render()
        return None if frames is None else frames[0]

    def get_state(self) -> State:
        state = {"seeds": self._seeds[0].bit_generator.state, "seed": self._seed, "scores": self._scores.copy()}
        state |= {"seconds": self._seconds, **self._replay_state(0, slice(None))}
        if self._has_own_state and self._source.restorable:
            state |= {"own": self.env.get_state(), "np_random": self.env.np_random.bit_generator.state}
            state |= {"obs": self.obs, "lengths": self.lengths, "resetting": self._resetting}
            state |= self._info_state(slice(None))
            state["global_generators"] = self._rngs and self._rngs.get_state()
        return {"envs": [state]}

    def set_state(self, state: State) -> None:
        (saved,) = state["envs"]
        self._seeds[0].bit_generator.state = saved["seeds"]
        reason = self._restore(saved)
        self.restart_reasons = [reason] * self.count
        if reason:
            self.reset()

    def _restore(self, saved: State) -> str | None:
        """Restore the batch and return None, or return why it cannot be restored."""
        if not self._source.restorable:
            return "restore_env is off"
        if "own" not in saved and "actions" not in saved:
            limits = f"{MAX_REPLAY_SECONDS} seconds or {MAX_RECORD_BYTES // 10**6} MB"
            return f"the batch's actions were not recorded: restore_env was off, or they came to more than {limits}"
        self._recreate(saved["seed"])
        self._seconds = saved["seconds"]
        if "own" in saved:
            self.env.np_random.bit_generator.state = saved["np_random"]
            self.env.set_state(copy.deepcopy(saved["own"]))
            if self._rngs:
                self._rngs.set_state(saved["global_generators"])
            self._set_episodes(
                self._all_envs, saved["obs"], saved["scores"], saved["lengths"], saved.get("info_sums", 0)
            )
            self._resetting = saved["resetting"]
            return None
        for actions in saved["actions"]:
            if self._is_masked and not action_masks.allows_recorded(self.obs[MASK], actions, self.specs.action):
                return NOT_DETERMINISTIC
            self._finish_step(*self._step(actions.astype(self.specs.action.dtype)))
        self._records.begin(0, saved["actions"])
        same = self.obs_digest(slice(None)) == saved["obs_digest"] and np.array_equal(self._scores, saved["scores"])
        return None if same else NOT_DETERMINISTIC


def batch_mask_method(batch: Any) -> MaskMethod | None:
    """Return the `action_masks` of a batch, or one that calls that of each environment in gymnasium's own batches."""
    inner = introspection.wrapper_chain(batch)[-1]
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv) and all(inner.call("has_wrapper_attr", "action_masks")):
        return introspection.find_method(batch, "action_masks") or (lambda: list(inner.call("action_masks")))
    return introspection.find_method(batch, "action_masks")


def info_of(info: Any, env: int, *, final: bool = False) -> dict[str, Any]:
    """Extract one environment's info. With `final`, extract that of the episode which the batch has just reset.

    A batch's info is a list, or a dict in which `_KEY` is a mask of the environments that have KEY.
    """
    if isinstance(info, list):
        return wire.plain_copy(info[env].get("final_info", info[env]) if final else info[env])
    if not isinstance(info, dict):
        return {}
    if final and "final_info" in info:
        return info_of(info["final_info"], env)
    result = {}
    for key, values in info.items():
        is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in info
        if is_mask or key in ("final_obs", "final_info") or (f"_{key}" in info and not info[f"_{key}"][env]):
            continue
        if isinstance(values, dict):
            result[key] = info_of(values, env)
        else:
            is_column = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.ndim)
            result[key] = wire.plain_copy(values[env] if is_column and len(values) > env else values)
    return result
