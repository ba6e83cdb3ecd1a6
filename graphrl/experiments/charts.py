"""Drawing curves with matplotlib, without pyplot or a display."""

from __future__ import annotations

import contextlib
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter

from graphrl.core.errors import InputError
from graphrl.experiments.curves import Band, Curve
from graphrl.store import files

DPI = 100
SUFFIXES = (".png", ".svg", ".pdf")


class Chart(Figure):
    def draw(self, renderer: Any) -> None:
        for text in self.findobj(Text):
            text.set_parse_math(False)  # Dollar signs in a run's name must not start a formula.
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """Let notebooks display the chart. They display a plain `Figure` only after pyplot has been set up."""
        self.savefig(picture := io.BytesIO(), format="png", dpi=DPI)
        return picture.getvalue()


def panels(count: int, width: float = 7.5, height: float = 4.5, columns: int = 0) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels of the given size in inches, by default at most three to a row."""
    columns = columns or min(count, 2 if count == 4 else 3)
    rows = math.ceil(count / columns)
    figure = Chart(figsize=(width * columns, height * rows), layout="constrained")
    return figure, [styled(figure.add_subplot(rows, columns, i + 1)) for i in range(count)]


def styled(axes: Axes) -> Axes:
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return axes


def line_style(index: int) -> tuple[str, str]:
    """Return the colour and the dashes of the nth line."""
    return f"C{index % 10}", ("-", "--", "-.")[index // 10 % 3]


def draw_runs(axes: Axes, curves: Sequence[Curve], index: int) -> None:
    """Draw single runs faintly, in the colour of their average."""
    for curve in curves:
        axes.plot(*curve, color=line_style(index)[0], linewidth=0.7, alpha=0.6, marker="." if len(curve.x) < 3 else "")


def draw_band(axes: Axes, band: Band, runs: int, label: str, index: int = 0) -> None:
    """Draw an average with its interval. The line is dotted where only some of the `runs` have data."""
    (colour, style), complete = line_style(index), band.runs == runs
    if label.startswith("_"):  # matplotlib leaves such a label out of the legend.
        label = "\N{ZERO WIDTH SPACE}" + label
    marker = "o" if complete.sum() < 3 else ""
    axes.plot(band.x, np.where(complete, band.y, np.nan), color=colour, linestyle=style, marker=marker, label=label)
    axes.plot(band.x, band.y, color=colour, linestyle=":", linewidth=1, marker="." if len(band.x) < 3 else "")
    axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.2, linewidth=0)


def set_y_limits(axes: Axes, curves: Sequence[Curve], *levels: float) -> None:
    """Fit the y axis to the curves and `levels`, not to the bands, which for few runs can be many times as wide."""
    values = np.concatenate([*(curve.y for curve in curves), levels])
    values = values[np.isfinite(values)]
    if len(values) and (padding := 0.12 * np.ptp(values)):
        axes.set_ylim(values.min() - padding, values.max() + padding)


def legend(figure: Figure, columns: int = 1) -> None:
    """Add one legend below all panels, and enlarge the figure to make room for it."""
    entries = {
        label: handle
        for axes in figure.axes
        for one in (axes, *axes.child_axes)
        for handle, label in zip(*one.get_legend_handles_labels(), strict=True)  # type: ignore[attr-defined]
    }
    figure.set_figheight(figure.get_figheight() + 0.19 * sum(label.count("\n") + 1 for label in entries) / columns)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, fontsize=9, frameon=False)


def save(figure: Figure, path: Path) -> None:
    with writing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=DPI)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that the user has named, with its folder."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.atomic_write(path) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
