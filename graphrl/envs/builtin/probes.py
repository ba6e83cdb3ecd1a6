"""Tiny environments whose values are known, to show that an agent learns the right thing."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Outcome = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class Probe(gym.Env[np.ndarray, Any]):
    """One number to observe, and a choice of action space so that every algorithm can take part."""

    def __init__(self, actions: str = "Box") -> None:
        choices: dict[str, gym.Space[Any]] = {
            "Box": spaces.Box(np.array([0, -5], np.float32), np.array([1, 20], np.float32)),
            "Discrete": spaces.Discrete(3, start=-1),
            "MultiDiscrete": spaces.MultiDiscrete([3, 4], start=[-1, 2]),
            "MultiBinary": spaces.MultiBinary(2),
        }
        if actions not in choices:
            raise ValueError(f"actions must be one of {', '.join(choices)}")
        self.action_space = choices[actions]
        self.observation_space = spaces.Box(-1, 1, (1,))
        self.shown = 0.0

    def first(self) -> float:
        return 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.shown = self.first()
        return np.array([self.shown], np.float32), {}

    def outcome(self, reward: float, *, terminated: bool = False) -> Outcome:
        return np.array([self.shown], np.float32), reward, terminated, False, {}

    def lean(self, action: Any) -> float:
        """Where an action lies in its space, from -1 at the lower bounds to 1 at the upper ones."""
        space = self.action_space
        if not space.contains(action):
            raise ValueError(f"{action!r} is not in {space}")
        if isinstance(space, spaces.Box):
            share = (action - space.low) / (space.high - space.low)
        elif isinstance(space, spaces.Discrete):
            share = (action - space.start) / (space.n - 1)
        elif isinstance(space, spaces.MultiDiscrete):
            share = (action - space.start) / (space.nvec - 1)
        else:
            share = action
        return float(2 * np.mean(share) - 1)


class ConstantReward(Probe):
    """Reward 1 at every step, until the time limit of 5. The value is 1 / (1 - gamma)."""

    def step(self, action: Any) -> Outcome:
        return self.outcome(1.0)


class TwoStates(Probe):
    """Starts at 0, which pays 0, and then stays at 1, which pays 1, until the time limit of 5.

    The values are gamma / (1 - gamma) and 1 / (1 - gamma). Bootstrapping from the next episode gives less.
    """

    def step(self, action: Any) -> Outcome:
        reward, self.shown = self.shown, 1.0
        return self.outcome(reward)


class MatchSign(Probe):
    """One step. It shows -1 or 1, and pays 1 for the action at that end of the space, down to -1 at the other."""

    def first(self) -> float:
        return float(self.np_random.choice([-1, 1]))

    def step(self, action: Any) -> Outcome:
        return self.outcome(self.shown * self.lean(action), terminated=True)


class Recall(MatchSign):
    """As MatchSign, but the sign shows only at the first of six steps, and the last step's action is paid.

    With memory the best return is 1. Without it, it is 0 on average.
    """

    def first(self) -> float:
        self.sign, self.steps_left = super().first(), 6
        return self.sign

    def step(self, action: Any) -> Outcome:
        self.shown, self.steps_left = 0.0, self.steps_left - 1
        return self.outcome(0.0) if self.steps_left else self.outcome(self.sign * self.lean(action), terminated=True)


class TwoValued(Probe):
    """Two steps. The second pays 2 with probability 0.7 and -2 otherwise, whatever the actions."""

    def step(self, action: Any) -> Outcome:
        if self.shown:
            return self.outcome(2.0 if self.np_random.random() < 0.7 else -2.0, terminated=True)
        self.shown = 1.0
        return self.outcome(0.0)
