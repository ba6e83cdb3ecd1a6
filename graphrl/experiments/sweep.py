"""Sweeps: training a grid of settings on several seeds, and ranking the combinations within each environment."""

from __future__ import annotations

import collections
import csv
import dataclasses
import hashlib
import io
import itertools
import json
import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.config import named_files
from graphrl.config.layers import Layer
from graphrl.config.settings import Settings
from graphrl.config.yaml_files import parse_text
from graphrl.core.errors import InputError
from graphrl.experiments import job, report
from graphrl.experiments.groups import task_names
from graphrl.experiments.scheduler import JobOptions, run_all
from graphrl.experiments.statistics import estimate
from graphrl.store import files
from graphrl.store.folder import PathLike, RunFolder, folder_name
from graphrl.store.logs import escape_cell
from graphrl.training import job_folders
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve
from graphrl.user_code import notebooks, references

log = logging.getLogger("graphrl")

MAX_RUNS = 10_000
_MAX_NAME_LENGTH = 100

Grid = dict[str, list[Any]]


@dataclass(frozen=True)
class Rank:
    """One combination of a sweep's settings.

    Attributes:
        label: The combination as text.
        settings: Its values, by setting.
        runs: The folder of each seed's run.
        scores: The last evaluation of each seed that has not failed.
        failed: How many seeds failed.
        env: The environment that it was evaluated on, with any arguments in which the sweep's environments differ.
    """

    label: str
    settings: dict[str, Any]
    runs: list[Path]
    scores: list[float]
    failed: int
    env: str


@dataclass(frozen=True)
class Ranking:
    """What `sweep` returns. It prints as a table, and can be passed wherever its folder's path is expected.

    Attributes:
        path: The sweep's folder, which has the table as `ranking.csv`.
        ranks: A `Rank` for each combination. Those of one environment are together, the best mean score first.
    """

    path: Path
    ranks: list[Rank]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        rows = collections.defaultdict(list)
        for place, rank in _places(self.ranks):
            mean = report.format_estimate(estimate(rank.scores)) if rank.scores else ""
            each_seed = [*map(report.format_score, rank.scores), *["failed"] * rank.failed]
            rows[rank.env].append([str(place), rank.label, mean, "; ".join(each_seed)])
        header = ("rank", "settings", "last evaluation (95% interval)", "each seed")
        return "\n\n".join(f"On {env}:\n" * (len(rows) > 1) + report.text_table(header, rows[env]) for env in rows)


def _places(ranks: Sequence[Rank]) -> list[tuple[int, Rank]]:
    """Number the ranks from 1 in each environment."""
    return [pair for _, same in itertools.groupby(ranks, lambda rank: rank.env) for pair in enumerate(same, 1)]


def parse_grid(texts: Sequence[str]) -> Grid:
    """Parse `--grid KEY=A,B,C` flags, whose values are YAML. KEY=[A,B,C] means the same, except for layer sizes."""
    grid: Grid = {}
    for text in texts:
        key, _, listed = (part.strip() for part in text.partition("="))
        values = parse_text(f"[{listed}]", f"--grid {key}")
        if len(values) == 1 and isinstance(values[0], list):
            nested = all(isinstance(value, list) for value in values[0])
            values = values if key.endswith("sizes") and not nested else values[0]
        if not values:
            raise InputError(f"--grid {text}: write it as KEY=A,B, such as --grid gamma=0.98,0.99.")
        if key in grid:
            raise InputError(f"--grid {text}: the key is given twice. Remove one of the two.")
        grid[key] = values
    return grid


def run_sweep(
    layers: Sequence[Layer], config: str | None, grid: Grid, seeds: int, out: PathLike | None, options: JobOptions
) -> Ranking:
    """Check every combination, then train the runs that have not finished, and rank the combinations."""
    points = {_label(point): point for point in _combinations(grid, layers, seeds)}
    first_runs = {label: _checked_settings([*layers, Layer("--grid", points[label])], config) for label in points}
    root = Path(out).expanduser() if out else _default_folder(layers, config, grid, [*first_runs.values()][-1])
    root = job_folders.redirected(root)
    runs: dict[str, list[Path]] = {label: [] for label in points}
    planned = {}
    # Each combination gets its first seed before any gets its second, so that a partial sweep covers the grid.
    for offset, (label, first) in itertools.product(range(seeds), first_runs.items()):
        settings = dataclasses.replace(first, seed=first.seed + offset)
        folder = root / _label_as_folder_name(label) / f"seed-{settings.seed}"
        planned[folder] = settings, job.Job.of(settings)
        runs[label].append(folder)
    job.create_folders(planned)
    failed = {folder for folder, has_failed in run_all(root, list(planned), options) if has_failed}

    if len({job.Job.read(folder).done for folder in planned.keys() - failed}) > 1:
        log.warning("The ranking compares finished runs with paused ones. Run it without --stop-at to finish all.")
    ranks, envs = [], task_names([json.loads(json.dumps(settings.plain())) for settings in first_runs.values()])
    for env, (label, folders) in zip(envs, runs.items(), strict=True):
        last = [RunFolder(run).summary().get("eval_return_mean") for run in folders if run not in failed]
        scores = [score for score in last if score is not None]
        ranks.append(Rank(label, points[label], folders, scores, failed=len(folders) - len(last), env=env))
    ranks.sort(key=lambda rank: (envs.index(rank.env), -np.mean(rank.scores) if rank.scores else np.inf))
    _write_csv(root / "ranking.csv", ranks)
    return Ranking(root, ranks)


def _combinations(grid: Grid, layers: Sequence[Layer], seeds: int) -> list[dict[str, Any]]:
    for key, values in grid.items():
        if key == "seed":
            raise InputError("seed cannot be on the grid. Pass --seeds for their number, and --seed for the first.")
        if not values or len({_label({key: value}) for value in values}) < len(values):
            raise InputError(f"On the grid, {key} has no value, or has one twice. List each value once.")
        if any(key in layer.values for layer in layers):
            raise InputError(f"{key} is both fixed and on the grid. Set it in one place.")
    if seeds * math.prod(map(len, grid.values())) > MAX_RUNS:
        raise InputError(f"The sweep has more than {MAX_RUNS:,} runs. Shrink the grid, or lower --seeds.")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _checked_settings(layers: Sequence[Layer], config: str | None) -> Settings:
    settings = resolve(layers, config, under=job.ONE_CORE)
    if not settings.evaluates:
        raise InputError("A sweep ranks by evaluation, which needs an environment and eval_episodes. Set both.")
    for _, name in named_files.code_names(settings.plain()):
        if name.startswith("__main__:"):
            raise InputError(f"A sweep's runs are other processes, which cannot find {name}. Put it into a file.")
    make_plan(settings)
    return settings


def _label_as_folder_name(label: str) -> str:
    name = re.sub(r"[^\w.=,+-]+", "_", label.replace(", ", ","))
    if name != label.replace(", ", ",") or len(name) > _MAX_NAME_LENGTH:  # Two labels must never share a name.
        name = f"{name[:_MAX_NAME_LENGTH].rstrip('_')}-{_digest(label)}"
    return name


def _write_csv(path: Path, ranks: Sequence[Rank]) -> None:
    table = csv.writer(text := io.StringIO(), lineterminator="\n")
    table.writerow(["rank", "settings", "mean", "low", "high", "seeds", "failed", "environment"])
    for place, rank in _places(ranks):
        mean_low_high = estimate(rank.scores) if rank.scores else ("", "", "")
        label, env = escape_cell(rank.label), escape_cell(rank.env)
        table.writerow([place, label, *mean_low_high, len(rank.scores), rank.failed, env])
    files.write_text(path, text.getvalue())


def _label(point: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, np.ndarray | np.generic):
            return text(value.tolist())
        if (parts := references.split_file(value)) and parts[0].name == notebooks.FILE:
            return parts[1]
        if isinstance(value, str):
            return value
        return json.dumps(value, separators=(",", ":"), default=lambda code: code.__name__)

    return ", ".join(f"{key}={text(value)}" for key, value in point.items()) or "all"


def _default_folder(layers: Sequence[Layer], config: str | None, grid: Grid, example: Settings) -> Path:
    """Return a folder that the same command finds again, even with more seeds or more values for the same keys."""
    fixed = {key: str(value) for layer in layers for key, value in layer.values.items() if key != "seed"}
    stem = "sweep" if {"algo", "env"} & set(grid) else f"sweep-{folder_name(example)}"
    return Path("runs", f"{stem}-{_digest(json.dumps([fixed, config, list(grid)], sort_keys=True))}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]
