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


def unfinished(*values, first=10, failed=False):
    curve = [[first + 10 * i, value] for i, value in enumerate(values)]
    return SeedResult(0, 10 * len(values), None, failed, "", True, 1, "", {}, curve)


def short_runs(*seeds, **changes):
    """Return a result for a published curve that gains 10 by step 20, with a spread of 0.5, and 40 by step 40."""
    (recipe,) = recipes.find(["td3-paper/hopper"])
    curve = ((10, -100, 0), (20, -90, 0.5), (40, -60, 8))
    numbered = [dataclasses.replace(seed, seed=i) for i, seed in enumerate(seeds)]
    figures = dataclasses.replace(recipe.published, **{"curve": curve} | changes)
    return RecipeResult(dataclasses.replace(recipe, published=figures), "", numbered)


def test_short_runs_are_judged_at_the_last_published_point_that_all_have_reached():
    result = short_runs(unfinished(0, -90, 0), unfinished(0, -90.1, 0, 0, 0), unfinished(0, -89.9, 0, 0))
    assert report.cells(result)[1:] == [
        "-90.0 ± 0.50", "-90.0 (-90.2 to -89.8)", "-90.0; -90.1; -89.9", "matches at step 20"
    ]  # fmt: skip
    longer = short_runs(*[unfinished(0, 0, 0, -67)] * 3)
    assert (longer.early_point.step, margin(longer.published), longer.verdict) == (40, 8, "matches")


def test_the_margin_at_a_point_is_a_share_of_the_gain_so_that_no_learning_cannot_match():
    result = short_runs(*[unfinished(-95, -95)] * 3)  # Within 10% of -90.
    assert (margin(result.published), result.verdict) == (1, "worse")


@pytest.mark.parametrize(
    ("last", "changes"),
    [
        (None, {}),
        (unfinished(-100), {}),
        (unfinished(), {}),
        (unfinished(-90, first=30), {}),
        (unfinished(0, -90, failed=True), {}),
        (unfinished(0, -90), {"seeds": 1}),
    ],
)
def test_short_runs_have_no_verdict_without_enough_seeds_on_both_sides(last, changes):
    result = short_runs(unfinished(0, -90), unfinished(0, -90), *filter(None, [last]), **changes)
    assert result.verdict is None and result.scores == []


def test_a_curve_of_training_returns_is_not_held_against_published_evaluations():
    result = short_runs(*[unfinished(0, -90)] * 3)
    (evaluated_at_the_end,) = recipes.find(["zoo-ppo/cartpole"])
    recipe = dataclasses.replace(evaluated_at_the_end, published=result.recipe.published)
    assert result.verdict and dataclasses.replace(result, recipe=recipe).verdict is None


def test_returns_by_period_leave_out_the_period_that_is_under_way():
    Path("episodes.csv").write_text("step,return,length\n4,1,4\n10,3,6\n11,8,1\n25,9,14\n")
    assert_allclose(curves.returns_by_period(Path(), 10, 29), [[10, 20], [2, 8]])
