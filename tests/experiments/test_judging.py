"""Statistics, curves and verdicts, against values worked out by hand."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrl.experiments import curves, recipes, report
from graphrl.experiments.recipe_result import RecipeResult, SeedResult
from graphrl.experiments.statistics import estimate
from graphrl.experiments.verdict import judge, margin, seeds_reaching


def published(mean, spread=None, spread_over="seeds"):
    return recipes.Published(mean=mean, spread=spread, spread_over=spread_over, seeds=None, env=None, curve=())


def test_students_interval():
    assert_allclose(estimate([1, 2, 3]), [2, 2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5], rtol=1e-4)
    assert estimate([5]) == (5, -np.inf, np.inf)


@pytest.mark.parametrize(
    ("figure", "expected"),
    [((-200, None), 20), ((100, 5), 10), ((100, 30), 30), ((100, 30, "episodes"), 10)],
)
def test_the_margin(figure, expected):
    assert margin(published(*figure)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scores", "mean", "verdict"),
    [
        ([90, 90, 90], 100, "matches"),
        ([110, 110, 110], 100, "matches"),
        ([0, 100, 200], 100, "unclear"),
        ([92, 100, 108], 100, "matches"),  # The interval begins at 80.1.
        ([91, 100, 109], 100, "unclear"),  # And here at 77.6.
        ([110, 111, 112], 100, "matches"),
        ([112, 113, 114], 100, "better"),
        ([50, 150, 250], 100, "unclear"),
        ([86, 87, 88], 100, "worse"),  # The interval ends at 89.5.
        ([87, 88, 89], 100, "unclear"),  # And here at 90.5.
        ([-80, -81, -82], -100, "better"),
        ([-120, -121, -122], -100, "worse"),
        ([0, 0], 100, None),
        ([1, 2, 3], None, None),
    ],
)
def test_the_verdict(scores, mean, verdict):
    assert judge(scores, published(mean)) == verdict


def test_the_seeds_that_reach_a_single_runs_figure_are_counted():
    single = dataclasses.replace(published(100), seeds=1)
    assert (seeds_reaching([89, 90, 200], single), seeds_reaching([89, 90, 200], published(100))) == (2, None)


def test_the_best_point_is_that_of_the_mean_curve_of_finished_seeds():
    def seed(*values, score=0.0):
        return SeedResult(
            0, 30, score, False, "", True, 1, "", {}, [[10 * (i + 1), value] for i, value in enumerate(values)]
        )

    (recipe,) = recipes.find(["td3-paper/halfcheetah"])
    outcome = RecipeResult(recipe, "", [seed(9, 6, 0), seed(0, 6, 8), seed(99, 0, score=None)])
    assert outcome.scores == [6, 6] and RecipeResult(recipe, "", outcome.seeds[2:]).scores == []


def test_a_failed_seed_is_shown_and_withholds_the_verdict():
    (recipe,) = recipes.find(["zoo-ppo/cartpole"])
    seeds = [SeedResult(i, 9, 500.0 if i else None, not i, "", True, 1, "", {}, []) for i in range(4)]
    assert RecipeResult(recipe, "", seeds[1:]).verdict == "matches"
    assert report.cells(RecipeResult(recipe, "", seeds))[3:] == ["failed; 500.0; 500.0; 500.0", "none: a seed failed"]


def test_a_short_curve_counts_only_as_far_as_it_goes():
    long, short = curves.Curve(np.array([0, 10, 20]), np.array([0, 2, 4])), curves.Curve(*np.array([[0, 5], [2, 2]]))
    band = curves.aggregate([long, short])
    assert_allclose([band.x, band.y, band.runs], [[0, 5, 10, 20], [1, 1.5, 2, 4], [2, 2, 1, 1]])
    reach = 12.7062 * np.array([1, 0.5, np.nan, np.nan])  # Student's t for two runs, and no interval for one.
    assert_allclose([band.low, band.high], [band.y - reach, band.y + reach], rtol=1e-5)


def test_runs_whose_last_episodes_end_at_different_steps_all_count_at_the_end():
    early, late = curves.Curve(*np.array([[0, 8], [0, 2]])), curves.Curve(*np.array([[0, 10], [0, 6]]))
    band = curves.aggregate([curves.extended_to(early, 10), curves.extended_to(late, 10)])
    assert (band.x[-1], band.y[-1], band.runs[-1]) == (10, 4, 2)


def test_curves_are_read_from_logs_that_are_being_written():
    Path("episodes.csv").write_text("step,return,length\n10,1,10\n20,3,10\n30,8,10\n40,10")
    Path("eval.csv").write_text("step,return,length\n10,1,5\n10,2,5\n40,7,5\n")
    Path("progress.csv").write_text("step,wall_time,loss\n20,4,\n30,9,0.5\n")
    assert_allclose(curves.training_returns(Path(), 2, 3), [[10, 20, 30], [1, 2, 5.5]])
    assert_allclose(curves.read(Path(), "loss"), [[30], [0.5]])
    assert_allclose(curves.against_time(Path(), curves.read(Path(), "eval_return")), [[2, 12], [1.5, 7]])
    assert_allclose(curves.smoothed(curves.Curve(np.arange(3), np.array([1, 3, 8])), 2).y, [1, 2, 5.5])
