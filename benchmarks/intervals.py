"""Measures how often the 95% intervals of `plot` and `compare` contain the true value, on simulated scores.

    python benchmarks/intervals.py [--trials 500] [--seed 0] [--unwidened]

Each trial draws new environments, and then the runs on them. `--unwidened` measures the plain percentile bootstrap.
"""

import argparse
import contextlib
import itertools
from collections.abc import Callable
from unittest import mock

import numpy as np
from scipy import special

from graphrl.experiments import aggregates, report, statistics

# The quantile functions of a run's score around its environment's level. In the last, one run in five fails.
SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "normal": special.ndtri,
    "skewed": lambda u: -np.exp(0.75 * special.ndtri(u)),
    "failures": lambda u: np.where(
        u < 0.2, 0.3 * special.ndtri(u / 0.2 % 1) - 3, 0.3 * special.ndtri((u - 0.2) / 0.8 % 1)
    ),
}
QUANTILES = (np.arange(1000) + 0.5) / 1000
RUNS, ENVS = (3, 5, 10), (1, 2, 5, 26)


def trimmed(population: np.ndarray) -> float:
    return statistics.estimate(population.ravel(), "iqm").value


def within_environment(shape: str, runs: int, rng: np.random.Generator) -> dict[str, bool]:
    population, sample = SHAPES[shape](QUANTILES), SHAPES[shape](rng.random(runs))
    return {
        "mean": covers(statistics.estimate(sample), population.mean()),
        "interquartile mean": covers(statistics.estimate(sample, "iqm"), trimmed(population)),
        "probability of improvement": across_environments(shape, runs, 1, rng)["probability of improvement"],
    }


def across_environments(shape: str, runs: int, envs: int, rng: np.random.Generator) -> dict[str, bool]:
    """The environments differ in level and in spread, and the second algorithm is worse by a varying amount."""
    level, spread = rng.uniform(0.2, 1, (envs, 1)), 0.1 * rng.lognormal(0, 0.5, (envs, 1))
    gap, threshold = rng.normal(0.1, 0.1, (envs, 1)), rng.uniform(0.2, 1)
    population = level + spread * SHAPES[shape](QUANTILES)
    xs, ys = level + spread * SHAPES[shape](rng.random((2, envs, runs)))
    wins = np.mean([np.searchsorted(np.sort(x - by), x) / len(x) for x, by in zip(population, gap, strict=True)])
    both = np.hstack([xs, ys - gap])
    low, span = both.min(axis=1, keepdims=True), np.ptp(both, axis=1, keepdims=True)
    normalized = aggregates.interquartile_mean(list((xs - low) / span))
    (fraction,) = aggregates.performance_profile(list(xs), [threshold])
    return {
        "interquartile mean": covers(aggregates.interquartile_mean(list(xs)), trimmed(population)),
        "interquartile mean, min-max": covers(normalized, trimmed((population - low) / span)),
        "performance profile": covers(fraction, (population > threshold).mean()),
        "probability of improvement": covers(aggregates.probability_of_improvement(list(xs), list(ys - gap)), wins),
    }


def covers(estimate: statistics.Estimate, truth: float) -> bool:
    return bool(estimate.low - 1e-9 <= truth <= estimate.high + 1e-9)


def measure(trials: int, seed: int) -> str:
    rng, cells = np.random.default_rng(seed), dict[tuple[str, ...], list[str]]()
    for envs, shape, runs in itertools.product(ENVS, SHAPES, RUNS):
        outcomes = [
            across_environments(shape, runs, envs, rng) if envs > 1 else within_environment(shape, runs, rng)
            for _ in range(trials)
        ]
        for name in outcomes[0]:
            cells.setdefault((name, str(envs), shape), []).append(f"{np.mean([one[name] for one in outcomes]):.1%}")
    header = ("statistic", "environments", "scores", *(f"{runs} runs" for runs in RUNS))
    return report.text_table(header, [[*key, *cells[key]] for key in sorted(cells, key=lambda key: key[0])])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--unwidened", action="store_true")
    args = parser.parse_args()
    plain = mock.patch.multiple(aggregates, _widening=lambda _: 1, _as_probability=lambda estimate, _: estimate)
    with plain if args.unwidened else contextlib.nullcontext():
        print(measure(args.trials, args.seed))
