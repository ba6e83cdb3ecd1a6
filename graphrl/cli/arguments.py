"""The commands and their flags."""

import argparse
import sys
from pathlib import Path
from typing import NoReturn

from graphrl.config.fields import Field
from graphrl.config.layers import Layer
from graphrl.errors import InputError, suggestion
from graphrl.keypoints import METHODS

COMMANDS = {
    "train": "train an agent; the word may be left out",
    "resume": "continue a run from its newest checkpoint",
    "verify": "repeat a run and compare its weights bit for bit",
    "evaluate": "score a run on fresh episodes, and film one",
    "export": "write a run's policy as a SavedModel",
    "collect": "write a dataset of a run's episodes, for offline learning",
    "reproduce": "rerun published experiments and judge the results; without a name, list them",
    "sweep": "train a grid of settings on several seeds, and rank them",
    "plot": "draw learning curves, grouped by what differs between the runs",
    "keypoints": "learn to find objects in frames, for an agent to build on",
    "check": "try an environment out, and say what fits it and what is wrong with it",
    "list": "show the algorithms and presets, or one algorithm's settings",
}
STUDIES = ("reproduce", "sweep", "plot")  # The commands that deal with many runs.

_SETTING_FLAGS = ("algo", "env", "seed", "total_timesteps", "num_envs", "workers", "init_from", "dataset", "device")


def program() -> str:
    """How the user started graphrl, for hints on what to type next."""
    script = Path(sys.argv[0])
    if script.name == "run.py":
        return f"python {script}"
    return "graphrl" if script.stem == "graphrl" else "python -m graphrl"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        unknown = message.removeprefix("unrecognized arguments: ").split()[0] if "unrecognized" in message else ""
        hint = suggestion(unknown, self._option_string_actions) if unknown.startswith("--") else ""
        if unknown.startswith("--") and "--set" in self._option_string_actions:
            hint += " A setting without a flag of its own is given as --set KEY=VALUE."
        raise InputError(f"{message}.{hint} See {self.prog} --help.")


def _count(text: str) -> int:
    try:
        count: int = Field(None, at_least=1, type=int).parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} {str(error).rstrip('.')}") from None
    return count


def parse(argv: list[str]) -> argparse.Namespace:
    named = bool(argv) and not argv[0].startswith("-")
    command = argv[0] if named else "train"
    if command not in COMMANDS:
        hint = suggestion(command, COMMANDS)
        raise InputError(f"There is no command {command!r}.{hint} To train, type {program()} --algo sac.")
    parser = _Parser(
        f"{program()} {command}" if named else program(),
        description=COMMANDS[command].capitalize() + "." if named else "Train a reinforcement-learning agent.",
        epilog=None if named else "commands:\n" + "\n".join(f"  {name:10} {text}" for name, text in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # An abbreviation that works today would break with the next flag.
    )
    parser.set_defaults(command=command)
    _add_flags(parser, command)
    return parser.parse_args(argv[named:] if argv else ["--help"])


def setting_layers(args: argparse.Namespace) -> list[Layer]:
    """The settings that have flags of their own, and then those of --set."""
    flags = {key: value for key in _SETTING_FLAGS if (value := getattr(args, key, None)) is not None}
    return [Layer("the command line", flags), Layer.from_assignments(args.set)]


def _add_flags(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    if command == "list":
        add("algo", nargs="?", metavar="ALGO", help="show this algorithm's settings")
    elif command in ("keypoints", "check"):
        add("--env", required=command == "check", help="a gymnasium id, module:ID or FILE.py:Class")
    elif command == "plot":
        _add_plot_flags(parser)
    elif command == "reproduce":
        add("names", nargs="*", metavar="NAME", help="a recipe, a group, a pattern such as '*/cartpole', or a file")
        add("--seeds", type=_count, metavar="N", help="how many to run (default: the recipe's number)")
        add("--seed", type=int, default=0, metavar="N", help="the first of them (default 0)")
        add("--out", default="runs/reproduce", metavar="DIR", help="for runs and reports (default: runs/reproduce)")
    elif command in ("train", "sweep"):
        add("--algo", help="an algorithm that the list command shows, or FILE.py:Class")
        add("--env", help="a gymnasium id, module:ID or FILE.py:Class")
        add("--config", metavar="FILE|NAME", help="a YAML file of settings, or a preset's name")
        add("--seed", metavar="N", help="the source of all randomness (default 0)")
        add("--num-envs", metavar="N", help="environments that step together, on each worker")
        add("--workers", metavar="N", help="Ray actors with environments of their own (default 0: no Ray)")
        add("--init-from", metavar="DIR", help="start from the weights of this run or checkpoint")
        add("--out", metavar="DIR", help="the folder to write (default: one under runs/)")
    else:
        add("path", metavar="DIR", help="the run's folder")

    if command == "keypoints":
        add("--method", required=True, choices=METHODS, help="how they are learned")
        add("--config", metavar="FILE", help="a YAML file of settings")
        add("--seed", metavar="N", help="the source of all randomness (default 0)")
        add("--out", metavar="DIR", help="the folder to write (default: one under runs/)")
    if command == "sweep":
        add("--grid", action="append", default=[], metavar="KEY=A,B", help="values to try; may be repeated")
        add("--seeds", type=_count, default=3, metavar="N", help="how many, counted up from --seed (default 3)")
    if command in ("sweep", "reproduce"):
        add("--jobs", type=_count, metavar="N", help="runs at once (default: one to a core)")
        add("--address", metavar="HOST:PORT", help="spread the runs over this Ray cluster")
    if command in ("train", "resume", "sweep", "keypoints"):
        unit = "updates" if command == "keypoints" else "environment steps"
        add("-n", "--total-timesteps", metavar="N", help=f"{unit} in the whole run")
    if command in ("train", "resume", "sweep", "keypoints", "check"):
        add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting; may be repeated")
    if command in ("train", "resume", "verify", "sweep", "reproduce", "keypoints"):
        add("--stop-at", type=_count, metavar="N", help="stop at this step, and leave the schedules as they are")
        add("--device", metavar="auto|cpu|gpu|gpu:N", help="where the learner runs")
        add("--quiet", action="store_true", help="show no progress")
    if command in ("train", "resume", "verify"):
        add("--address", metavar="HOST:PORT", help="put the workers on this Ray cluster instead of a private one")
    if command in ("train", "resume", "verify", "sweep", "keypoints"):
        add("--dataset", metavar="PATH", help="the logged steps that cql or keypoints learn from")
    if command in ("evaluate", "export", "collect"):
        add("--best", action="store_true", help="use the best checkpoint by evaluation, not the newest")
    if command in ("evaluate", "collect"):
        add("--episodes", type=_count, default=100, metavar="N", help="how many to play (default 100)")
        add("--seed", type=int, default=0, metavar="N", help="another number gives other episodes")
        add("--env", help="another environment with the same spaces")
    if command == "collect":
        add("--epsilon", type=float, default=0.0, help="the share of random actions (default 0)")
        add("--to", required=True, metavar="PATH", help="an .npz or .hdf5 file")
    if command == "evaluate":
        add("--video", metavar="FILE", help="film the first episode, as .mp4 or .gif")
    if command == "export":
        add("--to", required=True, metavar="DIR", help="the SavedModel's folder")


def _add_plot_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="DIR", help="runs, or folders with runs below them")
    add("--to", required=True, metavar="FILE", help="a .png, .svg or .pdf file")
    add("--y", action="append", default=[], metavar="COLUMN", help="eval_return, or one of progress.csv; repeatable")
    add("--x", choices=("step", "time"), default="step", help="what the curves run over (default: step)")
    add("--average", choices=("mean", "iqm"), default="mean", help="over runs; iqm is the interquartile mean")
    add("--smooth", type=_count, default=1, metavar="N", help="average each run over its last N points first")
    add("--by", action="append", default=[], metavar="KEY", help="group by this setting alone; repeatable")
