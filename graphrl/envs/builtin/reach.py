"""A small goal environment, for hindsight replay."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

AXES, STRIDE = 4, 0.25


class Reach(gym.Env[Any, Any]):
    """Move a point in [-1, 1]^4 to within half a stride of a goal. The reward is -1 until it gets there.

    Box actions move it by up to a stride along each axis, and Discrete ones by a stride along one. Start and goal are
    two of the 6,561 points that lie whole strides apart, so moving at random hardly ever finds the goal.
    """

    def __init__(self, actions: str = "Box") -> None:
        if actions not in ("Box", "Discrete"):
            raise ValueError("actions must be Box or Discrete")
        self.action_space = spaces.Box(-1, 1, (AXES,)) if actions == "Box" else spaces.Discrete(2 * AXES)
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({key: spaces.Box(-1, 1, (AXES,)) for key in keys})

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        self._point, self._goal = self.np_random.choice(np.arange(-1, 1 + STRIDE, STRIDE), (2, AXES))
        return self._observe(), {}

    def step(self, action: Any) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        if isinstance(self.action_space, spaces.Discrete):
            action = np.eye(AXES)[action // 2] * (-1) ** (action % 2)
        self._point = np.clip(self._point + STRIDE * np.clip(action, -1, 1), -1, 1)
        obs = self._observe()
        reached = bool(self.compute_terminated(obs["achieved_goal"], obs["desired_goal"], {}))
        return obs, reached - 1.0, reached, False, {"is_success": reached}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> Any:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> Any:
        return np.abs(achieved_goal - desired_goal).max(axis=-1) < STRIDE / 2

    def _observe(self) -> dict[str, np.ndarray]:
        point, goal = self._point.astype(np.float32), self._goal.astype(np.float32)
        return {"observation": point, "achieved_goal": point.copy(), "desired_goal": goal}
