"""Whether a rerun matches a published score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from graphrl.experiments.recipes import Published
from graphrl.experiments.statistics import estimate

Verdict = Literal["matches", "better", "unclear", "worse"]

MIN_SEEDS = 3
MIN_MARGIN = 0.1  # As a fraction of the published score, or of the published curve's gain up to one of its points.


@dataclass(frozen=True, kw_only=True)
class CurvePoint(Published):
    """What the source's seeds had reached at one step of its curve."""

    step: int
    start: float  # The mean at the curve's first point.


def point_reached(published: Published, steps: float) -> CurvePoint | None:
    """Return the last point of the published curve within `steps`, if the curve is that of enough seeds."""
    reached = [point for point in published.curve if point[0] <= steps]
    if len(reached) < 2 or (published.seeds or 0) < MIN_SEEDS:  # At the first point, nothing has been learned.
        return None
    step, mean, spread = reached[-1]
    values: dict[str, Any] = vars(published) | {"mean": mean, "spread": spread, "spread_over": "seeds"}
    return CurvePoint(**values, step=int(step), start=reached[0][1])


def margin(published: Published) -> float:
    """Return how far from the published score a result still counts as the same."""
    over_seeds = published.spread if published.spread_over == "seeds" else None
    # Early on Pong, a tenth of the score is more than all that has been learned, and random play would match.
    zero = published.start if isinstance(published, CurvePoint) else 0
    return max(over_seeds or 0, MIN_MARGIN * abs((published.mean or 0) - zero))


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
