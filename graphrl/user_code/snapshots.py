"""What travels with a user's source file: the modules beside it that it imports, and the `include_files`."""

from __future__ import annotations

import ast
import filecmp
import functools
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

ORIGIN = ".origin"  # In a folder of copies, it names the folder that they came from.

_included: dict[Path, list[Path]] = {}  # By the folder that code runs in, what its latest run has kept of that.


def modules_of(file: Path, *, imported: bool = True) -> set[Path]:
    """The file, and the modules in its folder that it imports.

    Those modules of the folder that this process has `imported` in any way count too.
    """
    file = file.resolve()
    folder, found = file.parent, set[Path]()
    waiting = {file, *(_imported_from(folder) if imported else ())}
    while waiting:
        found.add(source := waiting.pop())
        for node in nodes(source):
            waiting |= set(_modules_in(node, folder, source.parent)) - found
    return found


def travelling_with(file: Path) -> set[Path]:
    """Of a file that is running."""
    return modules_of(file) | {path for path in _included.get(file.parent, ()) if path.is_file()}


def matching(folder: Path, pattern: str) -> list[Path]:
    """The files that an entry of `include_files` names. A folder stands for all that is in it."""
    found = [folder / pattern] if (folder / pattern).exists() else sorted(folder.glob(pattern))
    return [file for path in found for file in (copies_in(path) if path.is_dir() else [path]) if file.is_file()]


def copy(file: Path, home: Path, patterns: Sequence[str]) -> Path:
    """Copy the file and all that travels with it into the folder `home`. Returns the copy of the file."""
    running = runnable(file := file.resolve())
    folder, origin = running.parent, origin_of(file)
    _included[folder] = [path for pattern in patterns for path in matching(folder, pattern)]
    _copy_files(folder, sorted(travelling_with(running)), home)
    (home / ORIGIN).write_bytes(bytes(origin if origin and origin.is_dir() else file.parent))
    return home / file.name


def origin_of(file: Path) -> Path | None:
    """For a run's copy, the folder that it came from."""
    marker = file.with_name(ORIGIN)
    return Path(marker.read_bytes().decode(errors="surrogateescape").replace("\0", "")) if marker.is_file() else None


def changes(file: Path) -> tuple[list[Path], list[Path]]:
    """For a run's copy, the originals that differ from their copies, and those that are gone."""
    if (origin := origin_of(file)) is None:
        return [], []
    filecmp.clear_cache()
    _, differing, gone = filecmp.cmpfiles(file.parent, origin, _names_in(file.parent), shallow=False)
    return [origin / name for name in differing], [origin / name for name in gone]


def runnable(file: Path) -> Path:
    """The file to import. A run's copy runs as its original for as long as that is unchanged. After that it runs in a
    private folder, where links lead to whatever else is beside the original: a program may read any of it."""
    if (origin := origin_of(file)) is None:
        return file
    names = _names_in(file.parent)
    if any(changes(file)):
        stamps = tuple((name, (file.parent / name).stat().st_ctime_ns) for name in names)
        origin = Path(_overlay(file.parent, origin, stamps).name).resolve()
    _included[origin] = [origin / name for name in names]
    return origin / file.name


def copies_in(home: Path) -> list[Path]:
    return sorted(p for p in home.rglob("*") if p.is_file() and p.name != ORIGIN and "__pycache__" not in p.parts)


def advice(error: BaseException) -> str:
    """A sentence for an error of a user's code, if it may be about a file that has stayed behind."""
    if not isinstance(error, FileNotFoundError):
        return ""
    return " A file that lies beside your code travels to other machines only if include_files lists it."


def nodes(source: Path) -> Iterator[ast.AST]:
    try:
        return ast.walk(ast.parse(source.read_bytes()))
    except (SyntaxError, ValueError):  # It may be written for the Python of env_python.
        return iter(())


def _names_in(home: Path) -> list[Path]:
    return [path.relative_to(home) for path in copies_in(home)]


def _copy_files(folder: Path, paths: Sequence[Path], to: Path) -> None:
    """With their modes, and those of the folders on the way."""
    for name in (path.relative_to(folder) for path in paths):
        (target := to / name).parent.mkdir(parents=True, exist_ok=True)
        for parent in name.parents[:-1]:
            (to / parent).chmod((folder / parent).stat().st_mode & 0o777 | 0o700)
        target.unlink(missing_ok=True)
        target.touch(0o600)  # Until it has its own mode.
        shutil.copy(folder / name, target)


@functools.cache
def _overlay(home: Path, origin: Path, _stamps: object) -> tempfile.TemporaryDirectory[str]:
    """It lasts as long as the process."""
    _copy_files(home, copies_in(home), Path((folder := tempfile.TemporaryDirectory(prefix="graphrl-")).name))
    _link(origin, Path(folder.name))
    return folder


def _link(origin: Path, folder: Path) -> None:
    for entry in origin.glob("*"):
        if (here := folder / entry.name).is_dir():
            _link(entry, here)
        elif not here.exists() and entry.name not in ("__pycache__", ORIGIN):
            here.symlink_to(entry)


def _imported_from(folder: Path) -> Iterator[Path]:
    for name, module in list(sys.modules.items()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        # By its name, not just its place: a virtual environment may sit in the same folder.
        base = folder.joinpath(*name.split("."))
        named = path.suffix == ".py" and path.with_suffix("") in (base, base / "__init__")
        if named and name.split(".")[0] != "graphrl" and path.is_file():
            yield path


def _modules_in(node: ast.AST, folder: Path, package: Path) -> Iterator[Path]:
    """Those that a statement imports, also one that this process has not run."""
    names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
    base = folder
    if isinstance(node, ast.ImportFrom):
        names = [f"{node.module}.{name}" if node.module else name for name in names]
        base = [folder, package, *package.parents][node.level]
    for parts in (name.split(".") for name in names if name.partition(".")[0] != "graphrl"):
        for path in (base.joinpath(*parts[: i + 1]) for i in range(len(parts))):
            for module in (path.with_name(f"{path.name}.py"), path / "__init__.py"):
                if module.is_file() and module.is_relative_to(folder):
                    yield module
