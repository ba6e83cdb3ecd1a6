"""Environments with one quirk each."""

import contextlib
import os
import random
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Observes the step number, always in the same array, and returns `rewards` in order."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, rewards=(1, 2, 4, 8), terminated=True, truncated=False, discrete=False):
        self.rewards, self.ends, self.shown = rewards, (terminated, truncated), np.zeros(1, np.float32)
        if discrete:
            self.action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown[0] = 0
        return self.shown, {}

    def step(self, action):
        reward = self.rewards[int(self.shown[0]) % len(self.rewards)]
        self.shown[0] += 1
        last = self.shown[0] == len(self.rewards)
        return self.shown, reward, last and self.ends[0], last and self.ends[1], {}


class Breaks(Counter):
    """Fails at step `at`, in the way that `what` names."""

    def __init__(self, what, at, discrete=False):
        super().__init__(discrete=discrete)
        self.what, self.left = what, at

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.left -= 1
        if self.left == 0:
            if self.what == "raises":
                raise ZeroDivisionError("the simulator broke")
            if self.what == "exits":
                os._exit(1)
            if self.what == "file":
                Path("no such file").read_text()
            if self.what == "shape":
                return np.zeros(7), reward, *rest
            obs, reward = (obs * np.nan, reward) if self.what == "observation" else (obs, np.inf)
        return obs, reward, *rest


class Fails(Counter):
    """Exits, stalls or delays its process at step `at`, once for each file that matches `tickets`."""

    def __init__(self, how="exits", at=0, tickets=""):
        super().__init__(rewards=range(11))
        self.how, self.left, self.tickets = how, at, Path(tickets)

    def step(self, action):
        self.left -= 1
        for ticket in sorted(self.tickets.parent.glob(self.tickets.name)) if self.left == 0 else ():
            with contextlib.suppress(FileNotFoundError):  # Another worker took it first.
                ticket.unlink()
                os._exit(1) if self.how == "exits" else time.sleep(1000 if self.how == "stalls" else 2)
        obs, reward, *rest = super().step(action)
        return obs, reward * float(action[0]) + self.np_random.random(), *rest


class Unseeded(Counter):
    """Draws from the operating system, so no seed repeats it."""

    def step(self, action):
        obs, *rest = super().step(action)
        return obs + int.from_bytes(os.urandom(3)) / 2**24, *rest


class UsesGlobalRngs(Counter):
    """Draws from Python's and NumPy's global generators, in its constructor too."""

    def __init__(self):
        super().__init__(rewards=range(7))
        self.bias = np.random.random()

    def step(self, action):
        obs, *rest = super().step(action)
        noise = abs(np.random.randn()) + random.random() + random.gauss(0, 1) ** 2
        return obs + np.float32(noise + self.bias + abs(action[0])), *rest


class KeepsOwnState(Counter):
    """Remembers earlier episodes, so that replaying one would not restore it."""

    def __init__(self):
        super().__init__()
        self.total = 0.0

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.total += float(action[0]) + self.np_random.random()
        return obs + np.float32(abs(self.total) % 1), reward, *rest

    def get_state(self):
        return {"shown": self.shown.copy(), "total": (self.total,)}

    def set_state(self, state):
        self.shown, (self.total,) = state["shown"], state["total"]


class FourValueStep(Counter):
    def step(self, action):
        obs, reward, terminated, _, info = super().step(action)
        return obs, reward, terminated, info


class SeedlessReset(Counter):
    def reset(self):
        return super().reset()[0]


class Sampled(gym.Env):
    """Observes samples of any space."""

    def __init__(self, observation_space, action_space=Counter.action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), 0.0, self.np_random.random() < 0.1, False, {}
