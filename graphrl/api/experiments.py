"""Many runs: sweeps, reproductions and plots."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from matplotlib.figure import Figure

from graphrl.api.arguments import layer_of, spelled
from graphrl.config.fields import Field
from graphrl.core.errors import InputError
from graphrl.envs.source import EnvFunction
from graphrl.experiments import recipes, report
from graphrl.experiments.outcome import Outcome
from graphrl.experiments.plot import plot as draw
from graphrl.experiments.progress import Lines
from graphrl.experiments.reproduce import reproduce as run_recipes
from graphrl.experiments.sweep import Ranking, Sweep
from graphrl.store.folder import PathLike
from graphrl.user_code import trust


@dataclass(frozen=True)
class Reproduction:
    """What `reproduce` returns for each recipe. It stands for its folder wherever a path is expected.

    Attributes:
        name: The recipe's name.
        path: The folder with its runs, `report.md` and `curves.png`.
        published: The published figure, if there is one.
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


def plot(
    paths: PathLike | Sequence[PathLike],
    to: PathLike | None = None,
    *,
    y: str | Sequence[str] = (),
    x: Literal["step", "time"] = "step",
    average: Literal["mean", "iqm"] = "mean",
    smooth: int = 1,
    by: str | Sequence[str] = (),
) -> Figure:
    """Draw learning curves, with a panel for each environment and a line for each group of runs.

    Args:
        paths: One or more runs, sweeps, or folders with runs below them.
        to: A `.png`, `.svg` or `.pdf` file to save the figure in.
        y: `eval_return`, or columns of `progress.csv`. By default it is the evaluation return.
        x: `step`, or `time` for the seconds of training.
        average: The `mean` over a group's runs, or their interquartile mean, `iqm`.
        smooth: First average each run over this many of its last points.
        by: The settings to group by. By default they are all in which the runs differ.

    Returns:
        The matplotlib figure. A notebook shows it when it is a cell's last value.
    """
    over_time = _parsed("x", x, Literal["step", "time"]) == "time"
    options = {"average": _parsed("average", average, Literal["mean", "iqm"]), "smooth": _parsed("smooth", smooth, int)}
    file = None if to is None else Path(to).expanduser()
    return draw(_listed(paths), file, ys=_listed(y), over_time=over_time, by=_listed(by), **options)[0]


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
    """Train every combination of some settings on several seeds, side by side, and rank them by their last
    evaluation. The same call continues a sweep that was stopped. A failed run is counted, and stops no other.

    Args:
        algo: An algorithm's name, `FILE.py:Class`, or a class.
        env: An environment's name, or a function or class that makes one.
        grid: For each setting to vary, a list of its values.
        seeds: How many seeds, counted up from the setting `seed`.
        config: A YAML file, a preset's name, or a run whose settings to take.
        out: The sweep's folder. By default it is one under `runs/`.
        jobs: How many runs at once. By default there is one to a core.
        stop_at: Pause every run at this step.
        address: A Ray cluster to spread the runs over.
        quiet: Print only failures.
        trust_code: Run the code that a run in `config` or `out` names, whoever trained it.
        **settings: The settings that all runs share.
    """
    for key, values in (grid or {}).items():
        if isinstance(values, str | Mapping) or not hasattr(values, "__len__"):
            raise InputError(f"grid has {values!r} for {key}. Give a list of values.")
    points = {key: [spelled(key, value) for value in values] for key, values in (grid or {}).items()}
    layer = layer_of("sweep()", algo, spelled("env", env), settings)
    with trust.granted(trust_code):
        study = Sweep([layer], None if config is None else os.fspath(config), points, _parsed("seeds", seeds, int), out)
        ranking = study.run(Lines(study.out, quiet), **_pool_options(jobs, stop_at, address))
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
    """Rerun published experiments, and judge the results. The same call continues one that was stopped.

    Args:
        names: One or more recipes, groups, patterns such as `*/cartpole`, or recipe files.
        seeds: How many seeds. By default each recipe has its own number.
        seed: The first of them.
        out: The folder for the runs and the reports.
        env_python: An interpreter with the old gym, under which the published environments are run.
        device: Where the learners run.
        jobs: How many runs at once. By default there is one to a core.
        stop_at: Pause every run at this step.
        address: A Ray cluster to spread the runs over.
        quiet: Print only failures.
        trust_code: Run the code that a recipe names, even if you have not trained with that yourself.
    """
    folder = Path(out).expanduser()
    with trust.granted(trust_code):
        outcomes, _ = run_recipes(
            recipes.find(_listed(names)), folder, Lines(folder, quiet), seeds=_parsed("seeds", seeds, int | None),
            first_seed=seed, device=device, env_python=None if env_python is None else os.fspath(env_python),
            **_pool_options(jobs, stop_at, address),
        )  # fmt: skip
    if not quiet:
        print(report.text_table(report.HEADER, list(map(report.cells, outcomes))))
    return [_reproduction(outcome, folder) for outcome in outcomes]


def _reproduction(outcome: Outcome, out: Path) -> Reproduction:
    name, failed = outcome.recipe.name, sum(seed.failed for seed in outcome.seeds)
    return Reproduction(name, out / name, outcome.recipe.published.mean, outcome.scores, failed, outcome.verdict)


def _pool_options(jobs: int | None, stop_at: int | None, address: str | None) -> dict[str, Any]:
    return {
        "jobs": _parsed("jobs", jobs, int | None),
        "stop_at": _parsed("stop_at", stop_at, int | None),
        "address": address,
    }


def _listed(given: PathLike | Sequence[PathLike]) -> list[str]:
    return [os.fspath(one) for one in ([given] if isinstance(given, str | os.PathLike) else given)]


def _parsed(name: str, value: Any, kind: Any) -> Any:
    try:
        return Field(None, at_least=1, type=kind).parse(value)
    except ValueError as error:
        raise InputError(f"{name} is {value!r}, but {error}") from None
