"""Running recipes, and reporting on each."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from graphrl.config import derived
from graphrl.config.settings import Settings
from graphrl.core import resources
from graphrl.experiments import job, report, scheduler
from graphrl.experiments.recipe_result import RecipeResult, SeedResult
from graphrl.experiments.recipes import Recipe
from graphrl.training import job_folders
from graphrl.training.plan import make_plan


def reproduce(
    recipes: Sequence[Recipe],
    out: Path,
    options: scheduler.JobOptions,
    *,
    seeds: int | None,
    first_seed: int,
    device: str | None,
    env_python: str | None,
) -> tuple[list[RecipeResult], int]:
    """Return each recipe's result, and how many runs failed. A recipe's report is rewritten whenever a seed ends."""
    out = job_folders.redirected(out)
    to_run: dict[Path, Recipe] = {}
    all_jobs: dict[Path, tuple[Settings, job.Job]] = {}  # This includes earlier seeds, which count in the report too.
    cores = sum((seeds or one.metadata.seeds) * (1 + derived.worker_count(one.settings())) for one in recipes)
    threads = (
        job.SPARE_CORES if not (options.jobs or options.address) and 2 * cores <= resources.cores() else job.ONE_CORE
    )
    for recipe in recipes:
        make_plan(recipe.settings(0, device, env_python=env_python))  # Refuse a bad recipe before any run.
        requested = range(first_seed, first_seed + (seeds or recipe.metadata.seeds))
        for seed in sorted({*requested, *_seeds_in(out / recipe.name)}):
            folder, settings = out / recipe.name / f"seed-{seed}", recipe.settings(seed, device, threads, env_python)
            all_jobs[folder] = settings, _make_job(recipe, settings)
            if seed in requested:
                to_run[folder] = recipe
    job.create_folders(all_jobs)

    failures = 0
    try:
        for folder, failed in scheduler.run_all(out, list(to_run), options):
            failures += failed
            _report(to_run[folder], out)
    finally:
        results = [_report(recipe, out) for recipe in recipes]
    return results, failures


def _make_job(recipe: Recipe, settings: Settings) -> job.Job:
    p = recipe.protocol
    final_episodes = p.window if p.scores_final_weights else None
    return job.Job.of(
        settings, train_episodes=p.train_episodes, final_episodes=final_episodes, stochastic=p.actions == "sampled"
    )


def _seeds_in(folder: Path) -> list[int]:
    names = (run.name.removeprefix("seed-") for run in folder.glob("seed-*"))
    return sorted(int(name) for name in names if name.isdigit())


def _report(recipe: Recipe, out: Path) -> RecipeResult:
    """Write a recipe's report. Every seed in its folder counts, so that asking for fewer cannot hide a bad one."""
    folder = out / recipe.name
    seeds = [SeedResult.from_run(recipe, folder / f"seed-{seed}") for seed in _seeds_in(folder)]
    result = RecipeResult(recipe, recipe.sha256, [seed for seed in seeds if seed])
    if result.seeds:
        report.write(result, folder)
    return result
