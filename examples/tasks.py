"""Three small tasks: a game with an action mask, a climb with a sparse reward, and a drive with a cost.

    python run.py check --env examples/tasks.py:TicTacToe
    python run.py --algo ppo --env examples/tasks.py:TicTacToe -n 200000

rnd.py learns the climb, and ppo_lagrangian.py the drive.
"""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np

StepResult = tuple[Any, float, bool, bool, dict[str, Any]]

LINES = np.array([[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]])


class TicTacToe(gym.Env):
    """Play against a random opponent, who begins half of the games. A win earns 1, and a loss -1."""

    observation_space = gym.spaces.MultiDiscrete([3] * 9, start=[-1] * 9)  # The agent's marks are 1.
    action_space = gym.spaces.Discrete(9)

    def action_masks(self) -> np.ndarray:
        return self.board == 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.board = np.zeros(9, np.int64)
        if self.np_random.random() < 0.5:
            self.board[self.np_random.integers(9)] = -1
        return self.board.copy(), {}

    def step(self, action: int) -> StepResult:
        if self.board[action]:
            raise ValueError(f"The square {action} is taken.")
        self.board[action] = 1
        if not self.winner() and not self.board.all():
            self.board[self.np_random.choice(np.flatnonzero(self.board == 0))] = -1
        winner = self.winner()
        return self.board.copy(), float(winner), bool(winner or self.board.all()), False, {"is_success": winner == 1}

    def winner(self) -> int:
        sums = self.board[LINES].sum(axis=1).tolist()
        return (3 in sums) - (-3 in sums)


class SparseMountainCar(gym.Wrapper):
    """gymnasium's MountainCar with a weaker engine. The reward is 1 at the flag, and 0 everywhere else."""

    def __init__(self, force: float = 0.0007) -> None:
        super().__init__(gym.make("MountainCar-v0"))
        self.unwrapped.force = force  # At gymnasium's 0.001, random actions sometimes reach the flag.

    def step(self, action: int) -> StepResult:
        obs, _, terminated, truncated, _ = self.env.step(action)
        return obs, float(terminated), terminated, truncated, {"is_success": terminated}


class Courier(gym.Env):
    """Drive for 100 steps. The reward is the speed, and the cost is its square, or four times that in rush hour."""

    observation_space = gym.spaces.Box(-1, 1, (3,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.speed, self.clock, self.steps = 0.0, self.np_random.uniform(0, 2 * np.pi), 0
        return self.observe(), {}

    def step(self, action: np.ndarray) -> StepResult:
        self.speed += 0.3 * (float(action[0]) - self.speed)
        self.clock, self.steps = self.clock + 2 * np.pi / 50, self.steps + 1
        cost = self.speed**2 * (4 if np.sin(self.clock) > 0 else 1)
        return self.observe(), self.speed, False, self.steps == 100, {"cost": cost}

    def observe(self) -> np.ndarray:
        return np.array([self.speed, np.sin(self.clock), np.cos(self.clock)], np.float32)
