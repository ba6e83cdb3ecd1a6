"""Averages over seeds, and their 95% intervals."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

Average = Literal["mean", "iqm"]


class Estimate(NamedTuple):
    value: float
    low: float  # With one seed, both ends are infinite.
    high: float


def estimate(scores: Sequence[float] | np.ndarray, kind: Average = "mean") -> Estimate:
    """Return the average with Student's interval. A bootstrap of 3 or 5 scores would be far too narrow to judge by.

    The interquartile mean drops a quarter of the scores, rounded down, at each end. Its interval is Student's for a
    trimmed mean (Tukey and McLaughlin's, with Yuen's standard error), so below 4 scores both kinds are the same.
    """
    ordered, cut = np.sort(scores), len(scores) // 4 if kind == "iqm" else 0
    kept = ordered[cut : len(ordered) - cut]
    mean, freedom = float(np.mean(kept if cut else scores)), len(kept) - 1
    if not freedom:
        return Estimate(mean, -np.inf, np.inf)
    squares = ordered.clip(kept[0], kept[-1]).var() * len(ordered)
    radius = float(special.stdtrit(freedom, 0.975) * np.sqrt(squares / freedom / len(kept)))
    return Estimate(mean, mean - radius, mean + radius)
