"""The command line: argument parsing and printing."""

import errno
import logging
import sys
from collections.abc import Sequence

from graphrl.cli.arguments import parse
from graphrl.core import backend
from graphrl.core.errors import InputError, RunError, quoted


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 0 for success, 2 for bad input, 1 for a failure, 130 for Ctrl-C."""
    log, handler = logging.getLogger("graphrl"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    log.handlers, log.propagate = [handler], False
    if argv is None:
        backend.hide_gpus_from_eager()
    try:
        args = parse(sys.argv[1:] if argv is None else list(argv))
        from graphrl.cli import commands  # Imported late, so that --help is quick.
        from graphrl.distributed import ray_job
        from graphrl.training import job_folders
        from graphrl.user_code import trust

        for name in ("to", "video"):
            if (given := getattr(args, name, None)) and ray_job.working_dir():
                if isinstance(given, list):  # The flag may be repeated.
                    setattr(args, name, [str(job_folders.redirected(path)) for path in given])
                else:
                    setattr(args, name, str(job_folders.redirected(given)))
        with trust.granted(args.trust_code):
            return getattr(commands, f"run_{args.command}")(args)
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
        sys.stdout = None
        return 141
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        print(f"error: The path {quoted(str(error.filename))} is too long. Use a shorter one.", file=sys.stderr)
        return 2
