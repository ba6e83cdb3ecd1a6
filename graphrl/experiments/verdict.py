"""Whether a rerun matches a published figure."""

from collections.abc import Sequence
from typing import Literal

from graphrl.experiments.recipes import Published
from graphrl.experiments.statistics import estimate

Verdict = Literal["matches", "better", "unclear", "worse"]

MIN_SEEDS = 3
MIN_MARGIN = 0.1  # Of the figure.


def margin(published: Published) -> float:
    over_seeds = published.spread if published.spread_over == "seeds" else None
    return max(over_seeds or 0, MIN_MARGIN * abs(published.mean or 0))


def judge(scores: Sequence[float], published: Published) -> Verdict | None:
    if published.mean is None or len(scores) < MIN_SEEDS:
        return None
    ours, reach = estimate(scores), margin(published)
    if ours.low > published.mean + reach:
        return "better"
    if ours.mean >= published.mean - reach and ours.low >= published.mean - 2 * reach:
        return "matches"
    return "worse" if ours.high < published.mean - reach else "unclear"


def seeds_reaching(scores: Sequence[float], published: Published) -> int | None:
    """How many are at or above the margin's lower end, where the figure is a single run's."""
    if published.mean is None or published.seeds != 1:
        return None
    return sum(score >= published.mean - margin(published) for score in scores)
