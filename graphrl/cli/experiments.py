"""The commands for many runs: `reproduce`, `sweep` and `plot`."""

import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

from graphrl.cli.arguments import program, setting_layers
from graphrl.experiments import recipes, report
from graphrl.experiments.plot import plot
from graphrl.experiments.progress import JobProgress
from graphrl.experiments.reproduce import reproduce
from graphrl.experiments.sweep import Sweep, parse_grid


def _scheduler_options(args: Namespace) -> dict[str, Any]:
    return {"jobs": args.jobs, "address": args.address, "stop_at": args.stop_at}


def run_reproduce(args: Namespace) -> int:
    if not args.names:
        return _list_recipes()
    options = {"seeds": args.seeds, "first_seed": args.seed, "device": args.device, "env_python": args.env_python}
    options |= _scheduler_options(args)
    out = Path(args.out).expanduser()
    outcomes, failed = reproduce(recipes.find(args.names), out, JobProgress(out, args.quiet), **options)
    table = report.text_table(report.HEADER, [report.cells(outcome) for outcome in outcomes])
    print(f"\n{table}\n")
    for outcome in outcomes:
        if outcome.seeds:
            print(f"Report: {out / outcome.recipe.name / 'report.md'}")
        if outcome.verdict == "unclear":
            print(f"  The confidence interval is too wide for a verdict. Add seeds: --seeds {2 * len(outcome.seeds)}")
    return int(failed > 0 or any(outcome.verdict == "worse" for outcome in outcomes))


def _list_recipes() -> int:
    rows = []
    for recipe in recipes.shipped():
        env, duration = str(recipe.layer.values["env"]), _format_minutes(recipe.metadata.minutes or 0)
        rows.append([recipe.name, env, report.format_published(recipe.published), str(recipe.metadata.seeds), duration])
    print(report.text_table(("recipe", "environment", "published", "seeds", "a seed on one core"), rows))
    print(f"\nRun one, a group or a file of your own: {program()} reproduce zoo-ppo/cartpole")
    return 0


def _format_minutes(minutes: float) -> str:
    return f"{minutes:.0f} min" if minutes < 100 else f"{minutes / 60:.0f} h"


def run_sweep(args: Namespace) -> int:
    sweep = Sweep(setting_layers(args), args.config, parse_grid(args.grid), args.seeds, args.out)
    ranking = sweep.run(JobProgress(sweep.out, args.quiet), **_scheduler_options(args))
    print(f"\n{ranking}")
    print(f"\nThe table is in {sweep.out / 'ranking.csv'}")
    print(f"  See curves:  {program()} {shlex.join(['plot', str(sweep.out), '--to', str(sweep.out / 'curves.png')])}")
    return int(any(rank.failed for rank in ranking.ranks))


def run_plot(args: Namespace) -> int:
    options = {"ys": args.y, "over_time": args.x == "time", "average": args.average, "smooth": args.smooth}
    _, groups = plot(args.paths, Path(args.to).expanduser(), by=args.by, **options)
    for env, labelled in groups.items():
        for label, runs in labelled.items():
            print(f"{len(runs):3} x {label} on {env}")
    print(f"The curves are in {args.to}")
    return 0
