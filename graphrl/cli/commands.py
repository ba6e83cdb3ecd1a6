"""`run_NAME` runs the command NAME and returns its exit status. Each imports what it needs, to start quickly."""

import shlex
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from graphrl.algorithms import registry
from graphrl.cli.arguments import program, setting_layers
from graphrl.cli.next_steps import NextSteps
from graphrl.config.fields import fields_of, plain
from graphrl.config.layers import Layer
from graphrl.config.presets import presets
from graphrl.config.yaml_files import dump
from graphrl.keypoints.methods import METHODS
from graphrl.training.callback import Callback, load_callback
from graphrl.training.progress import ProgressDisplay
from graphrl.training.resolve import resolve

if TYPE_CHECKING:
    from graphrl.experiments.selection import Selection


def _pick(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}


def _callbacks(args: Namespace) -> list[Callback]:
    return [*map(load_callback, args.callback), *([] if args.quiet else [ProgressDisplay(), NextSteps()])]


def run_train(args: Namespace) -> int:
    settings = resolve(setting_layers(args), args.config)
    from graphrl.training import launch

    options = launch.RunOptions(args.stop_at, args.address, _callbacks(args))
    launch.start(settings, args.out, options, or_resume=args.resume)
    return 0


run_keypoints = run_train  # Its --method sets `algo`.


def run_resume(args: Namespace) -> int:
    from graphrl.training import launch

    flags, assigned = setting_layers(args)
    changes = Layer(flags.origin, flags.values | assigned.values)
    launch.resume(args.path, changes, launch.RunOptions(args.stop_at, args.address, _callbacks(args)))
    return 0


def run_verify(args: Namespace) -> int:
    from graphrl.training.verify import verify

    with tqdm(desc="verifying", unit="step", leave=False, disable=args.quiet or not sys.stderr.isatty()) as bar:

        def advance(step: int, last_step: int) -> None:
            bar.total = last_step
            bar.update(step - bar.n)

        result = verify(args.path, on_match=advance, **_pick(args, "stop_at", "address", "device", "dataset"))
    if result.identical:
        print(f"identical: {result.compared} weight hashes match, up to step {result.step:,}")
        return 0
    print(f"different: the weights first differ at step {result.step:,}" if result.compared else "not repeatable:")
    unexplained = "two repeats agree and the manifest matches, so look for changed code or data outside the run"
    for cause in result.causes or [unexplained]:
        print(f"  {cause}")
    return 1


def run_evaluate(args: Namespace) -> int:
    from graphrl.inference.evaluate import evaluate

    result = evaluate(args.path, **_pick(args, "episodes", "best", "seed", "video", "env", "stochastic"))
    print(
        f"Return {result.mean:.2f} +/- {result.std:.2f} over {len(result.returns)} episodes "
        f"(from {min(result.returns):.2f} to {max(result.returns):.2f}), with the weights of step {result.step:,}"
    )
    if result.success_rate is not None:
        print(f"Success rate {result.success_rate:.1%}")
    for key, sums in result.info_sums.items():
        print(f"Mean sum_{key} {sum(sums) / len(sums):.2f}")
    if args.video:
        print(f"The first episode is in {args.video}")
    return 0


def run_collect(args: Namespace) -> int:
    from graphrl.inference.collect import collect

    result = collect(args.path, args.to, **_pick(args, "episodes", "epsilon", "best", "seed", "env"))
    print(
        f"{sum(result.lengths):,} steps are in {args.to}: {len(result.returns)} episodes "
        f"with a return of {result.mean:.2f} +/- {result.std:.2f}"
    )
    return 0


def run_export(args: Namespace) -> int:
    from graphrl.inference.export import write_export

    step, usage = write_export(args.path, args.to, best=args.best, format=args.format)
    print(f"The policy of step {step:,} is in {args.to}, and matches the run's actions. To use it:\n  {usage}")
    return 0


def run_import(args: Namespace) -> int:
    from graphrl.importers import importing
    from graphrl.store.folder import RunFolder

    run = importing.run_import(args.path, args.env, args.out, [Layer.from_assignments(args.set)])
    folder, path = RunFolder(run), shlex.quote(str(run.path))
    record, algo = folder.manifest()["imported"], folder.read_config().values["algo"]
    form = "a policy alone" if algo == registry.POLICY_ONLY else algo
    print(f"The {record['algorithm']} agent of {record['library']} is in {run.path}, as {form}.")
    print(f"Read: {', '.join(record['sha256'])}.")
    if record["left_behind"]:
        print(f"Left behind: {'; '.join(record['left_behind'])}.")
    if last := record.get("last_episodes"):
        print(f"Its last {last['count']} training episodes, with exploration, returned {last['mean_return']:,.2f}.")
    print(f"  Score it:    {program()} evaluate {path}")
    if algo != registry.POLICY_ONLY:
        print(f"  Fine-tune:   {program()} --init-from {path} -n 100000")
    return 0


def run_translate(args: Namespace) -> int:
    from graphrl.importers import translating

    options = _pick(args, "library", "algo", "env", "accept_loss")
    text = translating.translate(args.path, args.to, **options).read_text(encoding="utf-8")
    print(*(line[2:] for line in text.splitlines() if line.startswith("#")), sep="\n")
    print(f"  Train with it: {program()} --config {shlex.quote(args.to)}")
    return 0


def run_reproduce(args: Namespace) -> int:
    from graphrl.experiments import recipes, report
    from graphrl.experiments.recipe_list import recipe_list
    from graphrl.experiments.reproduce import reproduce
    from graphrl.experiments.scheduler import JobOptions

    if not args.names:
        print(recipe_list(recipes.shipped(), Path(args.out).expanduser()))
        print(f"\nRun one, a group or a file of your own: {program()} reproduce zoo-ppo/cartpole")
        return 0
    out, options = Path(args.out).expanduser(), JobOptions(args.jobs, args.stop_at, args.address, args.quiet)
    chosen = _pick(args, "seeds", "device", "env_python")
    results, failures = reproduce(recipes.find(args.names), out, options, first_seed=args.seed, **chosen)
    print(f"\n{report.text_table(report.HEADER, list(map(report.cells, results)))}\n")
    for result in results:
        if result.seeds:
            print(f"Report: {out / result.recipe.name / 'report.md'}")
        if result.verdict == "unclear":
            print(f"  The confidence interval is too wide for a verdict. Add seeds: --seeds {2 * len(result.seeds)}")
    return int(failures > 0 or any(result.verdict == "worse" for result in results))


def run_sweep(args: Namespace) -> int:
    from graphrl.experiments import sweep
    from graphrl.experiments.scheduler import JobOptions

    grid, options = sweep.parse_grid(args.grid), JobOptions(args.jobs, args.stop_at, args.address, args.quiet)
    ranking = sweep.run_sweep(setting_layers(args), args.config, grid, args.seeds, args.out, options)
    out = ranking.path
    print(f"\n{ranking}\n\nThe table is in {out / 'ranking.csv'}")
    print(f"  See curves:  {program()} {shlex.join(['plot', str(out), '--to', str(out / 'curves.png')])}")
    if len({rank.env for rank in ranking.ranks}) > 1:
        print(f"  Compare across environments: {program()} {shlex.join(['compare', str(out)])}")
    return int(any(rank.failed for rank in ranking.ranks))


def _selection(args: Namespace) -> "Selection":
    from graphrl.experiments.selection import Selection

    return Selection(args.paths, args.by, dict(args.label), dict(args.env), args.only)


def run_plot(args: Namespace) -> int:
    from graphrl.experiments.plot import plot

    options = _pick(args, "x", "average", "smooth", "each_seed")
    _, lines = plot(_selection(args), Path(args.to).expanduser(), ys=args.y, **options)
    for env, labelled in lines.items():
        for label, runs in labelled.items():
            print(f"{len(runs):3} x {label} on {env}")
    print(f"The curves are in {args.to}")
    return 0


def run_compare(args: Namespace) -> int:
    from graphrl.experiments import comparison, comparison_files

    bounds = comparison.read_bounds(Path(args.normalize).expanduser()) if args.normalize else None
    paths = comparison_files.checked_paths(args.to)
    results = comparison.compare(_selection(args), normalize=bounds, **_pick(args, "y", "at", "smooth"))
    for path in paths:
        comparison_files.write(results, path)
    print(comparison_files.as_text(results))
    if paths:
        print(f"\nThe comparison is in {', '.join(args.to)}")
    return 0


def run_check(args: Namespace) -> int:
    from graphrl.training.check import check_all

    levels = set()
    for finding in check_all(setting_layers(args), args.device):
        print(finding, flush=True)
        levels.add(finding.level)
    return int("problem" in levels)


def _list_settings(algo: str) -> None:
    """Print the algorithm's settings as a config file, with its key settings first."""
    cls = registry.find(algo)
    fields = fields_of(cls.settings_class)
    first = [key for key in ("algo", *cls.key_settings) if key in fields]  # A user's subclass may lack some.
    for title, keys in (("Key settings", first), ("Other settings", [key for key in fields if key not in first])):
        print(f"# {title}")
        for key in keys:
            value = algo if key == "algo" else plain(fields[key].default)
            print(f"{dump({key: value}).strip():36} # {fields[key].doc}")


def run_list(args: Namespace) -> int:
    if args.algo:
        _list_settings(args.algo)
        return 0
    for name, cls in (registry.BUILT_IN | METHODS).items():
        kinds = ", ".join(getattr(cls, "action_kinds", ()))
        use = f"Actions: {kinds}." if kinds else "For the keypoints command."
        print(f"{name}: {(cls.__doc__ or '').splitlines()[0]} {use}")
        for preset in presets(name):
            use = f"used for {', '.join(preset.envs)}" if preset.envs else "used with --config"
            use = "used with --workers" if preset.name == f"{name}/workers" else use
            print(f"  {preset.name:32} {use}")
    print("\nAdd an algorithm's name to this command to see its settings.")
    return 0
