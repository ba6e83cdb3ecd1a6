"""The `frame_stack` setting."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from graphrl.envs.guest.adapter import close, reset_result, step_result


class FrameStack(gym.Wrapper[Any, Any, Any, Any]):
    """Has the results of gymnasium's `FrameStackObservation`. That one keeps the environment's own arrays, so that
    all frames are the same if it writes into one, and it casts them before anyone has checked them."""

    def __init__(self, env: Any, size: int) -> None:
        self.env, self._size, self._frames = env, size, deque[Any](maxlen=size)  # It need not be a gymnasium.Env.
        self._frame_space = env.observation_space
        self.observation_space = gym.vector.utils.batch_space(env.observation_space, size)
        self.action_space, self.metadata = env.action_space, getattr(env, "metadata", {})

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, info = reset_result(self.env.reset(seed=seed), self._frame_space)
        self._frames.extend([_copy(self._frame_space, obs)] * self._size)
        return _stack(self._frames), info

    def step(self, action: Any) -> Any:
        obs, *rest = step_result(self.env.step(action))
        self._frames.append(_copy(self._frame_space, obs))
        return _stack(self._frames), *rest

    def close(self) -> None:
        close(self.env)


def _copy(space: gym.Space[Any], obs: Any) -> Any:
    """Arrays, in dicts by key or by index. A part that is missing is left out, for the observation's reader to name."""
    if isinstance(space, gym.spaces.Dict):
        return {key: _copy(part, obs[key]) for key, part in space.items() if isinstance(obs, dict) and key in obs}
    if isinstance(space, gym.spaces.Tuple):
        return dict(enumerate(map(_copy, space, obs)))
    return np.array(obs)


def _stack(frames: Sequence[Any]) -> Any:
    if isinstance(frames[-1], dict):
        return {key: _stack([frame[key] for frame in frames]) for key in frames[-1]}
    return np.array(frames) if frames[-1].shape == frames[0].shape else list(frames)
