"""Python environments that are stepped one after another in one process, like Stable-Baselines3's DummyVecEnv."""

from __future__ import annotations

import contextlib
import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrl.core import action_masks
from graphrl.core.specs import MASK, Arrays, Specs
from graphrl.core.state import State
from graphrl.envs.env_checker import CheckingObsReader
from graphrl.envs.gym_compat.compat_env import inspect_env
from graphrl.envs.managed_env import ManagedEnv
from graphrl.envs.observations import WarnFn
from graphrl.envs.source import EnvSource
from graphrl.envs.step_info import numbers_in
from graphrl.envs.vector.base import Infos, RawStep, non_finite_reward


class RestoredEpisode(NamedTuple):
    obs: Arrays  # One stacked observation.
    score: float | None  # None if a replayed episode ended too early.
    lost_counters: list[str]


class EnvGroup:
    """Steps, resets and restores a list of environments. `PythonVectorEnv` handles seeds, returns and time limits."""

    def __init__(self, source: EnvSource, specs: Specs, init_seeds: Sequence[int], warn: WarnFn | None = None) -> None:
        self._source, self._frame_stack, self._action, self._specs = source, source.frame_stack, specs.action, specs
        self._are_rows_ready, self._is_masked = bool(specs.action.shape and not specs.action.parts), bool(specs.mask)
        with contextlib.ExitStack() as stack:
            self.envs = [stack.enter_context(contextlib.closing(ManagedEnv(source, specs, s))) for s in init_seeds]
            first = self.envs[0].env
            self._reader = CheckingObsReader(source, specs, first.observation_space, inspect_env(first), warn)
            self._cleanup = stack.pop_all()

    def describe(self) -> tuple[int | None, bool]:
        """Return the time limit to enforce, and whether the environments define `get_state` and `set_state`."""
        return self.envs[0].limit, self.envs[0].has_own_state

    def step(self, actions: np.ndarray) -> RawStep:
        observations, rewards, ends = [], [], None
        rows = actions if self._are_rows_ready else self._split(actions)  # This saves a call in the hot loop.
        for i, env in enumerate(self.envs):
            obs, reward, terminated, needs_reset = env.step(rows[i])
            observations.append(obs)
            rewards.append(reward)
            if terminated or needs_reset:
                ends = ends or (np.zeros(len(rows), bool), np.zeros(len(rows), bool))
                ends[0][i], ends[1][i] = terminated, needs_reset
        if not math.isfinite(sum(rewards)):
            raise non_finite_reward(self._source.name)
        obs = self._read(self.envs) if self._is_masked else self._reader.read(observations)
        if self._reader.checks_left:
            self._reader.check(obs, self.envs[0].info)
        return obs, rewards, ends

    def _read(self, envs: Sequence[ManagedEnv]) -> Arrays:
        return self._reader.read_with_masks([env.obs for env in envs], [env.mask for env in envs])

    def info_values(self) -> np.ndarray:
        return numbers_in([env.info for env in self.envs], self._source)

    def step_bytes(self, actions: bytes) -> list[bytes]:
        """Like `step`, but on the arrays' raw bytes, for a subprocess. Pickling them would take ten times as long."""
        count, spec = len(self.envs), self._action
        obs, rewards, ends = self.step(np.ndarray((count, *spec.shape), spec.dtype, bytearray(actions)))
        flags = [mask.tobytes() for mask in ends] if ends else [bytes(count)] * 2
        info = self.info_values().tobytes() if self._source.info_keys else b""
        return [np.array(rewards).tobytes(), info, *flags, *(obs[part.name].tobytes() for part in self._specs.obs)]

    def _split(self, actions: np.ndarray) -> Any:
        """Return one action per row: a Python int for Discrete, a dict, a tuple, or an array, even without axes."""
        if self._action.parts:
            return [self._action.nest(row[None], 0) for row in actions]
        if self._action.shape:
            return actions
        return actions.tolist() if self._action.kind == "Discrete" else [actions[i, ...] for i in range(len(actions))]

    def reset(self, indices: Sequence[int], seeds: Sequence[int], mid_episode: bool) -> tuple[Infos, Arrays]:
        """Reset these environments. Return the last infos of their old episodes, and their first observations."""
        envs = [self.envs[i] for i in indices]
        infos = [env.next_episode(seed, mid_episode=mid_episode) for env, seed in zip(envs, seeds, strict=True)]
        return infos, self._reader.check(self._read(envs), envs[0].info)

    def get_states(self) -> list[State]:
        return [env.get_state() for env in self.envs]

    def restore(self, states: Sequence[State | None]) -> list[RestoredEpisode | None]:
        """Restore each environment that has a state: a `seed`, and either its `own` state or `actions` to replay."""
        return [self._restore(env, state) if state else None for env, state in zip(self.envs, states, strict=True)]

    def _restore(self, env: ManagedEnv, state: State) -> RestoredEpisode:
        env.reset(state["seed"], mid_episode=True)
        if "own" in state:
            env.set_own_state(state)
            return RestoredEpisode(self._read([env]), state["score"], [])
        first = self._read([env])
        padding = {name: np.zeros_like(x) for name, x in first.items()} if self._source.pads_with_zeros else first
        frames, score = deque([*[padding] * self._frame_stack, first], self._frame_stack), 0.0
        for i, action in enumerate(self._split(state["actions"].copy())):
            if self._is_masked:  # An environment that is not deterministic may have reached another position.
                mask = self._read([env])[MASK]
                if not action_masks.allows_recorded(mask, state["actions"][i], self._action):
                    return RestoredEpisode({}, None, [])
            _, reward, _, needs_reset = env.step(action)
            if needs_reset:
                return RestoredEpisode({}, None, [])
            score += reward
            if i >= len(state["actions"]) - self._frame_stack:
                frames.append(self._read([env]))
        obs = frames[-1] | {name: np.stack([frame[name] for frame in frames], 1) for name in frames[0] if name != MASK}
        return RestoredEpisode(obs if self._frame_stack > 1 else frames[0], score, env.lost_counters(state))

    def goal_rewards(self, index: int, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        env = self.envs[index]
        assert env.goals
        if env.goals.mismatch:
            self._reader.warn("misread goals", env.goals.mismatch)
        return env.goals.goal_rewards(env.env, steps, *goals)

    def close(self) -> None:
        self._cleanup.close()
