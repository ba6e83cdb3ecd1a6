"""One Python environment, with what it takes to seed, save and restore it."""

from __future__ import annotations

import copy
from typing import Any

import gymnasium as gym
import numpy as np

from graphrl.core import global_rngs
from graphrl.core.errors import InputError
from graphrl.core.global_rngs import GlobalGenerators
from graphrl.core.specs import Specs
from graphrl.core.state import State
from graphrl.envs.construction import find_shared_rngs, make
from graphrl.envs.goals import GoalTracker
from graphrl.envs.gym_compat.compat_env import counters, has_own_state, inspect_env, mask_method, running_score
from graphrl.envs.gym_compat.standalone import wire
from graphrl.envs.gym_compat.standalone.adapter import UnusableEnvError, close, reset_result, step_result
from graphrl.envs.gym_compat.standalone.factory import global_rng_seed
from graphrl.envs.source import EnvSource
from graphrl.envs.step_info import mask_in
from graphrl.user_code import snapshots


class ManagedEnv:
    """An environment, with its own copy of the global random generators if it runs user code.

    `obs` and `info` are the latest that the environment returned, unconverted. So is `mask`, if the specs have one
    that is not in the observation. `init_seed` seeds whatever the constructor draws from the global generators.
    """

    def __init__(self, source: EnvSource, specs: Specs, init_seed: int) -> None:
        self._source, self._init_seed = source, init_seed
        self.env, self.limit, _ = make(source, init_seed)
        self._rngs = GlobalGenerators(0, find_shared_rngs(source, self.env)) if source.has_user_code else None
        self.info: Any = {}
        self.mask: Any = None
        self._reads_masks = bool(specs.mask and not specs.mask.is_observed)
        self._initial_counters: dict[str, int] | None = None
        self._episode_over = False
        try:
            properties = inspect_env(self.env)
            self._single_use, self._has_monitor = properties["single_use"], properties["has_monitor"]
            self._mask_method = mask_method(self.env) if self._reads_masks else None
            self.has_own_state = has_own_state(self.env) and source.frame_stack == 1
            self.goals = GoalTracker(self.env, source.name, specs) if source.has_goals else None
        except BaseException:
            self.close()
            raise

    def next_episode(self, seed: int, *, mid_episode: bool) -> dict[str, Any] | None:
        """Reset, and return the last step's info, or None if only a part of the game has ended, such as a life.

        If a Monitor wrapper has not reported the episode, its running totals are added as `info["episode"]`.
        """
        info = wire.plain_copy(self.info) if self.info and isinstance(self.info, dict) else {}
        unreported = running_score(self.env) if self._has_monitor and "episode" not in info else None
        was_over, self._episode_over = self._episode_over, False
        self.reset(seed, mid_episode=mid_episode)
        if not (unreported and unreported["l"]):
            return info
        # If the Monitor's count survived the reset, an outer wrapper ended the episode and the game continues.
        game_continues = was_over and (running_score(self.env) or unreported)["l"] >= unreported["l"]
        return None if game_continues else info | {"episode": unreported}

    def reset(self, seed: int, *, mid_episode: bool = False) -> None:
        """Start an episode. The environment is created again if a plain reset might fail or leave state behind."""
        if self.goals:
            self.goals.end_episode(self.env)
        if self._single_use or (mid_episode and self._source.has_cross_episode_state):
            self.close()
            self.env = make(self._source, self._init_seed).env
            self._mask_method = self._mask_method and mask_method(self.env)
        if self._rngs:
            self._rngs.seed(global_rng_seed(seed))
        try:
            self.obs, self.info = reset_result(self.env.reset(seed=seed), self.env.observation_space)
        except FileNotFoundError as error:
            raise InputError(
                f"{self._source.name} lacks a file: {error}.{snapshots.missing_file_hint(error)}"
            ) from error
        self._lives = self.info.get("lives", 0)
        if self._reads_masks:
            self.mask = self._current_mask()
        if self._initial_counters is None and self._rngs:
            self._initial_counters = counters(self.env)

    def step(self, action: Any) -> tuple[Any, float, bool, bool]:
        """Return the observation, the reward, `terminated` as the agent sees it, and whether a reset is needed.

        The two flags differ at a time limit, and at a lost life under `terminal_on_life_loss`.
        """
        if self._rngs:
            self._rngs.take()
        try:
            result = self.env.step(action)
            is_five_tuple = type(result) is tuple and len(result) == 5
            self.obs, reward, terminated, truncated, self.info = result if is_five_tuple else step_result(result)
        except UnusableEnvError as error:
            raise InputError(f"{self._source.name}: {error}") from None
        try:
            reward = float(reward.item() if type(reward) is np.ndarray else reward)
        except (TypeError, ValueError):
            reward = self._unpack_reward(reward)
        if self._rngs and type(self.info) is dict:  # A user's environments may all write into one dict.
            self.info = self.info.copy()
        self._episode_over = needs_reset = bool(terminated or truncated)
        if self._reads_masks:  # A game that is over may be unable to list its moves.
            self.mask = None if terminated else self._current_mask()
        if self._source.life_loss_terminates:
            if "lives" not in self.info:
                raise InputError(f'{self._source.name} reports no info["lives"]. Turn terminal_on_life_loss off.')
            terminated, self._lives = terminated or self.info["lives"] < self._lives, self.info["lives"]
        if self.goals:
            self.goals.record_step(self.env, self.obs, reward, self.info or {})
        return self.obs, reward, bool(terminated), needs_reset

    def _current_mask(self) -> Any:
        """Return a copy of the mask, because a user's environments may all write into one array."""
        mask = self._mask_method() if self._mask_method else mask_in(self.info)
        return mask.copy() if type(mask) is np.ndarray else copy.deepcopy(mask)

    def _unpack_reward(self, reward: Any) -> float:
        """Accept a list or tuple of one number, and reject anything else."""
        if isinstance(reward, list | tuple) and len(reward) == 1 and isinstance(reward[0], int | float | np.number):
            return float(reward[0])
        raise InputError(
            f"{self._source.name} returned the reward {reward!r}, but step must return one number as its reward."
        )

    def close(self) -> None:
        try:
            close(self.env)
        finally:
            global_rngs.release()

    def get_state(self) -> State:
        """Return the environment's own state if it has one, and otherwise the counters that verify a replay."""
        if not self.has_own_state:
            if (initial := self._initial_counters) is None:
                return {}
            # A counter that runs across episodes may steer a curriculum, and replaying one episode would lose it.
            return {"counters": {name: n for name, n in counters(self.env).items() if n > initial.get(name, 0)}}
        env: Any = self.env
        state = {"own": env.get_state(), "obs": copy.deepcopy(self.obs)}
        if self._reads_masks:
            state["mask"] = self.mask
        if self.goals:
            state["infos"] = self.goals.infos
        if isinstance(env, gym.Env):
            state["np_random"] = env.np_random.bit_generator.state
        if self._rngs:
            state["global_generators"] = self._rngs.get_state()
        return state

    def set_own_state(self, state: State) -> None:
        env: Any = self.env
        if "np_random" in state:
            env.np_random.bit_generator.state = state["np_random"]
        env.set_state(copy.deepcopy(state["own"]))
        if self._rngs and "global_generators" in state:
            self._rngs.set_state(state["global_generators"])
        if self.goals:
            self.goals.infos = copy.deepcopy(state["infos"])
        self.obs, self.mask = state["obs"], state.get("mask")

    def lost_counters(self, state: State) -> list[str]:
        """Return the names of the counters in `state` that a replay has not restored."""
        now = counters(self.env) if state.get("counters") else {}
        return [name for name, value in state.get("counters", {}).items() if now.get(name) != value]
