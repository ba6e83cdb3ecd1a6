"""Wrappers that imported agents and translated configs name. Each does what its counterpart in the RL Zoos does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from graphrl.core.specs import image_layout
from graphrl.envs.gym_compat.adapted import Adapted
from graphrl.envs.gym_compat.standalone.adapter import inner_time_limit, layers

__all__ = ["JoinFrames", "PressFire", "TimeFeature"]

Wrapper = gym.Wrapper[Any, Any, Any, Any]


class TimeFeature(Wrapper):
    """Appends the share of the episode that is left, 1 - t / max_steps. Of a Dict, `observation` gets it.

    The environment's own time limit goes before `max_steps`.
    """

    def __init__(self, env: gym.Env[Any, Any], max_steps: int = 1000) -> None:
        super().__init__(env)
        inner = layers(env)[-1]
        own = inner_time_limit(env, None) or (inner.facts["inner_limit"] if isinstance(inner, Adapted) else None)
        self._max_steps, self._steps = own or max_steps, 0
        space: Any = env.observation_space
        box = space["observation"] if isinstance(space, gym.spaces.Dict) else space
        if not isinstance(box, gym.spaces.Box) or len(box.shape) != 1:
            raise ValueError(f"it needs a vector to append to, and the observation space is {space}")
        longer = gym.spaces.Box(np.append(box.low, 0), np.append(box.high, 1), dtype=np.float64)
        self.observation_space = longer if box is space else gym.spaces.Dict({**space, "observation": longer})

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**options)
        self._steps = 0
        return self._with_time(obs), info

    def step(self, action: Any) -> Any:
        obs, *rest = self.env.step(action)
        self._steps += 1
        return self._with_time(obs), *rest

    def _with_time(self, obs: Any) -> Any:
        if isinstance(obs, dict):
            return obs | {"observation": self._with_time(obs["observation"])}
        return np.append(obs, 1 - self._steps / self._max_steps)


class JoinFrames(Wrapper):
    """Joins the latest `count` observations along their last axis, or an image's channels, as `VecFrameStack` does.

    Those from before the episode are `blank`.
    """

    def __init__(self, env: gym.Env[Any, Any], count: int, blank: float | Sequence[float] = 0) -> None:
        super().__init__(env)
        if not isinstance(box := env.observation_space, gym.spaces.Box):
            raise ValueError(f"it needs a Box, and the observation space is {box}")
        self._blank, self._count = np.broadcast_to(np.asarray(blank, box.dtype), box.shape), count
        self._axis = 0 if box.dtype == np.uint8 and image_layout(box.shape) == "CHW" else -1
        low, high = (
            self._tiled(pick(bound, self._blank)) for pick, bound in ((np.minimum, box.low), (np.maximum, box.high))
        )
        self.observation_space = gym.spaces.Box(low, high, dtype=low.dtype.type)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**options)
        self._frames = self._tiled(self._blank)
        return self._with(obs), info

    def step(self, action: Any) -> Any:
        obs, *rest = self.env.step(action)
        return self._with(obs), *rest

    def _with(self, obs: Any) -> np.ndarray:
        _, kept = np.split(self._frames, [self._blank.shape[self._axis]], self._axis)
        self._frames = np.concatenate([kept, obs], self._axis)
        return self._frames

    def _tiled(self, frame: np.ndarray) -> np.ndarray:
        return np.concatenate([frame] * self._count, self._axis)


class PressFire(Wrapper):
    """Starts each life of an Atari game with the actions 1 and 2. An agent that was trained so may never serve."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.env.reset(**options)
        obs, _, _, _, info = self._serve(0.0)
        return obs, info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if 0 < info["lives"] < self._lives and not (terminated or truncated):
            return self._serve(float(reward))
        self._lives: int = info["lives"]
        return obs, reward, terminated, truncated, info

    def _serve(self, total: float) -> Any:
        for action in (1, 2):
            obs, reward, terminated, truncated, info = self.env.step(action)
            total, self._lives = total + float(reward), info["lives"]
            if terminated or truncated:
                break
        return obs, total, terminated, truncated, info
