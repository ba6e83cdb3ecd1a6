"""The functions that show the results of many runs: `plot` and `compare`."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from matplotlib.figure import Figure

from graphrl.api.arguments import as_list, parse_argument
from graphrl.core.errors import InputError, quoted
from graphrl.experiments import comparison, comparison_chart, comparison_files
from graphrl.experiments.plot import plot as draw
from graphrl.experiments.selection import Selection
from graphrl.store.folder import PathLike

log = logging.getLogger("graphrl")


class Comparison(comparison.Results):
    """What `compare` returns. It prints as tables, in a notebook too.

    An estimate is a named tuple of `value`, `low` and `high`. The ends are infinite if there are too few runs.

    Attributes:
        score: What a run's score is, in words.
        scores: The runs' scores, by label and then by environment.
        means: The estimate of their mean, in the same layout.
        environments: The environments that all labels have. The statistics below cover only these.
        bounds: For each of them, the scores that are normalized to 0 and 1.
        has_reference: Whether `normalize` gave those.
        iqm: For each label, the estimate of the interquartile mean of normalized scores.
        profiles: For each label and threshold, the estimate of the fraction of runs with a higher normalized score.
        improvement: For each pair of labels, the estimate of the probability that the first beats the second.
        notes: What was left out, and what else a reader should know.
    """

    def figure(self) -> Figure:
        """Draw the comparison, and return the matplotlib figure."""
        return comparison_chart.draw(self)

    def __repr__(self) -> str:
        return comparison_files.as_text(self)

    def _repr_markdown_(self) -> str:
        return comparison_files.as_markdown(self)


def plot(
    paths: PathLike | Sequence[PathLike],
    to: PathLike | None = None,
    *,
    y: str | Sequence[str] = (),
    x: Literal["step", "time"] = "step",
    average: Literal["mean", "iqm"] = "mean",
    smooth: int = 1,
    each_seed: bool = False,
    by: str | Sequence[str] = (),
    labels: Mapping[Any, str] | None = None,
    only: str | Sequence[str] = (),
    envs: Mapping[Any, str] | None = None,
) -> Figure:
    """Draw learning curves, with a panel for each environment and a line for each group of runs.

    Args:
        paths: One or more runs, sweeps, other libraries' logs, or folders with any of those below them.
        to: A `.png`, `.svg` or `.pdf` file to save the figure to. By default it is not saved.
        y: What to plot: `eval_return`, which is the default, or one or more columns of `progress.csv`.
        x: The horizontal axis: `step`, or `time` for the seconds of training.
        average: How to average the runs of a group: `mean`, or `iqm` for the interquartile mean.
        smooth: Smooth each run with a moving average over this many points.
        each_seed: Also draw every single run.
        by: The settings to group the runs by. The default is every setting in which they differ.
        labels: New names, each for a label or for everything below a path.
        only: The labels to show, in this order. The default is all.
        envs: The environment of everything below a path, for logs that name none.

    Returns:
        The matplotlib figure. A notebook shows it when it is a cell's last value.
    """
    figure, _ = draw(
        _selection(paths, by, labels, envs, only),
        None if to is None else Path(to).expanduser(),
        ys=as_list(y),
        x=parse_argument("x", x, Literal["step", "time"]),
        average=parse_argument("average", average, Literal["mean", "iqm"]),
        smooth=parse_argument("smooth", smooth, int),
        each_seed=each_seed,
    )
    return figure


def compare(
    paths: PathLike | Sequence[PathLike],
    to: PathLike | Sequence[PathLike] | None = None,
    *,
    y: str | None = None,
    at: int | None = None,
    smooth: int = 1,
    normalize: PathLike | Mapping[str, Sequence[float]] | None = None,
    by: str | Sequence[str] = (),
    labels: Mapping[Any, str] | None = None,
    only: str | Sequence[str] = (),
    envs: Mapping[Any, str] | None = None,
) -> Comparison:
    """Tabulate algorithms by environments, and compare them across environments, all with 95% intervals.

    Args:
        paths: One or more runs, sweeps, other libraries' logs, or folders with any of those below them.
        to: One or more `.md`, `.tex`, `.csv`, `.png`, `.svg` or `.pdf` files to write.
        y: The column that scores a run, higher being better. The default is `eval_return`, if every run has it.
        at: Score every run at this step. By default a run is scored at its end, and must have finished.
        smooth: Score a run by the mean of this many points.
        normalize: For each environment, the two scores that become 0 and 1, or a CSV file of `env,low,high`. The
            default is the worst and the best run.
        by: The settings to group the runs by. The default is the algorithm, and what varies within an environment.
        labels: New names, each for a label or for everything below a path.
        only: The labels to compare, in this order. The default is all.
        envs: The environment of everything below a path, for logs that name none.
    """
    if isinstance(normalize, str | os.PathLike):
        bounds: comparison.Bounds | None = comparison.read_bounds(Path(normalize).expanduser())
    else:
        pairs = _mapping("normalize", normalize).items()
        bounds = {env: comparison.checked_bounds(env, pair) for env, pair in pairs} or None
    files = comparison_files.checked_paths(as_list(() if to is None else to))
    results = comparison.compare(
        _selection(paths, by, labels, envs, only),
        y=parse_argument("y", y, str | None),
        at=parse_argument("at", at, int | None),
        smooth=parse_argument("smooth", smooth, int),
        normalize=bounds,
    )
    for note in results.notes:
        log.warning("%s", note)
    for file in files:
        comparison_files.write(results, file)
    return Comparison(**vars(results))


def _selection(paths: Any, by: Any, labels: Any, envs: Any, only: Any) -> Selection:
    labels, envs = (
        {key: str(name) for key, name in _mapping(*argument).items()}
        for argument in (("labels", labels), ("envs", envs))
    )
    return Selection(as_list(paths), as_list(by), labels, envs, as_list(only))


def _mapping(name: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{name} is {quoted(given)}, but must be a dict.")
    return {os.fspath(key) if isinstance(key, os.PathLike) else str(key): one for key, one in (given or {}).items()}
