"""Whether the code that a stored run or a foreign file names may run.

It may if this user has trained with it, or still has the same file where the run found it. As with Jupyter's notebook
signatures, what counts is kept with the user and not with the run.
"""

from __future__ import annotations

import ast
import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from graphrl.core.errors import InputError
from graphrl.user_code import import_isolation, references, snapshots

Code = Iterable[tuple[str, str]]  # Settings that name code, as (key, name).


# Names that lead to no code but that of graphrl and gymnasium. RecordVideo writes wherever its arguments say.
_HARMLESS = {
    "env": r"(gym|gymnasium|ale_py):[\w/.-]+-v\d+",
    "wrappers": r"(gymnasium|graphrl)\.wrappers:(?!RecordVideo)[A-Z]\w+",
}
_granted = ContextVar("granted", default=False)


@contextlib.contextmanager
def granted(trust_code: bool) -> Iterator[None]:
    """With `trust_code`, nothing is refused inside."""
    token = _granted.set(trust_code or _granted.get())
    try:
        yield
    finally:
        _granted.reset(token)


def check(code: Code, origin: object) -> None:
    """Raise an InputError if any of the code is not trusted."""
    for key, name in () if _granted.get() else _needing_trust(code):
        if not (_signature(key, name).exists() or _is_users_file(key, name)):
            raise InputError(
                f"{origin} names code to run, {key}: {name[:200]}, which you are not known to have trained with. "
                "Read it, and if you trust it, add --trust-code, or trust_code=True in Python."
            )


def remember(code: Code) -> None:
    """This user trains with these settings. If that cannot be noted, the run will ask."""
    for key, name in _needing_trust(code):
        with contextlib.suppress(OSError):
            (path := _signature(key, name)).parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch()


def _needing_trust(code: Code) -> Code:
    return [(key, name) for key, name in code if not re.fullmatch(_HARMLESS.get(key.removeprefix("eval_"), ""), name)]


def _signature(key: str, name: str) -> Path:
    """The file whose existence says that this very code is trusted."""
    parts: list[Any] = [key == "env_python", name]
    if key != "env_python" and (named := references.split_file(name)) and (file := named[0].resolve()).is_file():
        origin = snapshots.origin_of(file)
        paths = snapshots.copies_in(file.parent) if origin else sorted(snapshots.modules_of(file, imported=False))
        contents = {str(path.relative_to(file.parent)): hashlib.sha256(path.read_bytes()).digest() for path in paths}
        parts = [str(origin or file.parent), bool(origin), file.name, named[1], contents]
    folder = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "graphrl", "trusted").expanduser()
    return folder / hashlib.sha256(ascii(parts).encode()).hexdigest()


def _is_users_file(key: str, name: str) -> bool:
    """Whether it is a run's copy of a file that this user still has, and that itself defines what is named."""
    if key == "env_python" or not (named := references.split_file(name)):
        return False
    file = named[0].resolve()
    if not file.is_file() or (origin := snapshots.origin_of(file)) is None or any(snapshots.changes(file)):
        return False
    original, runs = origin / file.name, [one for one in file.parents if (one / "manifest.json").exists()]
    # A path that is relative or goes through a link, such as /proc/self/cwd, could lead into the sender's own files.
    if origin != origin.resolve() or origin.is_relative_to(runs[0] if runs else file.parent):
        return False
    if import_isolation.is_installed(original) or (hasattr(os, "getuid") and original.stat().st_uid != os.getuid()):
        return False
    return not named[1].isidentifier() or any(_defines(node, named[1]) for node in snapshots.nodes(original))


def _defines(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Name):
        return node.id == name and isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name
