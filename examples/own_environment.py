"""A custom gymnasium environment.

python run.py check --env examples/own_environment.py:Reach
python run.py --algo sac --env examples/own_environment.py:Reach -n 4000 --set learning_starts=500
"""

from typing import Any

import gymnasium as gym
import numpy as np


class Reach(gym.Env[np.ndarray, np.ndarray]):
    """Steer a point to a goal. The reward is minus the remaining distance."""

    def __init__(self, speed: float = 0.2) -> None:  # Change it with --set env_kwargs.speed=0.1
        self.speed = speed
        self.observation_space = gym.spaces.Box(-1, 1, (4,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        # Seed np_random and use no other source of randomness. Then runs resume exactly.
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 2))
        self.steps = 0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.position = np.clip(self.position + self.speed * action, -1, 1)
        self.steps += 1
        distance = float(np.linalg.norm(self.position - self.goal))
        # Reaching the goal terminates the episode. The time limit only truncates it, so the agent bootstraps there.
        terminated, truncated = distance < 0.1, self.steps == 30
        return self._observe(), -distance, terminated, truncated, {}

    def _observe(self) -> np.ndarray:
        return np.concatenate([self.position, self.goal], dtype=np.float32)
