"""Loading the objects that users name as `FILE.py:Name` or `module:Name`."""

import contextlib
import hashlib
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from graphrl.core import global_rngs
from graphrl.core.errors import InputError, suggestion
from graphrl.user_code import error_hints, import_isolation, snapshots, tensorflow_hook
from graphrl.user_code.import_isolation import USER_PREFIX

_registered: dict[str, Any] = {}
_importing = ContextVar("importing", default=False)


def split_file(reference: object) -> tuple[Path, str] | None:
    """Return the file and the name in a `FILE.py:Name` reference, or None for any other value."""
    if not isinstance(reference, str):
        return None
    if reference.endswith(".py"):
        raise InputError(f"{reference} names a file but nothing in it. Write it as {reference}:Name.")
    file, _, name = reference.rpartition(":")
    return (Path(file).expanduser(), name) if file.endswith(".py") else None


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("graphrl.")


def to_absolute(reference: str) -> str:
    """Return the reference with the absolute path of the file that would be imported for it."""
    return f"{_resolve(parts[0])}:{parts[1]}" if (parts := split_file(reference)) else reference


def register(reference: str, obj: Any) -> None:
    """Make `load(reference)` return this object, which need not be importable."""
    _registered[reference] = obj


def load(reference: str) -> Any:
    if reference in _registered:
        return _registered[reference]
    if "#" in reference.rpartition(":")[2]:
        raise InputError(f"{reference} was made inside a program, and has no file. Open the run in that program.")
    if parts := split_file(reference):
        module, name = import_file(parts[0]), parts[1]
    else:
        module_name, _, name = reference.rpartition(":")
        module = import_module(module_name)
    if not hasattr(module, name):
        raise InputError(f"{reference}: there is no {name!r} in it.{suggestion(name, vars(module))}")
    return getattr(module, name)


def import_module(name: str) -> ModuleType:
    """Import an installed module, or else one from the working directory."""
    if name in sys.modules:
        return sys.modules[name]
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()
    try:
        with _importing_users_code():
            return importlib.import_module(name)
    except InputError:
        raise
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")
        cure = "Install it, or name a file as FILE.py:Name." if missing or not name else error_hints.hint_for(error)
        raise InputError(f"Cannot import {name!r}: {str(error).rstrip('.')}. {cure or 'Fix the module.'}") from None


def import_file(file: Path) -> ModuleType:
    """Import a user's file, under a module name that is unique to its path and content."""
    file = _resolve(file)
    name = f"{USER_PREFIX}{hashlib.sha256(bytes(file) + file.read_bytes()).hexdigest()[:12]}"
    import_isolation.forget_if_edited(file.parent)
    if name in sys.modules:
        return sys.modules[name]
    spec = spec_for(name, file)
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        cause = f"{type(error).__name__}: {str(error).rstrip('.')}"
        if where := error_hints.user_location(error):
            cause += f" ({where.removeprefix(f'{file}, ')})"
        cure = error_hints.hint_for(error) or f"Fix the file.{snapshots.missing_file_hint(error)}"
        raise InputError(f"{file} does not import: {cause}. {cure}") from error
    return module


def spec_for(name: str, file: Path) -> importlib.machinery.ModuleSpec:
    spec = importlib.util.spec_from_file_location(name, file, loader=_UserLoader(name, str(file)))
    assert spec
    return spec


@contextlib.contextmanager
def importable_by_stem(module: ModuleType | None) -> Iterator[None]:
    """Make a user's file importable by its stem inside the block, without executing it again."""
    name = Path(getattr(module, "__file__", "")).stem
    if module is None or name in sys.modules:
        yield
        return
    sys.modules[name] = module
    try:
        yield
    finally:
        del sys.modules[name]


def _resolve(file: Path) -> Path:
    if not os.path.isfile(file):  # noqa: PTH113 - Path.is_file raises if the name is too long.
        raise InputError(f"There is no file {file}. Check the path.")
    return snapshots.runnable(file.resolve())


class _UserLoader(import_isolation.Loader):
    def exec_module(self, module: ModuleType) -> None:
        if is_entry_file := self.name.startswith(USER_PREFIX):
            import_isolation.register(Path(self.path).resolve())
        with _importing_users_code(), import_isolation.local_imports(self.path if is_entry_file else None):
            super().exec_module(module)


@contextlib.contextmanager
def _importing_users_code() -> Iterator[None]:
    """Make a module's top-level random draws the same in every process, and keep TensorFlow's import quiet."""
    if _importing.get():
        yield
        return
    token = _importing.set(True)
    try:
        with global_rngs.seeded(0, without_entropy=True), tensorflow_hook.intercepting(), warnings.catch_warnings():
            # A run's copy of a file registers the same environments again.
            warnings.filterwarnings("ignore", message=".*Overriding environment")
            yield
    finally:
        _importing.reset(token)
