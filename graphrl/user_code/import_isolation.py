"""Keeping the modules beside one user's file apart from those beside another, where they have the same names.

Python has one table of modules by name. So a folder's modules are put into it whenever code of that folder is loaded,
makes an environment or runs an import statement, and their namesakes are set aside until their own turn.
"""

import ast
import contextlib
import functools
import importlib
import importlib.abc
import importlib.machinery
import os
import pkgutil
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from graphrl.user_code import snapshots

USER_PREFIX = "graphrl_user_"  # Of the modules that users' files become.


@dataclass
class _Home:
    folder: Path
    names: set[str] = field(default_factory=set)  # Of the modules and packages in it.
    aside: dict[str, ModuleType] = field(default_factory=dict)
    sources: dict[Path, bytes] = field(default_factory=dict)  # As they were when they were first needed.
    seen: dict[str, ModuleType] = field(default_factory=dict)

    def has_turn(self, name: str) -> bool:
        """Whether the table has this home's module under the name."""
        if (
            (module := sys.modules.get(name)) is not None
            and module is not self.seen.get(name)
            and self.holds(name, module)
        ):
            self.seen[name] = module
        return module is not None and module is self.seen.get(name)

    def holds(self, name: str, module: object) -> bool:
        top = self.folder / name.partition(".")[0]
        return any(path == top.with_suffix(".py") or path.is_relative_to(top) for path in _places(module))


_homes: dict[Path, _Home] = {}


def register(file: Path) -> None:
    """Call it before importing a user's file."""
    home = _homes.setdefault(file.parent, _Home(file.parent))
    for path in snapshots.modules_of(file, imported=False) - {file}:
        home.sources.setdefault(path, path.read_bytes())
    home.names = {found.name for found in pkgutil.iter_modules([str(home.folder)])} - {"graphrl"}
    home.names |= {path.relative_to(home.folder).parts[0].removesuffix(".py") for path in home.sources}


def forget_if_edited(folder: Path) -> None:
    """If one of the folder's modules has changed, all its code is imported anew, as a new process would."""
    home = _homes.get(folder)
    if home and any(not path.is_file() or path.read_bytes() != source for path, source in home.sources.items()):
        for name, module in list(sys.modules.items()):
            if name.startswith(USER_PREFIX):
                stale = any(path.parent == folder for path in _places(module))
            else:
                stale = name.partition(".")[0] in home.names and home.holds(name, module)
            if stale:
                del sys.modules[name]
        del _homes[folder]
        importlib.invalidate_caches()


@contextlib.contextmanager
def inside(file: str | Path | None) -> Iterator[None]:
    """Imports mean the modules beside this file, if it is a user's. They stay in the table afterwards, except where
    they stood in for the calling program's own."""
    home = _home_of(file)
    if home is None:
        yield
        return
    programs: dict[str, ModuleType] = {}
    for name in _namesakes(home):
        module = sys.modules.pop(name)
        owner = next((other for other in _homes.values() if other.holds(name, module)), None)
        (owner.aside if owner else programs)[name] = module
    sys.modules.update(home.aside)
    home.aside = {}
    sys.path.insert(0, folder := str(home.folder))
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), finder := _Finder(home))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        sys.path.remove(folder)
        if folder not in sys.path:  # For imports inside its functions. At the end, it hides nothing.
            sys.path.append(folder)
        taken = {name.partition(".")[0] for name in programs}
        home.aside |= {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in taken}
        sys.modules.update(programs)


@contextlib.contextmanager
def without_rivals(files: Iterable[Path]) -> Iterator[bool]:
    """Takes the names out of the table that mean another module to one of these files. Gives whether there are any."""
    tops = {name.partition(".")[0] for file in files if (home := _home_of(file)) for name in _namesakes(home)}
    hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}
    try:
        yield bool(hidden)
    finally:
        sys.modules.update(hidden)


def is_installed(path: str | Path) -> bool:
    return str(path).startswith(_installation())


@functools.cache
def _installation() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    return tuple(f"{Path(folder).resolve()}{os.sep}" for folder in folders)


def _namesakes(home: _Home) -> list[str]:
    """The modules in the table that have the name of one of this home's, but are other code of the user's."""
    tops = set()
    for name in home.names & sys.modules.keys() - {"__main__"}:
        places = _places(module := sys.modules[name])
        if places and not home.holds(name, module) and not any(map(is_installed, places)):
            tops.add(name)
    return [name for name in sys.modules if name.partition(".")[0] in tops] if tops else []


def _places(module: object) -> list[Path]:
    """A module's file, or the first folder of a package that has none."""
    attributes = getattr(module, "__dict__", {})
    found = [attributes["__file__"]] if attributes.get("__file__") else getattr(attributes.get("__path__"), "_path", [])
    return [_resolved(place) for place in found[:1]]


@functools.cache
def _resolved(place: str | Path) -> Path:
    return Path(place).resolve()


def _home_of(file: str | Path | None) -> _Home | None:
    """The nearest that it lies in."""
    path = _resolved(file) if isinstance(file, str | Path) else Path()
    for folder in path.parents:
        if (home := _homes.get(folder)) and (folder == path.parent or path.relative_to(folder).parts[0] in home.names):
            return home
    return None


class Loader(importlib.machinery.SourceFileLoader):
    """A function may import a module of its folder long after its file was loaded, and under another folder's turn.
    So each such statement is compiled into a `with` of its own. No bytecode is cached."""

    def get_code(self, fullname: str) -> CodeType:
        tree = ast.parse(self.get_data(self.path), self.path)
        if home := _home_of(self.path):
            tree = ast.fix_missing_locations(_LateImports(home, self.path).visit(tree))
        return compile(tree, self.path, "exec", dont_inherit=True)


def importing(file: str, *names: str) -> contextlib.AbstractContextManager[None]:
    """What those statements run in. It costs little while the table has the right modules."""
    home = _home_of(file)
    if home is None or all(home.has_turn(name) for name in names):
        return contextlib.nullcontext()
    return inside(file)


class _LateImports(ast.NodeTransformer):
    def __init__(self, home: _Home, file: str) -> None:
        self._home, self._file, self._depth = home, file, 0

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            self._depth += (is_function := isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
            self.generic_visit(node)
            self._depth -= is_function
            return node
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            names = [_resolved(self._file).relative_to(self._home.folder).parts[0] if node.level else node.module or ""]
        if not self._depth or not (own := sorted({name.partition(".")[0] for name in names} & self._home.names)):
            return node
        call = ast.parse(
            f"__import__('sys').modules[{__name__!r}].importing(*{(self._file, *own)!r})", mode="eval"
        ).body
        for part in ast.walk(call):
            ast.copy_location(part, node)
        return ast.copy_location(ast.With([ast.withitem(call)], [node]), node)


class _Finder(importlib.abc.MetaPathFinder):
    """Gives a folder's modules the `Loader`."""

    def __init__(self, home: _Home) -> None:
        self._home = home

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] not in self._home.names:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin and spec.origin.endswith(".py") and _home_of(spec.origin):
            spec.loader = Loader(name, spec.origin)
        return spec
