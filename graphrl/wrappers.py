"""Wrappers that imported agents and translated configs use. Each matches its counterpart in the RL Zoo."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from graphrl.core.specs import image_layout
from graphrl.envs.gym_compat.compat_env import GymCompatEnv
from graphrl.envs.gym_compat.standalone.introspection import inner_time_limit, wrapper_chain

__all__ = ["JoinFrames", "PressFire", "TimeFeature"]


class TimeFeature(gym.ObservationWrapper[Any, Any, Any]):
    """Appends the remaining fraction of the episode, 1 - t / max_steps, to the observation.

    In a Dict space it is appended to the key `observation`. If the environment has a time limit, that limit is used
    instead of `max_steps`.
    """

    def __init__(self, env: gym.Env[Any, Any], max_steps: int = 1000) -> None:
        super().__init__(env)
        inner = wrapper_chain(env)[-1]
        adapted_limit = inner.env_description["inner_limit"] if isinstance(inner, GymCompatEnv) else None
        self._max_steps, self._steps = inner_time_limit(env, None) or adapted_limit or max_steps, 0
        space: Any = env.observation_space
        box = space["observation"] if isinstance(space, gym.spaces.Dict) else space
        if not isinstance(box, gym.spaces.Box) or len(box.shape) != 1:
            raise ValueError(f"it needs a vector to append to, and the observation space is {space}")
        extended = gym.spaces.Box(np.append(box.low, 0), np.append(box.high, 1), dtype=np.float64)
        self.observation_space = extended if box is space else gym.spaces.Dict({**space, "observation": extended})

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**options)
        self._steps = 0
        return self.observation(obs), info

    def step(self, action: Any) -> Any:
        self._steps += 1
        return super().step(action)

    def observation(self, obs: Any) -> Any:
        if isinstance(obs, dict):
            return obs | {"observation": self.observation(obs["observation"])}
        return np.append(obs, 1 - self._steps / self._max_steps)


class JoinFrames(gym.ObservationWrapper[Any, Any, Any]):
    """Concatenates the last `count` observations along the last axis or an image's channels, like `VecFrameStack`.

    Frames from before the start of the episode are filled with `blank`.
    """

    def __init__(self, env: gym.Env[Any, Any], count: int, blank: float | Sequence[float] = 0) -> None:
        super().__init__(env)
        if not isinstance(box := env.observation_space, gym.spaces.Box):
            raise ValueError(f"it needs a Box, and the observation space is {box}")
        self._blank, self._count = np.broadcast_to(np.asarray(blank, box.dtype), box.shape), count
        self._axis = 0 if box.dtype == np.uint8 and image_layout(box.shape) == "CHW" else -1
        low, high = self._tiled(np.minimum(box.low, self._blank)), self._tiled(np.maximum(box.high, self._blank))
        self.observation_space = gym.spaces.Box(low, high, dtype=low.dtype.type)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**options)
        self._frames = self._tiled(self._blank)
        return self.observation(obs), info

    def observation(self, obs: Any) -> np.ndarray:
        _, kept = np.split(self._frames, [self._blank.shape[self._axis]], self._axis)
        self._frames = np.concatenate([kept, obs], self._axis)
        return self._frames

    def _tiled(self, frame: np.ndarray) -> np.ndarray:
        return np.concatenate([frame] * self._count, self._axis)


class PressFire(gym.Wrapper[Any, Any, Any, Any]):
    """Takes the actions 1 and 2 at the start of each Atari life. An agent trained this way may never press FIRE."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.env.reset(**options)
        obs, _, _, _, info = self._press_fire(0.0)
        return obs, info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if 0 < info["lives"] < self._lives and not (terminated or truncated):
            return self._press_fire(float(reward))
        self._lives: int = info["lives"]
        return obs, reward, terminated, truncated, info

    def _press_fire(self, total: float) -> Any:
        for action in (1, 2):
            obs, reward, terminated, truncated, info = self.env.step(action)
            total, self._lives = total + float(reward), info["lives"]
            if terminated or truncated:
                break
        return obs, total, terminated, truncated, info
