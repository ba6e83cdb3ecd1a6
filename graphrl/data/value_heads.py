"""Further value heads of an on-policy algorithm, each with its own reward and discount."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from graphrl.core.specs import Arrays
from graphrl.data.advantages import advantages

COLUMNS = ("value", "advantage", "value_target")  # A head's columns are these, after its name and an underscore.


@dataclass(frozen=True)
class ValueHead:
    """A value function for another reward than the environment's, or for another discount.

    Attributes:
        reward: The name of its reward: one of `rollout_outputs`, one of `info_keys`, or `reward`.
        gamma: Its discount factor. None means the `gamma` setting.
        weight: Its advantage is added to the batch's `advantage` with this factor, before that is standardized.
        episodic: If false, its return runs on through the ends of episodes, as RND's intrinsic return does.
        normalize: Divide its reward by the running standard deviation of its discounted return.
    """

    reward: str
    gamma: float | None = None
    weight: float = 0
    episodic: bool = True
    normalize: bool = False


def return_name(head: str) -> str:
    """Return the name under which the normalizer keeps the moments of a head's return."""
    return f"{head}_return"


def head_columns(
    reward: np.ndarray, value: np.ndarray, next_value: np.ndarray, done: np.ndarray, gamma: float, gae_lambda: float
) -> Arrays:
    """Return one head's `COLUMNS`. All arrays are [T, N]."""
    advantage = advantages(reward.astype(np.float64), value, next_value, done, gamma, gae_lambda).astype(np.float32)
    return {"value": value, "advantage": advantage, "value_target": advantage + value}
