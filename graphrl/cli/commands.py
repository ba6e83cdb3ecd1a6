"""What each command does and prints. Each imports what it needs, and returns the exit status."""

from __future__ import annotations

import inspect
import shlex
import sys
from argparse import Namespace

from tqdm import tqdm

from graphrl.algorithms import registry
from graphrl.cli.arguments import program, setting_layers
from graphrl.cli.next_steps import NextSteps
from graphrl.config.fields import fields_of, plain
from graphrl.config.layers import Layer
from graphrl.config.presets import presets
from graphrl.config.yaml_files import dump
from graphrl.core.errors import InputError
from graphrl.keypoints.methods import METHODS
from graphrl.training.callback import Callback
from graphrl.training.progress import Progress
from graphrl.training.resolve import resolve
from graphrl.user_code import references


def _watchers(args: Namespace) -> list[Callback]:
    return [*map(_callback, args.callback), *([] if args.quiet else [Progress(), NextSteps()])]


def _callback(name: str) -> Callback:
    if not (
        isinstance(found := references.load(name) if ":" in name or name.endswith(".py") else None, type)
        and issubclass(found, Callback)
    ):
        raise InputError(
            f"--callback {name} is no callback. Name a subclass of graphrl.extend.Callback as FILE.py:Class."
        )
    try:
        inspect.signature(found).bind()
    except TypeError as error:
        raise InputError(
            f"--callback makes {name} without arguments, and it is {error}. Give that a default."
        ) from None
    return found()


def run_train(args: Namespace) -> int:
    settings = resolve(setting_layers(args), args.config)
    from graphrl.training import launch

    launch.start(
        settings,
        out=args.out,
        stop_at=args.stop_at,
        address=args.address,
        callbacks=_watchers(args),
        or_resume=args.resume,
    )
    return 0


def run_resume(args: Namespace) -> int:
    from graphrl.training import launch

    flags, assigned = setting_layers(args)
    changes = Layer(flags.origin, flags.values | assigned.values)
    launch.resume(args.path, changes, stop_at=args.stop_at, address=args.address, callbacks=_watchers(args))
    return 0


def run_verify(args: Namespace) -> int:
    from graphrl.training.verify import verify

    with tqdm(desc="verifying", unit="step", leave=False, disable=args.quiet or not sys.stderr.isatty()) as bar:

        def advance(step: int, last_step: int) -> None:
            bar.total = last_step
            bar.update(step - bar.n)

        result = verify(
            args.path,
            stop_at=args.stop_at,
            address=args.address,
            device=args.device,
            dataset=args.dataset,
            on_match=advance,
        )
    if result.identical:
        print(f"identical: {result.compared} weight hashes match, up to step {result.step:,}")
        return 0
    print(f"different: the weights first differ at step {result.step:,}" if result.compared else "not repeatable:")
    unexplained = "two repeats agree and the manifests do too, so look for a change in code or data outside the run"
    for cause in result.causes or [unexplained]:
        print(f"  {cause}")
    return 1


def run_evaluate(args: Namespace) -> int:
    from graphrl.inference.evaluate import evaluate

    options = {name: getattr(args, name) for name in ("episodes", "best", "seed", "video", "env", "stochastic")}
    result = evaluate(args.path, **options)
    print(
        f"Return {result.mean:.2f} +/- {result.std:.2f} over {len(result.returns)} episodes "
        f"(from {min(result.returns):.2f} to {max(result.returns):.2f}), with the weights of step {result.step:,}"
    )
    if result.success_rate is not None:
        print(f"Success rate {result.success_rate:.1%}")
    if args.video:
        print(f"The first episode is in {args.video}")
    return 0


def run_collect(args: Namespace) -> int:
    from graphrl.inference.collect import collect

    options = {name: getattr(args, name) for name in ("episodes", "epsilon", "best", "seed", "env")}
    result = collect(args.path, args.to, **options)
    print(
        f"{sum(result.lengths):,} steps are in {args.to}: {len(result.returns)} episodes "
        f"with a return of {result.mean:.2f} +/- {result.std:.2f}"
    )
    return 0


def run_export(args: Namespace) -> int:
    from graphrl.inference.export import format_for, write_export
    from graphrl.runtime.export_formats import FORMATS

    args.format = format_for(args.to, args.format)
    description = write_export(args.path, args.to, best=args.best, format=args.format)
    inputs = ", ".join(f"{name}=..." for name in description["inputs"])
    print(
        f"The policy of step {description['step']:,} is in {args.to}, and gives the live policy's actions. To use it:"
    )
    print("  " + FORMATS[args.format].usage.format(path=args.to, inputs=inputs))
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
    print(f"  Score it:    {program()} evaluate {path}")
    if algo != registry.POLICY_ONLY:
        print(f"  Train it on: {program()} --init-from {path} -n 100000")
    return 0


def run_translate(args: Namespace) -> int:
    from graphrl.importers import translating

    options = {name: getattr(args, name) for name in ("library", "algo", "env", "accept_loss")}
    text = translating.translate(args.path, args.to, **options).read_text(encoding="utf-8")
    print(*(line[2:] for line in text.splitlines() if line.startswith("#")), sep="\n")
    print(f"  Train with it: {program()} --config {shlex.quote(args.to)}")
    return 0


def run_keypoints(args: Namespace) -> int:
    args.algo, args.address = args.method, None
    return run_train(args)


def run_check(args: Namespace) -> int:
    from graphrl.training.check_device import check_all

    device, args.device, levels = args.device, None, set()
    for finding in check_all(setting_layers(args), device):
        print(finding, flush=True)
        levels.add(finding.level)
    return int("problem" in levels)


def run_list(args: Namespace) -> int:
    if args.algo:
        for key, field in fields_of(registry.find(args.algo).settings_class).items():
            value = args.algo if key == "algo" else plain(field.default)
            print(f"{dump({key: value}).strip():36} # {field.doc}")
        return 0
    for name, cls in (registry.BUILT_IN | METHODS).items():
        use = (
            f"Actions: {', '.join(kinds)}."
            if (kinds := getattr(cls, "action_kinds", ()))
            else "For the keypoints command."
        )
        print(f"{name}: {(cls.__doc__ or '').splitlines()[0]} {use}")
        for preset in presets(name):
            use = f"used for {', '.join(preset.envs)}" if preset.envs else "used with --config"
            use = "used with --workers" if preset.name == f"{name}/workers" else use
            print(f"  {preset.name:32} {use}")
    print("\nAdd an algorithm's name to this command to see its settings.")
    return 0
