"""The results of a recipe's runs, and `result.json`, which keeps them without the runs' folders."""

from __future__ import annotations

import dataclasses
import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.config.settings import OnlineSettings
from graphrl.experiments import curves
from graphrl.experiments.job import Job
from graphrl.experiments.recipes import Published, Recipe
from graphrl.experiments.verdict import MIN_SEEDS, CurvePoint, Verdict, judge, point_reached
from graphrl.store import files
from graphrl.store.folder import RunFolder
from graphrl.store.migrations import RESULT

CURVE_POINTS = 100
CURVE_WINDOW = 20  # The episodes to average, where a training curve only illustrates a run scored by evaluation.


@dataclass(frozen=True)
class SeedResult:
    """One run of a recipe. The fields' names are keys of `result.json`."""

    seed: int
    steps: int
    score: float | None  # The final score, or None while the run is unfinished.
    failed: bool
    weights_sha256: str | None
    exact: bool
    minutes: float
    cpu: str
    versions: dict[str, str]
    curve: list[list[float]]  # [step, return]
    original_env: str | None = None  # For a run under `env_python`: the environment's id and gym's version.

    @classmethod
    def from_run(cls, recipe: Recipe, path: Path) -> SeedResult | None:
        """Read a run's result. Return None if it has no returns yet, and has neither finished nor failed."""
        folder, job, protocol = RunFolder.open(path), Job.read(path), recipe.protocol
        summary, manifest = folder.summary(), folder.manifest()
        if curve_kind(recipe) == "evaluation":
            curve = _without_pauses(curves.read(path, curves.EVALUATION), job.settings["eval_freq"])
        elif protocol.window_steps:
            curve = curves.returns_by_period(path, protocol.window_steps, summary.get("steps", 0))
        else:
            window = protocol.window if protocol.returns == "training" else CURVE_WINDOW
            curve = curves.training_returns(path, window, CURVE_POINTS)
        last = float(curve.y[-1]) if len(curve.y) else None
        score = job.final_return if protocol.scores_final_weights else last
        # A finished run without one whole episode has no training return, which is a failure too.
        failed = job.failed or summary.get("status") == "failed" or (job.done and score is None)
        if last is None and not (job.done or failed):
            return None
        return cls(
            job.settings["seed"],
            int(curve.x.max(initial=summary.get("steps", 0))),
            score if job.done else None,
            failed,
            summary.get("weights_sha256"),
            summary.get("exact", True),
            round(summary.get("wall_time", 0) / 60, 1),
            manifest["cpu"],
            manifest["versions"],
            [[int(step), float(f"{value:.6g}")] for step, value in zip(*curve, strict=True)],
            _original_env(job, manifest),
        )

    @property
    def as_curve(self) -> curves.Curve:
        return curves.Curve(*np.reshape(self.curve, (-1, 2)).T)


@dataclass(frozen=True)
class RecipeResult:
    """The results of all seeds of one recipe."""

    recipe: Recipe
    recipe_sha256: str
    seeds: list[SeedResult]

    @classmethod
    def read(cls, recipe: Recipe, path: Path) -> RecipeResult:
        with files.reading(path):
            values = files.read_versioned(path, RESULT)
            return cls(recipe, values["recipe_sha256"], [SeedResult(**seed) for seed in values["seeds"]])

    def write(self, path: Path) -> None:
        """Write JSON with one line for each seed, so that diffs stay readable."""
        head = json.dumps({"format": RESULT.version, "recipe": self.recipe.name, "recipe_sha256": self.recipe_sha256})
        seeds = ",\n".join(json.dumps(dataclasses.asdict(seed), separators=(",", ":")) for seed in self.seeds)
        files.write_text(path, f'{head[:-1]}, "seeds": [\n{seeds}\n]}}\n')

    @property
    def finished(self) -> list[SeedResult]:
        return [seed for seed in self.seeds if seed.score is not None]

    @functools.cached_property
    def early_point(self) -> CurvePoint | None:
        """The point of the published curve at which the runs are judged while too few of them have finished.

        It is the last one that all seeds have reached, so that neither the step nor the seeds can be picked.
        """
        if not len(self.finished) < MIN_SEEDS <= len(self.seeds) or any(s.failed or not s.curve for s in self.seeds):
            return None
        point = point_reached(self.recipe.published, min(seed.curve[-1][0] for seed in self.seeds))
        if not point or any(seed.curve[0][0] > point.step for seed in self.seeds):
            return None
        return point if curve_kind(self.recipe) == self.recipe.protocol.returns else None

    @property
    def published(self) -> Published:
        """What the `scores` are compared with."""
        return self.early_point or self.recipe.published

    @property
    def scored(self) -> list[SeedResult]:
        return self.seeds if self.early_point else self.finished

    @property
    def scores(self) -> list[float]:
        """The scores of the `scored` seeds. With `point: best`, they are read at the best point of their mean curve."""
        if self.early_point:
            return [float(np.interp(self.early_point.step, *seed.as_curve)) for seed in self.seeds]
        if self.recipe.protocol.point == "final" or not self.finished:
            return [seed.score for seed in self.seeds if seed.score is not None]
        lines = [seed.as_curve for seed in self.finished]
        steps = np.unique(np.concatenate([line.x for line in lines]))
        steps = steps[steps >= max(line.x[0] for line in lines)]
        returns = np.array([np.interp(steps, *line) for line in lines])
        return [float(score) for score in returns[:, returns.mean(axis=0).argmax()]]

    @property
    def verdict(self) -> Verdict | None:
        """The verdict, or None if a seed failed: judging by the survivors would amount to picking seeds."""
        return None if any(seed.failed for seed in self.seeds) else judge(self.scores, self.published)


def _original_env(job: Job, manifest: dict[str, Any]) -> str | None:
    if not job.settings.get("env_python"):
        return None
    versions = {name: manifest["environment"].get(f"env_python's {name}") for name in ("gym", "gymnasium")}
    return job.settings["env"] + "".join(f" of {name} {version}" for name, version in versions.items() if version)


def _without_pauses(curve: curves.Curve, period: int) -> curves.Curve:
    """Drop the extra evaluations made at pauses. One could be the best point, and pausing would change the score."""
    kept = np.diff(curve.x // (period or np.inf), prepend=0) > 0
    kept[-1:] = True
    return curves.Curve(curve.x[kept], curve.y[kept])


def curve_kind(recipe: Recipe) -> str:
    """Return which kind of return the curves show: the protocol's, unless the run is evaluated only at its end."""
    settings = recipe.settings()
    is_periodic = settings.eval_freq or not isinstance(settings, OnlineSettings)
    return "evaluation" if recipe.protocol.returns == "evaluation" and is_periodic else "training"
