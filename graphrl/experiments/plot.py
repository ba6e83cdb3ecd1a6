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

_AXES = {curves.EVALUATION: "evaluation return", "episode_return_mean": "training return (last 100 episodes)"}
_BANDS = {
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
    if to:
        charts.check_name(to)
    runs = find_runs(paths)
    groups, known = group(runs, by), [name for run in runs for name in curves.columns(run)]
    for y in (y for y in ys if y not in known):
        hint = suggestion(y, known) or f" They have {', '.join(dict.fromkeys(known))}."
        raise InputError(f"None of the runs has logged {y!r}.{hint}")
    wanted = [(env, y) for env, labelled in groups.items() for y in ys or [_default_column(labelled)]]
    size = (7.5, 4.2) if len(wanted) == 1 else (5.2, 3.6)
    figure, panels = charts.panels(len(wanted), *size, across=len(ys) if len(groups) > 1 and len(ys) > 1 else 0)
    labels = list(dict.fromkeys(label for labelled in groups.values() for label in labelled))
    for axes, (env, y) in zip(panels, wanted, strict=True):
        shown, counts = list[curves.Curve](), list[int]()
        for label, members in groups[env].items():
            found = [curve for run in members if len((curve := _curve(run, y, over_time, smooth)).x)]
            if len(found) < len(members):
                log.warning("%d of the runs of %s have no %s so far.", len(members) - len(found), label, y)
            if found:
                text = textwrap.fill(
                    f"{label} ({len(found)} run{'s' * (len(found) > 1)})", int(11 * figure.get_figwidth())
                )
                charts.draw_band(axes, curves.join(found, average), len(found), text, labels.index(label))
                shown, counts = shown + found, [*counts, len(found)]
        charts.frame(axes, shown)
        axes.set_title(env + f"\n{_BANDS[average]}" * (max(counts, default=0) > 1), fontsize=10)
        axes.set(xlabel="seconds of training" if over_time else "steps", ylabel=_AXES.get(y, y))
    for y in {y for _, y in wanted} - {y for axes, (_, y) in zip(panels, wanted, strict=True) if axes.lines}:
        raise InputError(f"None of the runs has logged a value of {y} yet. Wait, or name another column with --y.")
    charts.legend(figure)
    if to:
        charts.save(figure, to)
    return figure, groups


def _default_column(labelled: dict[str, list[Path]]) -> str:
    """Evaluations, unless no run has enough for a line and some have training returns."""
    runs = [run for members in labelled.values() for run in members]
    evaluated = any(len(curves.read(run, curves.EVALUATION).x) > 1 for run in runs)
    trained = any(len(curves.read(run, "episode_return_mean").x) for run in runs)
    return "episode_return_mean" if trained and not evaluated else curves.EVALUATION


def _curve(run: Path, column: str, over_time: bool, smooth: int) -> curves.Curve:
    curve = curves.smoothed(curves.read(run, column), smooth)
    return curves.against_time(run, curve) if over_time else curve
