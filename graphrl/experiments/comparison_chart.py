"""A comparison as a figure: interquartile means, performance profiles, and probabilities of improvement."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import ScalarFormatter

from graphrl.experiments import charts
from graphrl.experiments.comparison import Results, describe_environments
from graphrl.experiments.statistics import Estimate

_LABEL_WIDTH = 36


def draw(results: Results) -> Figure:
    """Draw the statistics across environments. Without normalized scores, draw each environment's means instead."""
    labels = list(results.scores)
    envs = [] if results.iqm else list(dict.fromkeys(env for label in labels for env in results.means[label]))
    count, columns = len(envs) or 2, min(len(envs) or 2, 3)
    rows, lines = math.ceil(count / columns), max(len(textwrap.wrap(label, _LABEL_WIDTH)) for label in labels)
    heights = [rows * max(3.2 if results.iqm else 2, 1.2 + 0.17 * (lines + 0.5) * len(labels))]
    pairs = [textwrap.fill(f"{x}  >  {y}", 28 * columns + 16) for x, y in results.improvement]
    if pairs:
        heights.append(1.2 + 0.17 * (max(pair.count("\n") for pair in pairs) + 1.4) * len(pairs))
    figure = charts.Chart(figsize=(max(5.6 * columns, 7.5), sum(heights)), layout="constrained")
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    panels = [_add_panel(parts[0], rows, columns, i + 1) for i in range(count)]
    for axes, env in zip(panels, envs, strict=False):
        _draw_intervals(axes, {label: results.means[label].get(env) for label in labels})
        for row, label in enumerate(labels):
            runs = results.scores[label].get(env, [])
            axes.plot(runs, [row] * len(runs), "kx", markersize=4, alpha=0.6)
        axes.set_title(f"{env}\nmean, 95% interval and each run", fontsize=10)
        axes.set_xlabel(results.score)
    if results.iqm:
        _draw_normalized(*panels, results=results)
    if pairs:
        _draw_improvement(_add_panel(parts[1], 1, 1, 1), results, pairs)
    return figure


def _add_panel(part: SubFigure, rows: int, columns: int, index: int) -> Axes:
    axes = charts.styled(part.add_subplot(rows, columns, index))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    return axes


def _draw_normalized(means: Axes, profiles: Axes, *, results: Results) -> None:
    scale = "normalized score" if results.has_reference else "normalized score (worst run 0, best run 1)"
    _draw_intervals(means, results.iqm)
    means.set_title(f"interquartile mean {describe_environments(results)}\nwith 95% intervals", fontsize=10)
    means.set_xlabel(f"{scale}\nfrom the {results.score}")
    for index, profile in enumerate(results.profiles.values()):
        (colour, style), (fraction, low, high) = charts.line_style(index), np.transpose(list(profile.values()))
        profiles.plot(list(profile), fraction, color=colour, linestyle=style)
        profiles.fill_between(list(profile), low, high, color=colour, alpha=0.15, linewidth=0)
    profiles.set_title("performance profiles, in the same colours\nwith pointwise 95% intervals", fontsize=10)
    profiles.set(xlabel=scale, ylabel="fraction of runs above", ylim=(-0.02, 1.02))


def _draw_improvement(axes: Axes, results: Results, pairs: list[str]) -> None:
    for row, ((x, _), value) in enumerate(results.improvement.items()):
        _draw_interval(axes, row, value, list(results.scores).index(x))
    axes.axvline(0.5, color="black", linewidth=0.8, linestyle="--")
    _label_rows(axes, pairs)
    axes.set_title(f"probability of improvement {describe_environments(results)}\nwith 95% intervals", fontsize=10)
    axes.set(xlim=(-0.02, 1.02), xlabel="probability that the first beats the second")


def _draw_intervals(axes: Axes, values: Mapping[str, Estimate | None]) -> None:
    for row, value in enumerate(values.values()):
        if value:
            _draw_interval(axes, row, value, row)
    _label_rows(axes, [textwrap.fill(label, _LABEL_WIDTH) for label in values])


def _draw_interval(axes: Axes, row: int, value: Estimate, index: int) -> None:
    colour, style = charts.line_style(index)
    axes.plot(
        [value.low, value.high],
        [row, row],
        color=colour,
        linestyle=style,
        linewidth=3,
        alpha=0.6,
        solid_capstyle="butt",
    )
    axes.plot(value.value, row, "o", color=colour)


def _label_rows(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    axes.set_ylim(len(labels) - 0.5, -0.5)
