"""TD3 with custom parts: its hidden layers, its exploration, and the transitions that its replay buffer stores.

python run.py --algo examples/own_parts.py:MyTD3 --config td3/pendulum
"""

from __future__ import annotations

import dataclasses

import numpy as np

from graphrl.extend import TD3, Column, Exploration, NStepAdder, Step, dense, tf


class HeldNoise(Exploration):
    """Action noise that stays constant for 10 steps. Attributes that change are saved in checkpoints."""

    def __init__(self, num_envs: int, size: int) -> None:
        self.offset, self.age = np.zeros((num_envs, size)), np.zeros(num_envs, int)

    def choose(self, policy: dict[str, np.ndarray], step: int, rng: np.random.Generator) -> np.ndarray:
        due = self.age % 10 == 0
        self.offset[due] = rng.normal(0, 0.2, self.offset[due].shape)
        self.age += 1
        return np.clip(policy["sample"] + self.offset, -1, 1).astype(np.float32)

    def reset(self, envs: np.ndarray) -> None:
        self.age[envs] = 0


class EffortCost(NStepAdder):
    """Stores a reward that penalizes large actions. The logs still show the environment's returns."""

    def add(self, step: Step) -> dict[str, np.ndarray]:
        return super().add(dataclasses.replace(step, reward=step.reward - 0.1 * np.square(step.action).sum(axis=1)))


def residual(x: tf.Tensor) -> tf.Tensor:
    x = tf.nn.relu(dense("first", x, 128))
    return tf.nn.relu(x + dense("second", x, 128))


class MyTD3(TD3):
    def policy_network(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        return residual(x)

    def value_network(self, x: tf.Tensor, action: tf.Tensor | None, training: bool) -> tf.Tensor:
        return residual(x)  # Each critic calls this, and `x` already ends with the action.

    def exploration(self) -> HeldNoise:
        return HeldNoise(self.settings.num_envs, self.specs.action.size)

    def adder(self, extras: dict[str, Column]) -> EffortCost:
        s = self.settings
        return EffortCost(self.specs, s.num_envs, n=s.n_step, gamma=s.gamma, extras=extras)
