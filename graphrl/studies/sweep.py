"""A grid of settings, each on several seeds, and their ranking."""

from __future__ import annotations

import csv
import dataclasses
import hashlib
import io
import itertools
import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphrl.config.layers import Layer
from graphrl.config.reader import parse_text
from graphrl.config.settings import Settings
from graphrl.errors import InputError
from graphrl.store import files
from graphrl.store.folder import RunFolder, folder_name
from graphrl.studies import orders, pool
from graphrl.studies.statistics import Estimate, estimate
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve

log = logging.getLogger("graphrl")

MAX_RUNS = 10_000
_MAX_NAME = 100

Grid = dict[str, list[Any]]


@dataclass(frozen=True)
class Rank:
    label: str
    scores: list[float]  # The last evaluation of each seed that has come through.
    failed: int

    @property
    def estimate(self) -> Estimate | None:
        return estimate(self.scores) if self.scores else None


def parse_grid(texts: Sequence[str]) -> Grid:
    """Each text is KEY=A,B,C, with values as in a config. KEY=[A,B,C] is the same, except for layer sizes."""
    grid: Grid = {}
    for text in texts:
        key, _, listed = (part.strip() for part in text.partition("="))
        values = parse_text(f"[{listed}]", f"--grid {key}")
        if len(values) == 1 and isinstance(values[0], list):
            nested = all(isinstance(value, list) for value in values[0])
            values = values if key.endswith("sizes") and not nested else values[0]
        if not values:
            raise InputError(f"--grid {text}: write it as KEY=A,B, such as --grid gamma=0.98,0.99.")
        if key == "seed":
            raise InputError("--grid seed: give the number of seeds with --seeds, and the first with --seed.")
        if key in grid or any(a == b for a, b in itertools.combinations(values, 2)):
            raise InputError(f"--grid {text}: the key or one of its values stands twice. Remove one of the two.")
        grid[key] = values
    return grid


class Sweep:
    """Every point of the grid is checked before any folder is made."""

    def __init__(self, layers: Sequence[Layer], config: str | None, grid: Grid, seeds: int, out: str | None) -> None:
        if fixed := [key for layer in layers for key in layer.values if key in grid]:
            raise InputError(f"{fixed[0]} is both fixed and on the grid. Give it in one place.")
        points = list(itertools.islice(itertools.product(*grid.values()), MAX_RUNS + 1))
        if len(points) * seeds > MAX_RUNS:
            raise InputError(f"The sweep has more than {MAX_RUNS:,} runs. Thin the grid out, or lower --seeds.")
        self._settings: dict[str, list[Settings]] = {}
        for point in (dict(zip(grid, values, strict=True)) for values in points):
            first = resolve([*layers, Layer("--grid", point)], config, under=orders.ONE_CORE)
            if not first.evaluates:
                raise InputError(
                    "A sweep ranks by evaluation, which needs an environment and eval_episodes. Give both."
                )
            make_plan(first)
            self._settings[_label(point)] = [dataclasses.replace(first, seed=first.seed + i) for i in range(seeds)]
        self.out = Path(out).expanduser() if out else _default_folder(layers, config, grid, first)

    def run(self, watcher: pool.Watcher, *, jobs: int | None, address: str | None, stop_at: int | None) -> list[Rank]:
        """Carry out what is not done yet, and return the points, the best first."""
        by_seed = itertools.zip_longest(*([(label, one) for one in runs] for label, runs in self._settings.items()))
        planned = {self._folder(label, one): one for same_seed in by_seed for label, one in same_seed}
        orders.place({folder: (settings, orders.Order.of(settings)) for folder, settings in planned.items()})
        failures = dict(pool.run_all(list(planned), watcher, jobs=jobs, address=address, stop_at=stop_at))

        if len({orders.Order.read(folder).done for folder in planned if not failures.get(folder)}) > 1:
            log.warning("The ranking compares finished runs with paused ones. Run it without --stop-at to finish all.")
        ranks = []
        for label, runs in self._settings.items():
            folders = [folder for one in runs if not failures.get(folder := self._folder(label, one))]
            last = [RunFolder(folder).summary().get("eval_return_mean") for folder in folders]
            scores = [score for score in last if score is not None]
            ranks.append(Rank(label, scores, len(runs) - len(folders)))
        ranks.sort(key=lambda rank: (not rank.scores, -sum(rank.scores) / max(len(rank.scores), 1)))
        self._write(ranks)
        return ranks

    def _folder(self, label: str, settings: Settings) -> Path:
        name = re.sub(r"[^\w.=,+-]+", "_", label.replace(", ", ","))
        if name != label.replace(", ", ",") or len(name) > _MAX_NAME:  # Two labels must never share a name.
            name = f"{name[:_MAX_NAME].rstrip('_')}-{_digest(label)}"
        return self.out / name / f"seed-{settings.seed}"

    def _write(self, ranks: Sequence[Rank]) -> None:
        table = csv.writer(text := io.StringIO(), lineterminator="\n")
        table.writerow(["rank", "settings", "mean", "low", "high", "seeds", "failed"])
        for place, rank in enumerate(ranks, 1):
            table.writerow([place, rank.label, *(rank.estimate or [""] * 3), len(rank.scores), rank.failed])
        files.write_text(self.out / "ranking.csv", text.getvalue())


def _label(point: dict[str, Any]) -> str:
    texts = {key: v if isinstance(v, str) else json.dumps(v, separators=(",", ":")) for key, v in point.items()}
    return ", ".join(f"{key}={text}" for key, text in texts.items()) or "all"


def _default_folder(layers: Sequence[Layer], config: str | None, grid: Grid, example: Settings) -> Path:
    """The same command finds its folder again, also with more seeds or more values on the same grid."""
    fixed = {key: str(value) for layer in layers for key, value in layer.values.items() if key != "seed"}
    stem = "sweep" if {"algo", "env"} & set(grid) else f"sweep-{folder_name(example)}"
    return Path("runs", f"{stem}-{_digest(json.dumps([fixed, config, list(grid)], sort_keys=True))}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]
