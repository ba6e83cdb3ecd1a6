"""A run's snapshot of a user's file, with the local modules that it imports and the `include_files`."""

import ast
import filecmp
import functools
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

ORIGIN = ".origin"  # The file in a snapshot that holds the path of the original folder.

_included: dict[Path, list[Path]] = {}  # By code folder: the files that its latest run included.


def local_modules(file: Path, *, imported: bool = True) -> set[Path]:
    """Return the file and the modules in its folder that it imports, directly or indirectly.

    With `imported`, any module of that folder that this process has loaded counts too, such as a dynamic import.
    """
    file = file.resolve()
    folder, found = file.parent, set[Path]()
    pending = {file, *(_loaded_from(folder) if imported else ())}
    while pending:
        source = pending.pop()
        found.add(source)
        for node in nodes(source):
            pending |= set(_imported_by(node, folder, source.parent)) - found
    return found


def files_to_copy(file: Path) -> set[Path]:
    """Return an imported file with everything that must be copied or shipped along with it."""
    return local_modules(file) | {path for path in _included.get(file.parent, ()) if path.is_file()}


def matching(folder: Path, pattern: str) -> list[Path]:
    """Return the files that an entry of `include_files` matches. A folder matches every file in it."""
    found = [folder / pattern] if (folder / pattern).exists() else sorted(folder.glob(pattern))
    return [file for path in found for file in (files_in(path) if path.is_dir() else [path]) if file.is_file()]


def copy(file: Path, snapshot: Path, patterns: Sequence[str]) -> Path:
    """Copy the file and everything that it needs into the folder `snapshot`, and return the file's copy."""
    file = file.resolve()
    running = runnable(file)
    folder, origin = running.parent, origin_of(file)
    _included[folder] = [path for pattern in patterns for path in matching(folder, pattern)]
    _copy_files(folder, sorted(files_to_copy(running)), snapshot)
    (snapshot / ORIGIN).write_bytes(bytes(origin if origin and origin.is_dir() else file.parent))
    return snapshot / file.name


def origin_of(file: Path) -> Path | None:
    """Return the folder that a snapshot's file was copied from, or None if the file is not in a snapshot."""
    marker = file.with_name(ORIGIN)
    return Path(marker.read_bytes().decode(errors="surrogateescape").replace("\0", "")) if marker.is_file() else None


def changes(file: Path) -> tuple[list[Path], list[Path]]:
    """Return the originals that differ from the snapshot which holds `file`, and those that no longer exist."""
    if (origin := origin_of(file)) is None:
        return [], []
    filecmp.clear_cache()
    _, differing, gone = filecmp.cmpfiles(file.parent, origin, _relative_files(file.parent), shallow=False)
    return [origin / name for name in differing], [origin / name for name in gone]


def runnable(file: Path) -> Path:
    """Return the path from which to import `file`.

    For a file in a snapshot, that is the original as long as it is unchanged. Otherwise it is a temporary copy of the
    snapshot, with symlinks to everything else beside the original, because the code may read any of that.
    """
    if (origin := origin_of(file)) is None:
        return file
    names = _relative_files(file.parent)
    if any(changes(file)):
        stamps = tuple((name, (file.parent / name).stat().st_ctime_ns) for name in names)
        origin = Path(_overlay(file.parent, origin, stamps).name).resolve()
    _included[origin] = [origin / name for name in names]
    return origin / file.name


def files_in(snapshot: Path) -> list[Path]:
    return sorted(p for p in snapshot.rglob("*") if p.is_file() and p.name != ORIGIN and "__pycache__" not in p.parts)


def missing_file_hint(error: BaseException) -> str:
    """Return a hint about `include_files` if user code failed on a missing file, or else ""."""
    if not isinstance(error, FileNotFoundError):
        return ""
    return " A file beside your code is copied to other machines only if include_files lists it."


def nodes(source: Path) -> Iterator[ast.AST]:
    """Return the AST nodes of a source file, or none if it does not parse."""
    try:
        return ast.walk(ast.parse(source.read_bytes()))
    except (SyntaxError, ValueError):  # It may be written for the Python of env_python.
        return iter(())


def _relative_files(snapshot: Path) -> list[Path]:
    return [path.relative_to(snapshot) for path in files_in(snapshot)]


def _copy_files(folder: Path, paths: Sequence[Path], to: Path) -> None:
    """Copy files to another folder, keeping their permissions and those of their parent folders."""
    for name in (path.relative_to(folder) for path in paths):
        (target := to / name).parent.mkdir(parents=True, exist_ok=True)
        for parent in name.parents[:-1]:
            (to / parent).chmod((folder / parent).stat().st_mode & 0o777 | 0o700)
        target.unlink(missing_ok=True)
        target.touch(0o600)  # Keep the copy private until it has the original's permissions.
        shutil.copy(folder / name, target)


@functools.cache
def _overlay(snapshot: Path, origin: Path, _stamps: object) -> tempfile.TemporaryDirectory[str]:
    """Create the temporary folder for `runnable`. The cache keeps it alive, and `_stamps` is only a cache key."""
    folder = tempfile.TemporaryDirectory(prefix="graphrl-")
    _copy_files(snapshot, files_in(snapshot), Path(folder.name))
    _link_missing(origin, Path(folder.name))
    return folder


def _link_missing(origin: Path, folder: Path) -> None:
    for entry in origin.glob("*"):
        if (here := folder / entry.name).is_dir():
            _link_missing(entry, here)
        elif not here.exists() and entry.name not in ("__pycache__", ORIGIN):
            here.symlink_to(entry)


def _loaded_from(folder: Path) -> Iterator[Path]:
    for name, module in list(sys.modules.items()):
        file = str(getattr(module, "__dict__", {}).get("__file__"))
        if not file.startswith(str(folder)):  # TensorFlow alone has thousands of modules, and Path is slow.
            continue
        path = Path(file)
        # Match the module's name as well as its path, because a virtual environment may be in the same folder.
        base = folder.joinpath(*name.split("."))
        named = path.suffix == ".py" and path.with_suffix("") in (base, base / "__init__")
        if named and name.split(".")[0] != "graphrl" and path.is_file():
            yield path


def _imported_by(node: ast.AST, folder: Path, package: Path) -> Iterator[Path]:
    """Yield the local modules that an import statement names, whether or not it has been executed."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return
    names, base = [alias.name for alias in node.names], folder
    if isinstance(node, ast.ImportFrom):
        names = [f"{node.module}.{name}" if node.module else name for name in names]
        base = [folder, package, *package.parents][node.level]
    for parts in (name.split(".") for name in names if name.partition(".")[0] != "graphrl"):
        for path in (base.joinpath(*parts[: i + 1]) for i in range(len(parts))):
            for module in (path.with_name(f"{path.name}.py"), path / "__init__.py"):
                if module.is_file() and module.is_relative_to(folder):
                    yield module
