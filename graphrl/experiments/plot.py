"""Learning curves of runs: a panel for each environment and column, and a line for each group."""

from __future__ import annotations

import logging
import textwrap
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from graphrl.core.errors import InputError, suggestion
from graphrl.experiments import charts, curves
from graphrl.experiments.groups import Groups, find_runs, group
from graphrl.experiments.statistics import Average

log = logging.getLogger("graphrl")

_AXIS_LABELS = {curves.EVALUATION: "evaluation return", "episode_return_mean": "training return (last 100 episodes)"}
_BAND_CAPTIONS = {
    "mean": "mean over runs, with Student's 95% interval",
    "iqm": "interquartile mean over runs, with its 95% bootstrap interval",
}


def plot(
    paths: Sequence[str],
    to: Path | None,
    *,
    ys: Sequence[str] = (),
    over_time: bool = False,
    average: Average = "mean",
    smooth: int = 1,
    by: Sequence[str] = (),
) -> tuple[Figure, Groups]:
    """Draw the runs below `paths`, and return the figure and the groups. `graphrl.plot` documents the options."""
    if to:
        charts.check_suffix(to)
    runs = find_runs(paths)
    groups, known = group(runs, by), [name for run in runs for name in curves.columns(run)]
    if unknown := [y for y in ys if y not in known]:
        hint = suggestion(unknown[0], known) or f" They have {', '.join(dict.fromkeys(known))}."
        raise InputError(f"None of the runs has logged {unknown[0]!r}.{hint}")
    wanted = [(env, y) for env, runs_by_label in groups.items() for y in ys or [_default_column(runs_by_label)]]
    size = (7.5, 4.2) if len(wanted) == 1 else (5.2, 3.6)
    figure, panels = charts.panels(len(wanted), *size, columns=len(ys) if len(groups) > 1 and len(ys) > 1 else 0)
    labels = list(dict.fromkeys(label for runs_by_label in groups.values() for label in runs_by_label))
    empty, label_width = {y for _, y in wanted}, int(11 * figure.get_figwidth())
    for axes, (env, y) in zip(panels, wanted, strict=True):
        shown: list[curves.Curve] = []
        title = env
        for label, members in groups[env].items():
            lines = [curve for run in members if len((curve := _curve(run, y, over_time, smooth)).x)]
            if len(lines) < len(members):
                log.warning("%d of the runs of %s have no %s so far.", len(members) - len(lines), label, y)
            if lines:
                text = textwrap.fill(f"{label} ({len(lines)} {'runs' if len(lines) > 1 else 'run'})", label_width)
                charts.draw_band(axes, curves.aggregate(lines, average), len(lines), text, labels.index(label))
                shown += lines
                empty.discard(y)
            if len(lines) > 1:
                title = f"{env}\n{_BAND_CAPTIONS[average]}"
        charts.set_y_limits(axes, shown)
        axes.set_title(title, fontsize=10)
        axes.set(xlabel="seconds of training" if over_time else "steps", ylabel=_AXIS_LABELS.get(y, y))
    if empty:
        raise InputError(f"None of the runs has logged a value of {min(empty)} yet. Wait, or pass another --y.")
    charts.legend(figure)
    if to:
        charts.save(figure, to)
    return figure, groups


def _default_column(runs_by_label: dict[str, list[Path]]) -> str:
    """Return the evaluation return, unless no run has two evaluations and some run has training returns."""
    runs = [run for members in runs_by_label.values() for run in members]
    evaluated = any(len(curves.read(run, curves.EVALUATION).x) > 1 for run in runs)
    trained = any(len(curves.read(run, "episode_return_mean").x) for run in runs)
    return "episode_return_mean" if trained and not evaluated else curves.EVALUATION


def _curve(run: Path, column: str, over_time: bool, smooth: int) -> curves.Curve:
    curve = curves.smoothed(curves.read(run, column), smooth)
    return curves.against_time(run, curve) if over_time else curve
