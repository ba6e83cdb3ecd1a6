"""Drawing curves into a file, with no display."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from graphrl.errors import InputError
from graphrl.store import files
from graphrl.studies.curves import Band

SUFFIXES = (".png", ".svg", ".pdf")
DPI = 100


def panels(count: int, width: float = 7.5, height: float = 4.5) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels of the given size in inches, at most three to a row."""
    across = min(count, 2 if count == 4 else 3)
    down = -(-count // across)
    figure = Figure(figsize=(width * across, height * down), layout="constrained")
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
