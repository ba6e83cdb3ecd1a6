"""The commands and their flags."""

import argparse
import sys
from pathlib import Path
from typing import NoReturn

from graphrl.config.fields import Field
from graphrl.errors import InputError, suggestion

COMMANDS = {
    "train": "train an agent; the word may be left out",
    "resume": "continue a run from its newest checkpoint",
    "verify": "repeat a run and compare its weights bit for bit",
    "evaluate": "score a run on fresh episodes, and film one",
    "export": "write a run's policy as a SavedModel",
    "collect": "write a dataset of a run's episodes, for offline learning",
    "list": "show the algorithms and presets, or one algorithm's settings",
}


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


def _add_flags(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    if command == "list":
        add("algo", nargs="?", metavar="ALGO", help="show this algorithm's settings")
    elif command == "train":
        add("--algo", help="an algorithm that the list command shows, or FILE.py:Class")
        add("--env", help="a gymnasium id, module:ID or FILE.py:Class")
        add("--config", metavar="FILE|NAME", help="a YAML file of settings, or a preset's name")
        add("--seed", metavar="N", help="the source of all randomness (default 0)")
        add("--num-envs", metavar="N", help="environments that step together, on each worker")
        add("--workers", metavar="N", help="Ray actors with environments of their own (default 0: no Ray)")
        add("--init-from", metavar="DIR", help="start from the weights of this run or checkpoint")
        add("--out", metavar="DIR", help="the run's folder (default: a new one under runs/)")
    else:
        add("path", metavar="DIR", help="the run's folder")

    if command in ("train", "resume"):
        add("-n", "--total-timesteps", metavar="N", help="environment steps in the whole run")
        add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting; may be repeated")
    if command in ("train", "resume", "verify"):
        add("--stop-at", type=_count, metavar="N", help="stop at this step, and leave the schedules as they are")
        add("--device", metavar="auto|cpu|gpu|gpu:N", help="where the learner runs")
        add("--address", metavar="HOST:PORT", help="put the workers on this Ray cluster instead of a private one")
        add("--dataset", metavar="PATH", help="the logged steps that cql learns from")
        add("--quiet", action="store_true", help="show no progress")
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
