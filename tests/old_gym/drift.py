"""Environments and a wrapper as they were written for the old gym."""

import os
import random

import gym
import numpy as np


class Drift(gym.Env):
    """Draws from its own generator, from both global ones and from its observation space."""

    def __init__(self, fault=None, config=None):
        self.fault, self.scale = fault, (config or {}).get("scale", 1)
        self.observation_space, self.action_space = gym.spaces.Box(-99, 99, (2,)), gym.spaces.Box(-1, 1, (1,))

    def seed(self, seed=None):
        self.np_random = np.random.RandomState(seed)

    def reset(self):
        self.x = self.observation_space.sample() / 99
        return self.x

    def step(self, action):
        if self.fault == "raises":
            raise ZeroDivisionError("the simulator broke")
        if self.fault == "exits":
            os._exit(7)
        self.x = self.x + action + self.np_random.randn(2) + np.random.randn() * random.random()
        return self.x, self.scale, False, {"is_success": self.x[0] > 0, "handle": object()}

    def render(self, mode="human"):
        return np.zeros((8, 8, 3), np.uint8) if mode == "rgb_array" else None


class SavesItself(Drift):
    def get_state(self):
        return {"x": self.x}

    def set_state(self, state):
        self.x = state["x"]


class Paired(gym.Env):
    """Has observations that look like the (obs, info) pair of gymnasium's reset."""

    observation_space = gym.spaces.Tuple([gym.spaces.Discrete(3), gym.spaces.Dict({"n": gym.spaces.Discrete(2)})])
    action_space = gym.spaces.Discrete(2)

    def reset(self):
        return 2, {"n": 1}

    def step(self, action):
        return (action, {"n": 0}), 0, True, {}


class Repeat(gym.Wrapper):
    def __init__(self, env, times):
        super().__init__(env)
        self.times = times

    def step(self, action):
        total = 0
        for _ in range(self.times):
            obs, reward, done, info = self.env.step(action)
            total += reward
            if done:
                break
        return obs, total, done, info


class Monitor(gym.Wrapper):
    """Has counted two rewards. It also gives the environment a `compute_reward`."""

    def __init__(self, env):
        super().__init__(env)
        self.rewards = [3, 4]

    def compute_reward(self, achieved_goal, desired_goal, info):
        return achieved_goal - desired_goal
