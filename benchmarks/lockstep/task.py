"""The inputs of both sides of a comparison: a small environment, the updates' noise, and normalizer statistics."""

from typing import Any, Dict, List, Sequence, Tuple

import numpy as np

OBS_SIZE, ACTION_SIZE, NUM_ACTIONS, TIME_LIMIT = 5, 2, 3, 11
OBS_MEAN, OBS_VARIANCE, RETURN_VARIANCE = np.linspace(-1, 1, OBS_SIZE), np.linspace(0.02, 3, OBS_SIZE), 4.0
FROZEN_COUNT = 10**12  # A normalizer that has seen this many steps no longer changes.
IMAGE_SHAPE = (21, 18)  # Its sides differ, and the CNN must pad them unevenly.


def seeded_weights(shape: Sequence[int]) -> np.ndarray:
    """Return initial weights that both sides can compute, since a CNN's are too large to record."""
    limit = np.sqrt(3 / np.prod(shape[:-1])) if len(shape) > 1 else 0.05
    return np.random.RandomState(np.prod(shape)).uniform(-limit, limit, shape).astype(np.float32)


def fractions(batch_size: int, count: int) -> np.ndarray:
    """Return IQN's sampled fractions, of shape [update, draw, item, fraction]."""
    return np.random.RandomState(0).uniform(size=(100, 2, batch_size, count)).astype(np.float32)


def noise(updates: int, batch_size: int) -> np.ndarray:
    """Return noise of shape [update, draw, item, action]. RandomState's stream is the same in all NumPy versions."""
    return np.random.RandomState(0).standard_normal((updates, 2, batch_size, ACTION_SIZE)).astype(np.float32)


def make(gym: Any, discrete: bool, index: int, images: bool = False, terminates: bool = True) -> Any:
    """Return a noisy linear system whose episodes terminate or reach a time limit. `gym` may be gymnasium."""
    is_old_gym, rng = gym.__name__ == "gym", np.random.RandomState(index + 1)
    pushes = np.random.RandomState(0).standard_normal((NUM_ACTIONS, OBS_SIZE))
    patterns = np.random.RandomState(1).standard_normal((*IMAGE_SHAPE, OBS_SIZE))

    def observe(x: np.ndarray) -> np.ndarray:
        return np.clip(128 + 20 * patterns @ x, 0, 255).astype(np.uint8) if images else x.astype(np.float32)

    class Task(gym.Env):  # type: ignore[misc]
        observation_space = (
            gym.spaces.Box(0, 255, IMAGE_SHAPE, np.uint8)
            if images
            else gym.spaces.Box(-np.inf, np.inf, (OBS_SIZE,), np.float32)
        )
        action_space = (
            gym.spaces.Discrete(NUM_ACTIONS)
            if discrete
            else gym.spaces.Box(np.array([-2, 0], "f"), np.array([2, 1], "f"))
        )

        def reset(self, seed: Any = None, options: Any = None) -> Any:
            self.x, self.steps = rng.standard_normal(OBS_SIZE), 0
            return observe(self.x) if is_old_gym else (observe(self.x), {})

        def step(self, action: Any) -> Tuple[Any, ...]:
            push = pushes[action] if discrete else action @ pushes[:ACTION_SIZE]
            self.x, self.steps = 0.8 * self.x + 0.5 * push + rng.standard_normal(OBS_SIZE), self.steps + 1
            terminated, truncated = bool(terminates and self.x[0] > 3), self.steps == TIME_LIMIT
            ends: List[bool] = [terminated or truncated] if is_old_gym else [terminated, truncated]
            info: Dict[str, Any] = {}
            return (observe(self.x), float(1 - 0.1 * self.x @ self.x), *ends, info)

    return Task()
