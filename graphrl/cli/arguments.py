"""Reading the command line."""

import argparse
import sys
from pathlib import Path
from typing import NoReturn

from graphrl.cli.flags import COMMANDS
from graphrl.config import foreign_names
from graphrl.config.layers import Layer
from graphrl.core.errors import InputError, suggestion

EXPERIMENTS = ("reproduce", "sweep", "plot")  # The commands that deal with many runs.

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
            name = unknown[2:].partition("=")[0].replace("-", "_")
            hint = foreign_names.answer(name) or hint
            hint += " A setting without a flag of its own is given as --set KEY=VALUE."
        raise InputError(f"{message}.{hint} See {self.prog} --help.")


def parse(argv: list[str]) -> argparse.Namespace:
    named = bool(argv) and not argv[0].startswith("-")
    command = argv[0] if named else "train"
    if command not in COMMANDS:
        hint = suggestion(command, COMMANDS)
        raise InputError(f"There is no command {command!r}.{hint} To train, type {program()} --algo sac.")
    listed = (f"  {name:10} {one.purpose}" for name, one in COMMANDS.items())
    parser = _Parser(
        f"{program()} {command}" if named else program(),
        description=COMMANDS[command].purpose.capitalize() + "." if named else "Train a reinforcement-learning agent.",
        epilog=None if named else "\n".join(["commands:", *listed]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # An abbreviation that works today would break with the next flag.
    )
    parser.set_defaults(command=command)
    for flag in COMMANDS[command].flags:
        parser.add_argument(*flag.names, **flag.options)
    return parser.parse_args(argv[named:] if argv else ["--help"])


def setting_layers(args: argparse.Namespace) -> list[Layer]:
    """The settings that have flags of their own, and then those of --set."""
    flags = {key: value for key in _SETTING_FLAGS if (value := getattr(args, key, None)) is not None}
    return [Layer("the command line", flags), Layer.from_assignments(args.set)]
