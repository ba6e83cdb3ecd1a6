"""Environments for tests that start subprocesses. Those import this module, so it must import little."""

import os

import gymnasium as gym
import numpy as np

from sample_envs import Counter


class Walk(gym.Env):
    """An episode of 80 steps. `gust` chooses the source of the observation at step 60, and leaves no later trace."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2)

    def __init__(self, gust="seeded", after=0):
        self.gust, self.after, self.episodes = gust, after, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.episodes = 0, self.episodes + 1
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        gust = self.np_random.random()
        if self.t == 60 and self.episodes > self.after:
            draws = {"seeded": gust, "entropy": np.random.default_rng().random(), "process": os.getpid() % 1000 / 1e3}
            gust = draws[self.gust]
        return np.float32([gust]), float(action), self.t == 80, False, {}


class ReportsSuccess(Counter):
    """Succeeds in about half of its episodes, and sets `is_success` only then. It reuses one `info` dict."""

    info = {}

    def step(self, action):
        obs, _, terminated, truncated, _ = super().step(action)
        self.info.clear()
        self.info.update(cost=np.float32(obs[0] / 2), cause="out,\nof time", handle=self)
        if self.np_random.random() < 0.5:
            self.info["is_success"] = np.True_
        return obs, float(terminated and "is_success" in self.info), terminated, truncated, self.info
