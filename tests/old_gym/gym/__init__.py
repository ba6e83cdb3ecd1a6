"""A stand-in with the interface of gym 0.15, which does not install beside today's NumPy. It needs only NumPy."""

import importlib
import types

import numpy as np

__version__ = "0.15.4"


class Space:
    def seed(self, seed=None):
        self.np_random = np.random.RandomState(seed)


class Box(Space):
    def __init__(self, low, high, shape, dtype=np.float32):
        self.low, self.high, self.shape, self.dtype = np.full(shape, low), np.full(shape, high), shape, np.dtype(dtype)

    def sample(self):
        return self.np_random.uniform(self.low, self.high)


class Discrete(Space):
    def __init__(self, n):
        self.n = n


class Dict(Space):
    def __init__(self, spaces):
        self.spaces = spaces


class Tuple(Space):
    def __init__(self, spaces):
        self.spaces = spaces


class Env:
    metadata = {"video.frames_per_second": 20}
    observation_space = action_space = None

    def seed(self, seed=None):
        pass

    def render(self, mode="human"):
        raise NotImplementedError

    @property
    def unwrapped(self):
        return self


class Wrapper(Env):
    def __init__(self, env):
        self.env, self.observation_space, self.action_space = env, env.observation_space, env.action_space

    def seed(self, seed=None):
        return self.env.seed(seed)

    def reset(self, **kwargs):
        return self.env.reset(**kwargs)

    def step(self, action):
        return self.env.step(action)

    def render(self, mode="human"):
        return self.env.render(mode)


class TimeLimit(Wrapper):
    __module__ = "gym.wrappers"

    def __init__(self, env, max_episode_steps):
        super().__init__(env)
        self._max_episode_steps = max_episode_steps

    def reset(self, **kwargs):
        self.steps_left = self._max_episode_steps
        return super().reset(**kwargs)

    def step(self, action):
        obs, reward, done, info = super().step(action)
        self.steps_left -= 1
        if not self.steps_left:
            info["TimeLimit.truncated"], done = not done, True
        return obs, reward, done, info


class Error(Exception):
    pass


spaces = types.SimpleNamespace(Box=Box, Discrete=Discrete, Dict=Dict, Tuple=Tuple)
error = types.SimpleNamespace(Error=Error)
envs = types.SimpleNamespace(registry=types.SimpleNamespace(env_specs={}))


def register(name, entry_point, max_episode_steps):
    if name in envs.registry.env_specs:
        raise Error(f"{name} is registered already")
    envs.registry.env_specs[name] = entry_point, max_episode_steps


def make(name, **kwargs):
    if name not in envs.registry.env_specs:
        raise Error(f"No registered env with id: {name}")
    entry_point, limit = envs.registry.env_specs[name]
    module, _, cls = entry_point.partition(":")
    return TimeLimit(getattr(importlib.import_module(module), cls)(**kwargs), limit)


register("Drift-v0", "drift:Drift", 7)
