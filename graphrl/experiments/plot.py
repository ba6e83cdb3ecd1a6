"""Learning curves of runs: a panel for each environment and column, and a line for each group."""

from __future__ import annotations

import logging
import textwrap
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from graphrl.core.errors import InputError, printable
from graphrl.experiments import charts, curves, log_names
from graphrl.experiments.curves import ForeignLog, Source
from graphrl.experiments.selection import Lines, Selection, select
from graphrl.experiments.statistics import Average

log = logging.getLogger("graphrl")

_AXIS_LABELS = {curves.EVALUATION: "evaluation return", curves.TRAINING: "training return (last 100 episodes)"}
_BAND_CAPTIONS = {
    "mean": "mean over runs, with Student's 95% interval",
    "iqm": "interquartile mean over runs, with its 95% interval",
}


def plot(
    selection: Selection, to: Path | None, *, ys: Sequence[str], x: str, average: Average, smooth: int, each_seed: bool
) -> tuple[Figure, Lines]:
    """Return the figure and what it shows, and save it if `to` is given. `graphrl.plot` documents the options."""
    if to and to.suffix.lower() not in charts.SUFFIXES:
        raise InputError(f"Cannot save a plot as {to}. Use a name that ends in {' or '.join(charts.SUFFIXES)}.")
    groups, notes = select(selection)
    for note in notes:
        log.warning("%s", note)
    runs = {env: [run for members in groups[env].values() for run in members] for env in groups}
    curves.check_logged(ys, [run for env in groups for run in runs[env]])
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
            if missing := len(members) - len(lines):
                log.warning("%d of the runs of %s have no %s%s so far.", missing, label, y, " by time" * (x == "time"))
            if lines:
                text = textwrap.fill(f"{label} ({_describe(members, len(lines), env)})", label_width)
                if each_seed and len(lines) > 1:
                    charts.draw_runs(axes, lines, labels.index(label))
                charts.draw_band(axes, curves.aggregate(lines, average), len(lines), text, labels.index(label))
                shown += lines
                empty.discard(y)
            if len(lines) > 1:
                title = f"{env}\n{_BAND_CAPTIONS[average]}"
        charts.set_y_limits(axes, shown)
        axes.set_title(title, fontsize=10)
        axes.set(xlabel="seconds of training" if x == "time" else "steps", ylabel=_axis_label(y, runs[env]))
    if empty:
        lack = f"{min(empty)} with its time" if x == "time" else min(empty)
        raise InputError(f"None of the runs has logged a value of {lack} yet. Wait, or pass another --y.")
    charts.legend(figure, max(1, min(label_width // (max(map(len, labels)) + 30), len(labels) // 3)))
    if to:
        charts.save(figure, to)
    return figure, groups


def _default_column(runs: Sequence[Source]) -> str:
    """Return the evaluation return, unless training returns are all that a log has, or no run has two evaluations."""
    if any(isinstance(run, ForeignLog) and curves.has_only_training_returns(run) for run in runs):
        return curves.TRAINING
    evaluated = any(len(curves.read(run, curves.EVALUATION).x) > 1 for run in runs)
    trained = any(len(curves.read(run, curves.TRAINING).x) for run in runs)
    return curves.TRAINING if trained and not evaluated else curves.EVALUATION


def _axis_label(y: str, runs: Sequence[Source]) -> str:
    if y == curves.TRAINING and any(isinstance(run, ForeignLog) for run in runs):
        return "training return"  # Other libraries average over other numbers of episodes.
    return printable(_AXIS_LABELS.get(y, y))


def _describe(members: Sequence[Source], count: int, env: str) -> str:
    """Return the number of runs, and their environment if it is another version than the panel's."""
    stated = {log_names.stated_env(run) for run in members if isinstance(run, ForeignLog)}
    others = sorted(other for other in stated if other and other not in (env, log_names.family(other)))
    return f"{count} {'runs' if count > 1 else 'run'}" + (f" on {printable(', '.join(others))}" if others else "")


def _curve(run: Source, x: str, y: str, smooth: int) -> curves.Curve:
    curve = curves.smoothed(curves.read(run, y), smooth)
    return curves.against_time(run, curve) if x == "time" else curve
