"""A small game to be learned from pixels."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SIDE, BALL, PADDLE_WIDTH, PADDLE_HEIGHT = 40, 3, 8, 2
FALL, DRIFT, PADDLE_SPEED = 3, 2, 2  # In pixels per step.
BALL_COLOUR, PADDLE_COLOUR = (255, 255, 0), (0, 160, 255)


class Catch(gym.Env[np.ndarray, Any]):
    """A ball falls diagonally for 12 steps, bouncing off the walls. The return is 1 for a catch and -1 for a miss.

    The actions move the paddle left, not at all, or right. One frame does not show which way the ball flies. With
    `flicker`, each frame is blank with probability 1/2. `info` has the true centres, as (row, column).
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, flicker: bool = False, render_mode: str | None = None) -> None:
        self.flicker, self.render_mode = flicker, render_mode
        self.observation_space = spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
        self.action_space = spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.row, self.column = 0, int(self.np_random.integers(SIDE - BALL + 1))
        self.drift, self.paddle = DRIFT if self.np_random.random() < 0.5 else -DRIFT, (SIDE - PADDLE_WIDTH) // 2
        return self._observe()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.paddle = min(max(self.paddle + PADDLE_SPEED * (int(action) - 1), 0), SIDE - PADDLE_WIDTH)
        self.row, self.column = self.row + FALL, self.column + self.drift
        if not 0 <= self.column <= SIDE - BALL:
            self.column, self.drift = -self.column if self.column < 0 else 2 * (SIDE - BALL) - self.column, -self.drift
        landed = self.row + BALL >= SIDE - PADDLE_HEIGHT
        caught = self.paddle - BALL < self.column < self.paddle + PADDLE_WIDTH
        obs, info = self._observe()
        return obs, (1.0 if caught else -1.0) if landed else 0.0, landed, False, info

    def render(self) -> Any:
        frame = np.zeros((SIDE, SIDE, 3), np.uint8)
        frame[-PADDLE_HEIGHT:, self.paddle : self.paddle + PADDLE_WIDTH] = PADDLE_COLOUR
        frame[self.row : self.row + BALL, self.column : self.column + BALL] = BALL_COLOUR
        return frame

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        frame = self.render()
        if self.flicker and self.np_random.random() < 0.5:
            frame[:] = 0
        ball = (self.row + (BALL - 1) / 2, self.column + (BALL - 1) / 2)
        return frame, {"ball": ball, "paddle": (SIDE - (PADDLE_HEIGHT + 1) / 2, self.paddle + (PADDLE_WIDTH - 1) / 2)}
