"""Whether a rerun matches a published score."""

from collections.abc import Sequence
from typing import Literal

from graphrl.experiments.recipes import Published
from graphrl.experiments.statistics import estimate

Verdict = Literal["matches", "better", "unclear", "worse"]

MIN_SEEDS = 3
MIN_MARGIN = 0.1  # As a fraction of the published score.


def margin(published: Published) -> float:
    """Return how far from the published score a result still counts as the same."""
    over_seeds = published.spread if published.spread_over == "seeds" else None
    return max(over_seeds or 0, MIN_MARGIN * abs(published.mean or 0))


def judge(scores: Sequence[float], published: Published) -> Verdict | None:
    if published.mean is None or len(scores) < MIN_SEEDS:
        return None
    ours, tolerance = estimate(scores), margin(published)
    if ours.low > published.mean + tolerance:
        return "better"
    if ours.value >= published.mean - tolerance and ours.low >= published.mean - 2 * tolerance:
        return "matches"
    return "worse" if ours.high < published.mean - tolerance else "unclear"


def seeds_reaching(scores: Sequence[float], published: Published) -> int | None:
    """Count the scores that reach the margin's lower end. Return None unless the published score is a single run's."""
    if published.mean is None or published.seeds != 1:
        return None
    return sum(score >= published.mean - margin(published) for score in scores)
