"""Drawing curves, with no display."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter

from graphrl.core.errors import InputError
from graphrl.experiments.curves import Band, Curve
from graphrl.store import files

SUFFIXES = (".png", ".svg", ".pdf")
DPI = 100


class Chart(Figure):
    def draw(self, renderer: Any) -> None:
        for text in self.findobj(Text):
            text.set_parse_math(False)  # A dollar sign in a name is a dollar sign.
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """A notebook shows it through this. A plain figure shows only once pyplot has been set up."""
        self.savefig(picture := io.BytesIO(), format="png", dpi=DPI)
        return picture.getvalue()


def panels(count: int, width: float = 7.5, height: float = 4.5, across: int = 0) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels of the given size in inches, by default at most three to a row."""
    across = across or min(count, 2 if count == 4 else 3)
    down = -(-count // across)
    figure = Chart(figsize=(width * across, height * down), layout="constrained")
    found = [figure.add_subplot(down, across, i + 1) for i in range(count)]
    for axes in found:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure, found


def draw_band(axes: Axes, band: Band, runs: int, label: str, index: int = 0) -> None:
    """The line is dotted where only some of the `runs` reach."""
    colour, whole = f"C{index % 10}", band.runs == runs
    style = ("-", "--", "-.")[index // 10 % 3]
    marker = "o" if whole.sum() < 3 else ""
    axes.plot(band.x, np.where(whole, band.y, np.nan), color=colour, linestyle=style, marker=marker, label=label)
    axes.plot(band.x, band.y, color=colour, linestyle=":", linewidth=1, marker="." if len(band.x) < 3 else "")
    axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.2, linewidth=0)


def frame(axes: Axes, shown: Sequence[Curve], *levels: float) -> None:
    """Keep to the runs' own values. The interval of two or three runs can be many times as wide."""
    values = np.concatenate([*(curve.y for curve in shown), levels])
    if len(values := values[np.isfinite(values)]) and (reach := 0.12 * np.ptp(values)):
        axes.set_ylim(values.min() - reach, values.max() + reach)


def legend(figure: Figure, across: int = 1) -> None:
    """One for all panels, below them. The figure grows to make room."""
    entries = {
        label: handle
        for axes in figure.axes
        for one in (axes, *axes.child_axes)
        for handle, label in zip(*one.get_legend_handles_labels(), strict=True)  # type: ignore[attr-defined]
    }
    figure.set_figheight(figure.get_figheight() + 0.19 * sum(label.count("\n") + 1 for label in entries) / across)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=across, fontsize=9, frameon=False)


def check_name(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is no kind of picture that can be drawn. End its name in {' or '.join(SUFFIXES)}.")


def save(figure: Figure, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=DPI)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another place.") from None
