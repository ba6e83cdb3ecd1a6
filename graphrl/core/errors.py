"""The failures that graphrl explains in a sentence instead of a traceback."""

import difflib
import importlib
from collections.abc import Container, Iterable
from types import ModuleType


class InputError(ValueError):
    """A setting, file or environment that the user supplied cannot be used. The command line exits with 2."""


class ConstructionError(InputError):
    """An environment's own code failed to make it."""


class RunError(RuntimeError):
    """A run that had started cannot go on. The command line exits with 1."""


class EnvDiedError(RunError):
    """The process that held an environment has ended."""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or nothing if none is near."""
    spellings = {word.lower(): word for word in valid}
    typed = name[:200].lower()
    nearest = difflib.get_close_matches(typed, spellings, n=1, cutoff=0.75)
    nearest = nearest or [word for word in spellings if sorted(word) == sorted(typed)]  # Swapped letters.
    nearest = nearest or sorted((word for word in spellings if len(typed) > 3 and word.startswith(typed)), key=len)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def last_line(error: BaseException) -> str:
    """What an error comes down to, as a clause. One from another process begins with its traceback."""
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].rstrip(".")


def install_hint(extra: str) -> str:
    return f'Install it from graphrl\'s folder with: pip install ".[{extra}]"'


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"{purpose} needs the {extra} extra. {install_hint(extra)}") from None


def byte_size(count: float) -> str:
    """A size as messages print it."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:,.1f} MB"


def refuse_names(what: str, names: Iterable[str], taken: Container[str]) -> None:
    """Of two columns with one name, one would silently stand in for the other."""
    for name in names:
        if name in taken:
            raise InputError(f"{what} {name!r}, but the batch uses that name for something else. Rename it.")
