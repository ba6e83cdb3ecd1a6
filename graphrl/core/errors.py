"""The errors that graphrl reports as a message instead of a traceback, and helpers for writing such messages."""

import difflib
import importlib
import re
from collections.abc import Container, Iterable, Sequence
from types import ModuleType


class InputError(ValueError):
    """A setting, file or environment that the user supplied cannot be used. The command line exits with 2."""

    def __str__(self) -> str:
        """Return the message, without the middle of any absurdly long name or path that it quotes."""
        return re.sub(r"(\S{100})\S{300,}(\S{100})", r"\1...\2", super().__str__())


class ConstructionError(InputError):
    """An environment's constructor raised an error."""


class RunError(RuntimeError):
    """A run that had started cannot continue. The command line exits with 1."""


class EnvDiedError(RunError):
    """The process that ran an environment has died."""


def shorten(text: str, limit: int = 80) -> str:
    """Cut a user's value to a length that a message can quote."""
    return text if len(text) <= limit else text[: limit - 3] + "..."


def quoted(value: object) -> str:
    return shorten(repr(value))


def printable(text: str) -> str:
    """Return text with escapes for its line breaks and control characters, which would break a table or a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def first_few(names: Sequence[str], limit: int = 5, separator: str = ", ") -> str:
    """List at most `limit` names, and count the others."""
    return separator.join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def suggestion(name: str, valid: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the valid name closest to `name`, or "" if none is close."""
    by_lowercase = {word.lower(): word for word in valid}
    typed = name[:200].lower()
    similar = difflib.get_close_matches(typed, by_lowercase, n=1, cutoff=0.75)
    anagrams = [word for word in by_lowercase if sorted(word) == sorted(typed)]
    completions = [word for word in by_lowercase if len(typed) > 3 and word.startswith(typed)]
    closest = similar or anagrams or sorted(completions, key=len)
    return f" Did you mean {by_lowercase[closest[0]]!r}?" if closest else ""


def last_line(error: BaseException) -> str:
    """Return the last line of the error's message. An error from another process begins with its traceback."""
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].rstrip(".")


def install_hint(extra: str) -> str:
    return f'Install it from graphrl\'s folder with: pip install ".[{extra}]"'


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or raise an InputError that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"{purpose} needs the {extra} extra. {install_hint(extra)}") from None


def format_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:,.1f} MB"


def check_column_names(what: str, names: Iterable[str], taken: Container[str]) -> None:
    """Raise if a new batch column has a name that is `taken`, because one column would silently replace the other."""
    for name in names:
        if name in taken:
            raise InputError(f"{what} {name!r}, but the batch uses that name for something else. Rename it.")
