"""Keeping apart same-named modules in different users' folders, such as a/rules.py and b/rules.py.

`sys.modules` holds one module per name. So a folder's modules are swapped in whenever its code is loaded, creates an
environment or runs an import statement. The conflicting modules are stashed until their own folder needs them.
"""

import ast
import contextlib
import functools
import importlib
import importlib.abc
import importlib.machinery
import pkgutil
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from graphrl.user_code import snapshots

USER_PREFIX = "graphrl_user_"  # The prefix of the module name that a user's FILE.py is imported under.
_STDLIB = re.escape(str(Path(sysconfig.get_path("stdlib")).resolve()))
_INSTALLED = re.compile(rf"({_STDLIB}|.*[/\\](site|dist)-packages)[/\\]")


@dataclass
class _CodeFolder:
    """A folder from which a user's file has been imported."""

    path: Path
    names: set[str] = field(default_factory=set)  # The top-level modules and packages in the folder.
    stashed: dict[str, ModuleType] = field(default_factory=dict)  # Modules that another folder has displaced.
    sources: dict[Path, bytes] = field(default_factory=dict)  # Each file's content when it was first registered.
    verified: dict[str, ModuleType] = field(default_factory=dict)  # A cache for `is_active`.

    def is_active(self, name: str) -> bool:
        """Return whether `sys.modules` holds this folder's module under the name."""
        module = sys.modules.get(name)
        if module is not None and module is not self.verified.get(name) and self.contains(name, module):
            self.verified[name] = module
        return module is not None and module is self.verified.get(name)

    def contains(self, name: str, module: object) -> bool:
        top = self.path / name.partition(".")[0]
        return any(path == top.with_suffix(".py") or path.is_relative_to(top) for path in _locations(module))


_folders: dict[Path, _CodeFolder] = {}


def register(file: Path) -> None:
    """Record the modules beside a user's file. Call this before the file is imported."""
    folder = _folders.setdefault(file.parent, _CodeFolder(file.parent))
    for path in snapshots.local_modules(file, imported=False) - {file}:
        folder.sources.setdefault(path, path.read_bytes())
    folder.names = {found.name for found in pkgutil.iter_modules([str(folder.path)])} - {"graphrl"}
    folder.names |= {path.relative_to(folder.path).parts[0].removesuffix(".py") for path in folder.sources}


def forget_if_edited(location: Path) -> None:
    """Unload all of a folder's modules if any has been edited, so that they are imported again as in a new process."""
    folder = _folders.get(location)
    if folder and any(not path.is_file() or path.read_bytes() != source for path, source in folder.sources.items()):
        for name, module in list(sys.modules.items()):
            if name.startswith(USER_PREFIX):
                stale = any(path.parent == location for path in _locations(module))
            else:
                stale = name.partition(".")[0] in folder.names and folder.contains(name, module)
            if stale:
                del sys.modules[name]
        del _folders[location]
        importlib.invalidate_caches()


@contextlib.contextmanager
def local_imports(file: str | Path | None) -> Iterator[None]:
    """Make imports resolve to the modules beside `file`, if it is in a registered folder.

    They stay in `sys.modules` afterwards, except where they displaced the calling program's own modules.
    """
    folder = _folder_of(file)
    if folder is None:
        yield
        return
    callers_modules: dict[str, ModuleType] = {}
    for name, module in _pop_packages(_conflicting_modules(folder)).items():
        owner = next((other for other in _folders.values() if other.contains(name, module)), None)
        (owner.stashed if owner else callers_modules)[name] = module
    sys.modules.update(folder.stashed)
    folder.stashed = {}
    sys.path.insert(0, entry := str(folder.path))
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), finder := _Finder(folder))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        sys.path.remove(entry)
        if entry not in sys.path:  # Later imports need it. At the end of the path, it shadows nothing.
            sys.path.append(entry)
        folder.stashed |= _pop_packages({name.partition(".")[0] for name in callers_modules})
        sys.modules.update(callers_modules)


@contextlib.contextmanager
def hiding_conflicts(files: Iterable[Path]) -> Iterator[bool]:
    """Hide the modules whose names mean something else to one of the files, and yield whether there were any."""
    folders = filter(None, map(_folder_of, files))
    hidden = _pop_packages({name for folder in folders for name in _conflicting_modules(folder)})
    try:
        yield bool(hidden)
    finally:
        sys.modules.update(hidden)


def is_installed(path: str | Path) -> bool:
    """Return whether the path is in the standard library or in any site-packages folder."""
    return bool(_INSTALLED.match(str(path)))


def _conflicting_modules(folder: _CodeFolder) -> set[str]:
    """Return the top-level user modules from elsewhere that share a name with one of this folder's."""
    packages = set()
    for name in folder.names & sys.modules.keys() - {"__main__"}:
        locations = _locations(module := sys.modules[name])
        if locations and not folder.contains(name, module) and not any(map(is_installed, locations)):
            packages.add(name)
    return packages


def _pop_packages(packages: set[str]) -> dict[str, ModuleType]:
    """Remove these top-level modules and their submodules from `sys.modules`, and return them."""
    if not packages:
        return {}
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}


def _locations(module: object) -> list[Path]:
    """Return a module's file, or a namespace package's first folder, as a list that is empty if it has neither."""
    attributes = getattr(module, "__dict__", {})
    found = [attributes["__file__"]] if attributes.get("__file__") else getattr(attributes.get("__path__"), "_path", [])
    return [_resolved(location) for location in found[:1]]


@functools.cache
def _resolved(location: str | Path) -> Path:
    return Path(location).resolve()


def _folder_of(file: str | Path | None) -> _CodeFolder | None:
    """Return the innermost registered folder that the file belongs to."""
    path = _resolved(file) if isinstance(file, str | Path) else Path()
    for parent in path.parents:
        folder = _folders.get(parent)
        if folder and (parent == path.parent or path.relative_to(parent).parts[0] in folder.names):
            return folder
    return None


class Loader(importlib.machinery.SourceFileLoader):
    """Compiles each import of a local module inside a function to `with importing(...): import ...`.

    Such an import may run long after its file was loaded, while another folder is active. No bytecode is cached.
    """

    def get_code(self, fullname: str) -> CodeType:
        tree = ast.parse(self.get_data(self.path), self.path)
        if folder := _folder_of(self.path):
            tree = ast.fix_missing_locations(_WrapLocalImports(folder, self.path).visit(tree))
        return compile(tree, self.path, "exec", dont_inherit=True)


def importing(file: str, *names: str) -> contextlib.AbstractContextManager[None]:
    """Return the context for an import that `Loader` has wrapped. It is cheap if the right modules are active."""
    folder = _folder_of(file)
    if folder is None or all(folder.is_active(name) for name in names):
        return contextlib.nullcontext()
    return local_imports(file)


class _WrapLocalImports(ast.NodeTransformer):
    def __init__(self, folder: _CodeFolder, file: str) -> None:
        self._folder, self._file, self._function_depth = folder, file, 0

    def visit(self, node: ast.AST) -> Any:
        if self._function_depth and isinstance(node, ast.Import | ast.ImportFrom):
            return self._wrap(node)
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        self._function_depth += is_function
        self.generic_visit(node)
        self._function_depth -= is_function
        return node

    def _wrap(self, node: ast.Import | ast.ImportFrom) -> ast.stmt:
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif node.level:
            names = [_resolved(self._file).relative_to(self._folder.path).parts[0]]
        else:
            names = [node.module or ""]
        local = sorted({name.partition(".")[0] for name in names} & self._folder.names)
        if not local:
            return node
        source = f"__import__('sys').modules[{__name__!r}].importing(*{(self._file, *local)!r})"
        call = ast.parse(source, mode="eval").body
        for part in ast.walk(call):
            ast.copy_location(part, node)
        return ast.copy_location(ast.With([ast.withitem(call)], [node]), node)


class _Finder(importlib.abc.MetaPathFinder):
    """Makes a folder's modules load through `Loader`."""

    def __init__(self, folder: _CodeFolder) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] not in self._folder.names:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin and spec.origin.endswith(".py") and _folder_of(spec.origin):
            spec.loader = Loader(name, spec.origin)
        return spec
