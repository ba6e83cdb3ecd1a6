"""Generalized advantage estimation (Schulman et al., 2016, arXiv:1506.02438)."""

import numpy as np

from graphrl.core.specs import Arrays, Step
from graphrl.data.rollout import RolloutAdder


def advantages(
    reward: np.ndarray, value: np.ndarray, next_value: np.ndarray, done: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """Return the advantages. Arrays are [T, N]. `next_value` is the value of `next_obs`, or 0 after termination."""
    result, decay = reward + gamma * next_value - value, gamma * gae_lambda * ~done
    if result.shape[1] <= 4 and result.dtype == np.float64:  # Python floats give the same sums ten times faster.
        for column, factors in zip(result.T, decay.T.tolist(), strict=True):
            sums = column.tolist()
            for t in range(len(sums) - 2, -1, -1):
                sums[t] += factors[t] * sums[t + 1]
            column[:] = sums
        return result
    for t in range(len(result) - 2, -1, -1):
        result[t] += decay[t] * result[t + 1]
    return result


class AdvantageAdder(RolloutAdder):
    """Computes each step's `value`, its `advantage`, and their sum, the lambda-return, as `value_target`."""

    computed: tuple[str, ...] = ("value", "advantage", "value_target")
    logged: tuple[str, ...] = ("explained_variance",)

    def __init__(self, gamma: float, gae_lambda: float, *, normalize: bool = False) -> None:
        self._gamma, self._lambda = gamma, gae_lambda
        self.standardized = ("advantage",) if normalize else ()

    def compute(self, rollout: Step, value: np.ndarray, next_value: np.ndarray) -> Arrays:
        advantage = advantages(rollout.reward, value, next_value, rollout.done, self._gamma, self._lambda)
        advantage = advantage.astype(np.float32)
        return {"value": value, "advantage": advantage, "value_target": advantage + value}

    def statistics(self, computed: Arrays) -> dict[str, float | None]:
        variance, errors = float(np.var(computed["value_target"])), computed["value_target"] - computed["value"]
        return {"explained_variance": 1 - float(np.var(errors)) / variance if variance else None}
