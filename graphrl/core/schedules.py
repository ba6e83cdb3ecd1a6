"""Piecewise-linear schedules over environment steps."""

from __future__ import annotations

import bisect
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """Interpolates between (step, value) points, and holds the first and last value outside them."""

    points: tuple[tuple[int, float], ...]

    def __call__(self, step: int) -> float:
        after = bisect.bisect_right(self.points, (step, float("inf")))
        if after == 0:
            return self.points[0][1]
        start, first = self.points[after - 1]
        if after == len(self.points):
            return first
        end, last = self.points[after]
        return first + (last - first) * (step - start) / (end - start)

    @property
    def last_step(self) -> int:
        return self.points[-1][0]

    def continued_by(self, other: Schedule, step: int) -> Schedule:
        """Return a schedule that follows this one up to `step`, and `other` from there on.

        If this schedule's last point is later than `step`, the join is there instead. No segment is cut, so every value
        up to the join stays the same bit for bit.
        """
        join = max(step, self.last_step)
        points = dict(self.points) | {join: self(join), join + 1: other(join + 1)}
        return Schedule((*points.items(), *(point for point in other.points if point[0] > join + 1)))

    def plain(self) -> float | list[list[float]]:
        """Return the schedule as it is written in a config file."""
        return self.points[0][1] if len(self.points) == 1 else [list(point) for point in self.points]
