"""Python environments that are stepped one after the other, in whichever process holds them."""

from __future__ import annotations

import contextlib
import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrl.core.specs import Arrays, Specs
from graphrl.core.state import State
from graphrl.envs import env_checker
from graphrl.envs.gym_compat.adapted import outline
from graphrl.envs.instance import Instance
from graphrl.envs.observations import Tell
from graphrl.envs.source import EnvSource
from graphrl.envs.vector.base import Infos, RawStep, non_finite_reward


class Restored(NamedTuple):
    """Where an environment stands after `EnvGroup.restore`."""

    obs: Arrays  # One stacked observation.
    score: float | None  # None if a replayed episode ended too early.
    lost_counters: list[str]


class EnvGroup:
    """It knows nothing of episodes' seeds, scores and limits: `PythonVectorEnv` does."""

    def __init__(self, source: EnvSource, specs: Specs, births: Sequence[int], tell: Tell | None = None) -> None:
        self._name, self._stack, self._action = source.name, source.frame_stack, specs.action
        with contextlib.ExitStack() as stack:
            self.instances = [stack.enter_context(contextlib.closing(Instance(source, specs, b))) for b in births]
            env = self.instances[0].env
            self._reader = env_checker.WatchingReader(source, specs, env.observation_space, outline(env), tell)
            self._open = stack.pop_all()

    def facts(self) -> tuple[int | None, bool]:
        """The time limit to keep, and whether the environments have a state of their own."""
        return self.instances[0].limit, self.instances[0].has_own_state

    def step(self, actions: np.ndarray) -> RawStep:
        observations, rewards, ends = [], [], None
        rows = actions if self._action.shape else self._split(actions)
        for i, instance in enumerate(self.instances):
            obs, reward, terminated, over = instance.step(rows[i])
            observations.append(obs)
            rewards.append(reward)
            if terminated or over:
                ends = ends or (np.zeros(len(rows), bool), np.zeros(len(rows), bool))
                ends[0][i], ends[1][i] = terminated, over
        if not math.isfinite(sum(rewards)):
            raise non_finite_reward(self._name)
        obs = self._reader.read(observations)
        if self._reader.looks_left:
            self._reader.look_over(obs, self.instances[0].info)
        return obs, rewards, ends

    def _split(self, actions: np.ndarray) -> Any:
        """One action for each row: a Python int for Discrete, and otherwise an array, also one without axes."""
        if self._action.shape:
            return actions
        return actions.tolist() if self._action.kind == "Discrete" else [actions[i, ...] for i in range(len(actions))]

    def reset(self, envs: Sequence[int], seeds: Sequence[int], midway: bool) -> tuple[Infos, Arrays]:
        """Returns the last infos of the episodes that end here, and the first observations."""
        chosen = [self.instances[i] for i in envs]
        infos = [one.next_episode(seed, midway=midway) for one, seed in zip(chosen, seeds, strict=True)]
        return infos, self._reader.look_over(self._reader.read([instance.obs for instance in chosen]), chosen[0].info)

    def get_states(self) -> list[State]:
        return [instance.get_state() for instance in self.instances]

    def restore(self, states: Sequence[State | None]) -> list[Restored | None]:
        """Each state has a `seed`, and the environment's `own` state or the `actions` to replay."""
        return [self._restore(*pair) if pair[1] else None for pair in zip(self.instances, states, strict=True)]

    def _restore(self, instance: Instance, state: Any) -> Restored:
        instance.reset(state["seed"], midway=True)
        if "own" in state:
            instance.set_own_state(state)
            return Restored(self._reader.read([instance.obs]), state["score"], [])
        frames, score = deque([self._reader.read([instance.obs])] * self._stack, self._stack), 0.0
        for i, action in enumerate(self._split(state["actions"].copy())):
            obs, reward, _, over = instance.step(action)
            if over:
                return Restored({}, None, [])
            score += reward
            if i >= len(state["actions"]) - self._stack:
                frames.append(self._reader.read([obs]))
        obs = {name: np.stack([frame[name] for frame in frames], 1) for name in frames[0]}
        return Restored(obs if self._stack > 1 else frames[0], score, instance.lost_counters(state))

    def judge_goals(self, env: int, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        instance = self.instances[env]
        assert instance.goals
        if instance.goals.mismatch:
            self._reader.tell("misread goals", instance.goals.mismatch)
        return instance.goals.judge(instance.env, steps, *goals)

    def close(self) -> None:
        self._open.close()
