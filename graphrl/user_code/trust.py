"""Deciding whether the code that a stored run or a third-party file names may be executed.

It may if this user has trained with it, or still has the identical file at the path that the run copied it from. As
with Jupyter's notebook signatures, the record of trust is kept with the user and not with the run.
"""

import ast
import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from graphrl.core.errors import InputError, shorten
from graphrl.user_code import import_isolation, references, snapshots

Code = Iterable[tuple[str, str]]  # Settings that name code, as (key, name).


# Names that can only run code of graphrl or gymnasium. RecordVideo is excluded because it writes to any path.
_HARMLESS = {
    "env": r"(gym|gymnasium|ale_py):[\w/.-]+-v\d+",
    "wrappers": r"(gymnasium|graphrl)\.wrappers:(?!RecordVideo)[A-Z]\w+",
}
_granted = ContextVar("granted", default=False)


@contextlib.contextmanager
def granted(trust_code: bool) -> Iterator[None]:
    """Trust all code inside the block if `trust_code` is true."""
    token = _granted.set(trust_code or _granted.get())
    try:
        yield
    finally:
        _granted.reset(token)


def check(code: Code, origin: object) -> None:
    """Raise an InputError if any of the code is not trusted."""
    if _granted.get():
        return
    for key, name in _needing_trust(code):
        if not (_marker_path(key, name).exists() or _is_copy_of_own_file(key, name)):
            raise InputError(
                f"{origin} names code to run, {key}: {shorten(name, 200)}, which you are not known to have trained "
                "with. Read it, and if you trust it, add --trust-code, or trust_code=True in Python."
            )


def remember(code: Code) -> None:
    """Record that this user trains with this code. If the record cannot be written, opening the run asks for trust."""
    for key, name in _needing_trust(code):
        with contextlib.suppress(OSError):
            path = _marker_path(key, name)
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch()


def _needing_trust(code: Code) -> Code:
    return [(key, name) for key, name in code if not re.fullmatch(_HARMLESS.get(key.removeprefix("eval_"), ""), name)]


def _marker_path(key: str, name: str) -> Path:
    """Return the path of the marker file whose existence means that exactly this code is trusted."""
    parts: list[Any] = [key == "env_python", name]
    if (
        key != "env_python"
        and (reference := references.split_file(name))
        and (file := reference[0].resolve()).is_file()
    ):
        origin = snapshots.origin_of(file)
        paths = snapshots.files_in(file.parent) if origin else sorted(snapshots.local_modules(file, imported=False))
        contents = {str(path.relative_to(file.parent)): hashlib.sha256(path.read_bytes()).digest() for path in paths}
        parts = [str(origin or file.parent), bool(origin), file.name, reference[1], contents]
    folder = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "graphrl", "trusted").expanduser()
    return folder / hashlib.sha256(ascii(parts).encode()).hexdigest()


def _is_copy_of_own_file(key: str, name: str) -> bool:
    """Return whether the name refers to an unchanged copy of a file that this user owns and that defines the name."""
    if key == "env_python" or not (reference := references.split_file(name)):
        return False
    file = reference[0].resolve()
    if not file.is_file() or (origin := snapshots.origin_of(file)) is None or any(snapshots.changes(file)):
        return False
    original, runs = origin / file.name, [one for one in file.parents if (one / "manifest.json").exists()]
    # A path that is relative or goes through a link, such as /proc/self/cwd, could lead into the sender's own files.
    if origin != origin.resolve() or origin.is_relative_to(runs[0] if runs else file.parent):
        return False
    if import_isolation.is_installed(original) or (hasattr(os, "getuid") and original.stat().st_uid != os.getuid()):
        return False
    return not reference[1].isidentifier() or any(_defines(node, reference[1]) for node in snapshots.nodes(original))


def _defines(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Name):
        return node.id == name and isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name
