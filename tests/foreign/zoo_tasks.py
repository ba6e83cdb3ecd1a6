"""The environment of the Zoo runs in this folder. Its observations depend on the agent's actions."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

OBSERVATIONS = {
    "kelvin": lambda: spaces.Box(280, 320, (2,)),
    "parts": lambda: spaces.Dict(pressure=spaces.Box(900, 1100, (1,)), valve=spaces.Box(0, 50, (2,))),
    "grid": lambda: spaces.Box(0, 255, (10, 8, 12), np.uint8),
    "depth": lambda: spaces.Box(0, 1, (1, 36, 40)),
    "gear": lambda: spaces.Discrete(5, start=-1),
}


class Task(gym.Env):
    """Rewards an action near `gain` times the step's level. In `gear` mode, the actions are Discrete from 1."""

    def __init__(self, mode="kelvin", gain=1.0, render_mode=None):
        self.observation_space, self.gain = OBSERVATIONS[mode](), gain
        self.action_space = spaces.Discrete(3, start=1) if mode == "gear" else spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.level = 0.5
        return self.observe(self.observation_space), {}

    def observe(self, space):
        if isinstance(space, spaces.Dict):
            return {key: self.observe(part) for key, part in space.items()}
        if isinstance(space, spaces.Discrete):  # Stable-Baselines3 fails on a value outside 0 to n - 1.
            return int(self.np_random.integers(4))
        share = self.np_random.uniform(0, 1, space.shape)
        share = (share + self.level) / 2 if space.dtype.kind == "f" else share
        return (space.low + share * (space.high - space.low)).astype(space.dtype)

    def step(self, action):
        action = float(np.ravel(action)[0])
        reward, self.level = -abs(action - self.gain * self.level), (np.tanh(action) + 1) / 2
        return self.observe(self.observation_space), reward, False, False, {}


if "Task-v0" not in gym.registry:
    gym.register("Task-v0", Task, max_episode_steps=12)
