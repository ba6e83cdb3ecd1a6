"""A comparison's tables, and writing it as Markdown, LaTeX, CSV or a figure."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path

from graphrl.core.errors import InputError
from graphrl.experiments import charts, comparison_chart, csv_files, markup
from graphrl.experiments.comparison import Results, describe_environments
from graphrl.experiments.markup import Table
from graphrl.experiments.statistics import Estimate
from graphrl.store.logs import escape_cell

SUFFIXES = (".md", ".tex", ".csv", *charts.SUFFIXES)
_TABLE_THRESHOLDS = (0.25, 0.5, 0.75)
_CSV_HEADER = ("statistic", "algorithm", "environment", "versus", "threshold", "value", "low", "high", "runs", "note")


def checked_paths(names: Sequence[str]) -> list[Path]:
    """Return the paths to write to. A CSV file that no comparison wrote may be a log, and is never replaced."""
    paths = [Path(name).expanduser() for name in names]
    for path in paths:
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"Cannot save a comparison as {path}. Use a name that ends in {', '.join(SUFFIXES)}.")
        start = csv_files.read_bytes(path)[:20] if path.suffix.lower() == ".csv" and path.is_file() else b""
        if start and _CSV_HEADER[0].encode() not in start:
            raise InputError(f"{path} holds other data, which would be lost. Remove it, or choose another name.")
    return paths


def as_text(results: Results) -> str:
    return markup.as_text(tables(results), results.notes)


def as_markdown(results: Results) -> str:
    return markup.as_markdown(tables(results), results.notes)


def write(results: Results, path: Path) -> None:
    if (suffix := path.suffix.lower()) in charts.SUFFIXES:
        charts.save(comparison_chart.draw(results), path)
        return
    formats = {".md": as_markdown, ".tex": _as_latex, ".csv": _as_csv}
    with charts.writing(path) as file:
        file.write(formats[suffix](results).encode())


def tables(results: Results) -> list[Table]:
    found, where = [_means_table(results)], describe_environments(results)
    intervals = "with 95% stratified bootstrap intervals, widened for few runs"
    if results.iqm:
        thresholds = (*_TABLE_THRESHOLDS, 1.0) if results.has_reference else _TABLE_THRESHOLDS
        low, high = ("given low score", "high one") if results.has_reference else ("worst run", "best")
        caption = (
            f"Interquartile mean (IQM) of normalized scores {where}, and the fraction of runs above a score, "
            f"{intervals}. In each environment, the {low} is 0 and the {high} is 1."
        )
        rows = [
            [label, *(_format(value, 2) for value in (iqm, *map(results.profiles[label].__getitem__, thresholds)))]
            for label, iqm in results.iqm.items()
        ]
        found.append(Table(caption, ["algorithm", "IQM", *(f"above {level:g}" for level in thresholds)], rows))
    if results.improvement:
        rows = [[x, y, _format(value, 2)] for (x, y), value in results.improvement.items()]
        caption = f"Probability that a run of X beats a run of Y {where}, {intervals}."
        found.append(Table(caption, ["X", "Y", "probability of improvement"], rows, text_columns=2))
    return found


def _means_table(results: Results) -> Table:
    scores, means = results.scores, results.means
    counts = {len(runs) for by_env in scores.values() for runs in by_env.values()}
    rows = []
    for env in dict.fromkeys(env for by_env in means.values() for env in by_env):
        largest = max(abs(by_env[env].value) for by_env in means.values() if env in by_env)
        decimals = min(max((3 if largest >= 100 else 2) - math.floor(math.log10(largest or 1)), 0), 12)
        cells = {
            label: _format(means[label][env], decimals) + f", n={len(scores[label][env])}" * (len(counts) > 1)
            for label in means
            if env in means[label]
        }
        rows.append([env, *(cells.get(label, "") for label in means)])
    runs = "n runs" if len(counts) > 1 else f"{min(counts)} runs"
    how = "of one run" if counts == {1} else f"as the mean of {runs} with Student's 95% interval"
    return Table(f"The {results.score}, {how}.", ["environment", *means], rows)


def _format(value: Estimate, decimals: int) -> str:
    mean, low, high = (f"{number:z,.{decimals}f}" for number in value)
    return f"{mean} ({low} to {high})" if math.isfinite(value.low) else mean


def _as_latex(results: Results) -> str:
    return markup.as_latex(tables(results), results.notes)


def _as_csv(results: Results) -> str:
    """Return a row for each number, at full precision, and for each note."""
    writer = csv.DictWriter(text := io.StringIO(), _CSV_HEADER, lineterminator="\n")
    writer.writeheader()

    def add(statistic: str, numbers: Sequence[float] = (), **cells: str | float) -> None:
        row = {key: escape_cell(cell) if isinstance(cell, str) else cell for key, cell in cells.items()}
        row |= {key: n for key, n in zip(("value", "low", "high"), numbers, strict=False) if math.isfinite(n)}
        writer.writerow(row | {"statistic": statistic})

    for label, by_env in results.scores.items():
        for env, runs in by_env.items():
            add("mean", results.means[label][env], algorithm=label, environment=env, runs=len(runs))
    for label, iqm in results.iqm.items():
        add("iqm", iqm, algorithm=label)
    for (x, y), probability in results.improvement.items():
        add("improvement", probability, algorithm=x, versus=y)
    for label, profile in results.profiles.items():
        for threshold, fraction in profile.items():
            add("profile", fraction, algorithm=label, threshold=threshold)
    for env, bounds in results.bounds.items():
        add("bounds", (math.nan, *bounds), environment=env)
    for label, by_env in results.scores.items():
        for env, score in ((env, score) for env, runs in by_env.items() for score in runs):
            add("score", [score], algorithm=label, environment=env)
    for note in (f"A score is the {results.score}.", *results.notes):
        add("note", note=note)
    return text.getvalue()
