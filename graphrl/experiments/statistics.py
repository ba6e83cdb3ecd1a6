"""Averages over seeds, and their 95% intervals."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

Average = Literal["mean", "iqm"]

RESAMPLES = 2000


class Estimate(NamedTuple):
    mean: float
    low: float  # With one seed, both ends are infinite.
    high: float


def estimate(scores: Sequence[float]) -> Estimate:
    """Return the mean with Student's interval. A bootstrap of 3 or 5 scores would be far too narrow to judge by."""
    count, mean = len(scores), float(np.mean(scores))
    radius = special.stdtrit(count - 1, 0.975) * np.std(scores, ddof=1) / count**0.5 if count > 1 else np.inf
    return Estimate(mean, float(mean - radius), float(mean + radius))


def average(values: np.ndarray, kind: Average) -> np.ndarray:
    """Average over the last axis. The interquartile mean drops a quarter, rounded down, at each end."""
    cut = values.shape[-1] // 4 if kind == "iqm" else 0
    return np.sort(values)[..., cut : values.shape[-1] - cut].mean(axis=-1)


def interval(values: np.ndarray, kind: Average) -> tuple[float, float]:
    """Return Student's interval for a mean, a bootstrap interval for an interquartile mean, and NaN for one run."""
    if len(values) < 2:
        return np.nan, np.nan
    return estimate(values.tolist())[1:] if kind == "mean" else bootstrap(values, kind)


def bootstrap(values: np.ndarray, kind: Average) -> tuple[float, float]:
    """Return the percentile bootstrap interval of the average. Its seed is fixed, so plots are repeatable."""
    picks = np.random.default_rng(0).integers(len(values), size=(RESAMPLES, len(values)))
    low, high = np.percentile(average(values[picks], kind), [2.5, 97.5])
    return float(low), float(high)
