"""Learning curves of runs: a panel for each environment and column, and a line for each group."""

from __future__ import annotations

import logging
import textwrap
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from graphrl.core.errors import InputError, suggestion
from graphrl.experiments import charts, curves
from graphrl.experiments.groups import Groups
from graphrl.experiments.statistics import Average

log = logging.getLogger("graphrl")

SUFFIXES = (".png", ".svg", ".pdf")
_AXIS_LABELS = {curves.EVALUATION: "evaluation return", "episode_return_mean": "training return (last 100 episodes)"}
_BAND_CAPTIONS = {
    "mean": "mean over runs, with Student's 95% interval",
    "iqm": "interquartile mean over runs, with its 95% bootstrap interval",
}


def plot(groups: Groups, to: Path | None, *, ys: Sequence[str], x: str, average: Average, smooth: int) -> Figure:
    """Draw the groups' curves, and save the figure if `to` is given. `graphrl.plot` documents the options."""
    if to and to.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot save a plot as {to}. Use a name that ends in {' or '.join(SUFFIXES)}.")
    runs = {env: [run for members in groups[env].values() for run in members] for env in groups}
    known = [name for env in groups for run in runs[env] for name in curves.columns(run)]
    if unknown := [y for y in ys if y not in known]:
        hint = suggestion(unknown[0], known) or f" They have {', '.join(dict.fromkeys(known))}."
        raise InputError(f"None of the runs has logged {unknown[0]!r}.{hint}")
    wanted = [(env, y) for env in groups for y in ys or [_default_column(runs[env])]]
    size = (7.5, 4.2) if len(wanted) == 1 else (5.2, 3.6)
    figure, panels = charts.panels(len(wanted), *size, columns=len(ys) if len(groups) > 1 and len(ys) > 1 else 0)
    labels = list(dict.fromkeys(label for runs_by_label in groups.values() for label in runs_by_label))
    empty, label_width = {y for _, y in wanted}, int(11 * figure.get_figwidth())
    for axes, (env, y) in zip(panels, wanted, strict=True):
        shown: list[curves.Curve] = []
        title = env
        for label, members in groups[env].items():
            lines = [curve for run in members if len((curve := _curve(run, x, y, smooth)).x)]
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
        axes.set(xlabel="seconds of training" if x == "time" else "steps", ylabel=_AXIS_LABELS.get(y, y))
    if empty:
        raise InputError(f"None of the runs has logged a value of {min(empty)} yet. Wait, or pass another --y.")
    charts.legend(figure)
    if to:
        charts.save(figure, to)
    return figure


def _default_column(runs: Sequence[Path]) -> str:
    """Return the evaluation return, unless no run has two evaluations and some run has training returns."""
    evaluated = any(len(curves.read(run, curves.EVALUATION).x) > 1 for run in runs)
    trained = any(len(curves.read(run, "episode_return_mean").x) for run in runs)
    return "episode_return_mean" if trained and not evaluated else curves.EVALUATION


def _curve(run: Path, x: str, y: str, smooth: int) -> curves.Curve:
    curve = curves.smoothed(curves.read(run, y), smooth)
    return curves.against_time(run, curve) if x == "time" else curve
