"""Learning curves: reading one from a run's logs, and averaging those of several runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphrl.core.errors import InputError
from graphrl.experiments.statistics import Average, average, interval
from graphrl.store.folder import RunFolder
from graphrl.store.logs import read_rows

EVALUATION = "eval_return"  # The means of eval.csv can be plotted under this name, like a column of progress.csv.
MAX_POINTS = 250


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray


class Band(NamedTuple):
    """Several runs' average at each `x`, its confidence interval, and how many runs have data there."""

    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    runs: np.ndarray


def columns(folder: Path) -> list[str]:
    rows = read_rows(folder / "progress.csv")
    return [EVALUATION, *(rows[0] if rows else ())]


def read(folder: Path, column: str) -> Curve:
    """Read a column against steps, as far as it has been written. The curve is empty if the run lacks the column."""
    if column != EVALUATION:
        return _read_column(folder / "progress.csv", column)
    steps, returns = _read_column(folder / "eval.csv", "return")
    distinct, which = np.unique(steps, return_inverse=True)
    return Curve(distinct, np.bincount(which, returns) / np.bincount(which))


def training_returns(folder: Path, window: int, points: int) -> Curve:
    """Return the mean return of the last `window` episodes, at `points` evenly spaced steps."""
    steps, returns = _read_column(folder / "episodes.csv", "return")
    if not len(steps):
        return Curve(steps, returns)
    grid = np.unique(np.linspace(steps[0], steps[-1], points).round())
    ends = np.searchsorted(steps, grid, side="right")
    return Curve(grid, np.array([returns[max(0, end - window) : end].mean() for end in ends]))


def extended_to(curve: Curve, until: float) -> Curve:
    """Repeat the last value at step `until`, so that equally long runs end together whenever their episodes end."""
    return Curve(np.append(curve.x, until), np.append(curve.y, curve.y[-1])) if until > curve.x[-1] else curve


def against_time(folder: Path, curve: Curve) -> Curve:
    """Convert a curve's steps to seconds of training. Past the last logged row, assume the run's mean speed."""
    steps, seconds = read(folder, "wall_time")
    if not len(steps):
        return Curve(steps, seconds)
    inside = np.interp(curve.x, [0, *steps], [0, *seconds])
    return Curve(np.where(curve.x > steps[-1], curve.x * seconds[-1] / steps[-1], inside), curve.y)


def smoothed(curve: Curve, window: int) -> Curve:
    """Return the trailing moving average over `window` points."""
    return Curve(curve.x, np.array([curve.y[max(0, i + 1 - window) : i + 1].mean() for i in range(len(curve.y))]))


def aggregate(curves: Sequence[Curve], kind: Average = "mean") -> Band:
    """Average several runs' curves. None is extrapolated, so an unfinished run counts only as far as it has come."""
    x = np.unique(np.concatenate([curve.x for curve in curves]))
    if len(x) > MAX_POINTS:
        x = np.unique([*np.linspace(x[0], x[-1], MAX_POINTS), *(curve.x[end] for curve in curves for end in (0, -1))])
    table = np.array([np.interp(x, *curve, left=np.nan, right=np.nan) for curve in curves]).T
    points = [(at, row[~np.isnan(row)]) for at, row in zip(x, table, strict=True)]
    rows = [(at, average(ys, kind), *interval(ys, kind), len(ys)) for at, ys in points if len(ys)]
    return Band(*np.array(rows).T)


def _read_column(path: Path, column: str) -> Curve:
    rows = read_rows(path, finished=RunFolder(path.parent).has_finished())
    try:
        pairs = [(float(row["step"]), float(row[column])) for row in rows if row.get(column)]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged. Restore it from a copy of the run, or leave the run out.") from None
    return Curve(*np.reshape(pairs, (-1, 2)).T)
