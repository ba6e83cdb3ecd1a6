"""The command line: argument parsing and printing."""

import importlib
import logging
import sys
from collections.abc import Sequence

from graphrl.cli.arguments import EXPERIMENTS, parse
from graphrl.core import backend
from graphrl.core.errors import InputError, RunError


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 when done, 2 for wrong input, 1 for a failed run, and 130 after Ctrl-C."""
    log, handler = logging.getLogger("graphrl"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    log.handlers, log.propagate = [handler], False
    if argv is None:
        backend.own_the_process()
    try:
        args = parse(sys.argv[1:] if argv is None else list(argv))
        # Late, so that --help waits for nothing, and a run not for matplotlib.
        commands = importlib.import_module(
            f"graphrl.cli.{'experiments' if args.command in EXPERIMENTS else 'commands'}"
        )
        from graphrl.user_code import trust

        with trust.granted(getattr(args, "trust_code", False)):
            status: int = getattr(commands, f"run_{args.command}")(args)
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        sys.stdout = None
        return 141
    return status
