"""What a recipe's runs gave, in a file that is small enough to keep."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.config.settings import OnlineSettings
from graphrl.experiments import curves
from graphrl.experiments.job import Job
from graphrl.experiments.recipes import Recipe
from graphrl.experiments.verdict import Verdict, judge
from graphrl.store import files
from graphrl.store.folder import RunFolder
from graphrl.store.migrations import RESULT

CURVE_POINTS = 100
CURVE_WINDOW = 20  # Training episodes, where they only illustrate a run that is scored by evaluation.


@dataclass(frozen=True)
class SeedResult:
    seed: int
    steps: int
    score: float | None  # At the end; None while the run is unfinished.
    failed: bool
    weights_sha256: str | None
    exact: bool
    minutes: float
    cpu: str
    versions: dict[str, str]
    curve: list[list[float]]  # [step, return]
    original_env: str | None = None  # Where it ran under an `env_python`: the environment, and its gym.

    @classmethod
    def of_run(cls, recipe: Recipe, path: Path) -> SeedResult | None:
        """None if the run has nothing to show yet."""
        folder, order, protocol = RunFolder.open(path), Job.read(path), recipe.protocol
        if curve_shows(recipe) == "evaluation":
            curve = _without_pauses(curves.read(path, curves.EVALUATION), order.settings["eval_freq"])
        else:
            window = protocol.window if protocol.returns == "training" else CURVE_WINDOW
            curve = curves.training_returns(path, window, CURVE_POINTS)
        summary, manifest = folder.summary(), folder.manifest()
        # A run without one whole episode has no training return, which is a failure too.
        last = float(curve.y[-1]) if len(curve.y) else None
        score = order.final_return if protocol.scores_last_weights else last
        failed = order.failed or summary.get("status") == "failed" or (order.done and score is None)
        if last is None and not (order.done or failed):
            return None
        return cls(
            order.settings["seed"],
            int(curve.x.max(initial=summary.get("steps", 0))),
            score if order.done else None,
            failed,
            summary.get("weights_sha256"),
            summary.get("exact", True),
            round(summary.get("wall_time", 0) / 60, 1),
            manifest["cpu"],
            manifest["versions"],
            [[int(step), float(f"{value:.6g}")] for step, value in zip(*curve, strict=True)],
            _original_env(order, manifest),
        )

    @property
    def line(self) -> curves.Curve:
        return curves.Curve(*np.reshape(self.curve, (-1, 2)).T)


@dataclass(frozen=True)
class Outcome:
    recipe: Recipe
    recipe_sha256: str
    seeds: list[SeedResult]

    @classmethod
    def read(cls, recipe: Recipe, path: Path) -> Outcome:
        values = files.read_versioned(path, RESULT)
        return cls(recipe, values["recipe_sha256"], [SeedResult(**seed) for seed in values["seeds"]])

    def write(self, path: Path) -> None:
        """JSON with a line for each seed."""
        head = json.dumps({"format": RESULT.version, "recipe": self.recipe.name, "recipe_sha256": self.recipe_sha256})
        seeds = ",\n".join(json.dumps(dataclasses.asdict(seed), separators=(",", ":")) for seed in self.seeds)
        files.write_text(path, f'{head[:-1]}, "seeds": [\n{seeds}\n]}}\n')

    @property
    def finished(self) -> list[SeedResult]:
        return [seed for seed in self.seeds if seed.score is not None]

    @property
    def scored_at(self) -> float:
        """The step that the finished seeds' scores belong to."""
        if self.recipe.protocol.point == "final":
            return float(np.mean([seed.steps for seed in self.finished]))
        steps = np.unique(np.concatenate([seed.line.x for seed in self.finished]))
        steps = steps[steps >= max(seed.line.x[0] for seed in self.finished)]
        return float(steps[np.argmax(np.mean([np.interp(steps, *seed.line) for seed in self.finished], axis=0))])

    @property
    def scores(self) -> list[float]:
        """Of the finished seeds. The best point is that of their mean curve, not each seed's own."""
        if self.recipe.protocol.point == "final":
            return [seed.score for seed in self.seeds if seed.score is not None]
        step = self.scored_at if self.finished else 0
        return [float(np.interp(step, *seed.line)) for seed in self.finished]

    @property
    def verdict(self) -> Verdict | None:
        """None if a seed failed: to judge by the survivors would be to pick seeds."""
        return None if any(seed.failed for seed in self.seeds) else judge(self.scores, self.recipe.published)


def _original_env(order: Job, manifest: dict[str, Any]) -> str | None:
    if not order.settings.get("env_python"):
        return None
    versions = {name: manifest["environment"].get(f"env_python's {name}") for name in ("gym", "gymnasium")}
    return order.settings["env"] + "".join(f" of {name} {version}" for name, version in versions.items() if version)


def _without_pauses(curve: curves.Curve, period: int) -> curves.Curve:
    """A pause is evaluated too. That point must not become the best one, or pausing would change a score."""
    kept = np.diff(curve.x // (period or np.inf), prepend=0) > 0
    kept[-1:] = True
    return curves.Curve(curve.x[kept], curve.y[kept])


def curve_shows(recipe: Recipe) -> str:
    """Which returns the curves are of: the protocol's, unless the run is evaluated only at its end."""
    settings = recipe.settings()
    evaluated_along = settings.eval_freq or not isinstance(settings, OnlineSettings)
    return "evaluation" if recipe.protocol.returns == "evaluation" and evaluated_along else "training"
