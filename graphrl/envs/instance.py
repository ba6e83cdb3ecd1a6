"""One Python environment, with the global generators that it draws from."""

from __future__ import annotations

import copy
from typing import Any

import gymnasium as gym
import numpy as np

from graphrl.core import global_rngs
from graphrl.core.errors import InputError
from graphrl.core.specs import Specs
from graphrl.core.state import State
from graphrl.envs.goals import Goals
from graphrl.envs.gym_compat.adapted import counters, has_own_state, outline, running_score
from graphrl.envs.gym_compat.standalone import wire
from graphrl.envs.gym_compat.standalone.adapter import RefusalError, close, reset_result, step_result
from graphrl.envs.gym_compat.standalone.factory import globals_seed
from graphrl.envs.making import generators_of, make
from graphrl.envs.source import EnvSource
from graphrl.user_code import snapshots


class Instance:
    """`obs` and `info` are the latest, as the environment gave them. Its constructor's draws follow from `birth`."""

    def __init__(self, source: EnvSource, specs: Specs, birth: int) -> None:
        self._source, self._birth = source, birth
        self.env, self.limit, _ = make(source, birth)
        self._globals = global_rngs.GlobalGenerators(0, generators_of(source, self.env)) if source.foreign else None
        self.info: Any = {}
        self._first_counters: dict[str, int] | None = None
        try:
            look = outline(self.env)
            self._single_use, self._keeps_score, self._ended = look["single_use"], look["keeps_score"], False
            self.has_own_state = has_own_state(self.env) and source.frame_stack == 1
            self.goals = Goals(self.env, source.name, specs) if source.has_goals else None
        except BaseException:
            self.close()
            raise

    def next_episode(self, seed: int, *, midway: bool) -> dict[str, Any] | None:
        """Reset, and return the last info. It is None if only a part of the game has ended, such as a life."""
        info = wire.plain_copy(self.info) if self.info and isinstance(self.info, dict) else {}
        unreported = running_score(self.env) if self._keeps_score and "episode" not in info else None
        ended, self._ended = self._ended, False
        self.reset(seed, midway=midway)
        if not (unreported and unreported["l"]):
            return info
        goes_on = ended and (running_score(self.env) or unreported)["l"] >= unreported["l"]
        return None if goes_on else info | {"episode": unreported}

    def reset(self, seed: int, *, midway: bool = False) -> None:
        """An environment may refuse a reset `midway` through an episode, and is then made anew."""
        if self.goals:
            self.goals.end_episode(self.env)
        if self._single_use or (midway and self._source.carries_over):
            self.close()
            self.env = make(self._source, self._birth).env
        if self._globals:
            self._globals.seed(globals_seed(seed))
        try:
            self.obs, self.info = reset_result(self.env.reset(seed=seed), self.env.observation_space)
        except FileNotFoundError as error:
            raise InputError(f"{self._source.name} lacks a file: {error}.{snapshots.advice(error)}") from error
        self._lives = self.info.get("lives", 0)
        if self._first_counters is None and self._globals:
            self._first_counters = counters(self.env)

    def step(self, action: Any) -> tuple[Any, float, bool, bool]:
        """Returns the observation, the reward, whether the agent's episode terminated, and whether the real one is
        over. The two differ at a time limit, and where a lost life terminates."""
        if self._globals:
            self._globals.take()
        try:
            result = self.env.step(action)
            is_current = type(result) is tuple and len(result) == 5
            self.obs, reward, terminated, truncated, self.info = result if is_current else step_result(result)
        except RefusalError as error:
            raise InputError(f"{self._source.name}: {error}") from None
        try:
            reward = float(reward.item() if type(reward) is np.ndarray else reward)
        except (TypeError, ValueError):
            reward = self._odd_reward(reward)
        if self._globals and type(self.info) is dict:  # A user's environments may all write into one.
            self.info = self.info.copy()
        self._ended = over = bool(terminated or truncated)
        if self._source.life_loss_terminates:
            terminated, self._lives = terminated or self.info["lives"] < self._lives, self.info["lives"]
        if self.goals:
            self.goals.note(self.env, self.obs, reward, self.info or {})
        return self.obs, reward, bool(terminated), over

    def _odd_reward(self, reward: Any) -> float:
        if isinstance(reward, list | tuple) and len(reward) == 1 and isinstance(reward[0], int | float | np.number):
            return float(reward[0])
        raise InputError(
            f"{self._source.name} gave the reward {reward!r}, but step must return one number as its reward."
        )

    def close(self) -> None:
        try:
            close(self.env)
        finally:
            global_rngs.give_back()

    def get_state(self) -> State:
        """The environment's own state if it has one. Otherwise, the counters by which a replay of it is checked."""
        if not self.has_own_state:
            if (first := self._first_counters) is None:
                return {}
            # One that counts through all episodes may steer a curriculum.
            return {"counters": {name: n for name, n in counters(self.env).items() if n > first.get(name, 0)}}
        env: Any = self.env
        state = {"own": env.get_state(), "obs": copy.deepcopy(self.obs)}
        if self.goals:
            state["infos"] = self.goals.infos
        if isinstance(env, gym.Env):
            state["np_random"] = env.np_random.bit_generator.state
        if self._globals:
            state["global_generators"] = self._globals.get_state()
        return state

    def set_own_state(self, state: State) -> None:
        env: Any = self.env
        if "np_random" in state:
            env.np_random.bit_generator.state = state["np_random"]
        env.set_state(copy.deepcopy(state["own"]))
        if self._globals and "global_generators" in state:
            self._globals.set_state(state["global_generators"])
        if self.goals:
            self.goals.infos = copy.deepcopy(state["infos"])
        self.obs = state["obs"]

    def lost_counters(self, state: State) -> list[str]:
        """The counters in this state that a replay has not brought back."""
        now = counters(self.env) if state.get("counters") else {}
        return [name for name, value in state.get("counters", {}).items() if now.get(name) != value]
