"""Environments with action masks, step info and nested actions."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

PLACES = ("obs", "info", "method")


class Strict(gym.Env):
    """Each step forbids a random choice of each entry, and raises on it. The reward is the sum of the entries.

    The best choice is thus the highest allowed one. The observation says nothing about the mask, unless it holds it.
    The episode's final mask allows nothing. `info["cost"]` is the step's number, and is missing at even steps.
    """

    def __init__(self, place="info", sizes=(3,), length=4, terminates=True, dead_end_at=None):
        self.place, self.sizes, self.length, self.terminates = place, tuple(sizes), length, terminates
        self.dead_end_at = dead_end_at
        self.action_space = spaces.Discrete(sizes[0], start=1) if len(sizes) == 1 else spaces.MultiDiscrete(sizes)
        self.observation_space = spaces.Box(0, 9, (1,))
        if place == "obs":
            self.observation_space = spaces.Dict(x=self.observation_space, action_mask=spaces.Box(0, 1, (sum(sizes),)))
        if place == "method":
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe()

    def step(self, action):
        choices = np.atleast_1d(action - self.action_space.start)
        if not self.mask[choices + np.cumsum((0, *self.sizes[:-1]))].all():
            raise ValueError(f"{action} is illegal")
        self.t += 1
        obs, info = self.observe()
        info |= {"cost": self.t} if self.t % 2 else {}
        ends = self.t == self.length
        return obs, float(choices.sum()), ends and self.terminates, ends and not self.terminates, info

    def observe(self):
        self.mask = np.concatenate([np.arange(size) != self.np_random.integers(size) for size in self.sizes])
        self.mask &= self.t not in (self.length, self.dead_end_at)
        x = np.array([self.t], np.float32)
        if self.place == "obs":
            return {"x": x, "action_mask": self.mask.astype(np.float32)}, {}
        return x, {"action_mask": self.mask.astype(np.int8)} if self.place == "info" else {}


class StrictWithState(Strict):
    def get_state(self):
        return {"t": self.t, "mask": self.mask.copy()}

    def set_state(self, state):
        self.t, self.mask = state["t"], state["mask"]


class Unseeded(Strict):
    """Allows only the choice `Unseeded.allowed`, which a test changes to stand for a generator that ignores seeds."""

    allowed = 0

    def observe(self):
        self.mask = np.arange(3) == Unseeded.allowed
        return np.zeros(1, np.float32), {"action_mask": self.mask}


def batch(num_envs, mode, **options):
    return gym.vector.SyncVectorEnv([lambda: Strict(**options)] * num_envs, autoreset_mode=mode)


NESTED = {
    "boxes": spaces.Dict(
        arm=spaces.Box(0, 4, (2, 1), np.float64), more=spaces.Tuple([spaces.Box(-3, -1, (1,)), spaces.Box(5, 6, (1,))])
    ),
    "discrete": spaces.Tuple(
        [spaces.Discrete(3, start=2), spaces.Dict({0: spaces.MultiBinary(2), 1: spaces.MultiDiscrete([2, 3])})]
    ),
    "single": spaces.Dict(move=spaces.Discrete(3)),
}


class Nested(gym.Env):
    """Three steps, each of which raises unless its action is in the space. The reward is the sum of its numbers."""

    observation_space = spaces.Box(0, 3, (1,))

    def __init__(self, kind):
        self.action_space = NESTED[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if not self.action_space.contains(action):
            raise ValueError(f"{action!r} is not in {self.action_space}")
        self.t += 1
        return np.array([self.t], np.float32), float(sum(numbers(action))), self.t == 3, False, {}


def numbers(action):
    if isinstance(action, dict | tuple):
        return [x for part in (action.values() if isinstance(action, dict) else action) for x in numbers(part)]
    return np.ravel(action).tolist()
