"""Statistics across environments (Agarwal et al., 2021, arXiv:2108.13264), with 95% stratified bootstrap intervals.

Each function takes one array of runs' scores for each environment. Environments weigh the same, however many runs they
have. A percentile interval from a few runs is too narrow, so each is widened as Student's interval widens the normal
one. `benchmarks/intervals.py` measures their coverage.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
from scipy import special

from graphrl.experiments.statistics import Estimate

RESAMPLES = 2000
MIN_RUNS = 3  # In every environment, for an interval. With 2 runs, it covered as little as 74% in simulations.

Scores = Sequence[np.ndarray]


def interquartile_mean(scores: Scores) -> Estimate:
    """Return the mean of the middle half of all runs. Like rliable, drop a quarter, rounded down, at each end."""
    scores = [np.sort(runs) for runs in scores]
    pooled = np.concatenate(scores)
    order, cut = np.argsort(pooled), len(pooled) // 4 / len(pooled)
    cumulative = np.hstack(_weights(scores, seed=0))[:, order].cumsum(axis=1) / len(scores)
    kept = np.diff(cumulative.clip(cut, 1 - cut), prepend=cut) / (1 - 2 * cut)
    middle = pooled[order][kept[0] > 1e-9]
    return _estimate(kept @ pooled[order], [runs.clip(middle[0], middle[-1]) for runs in scores])


def performance_profile(scores: Scores, thresholds: Sequence[float]) -> list[Estimate]:
    """Return the fraction of runs that score above each threshold. Each interval holds for its own threshold."""
    weights, profile = np.hstack(_weights(scores, seed=0)) / len(scores), []
    for threshold in thresholds:
        above = [np.sort(runs) > threshold for runs in scores]
        fraction = _estimate(weights @ np.concatenate(above), above)
        profile.append(_as_probability(fraction, [len(runs) for runs in scores]))
    return profile


def probability_of_improvement(xs: Scores, ys: Scores) -> Estimate:
    """Return the probability that a run of `xs` beats a run of `ys` on a random environment. A tie counts half."""
    wins = [(1 + np.sign(np.sort(x)[:, None] - np.sort(y))) / 2 for x, y in zip(xs, ys, strict=True)]
    weighted = zip(_weights(xs, seed=0), wins, _weights(ys, seed=1), strict=True)
    draws = np.mean([(left @ table * right).sum(axis=1) for left, table, right in weighted], axis=0)
    influences = [table.mean(axis) for table in wins for axis in (0, 1)]
    return _as_probability(_estimate(draws, influences), [min(table.shape) for table in wins])


def _weights(scores: Scores, seed: int) -> list[np.ndarray]:
    """Return each run's share of its environment as [1 + RESAMPLES, runs]: in the sample, then in each resample."""
    return _draw_weights(tuple(map(len, scores)), seed)


@functools.lru_cache(maxsize=2)  # Drawing takes longer than the statistics, and each pair would repeat it.
def _draw_weights(counts: tuple[int, ...], seed: int) -> list[np.ndarray]:
    rng, equal = np.random.default_rng(seed), [np.full(count, 1 / count) for count in counts]
    return [np.vstack([shares, rng.multinomial(len(shares), shares, RESAMPLES) / len(shares)]) for shares in equal]


def _estimate(draws: np.ndarray, influences: Scores) -> Estimate:
    """Return the sample's statistic, which is `draws[0]`, and the widened percentile interval of the other draws."""
    value = float(draws[0])
    if min(map(len, influences)) < MIN_RUNS:
        return Estimate(value, -np.inf, np.inf)
    low, high = value + _widening(influences) * (np.percentile(draws[1:], [2.5, 97.5]) - value)
    return Estimate(value, min(float(low), value), max(float(high), value))


def _widening(influences: Scores) -> float:
    """Return the factor that corrects a bootstrap interval for few runs. It tends to 1 as runs are added.

    Resampling n runs understates their variance by (n - 1) / n, and takes that variance as known. The second calls for
    Student's quantile, with Satterthwaite's degrees of freedom, since a few environments may cause most of the spread.

    Args:
        influences: For each set of runs that is resampled, what each run adds to the statistic, up to a common factor.
    """
    counts = np.array([len(runs) for runs in influences])
    variances = np.array([runs.var(ddof=1) for runs in influences]) / counts
    shares = variances / variances.sum() if variances.any() else np.full(len(counts), 1 / len(counts))
    freedom = 1 / np.sum(shares**2 / (counts - 1))
    return float(special.stdtrit(freedom, 0.975) / special.ndtri(0.975) / np.sqrt(shares @ (1 - 1 / counts)))


def _as_probability(estimate: Estimate, counts: Sequence[int]) -> Estimate:
    """Keep an interval within 0 and 1, and leave room in it for outcomes that so few runs could all have missed.

    Where the runs of each environment agree, so do all resamples, and the bootstrap alone would claim certainty. The
    room is that of the exact binomial interval when no trial fails: three wins of three show only 0.29 or more.
    """
    value = min(max(round(estimate.value, 12), 0.0), 1.0)
    if not np.isfinite(estimate.low):
        return estimate._replace(value=value)
    trials = len(counts) ** 2 / sum(1 / count for count in counts)
    missed = 1 - 0.025 ** (1 / trials)
    return Estimate(value, max(min(estimate.low, value - missed), 0.0), min(max(estimate.high, value + missed), 1.0))
