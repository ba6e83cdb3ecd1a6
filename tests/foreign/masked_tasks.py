"""The tasks of tasks.py with action masks, which follow from the observation, for the MaskablePPO agents here."""

import gymnasium as gym
import numpy as np


def masks_of(vectors, space):
    """Return the masks of a batch of observations. They forbid about half of the actions, but never an entry's all."""
    sizes = np.ravel(getattr(space, "nvec", None) if space.shape else space.n)
    parts = np.split(vectors[:, : sizes.sum()], np.cumsum(sizes)[:-1], axis=1)
    return np.concatenate([(part > 0) | (part == part.max(1, keepdims=True)) for part in parts], axis=1)


def observe(vectors, space, *, in_obs):
    return {"action_mask": masks_of(vectors, space).astype(np.int8), "x": vectors} if in_obs else vectors


class Masked(gym.Wrapper):
    """Offers `action_masks()`, and raises on a forbidden action. With `in_obs`, the mask is in the observation too."""

    def __init__(self, env, *, in_obs):
        super().__init__(env)
        self._in_obs = in_obs
        if in_obs:
            mask_space = gym.spaces.MultiBinary(masks_of(np.zeros((1, 5)), env.action_space).size)
            self.observation_space = gym.spaces.Dict({"action_mask": mask_space, "x": env.observation_space})

    def _observe(self, vector):
        self._mask = masks_of(vector[None], self.action_space)[0]
        return {"action_mask": self._mask.astype(np.int8), "x": vector} if self._in_obs else vector

    def action_masks(self):
        return self._mask

    def reset(self, **options):
        vector, info = self.env.reset(**options)
        return self._observe(vector), info

    def step(self, action):
        starts = np.cumsum([0, *self.action_space.nvec[:-1]]) if self.action_space.shape else 0
        assert self._mask[starts + action].all(), "The action is forbidden."
        vector, *rest = self.env.step(action)
        return self._observe(vector), *rest
