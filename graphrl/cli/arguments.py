"""Parsing the command line."""

import argparse
import sys
from pathlib import Path
from typing import NoReturn

from graphrl.cli.flags import COMMANDS, SettingFlag
from graphrl.config import foreign_names
from graphrl.config.layers import Layer
from graphrl.core.errors import InputError, suggestion


def program() -> str:
    """Return the command with which the user started graphrl, for use in hints."""
    script = Path(sys.argv[0])
    if script.name == "run.py":
        return f"python {script}"
    return "graphrl" if script.stem == "graphrl" else "python -m graphrl"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Raise an `InputError` in place of printing the usage, with a hint if a flag is unknown."""
        hint = ""
        if message.startswith("unrecognized arguments: --"):
            unknown = message.split()[2]
            hint = suggestion(unknown, self._option_string_actions)
            if "--set" in self._option_string_actions:
                hint = foreign_names.name_hint(unknown[2:].partition("=")[0].replace("-", "_")) or hint
                hint += " Pass a setting that has no flag of its own as --set KEY=VALUE."
        raise InputError(f"{message}.{hint} See {self.prog} --help.")


def parse(argv: list[str]) -> argparse.Namespace:
    has_command = bool(argv) and not argv[0].startswith("-")
    command = argv[0] if has_command else "train"
    if command not in COMMANDS:
        hint = suggestion(command, COMMANDS)
        raise InputError(f"There is no command {command!r}.{hint} To train, type {program()} --algo sac.")
    summaries = (f"  {name:10} {entry.summary}" for name, entry in COMMANDS.items())
    summary = COMMANDS[command].summary if has_command else "train a reinforcement-learning agent"
    parser = _Parser(
        f"{program()} {command}" if has_command else program(),
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=None if has_command else "\n".join(["commands:", *summaries]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # An abbreviation that works today would break with the next flag.
    )
    parser.set_defaults(command=command, address=None, trust_code=False, setting_keys=[])
    for argument in COMMANDS[command].arguments:
        action = parser.add_argument(*argument.names, **argument.options)
        if isinstance(argument, SettingFlag):
            parser.get_default("setting_keys").append(action.dest)
    return parser.parse_args(argv[1:] if has_command else argv or ["--help"])


def setting_layers(args: argparse.Namespace) -> list[Layer]:
    """Return the settings that were passed as flags of their own, and then those from --set."""
    flags = {key: getattr(args, key) for key in args.setting_keys if getattr(args, key) is not None}
    return [Layer("the command line", flags), Layer.from_assignments(args.set)]
