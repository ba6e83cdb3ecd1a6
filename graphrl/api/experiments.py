"""The functions for many runs: `sweep` and `reproduce`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphrl.api.arguments import arguments_to_layer, as_list, parse_argument, to_config_value
from graphrl.core.errors import InputError
from graphrl.envs.source import EnvFunction
from graphrl.experiments import recipes, report
from graphrl.experiments.recipe_result import RecipeResult
from graphrl.experiments.reproduce import reproduce as run_recipes
from graphrl.experiments.scheduler import JobOptions
from graphrl.experiments.sweep import Ranking, run_sweep
from graphrl.store.folder import PathLike
from graphrl.user_code import trust


@dataclass(frozen=True)
class Reproduction:
    """The result of `reproduce` for one recipe. It can be passed wherever the path of its folder is expected.

    Attributes:
        name: The recipe's name.
        path: The folder with the recipe's runs, `report.md` and `curves.png`.
        published: The published score, or None if there is none.
        scores: The score of each finished seed.
        failed: How many seeds failed.
        verdict: `matches`, `better`, `unclear` or `worse`. It is None with fewer than 3 seeds, or after a failure.
    """

    name: str
    path: Path
    published: float | None
    scores: list[float]
    failed: int
    verdict: str | None

    def __fspath__(self) -> str:
        return str(self.path)


def sweep(
    algo: str | type | None = None,
    env: str | EnvFunction | None = None,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    seeds: int = 3,
    config: PathLike | None = None,
    out: PathLike | None = None,
    jobs: int | None = None,
    stop_at: int | None = None,
    address: str | None = None,
    quiet: bool = False,
    trust_code: bool = False,
    **settings: Any,
) -> Ranking:
    """Run a grid search over several seeds in parallel, and rank the combinations by their last evaluation.

    Repeat the call to continue a sweep that was stopped. A failed run is counted, and does not stop the others.
    Each environment has a ranking of its own.

    Args:
        algo: The algorithm: a name such as `"sac"`, `"FILE.py:Class"`, or a class.
        env: The environment: an id, or a function or class that creates one.
        grid: A list of values for each setting to vary. Every combination is trained.
        seeds: The number of seeds for each combination, counted up from the setting `seed`.
        config: A YAML file, a preset's name, or an earlier run to take settings from.
        out: The folder to write the sweep to. The default is a folder under `runs/`.
        jobs: The number of runs to train at once. The default is one for each core.
        stop_at: Pause every run at this step.
        address: A Ray cluster to spread the runs over, as `HOST:PORT`.
        quiet: Print only failures.
        trust_code: Allow the code named by someone else's run in `config` or `out` to execute.
        **settings: The settings that all runs share.
    """
    for key, values in (grid or {}).items():
        if isinstance(values, str | Mapping) or not hasattr(values, "__len__"):
            raise InputError(f"grid has {values!r} for {key}. Pass a list of values.")
    points = {key: [to_config_value(key, value) for value in values] for key, values in (grid or {}).items()}
    layer = arguments_to_layer("sweep()", algo, to_config_value("env", env), settings)
    options = _job_options(jobs, stop_at, address, quiet)
    with trust.granted(trust_code):
        ranking = run_sweep([layer], _as_text(config), points, parse_argument("seeds", seeds, int), out, options)
    if not quiet:
        print(ranking)
    return ranking


def reproduce(
    names: PathLike | Sequence[PathLike],
    *,
    seeds: int | None = None,
    seed: int = 0,
    out: PathLike = "runs/reproduce",
    env_python: PathLike | None = None,
    device: str | None = None,
    jobs: int | None = None,
    stop_at: int | None = None,
    address: str | None = None,
    quiet: bool = False,
    trust_code: bool = False,
) -> list[Reproduction]:
    """Rerun published experiments and compare the scores. Repeat the call to continue after a stop.

    Args:
        names: One or more names of recipes or groups, patterns such as `*/cartpole`, or recipe files.
        seeds: The number of seeds. Each recipe has a default.
        seed: The first seed.
        out: The folder for the runs and the reports.
        env_python: A Python interpreter that has the original gym, to run the published environments in.
        device: The device of each run's learner: `auto`, `cpu`, `gpu` or `gpu:N`.
        jobs: The number of runs to train at once. The default is one for each core.
        stop_at: Pause every run at this step.
        address: A Ray cluster to spread the runs over, as `HOST:PORT`.
        quiet: Print only failures.
        trust_code: Allow the code that a recipe names to execute, even if you have never trained with it.
    """
    folder, options = Path(out).expanduser(), _job_options(jobs, stop_at, address, quiet)
    with trust.granted(trust_code):
        results, _ = run_recipes(
            recipes.find(as_list(names)), folder, options, seeds=parse_argument("seeds", seeds, int | None),
            first_seed=seed, device=device, env_python=_as_text(env_python),
        )  # fmt: skip
    if not quiet:
        print(report.text_table(report.HEADER, list(map(report.cells, results))))
    return [_reproduction(result, folder) for result in results]


def _reproduction(result: RecipeResult, out: Path) -> Reproduction:
    name, failed = result.recipe.name, sum(seed.failed for seed in result.seeds)
    return Reproduction(name, out / name, result.recipe.published.mean, result.scores, failed, result.verdict)


def _job_options(jobs: int | None, stop_at: int | None, address: str | None, quiet: bool) -> JobOptions:
    return JobOptions(
        parse_argument("jobs", jobs, int | None), parse_argument("stop_at", stop_at, int | None), address, quiet
    )


def _as_text(path: PathLike | None) -> str | None:
    return None if path is None else os.fspath(path)
