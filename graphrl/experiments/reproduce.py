"""Running recipes, and reporting on each."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from graphrl.config.settings import Settings
from graphrl.core import resources
from graphrl.experiments import job, report, scheduler
from graphrl.experiments.outcome import Outcome, SeedResult
from graphrl.experiments.recipes import Recipe
from graphrl.training.plan import make_plan


def reproduce(
    recipes: Sequence[Recipe],
    out: Path,
    watcher: scheduler.Watcher,
    *,
    seeds: int | None = None,
    first_seed: int = 0,
    device: str | None = None,
    env_python: str | None = None,
    jobs: int | None = None,
    address: str | None = None,
    stop_at: int | None = None,
) -> tuple[list[Outcome], int]:
    """Returns the outcomes, and how many runs failed. A recipe's report is written anew whenever a seed ends."""
    planned: dict[Path, Recipe] = {}
    wanted: dict[Path, tuple[Settings, job.Job]] = {}  # With the earlier seeds, which count in the report too.
    needed = sum((seeds or one.about.seeds) * (1 + one.settings().worker_count) for one in recipes)
    threads = job.SPARE_CORES if not (jobs or address) and 2 * needed <= resources.cores() else job.ONE_CORE
    for recipe in recipes:
        make_plan(recipe.settings(0, device, env_python=env_python))
        asked = range(first_seed, first_seed + (seeds or recipe.about.seeds))
        for seed in sorted({*asked, *_seeds_in(out / recipe.name)}):
            folder, settings = out / recipe.name / f"seed-{seed}", recipe.settings(seed, device, threads, env_python)
            wanted[folder] = settings, _order(recipe, settings)
            if seed in asked:
                planned[folder] = recipe
    job.place(wanted)

    failed = 0
    try:
        for folder, failure in scheduler.run_all(list(planned), watcher, jobs=jobs, address=address, stop_at=stop_at):
            failed += failure is not None
            _report(planned[folder], out)
    finally:
        outcomes = [_report(recipe, out) for recipe in recipes]
    return outcomes, failed


def _order(recipe: Recipe, settings: Settings) -> job.Job:
    p = recipe.protocol
    final_episodes = p.window if p.scores_last_weights else None
    return job.Job.of(
        settings, train_episodes=p.train_episodes, final_episodes=final_episodes, stochastic=p.actions == "sampled"
    )


def _seeds_in(folder: Path) -> list[int]:
    names = (run.name.removeprefix("seed-") for run in folder.glob("seed-*"))
    return sorted(int(name) for name in names if name.isdigit())


def _report(recipe: Recipe, out: Path) -> Outcome:
    """Every seed in the recipe's folder counts, so that asking for fewer cannot leave a bad one out."""
    folder = out / recipe.name
    found = [result for seed in _seeds_in(folder) if (result := SeedResult.of_run(recipe, folder / f"seed-{seed}"))]
    outcome = Outcome(recipe, recipe.sha256, found)
    if found:
        report.write(outcome, folder)
    return outcome
