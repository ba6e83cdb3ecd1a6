"""CartPole with hidden velocities, as a test of memory."""

from typing import Any

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleEnv

_POSITIONS = np.array([1, 0, 1, 0], np.float32)


class CartPoleNoVel(CartPoleEnv):
    """CartPole in which both velocities are observed as 0, so an agent must infer them from earlier steps."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        obs, info = super().reset(seed=seed, options=options)
        return obs * _POSITIONS, info

    def step(self, action: Any) -> Any:
        obs, *rest = super().step(action)  # type: ignore[no-untyped-call]
        return obs * _POSITIONS, *rest
