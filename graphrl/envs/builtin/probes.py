"""Tiny environments whose values are known, to show that an agent learns the right thing."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

StepResult = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class Probe(gym.Env[np.ndarray, Any]):
    """The base of the probes: a one-number observation, and a choice of action space so that every algorithm fits."""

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
        self.shown = 0.0  # The observation. Runs' fingerprints include this attribute's name.

    def first_state(self) -> float:
        return 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.shown = self.first_state()
        return np.array([self.shown], np.float32), {}

    def result(self, reward: float, *, terminated: bool = False) -> StepResult:
        return np.array([self.shown], np.float32), reward, terminated, False, {}

    def action_position(self, action: Any) -> float:
        """Return where an action lies in its space, from -1 at the lower bounds to 1 at the upper bounds."""
        space = self.action_space
        if not space.contains(action):
            raise ValueError(f"{action!r} is not in {space}")
        if isinstance(space, spaces.Box):
            fraction = (action - space.low) / (space.high - space.low)
        elif isinstance(space, spaces.Discrete):
            fraction = (action - space.start) / (space.n - 1)
        elif isinstance(space, spaces.MultiDiscrete):
            fraction = (action - space.start) / (space.nvec - 1)
        else:
            fraction = action
        return float(2 * np.mean(fraction) - 1)


class ConstantReward(Probe):
    """Reward 1 at every step, until the time limit of 5. The value is 1 / (1 - gamma)."""

    def step(self, action: Any) -> StepResult:
        return self.result(1.0)


class TwoStates(Probe):
    """Starts in state 0, with reward 0, and then stays in state 1, with reward 1, until the time limit of 5.

    The values are gamma / (1 - gamma) and 1 / (1 - gamma). Bootstrapping from the next episode gives less.
    """

    def step(self, action: Any) -> StepResult:
        reward, self.shown = self.shown, 1.0
        return self.result(reward)


class MatchSign(Probe):
    """One step. The observation is -1 or 1. The action at that end of the space earns 1, and the opposite one -1."""

    def first_state(self) -> float:
        return float(self.np_random.choice([-1, 1]))

    def step(self, action: Any) -> StepResult:
        return self.result(self.shown * self.action_position(action), terminated=True)


class Recall(MatchSign):
    """Like MatchSign, but the sign is shown only at the first of six steps, and only the last action is rewarded.

    With memory the best return is 1. Without it, it is 0 on average.
    """

    def first_state(self) -> float:
        self.sign, self.steps_left = super().first_state(), 6
        return self.sign

    def step(self, action: Any) -> StepResult:
        self.shown, self.steps_left = 0.0, self.steps_left - 1
        if self.steps_left:
            return self.result(0.0)
        return self.result(self.sign * self.action_position(action), terminated=True)


class TwoValued(Probe):
    """Two steps. The second reward is 2 with probability 0.7 and -2 otherwise, whatever the actions."""

    def step(self, action: Any) -> StepResult:
        if self.shown:
            return self.result(2.0 if self.np_random.random() < 0.7 else -2.0, terminated=True)
        self.shown = 1.0
        return self.result(0.0)
