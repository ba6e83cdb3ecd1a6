"""Statistics across environments, against rliable's, values worked out by hand, and simulated truths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import intervals
from graphrl.experiments import aggregates, curves
from graphrl.experiments.statistics import estimate

# From rliable 1.2.0 on `scores`, by the number of runs: the value and the interval of aggregate_iqm (10,000 resamples),
# of create_performance_profile at 0.5 and 0.75 (5,000), and of probability_of_improvement (2,000).
RLIABLE = {
    5: [(0.614, 0.538, 0.709), (0.6, 0.5, 0.7), (0.35, 0.2, 0.5), (0.455, 0.275, 0.63)],
    40: [(0.673875, 0.63387, 0.71388), (0.6375, 0.59375, 0.6875), (0.45, 0.39375, 0.5), (0.65734375, 0.59468, 0.71462)],
}


def scores(runs, seed):
    noise = np.random.RandomState(seed).standard_normal((runs, 4))
    return list(np.round([0.2, 0.5, 0.6, 1.0] + noise * [0.1, 0.2, 0.3, 0.2] + 0.1 * seed, 2).T)


def figures(runs):
    x, y = scores(runs, 1), scores(runs, 0)
    profile = aggregates.performance_profile(x, [0.5, 0.75])
    return np.array([aggregates.interquartile_mean(x), *profile, aggregates.probability_of_improvement(x, y)])


@pytest.mark.parametrize("runs", RLIABLE)
def test_the_values_are_rliables_and_so_are_the_intervals_before_they_are_widened(runs, monkeypatch):
    assert_allclose(figures(runs)[:, 0], np.array(RLIABLE[runs])[:, 0], rtol=1e-12)
    monkeypatch.setattr(aggregates, "_widening", lambda influences: 1)
    monkeypatch.setattr(aggregates, "_as_probability", lambda value, counts: value)
    assert_allclose(figures(runs)[[0, 3]], np.array(RLIABLE[runs])[[0, 3]], atol=0.006)
    assert_allclose(figures(runs), RLIABLE[runs], atol=1.01 / (4 * runs))  # A profile moves in steps of one run.


def test_intervals_are_wider_than_rliables_with_few_runs_and_the_same_with_many():
    few, many = (np.diff(figures(runs)[:, 1:]) / np.diff(np.array(RLIABLE[runs])[:, 1:]) for runs in RLIABLE)
    assert (few > 1.15).all() and (abs(many - 1) < 0.1).all()


def test_the_widening_is_students_factor_for_the_environments_that_vary():
    runs = np.array([1.0, 2, 6])
    assert aggregates._widening([runs, np.ones(3)]) == pytest.approx(4.3027 / 1.96 * 1.5**0.5, rel=1e-4)
    assert aggregates._widening([runs, runs + 9]) == pytest.approx(2.7764 / 1.96 * 1.5**0.5, rel=1e-4)


def test_an_environment_with_more_runs_weighs_no_more():
    uneven = [np.zeros(2), np.ones(6)]
    assert aggregates.interquartile_mean(uneven).value == aggregates.performance_profile(uneven, [0.5])[0].value == 0.5


def test_three_wins_of_three_are_no_certainty_and_two_runs_give_no_interval():
    x, y = [np.array([4.0, 5, 6])], [np.array([1.0, 2, 3])]
    assert_allclose(aggregates.probability_of_improvement(x, y), [1, 0.025 ** (1 / 3), 1])
    assert_allclose(aggregates.performance_profile(y, [3]), [[0, 0, 1 - 0.025 ** (1 / 3)]])
    assert aggregates.probability_of_improvement([np.array([3.0])], y) == (pytest.approx(2.5 / 3), -np.inf, np.inf)
    assert aggregates.interquartile_mean([*x, np.array([1.0, 2])]).low == -np.inf


def test_the_band_of_three_runs_interquartile_mean_is_that_of_their_mean():
    runs = [curves.Curve(np.array([0, 1]), np.array([0, score])) for score in (1, 2, 6)]
    assert_allclose(curves.aggregate(runs, "iqm"), curves.aggregate(runs, "mean"))


def test_the_interquartile_mean_drops_the_outer_quarters_and_has_yuens_interval():
    # Winsorized, these are 2, 2, 2, 3, 4, 5, 5, 5. Their squares about 3.5 sum to 14, and 4 scores are kept.
    radius = 3.1824 * (14 / (4 * 3)) ** 0.5
    assert_allclose(estimate([1000, 1, 2, 3, 4, 5, 6, -50], "iqm"), [3.5, 3.5 - radius, 3.5 + radius], atol=1e-4)


def test_the_intervals_of_three_runs_cover_the_truth():
    rng = np.random.default_rng(0)
    outcomes = [list(intervals.across_environments("normal", 3, 2, rng).values()) for _ in range(150)]
    assert (np.mean(outcomes, axis=0) > 0.9).all()
