"""Comparing algorithms: a score for each run, their means in each environment, and statistics across environments."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphrl.core.errors import InputError, first_few, printable, quoted
from graphrl.experiments import aggregates, csv_files, curves, groups, job, log_names
from graphrl.experiments.curves import Curve, ForeignLog, Source
from graphrl.experiments.selection import Selection, select
from graphrl.experiments.statistics import Estimate, estimate
from graphrl.store.folder import RunFolder

MAX_ALGORITHMS = 30
_NEARLY = 0.98  # A log ends with its last whole episode or epoch, a little before the last step.
_SIMILAR = 0.9  # A run that is shorter than this share of another is not equally long.

Bounds = Mapping[str, tuple[float, float]]  # By environment, the scores that become 0 and 1.
Scores = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Results:
    """The numbers of a comparison. Its public subclass `Comparison` documents them."""

    score: str
    scores: Scores
    means: dict[str, dict[str, Estimate]]
    environments: list[str]
    bounds: dict[str, tuple[float, float]]
    iqm: dict[str, Estimate]
    profiles: dict[str, dict[float, Estimate]]
    improvement: dict[tuple[str, str], Estimate]
    notes: list[str]
    has_reference: bool


def compare(selection: Selection, *, y: str | None, at: int | None, smooth: int, normalize: Bounds | None) -> Results:
    """Score the runs and compute all statistics. `graphrl.compare` documents the options."""
    grouping = functools.partial(groups.group_across_envs, evaluated=y in (None, curves.EVALUATION))
    lines, notes = select(selection, grouping)
    labels = list(dict.fromkeys([*selection.only, *(label for env in lines for label in lines[env])]))
    if len(labels) > MAX_ALGORITHMS:
        raise InputError(
            f"There are {len(labels)} algorithms, but at most {MAX_ALGORITHMS} can be compared. Choose some with "
            "--only, or group the runs with --by or --label."
        )
    sources = [source for env in lines for members in lines[env].values() for source in members]
    curves.check_logged([y] if y else [], sources)
    if not y:
        usable = [source for source in sources if at or _has_finished(source)]
        y = curves.TRAINING if any(map(curves.has_only_training_returns, usable)) else curves.EVALUATION
    scores: Scores = {label: {} for label in labels}
    for env, by_label in lines.items():
        last_steps = []
        for label, members in by_label.items():
            if points := _last_points(members, y, at, smooth):
                scores[label][env] = [score for _, score in points]
                last_steps += [step for step, _ in points]
            if left_out := len(members) - len(points):
                why = f"have no {printable(y)} at step {at:,}" if at else f"are unfinished, or have no {printable(y)}"
                notes.append(f"{label} on {env}: {left_out} of {len(members)} runs are left out, because they {why}.")
        if last_steps and min(last_steps) < _SIMILAR * max(last_steps):
            notes.append(
                f"The runs on {env} differ in length, from {min(last_steps):,.0f} to {max(last_steps):,.0f} steps. "
                "Score them at the same step with --at."
            )
    if not (scores := {label: by_env for label, by_env in scores.items() if by_env}):
        problem = f"No run has a value of {y} at step {at:,}" if at else f"No finished run has a value of {y}"
        raise InputError(f"{problem}. Pass a step that the runs have reached as --at, or another --y.")
    return _summarize(_describe_score(y, at, smooth), scores, normalize, notes)


def describe_environments(results: Results) -> str:
    count = len(results.environments)
    return f"on {results.environments[0]}" if count == 1 else f"across {count} environments"


def _has_finished(source: Source) -> bool:
    """Return whether a run has finished, or has ended by a recipe's protocol. A log does not tell."""
    if isinstance(source, ForeignLog):
        return True
    return RunFolder(source).has_finished() or ((source / job.FILE).exists() and job.Job.read(source).done)


def _last_points(members: Sequence[Source], y: str, at: int | None, smooth: int) -> list[tuple[float, float]]:
    """Return the step and the score of each run that has come far enough."""
    read: dict[Source, Curve] = {}
    for source in members:
        if (at or _has_finished(source)) and len((curve := curves.from_points(*curves.read(source, y))).x):
            read[source] = curves.smoothed(curve, smooth)
    if at:
        reached = [curve for curve in read.values() if _NEARLY * curve.x[0] <= at <= curve.x[-1] / _NEARLY]
        return [(at, float(np.interp(at, *curve))) for curve in reached]
    longest = max((curve.x[-1] for curve in read.values()), default=0)
    return [
        (curve.x[-1], float(curve.y[-1]))
        for source, curve in read.items()
        if isinstance(source, Path) or curve.x[-1] >= _SIMILAR * longest  # A log that ends early is unfinished.
    ]


def _describe_score(y: str, at: int | None, smooth: int) -> str:
    name = {curves.EVALUATION: "evaluation return", curves.TRAINING: "training return"}.get(y, printable(y))
    return (f"{name} at step {at:,}" if at else f"final {name}") + f", smoothed over {smooth} points" * (smooth > 1)


def _summarize(score: str, scores: Scores, reference: Bounds | None, notes: list[str]) -> Results:
    envs = list(dict.fromkeys(env for by_env in scores.values() for env in by_env))
    shared = [env for env in envs if all(env in by_env for by_env in scores.values())]
    if missing := [env for env in envs if env not in shared]:
        listed = first_few(missing, separator="; ")
        notes.append(f"The statistics across environments leave out those that an algorithm lacks: {listed}.")
    if any(len(by_env[env]) < aggregates.MIN_RUNS for by_env in scores.values() for env in shared):
        notes.append(f"An interval needs 2 runs for a mean, and else {aggregates.MIN_RUNS} in every environment.")
    if reference is not None:
        bounds = {env: _reference_bounds(env, reference) for env in shared}
    else:  # The range of one algorithm's runs is no scale for them, and one environment needs none.
        pooled = {env: [run for by_env in scores.values() for run in by_env[env]] for env in shared}
        bounds = {env: (min(runs), max(runs)) for env, runs in pooled.items() if len(scores) > 1 and len(shared) > 1}
    normalized = {
        label: [_normalized(by_env[env], *bounds[env]) for env in bounds] for label, by_env in scores.items() if bounds
    }
    thresholds = _thresholds([runs for by_env in normalized.values() for runs in by_env]) if bounds else []
    raw = {label: [np.array(by_env[env]) for env in shared] for label, by_env in scores.items() if shared}
    return Results(
        score=score,
        scores=scores,
        means={label: {env: estimate(runs) for env, runs in by_env.items()} for label, by_env in scores.items()},
        environments=shared,
        bounds=bounds,
        iqm={label: aggregates.interquartile_mean(runs) for label, runs in normalized.items()},
        profiles={
            label: dict(zip(thresholds, aggregates.performance_profile(runs, thresholds), strict=True))
            for label, runs in normalized.items()
        },
        improvement={
            (x, y): aggregates.probability_of_improvement(raw[x], raw[y]) for x, y in itertools.combinations(raw, 2)
        },
        notes=notes,
        has_reference=reference is not None,
    )


def _normalized(scores: Sequence[float], low: float, high: float) -> np.ndarray:
    """Map `low` to 0 and `high` to 1. Where all runs tie, so that the two are equal, each gets 0.5."""
    return (np.array(scores) - low) / (high - low) if high > low else np.full(len(scores), 0.5)


def _thresholds(normalized: Sequence[np.ndarray]) -> list[float]:
    """Return the profiles' thresholds: 0 to 1, and on to all but the outer 5% of scores, which can lie far out."""
    low, high = np.percentile(np.concatenate(normalized), [5, 95])
    wide = np.linspace(min(low, 0), max(high, 1), 101)
    return np.unique(np.round([*wide, *np.linspace(0, 1, 21)], 6)).tolist()


def _reference_bounds(env: str, reference: Bounds) -> tuple[float, float]:
    if (name := env if env in reference else log_names.matching_env(env, reference)) not in reference:
        raise InputError(f"--normalize has no scores for {env}. Add them, or leave out that environment's runs.")
    return reference[name]


def checked_bounds(env: str, bounds: Sequence[float]) -> tuple[float, float]:
    try:
        low, high = map(float, bounds)
    except (TypeError, ValueError):
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise InputError(f"normalize has {quoted(bounds)} for {env}. Give a low score, and then a higher one.")
    return low, high


def read_bounds(path: Path) -> Bounds:
    """Read a CSV file with the columns env, low and high."""
    sheet = csv_files.read_sheet(path, lambda names: {"env", "low", "high"} <= set(map(str.lower, names)))
    if not sheet:
        raise InputError(f"{path} has no header env,low,high. Save it as UTF-8 CSV with these three columns.")
    names = {name.lower(): name for name in sheet.columns}
    lows, highs = (sheet.numbers(names[name], required=True).tolist() for name in ("low", "high"))
    bounds: dict[str, tuple[float, float]] = {}
    for line, env, *pair in zip(sheet.lines, sheet.columns[names["env"]], lows, highs, strict=True):
        if bounds.setdefault(env, checked_bounds(env, pair)) != tuple(pair):
            raise InputError(f"{path}, line {line}: {quoted(env)} is listed twice. Remove one of its rows.")
    return bounds
