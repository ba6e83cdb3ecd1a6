"""Learning curves: reading one from a run's logs, and averaging those of several runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphrl.core.errors import InputError, suggestion
from graphrl.experiments.statistics import Average, estimate
from graphrl.store.folder import RunFolder
from graphrl.store.logs import read_rows

EVALUATION = "eval_return"  # The means of eval.csv can be plotted under this name, like a column of progress.csv.
TRAINING = "episode_return_mean"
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


@dataclass(frozen=True, eq=False)
class ForeignLog:
    """One run of another library. `name` is the path that its files share, and `columns` are against steps."""

    files: tuple[Path, ...]
    name: Path
    env: str | None
    columns: Mapping[str, Curve]
    label: str | None = None  # Only where the file names the agent.


Source = Path | ForeignLog  # A path is a run's folder.


def columns(source: Source) -> list[str]:
    if isinstance(source, ForeignLog):
        return list(source.columns)
    rows = read_rows(source / "progress.csv")
    return [EVALUATION, *(rows[0] if rows else ())]


def check_logged(wanted: Sequence[str], sources: Sequence[Source]) -> None:
    known = dict.fromkeys(name for source in sources for name in columns(source))
    if unknown := [column for column in wanted if column not in known]:
        hint = suggestion(unknown[0], known) or f" They have {', '.join(known) or 'no rows yet'}."
        raise InputError(f"None of the runs has logged {unknown[0]!r}.{hint}")


def read(source: Source, column: str) -> Curve:
    """Read a column against steps, as far as it has been written. The curve is empty if the run lacks the column."""
    if isinstance(source, ForeignLog):
        return source.columns.get(column, Curve(np.empty(0), np.empty(0)))
    if column != EVALUATION:
        return _read_column(source / "progress.csv", column)
    return from_points(*_read_column(source / "eval.csv", "return"))


def has_only_training_returns(source: Source) -> bool:
    return not len(read(source, EVALUATION).x) and bool(len(read(source, TRAINING).x))


def from_points(steps: np.ndarray, values: np.ndarray) -> Curve:
    """Return the mean of the finite values at each step."""
    finite = np.isfinite(steps) & np.isfinite(values)
    distinct, which = np.unique(steps[finite], return_inverse=True)
    return Curve(distinct, np.bincount(which, values[finite]) / np.bincount(which))


def training_returns(folder: Path, window: int, points: int) -> Curve:
    """Return the mean return of the last `window` episodes, at `points` evenly spaced steps."""
    steps, returns = _read_column(folder / "episodes.csv", "return")
    if not len(steps):
        return Curve(steps, returns)
    grid = np.unique(np.linspace(steps[0], steps[-1], points).round())
    ends = np.searchsorted(steps, grid, side="right")
    return Curve(grid, np.array([returns[max(0, end - window) : end].mean() for end in ends]))


def returns_by_period(folder: Path, period: int, until: int) -> Curve:
    """Return the mean return of the episodes that end within each `period` steps, for the whole periods to `until`."""
    steps, returns = _read_column(folder / "episodes.csv", "return")
    ends = np.ceil(steps / period) * period
    return from_points(ends[ends <= until], returns[ends <= until])


def extended_to(curve: Curve, until: float) -> Curve:
    """Repeat the last value at step `until`, so that equally long runs end together whenever their episodes end."""
    return Curve(np.append(curve.x, until), np.append(curve.y, curve.y[-1])) if until > curve.x[-1] else curve


def against_time(source: Source, curve: Curve) -> Curve:
    """Convert a curve's steps to seconds of training. Past the last logged row, assume the run's mean speed."""
    steps, seconds = read(source, "wall_time")
    if not len(steps):
        return Curve(steps, seconds)
    inside = np.interp(curve.x, [0, *steps], [0, *seconds])
    return Curve(np.where(curve.x > steps[-1], curve.x * seconds[-1] / steps[-1], inside), curve.y)


def smoothed(curve: Curve, window: int) -> Curve:
    """Return the trailing moving average over `window` points."""
    if not (count := len(curve.y)):
        return curve
    window = min(window, count)
    return Curve(curve.x, np.convolve(curve.y, np.ones(window))[:count] / np.arange(1, count + 1).clip(max=window))


def aggregate(curves: Sequence[Curve], kind: Average = "mean") -> Band:
    """Average several runs' curves. None is extrapolated, so an unfinished run counts only as far as it has come."""
    x = np.unique(np.concatenate([curve.x for curve in curves]))
    if len(x) > MAX_POINTS:
        x = np.unique([*np.linspace(x[0], x[-1], MAX_POINTS), *(curve.x[end] for curve in curves for end in (0, -1))])
    table = np.array([np.interp(x, *curve, left=np.nan, right=np.nan) for curve in curves]).T
    points = [(at, row[~np.isnan(row)]) for at, row in zip(x, table, strict=True)]
    rows = np.array([(at, *estimate(ys, kind), len(ys)) for at, ys in points if len(ys)])
    return Band(*np.where(np.isinf(rows), np.nan, rows).T)


def _read_column(path: Path, column: str) -> Curve:
    rows = read_rows(path, finished=RunFolder(path.parent).has_finished())
    try:
        pairs = [(float(row["step"]), float(row[column])) for row in rows if row.get(column)]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged. Restore it from a copy of the run, or leave the run out.") from None
    return Curve(*np.reshape(pairs, (-1, 2)).T)
