"""Objects that users name as `FILE.py:Name` or `module:Name`."""

import hashlib
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from graphrl import backend
from graphrl.errors import InputError, suggestion


def split_file(reference: object) -> tuple[Path, str] | None:
    """The file and the name in a `FILE.py:Name` reference, or None for any other value."""
    if not isinstance(reference, str):
        return None
    if reference.endswith(".py"):
        raise InputError(f"{reference} names a file but nothing in it. Write it as {reference}:Name.")
    file, _, name = reference.rpartition(":")
    return (Path(file).expanduser(), name) if file.endswith(".py") else None


def load(reference: str) -> Any:
    backend.prepare()  # The user's code may import TensorFlow itself.
    if parts := split_file(reference):
        module, name = _import_file(parts[0]), parts[1]
    else:
        module_name, _, name = reference.rpartition(":")
        module = import_module(module_name)
    if not hasattr(module, name):
        raise InputError(f"{reference}: there is no {name!r} in it.{suggestion(name, vars(module))}")
    return getattr(module, name)


def import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(f"Cannot import {name!r}: {error}. Install it, or name a file as FILE.py:Name.") from None


def files_of(file: Path) -> set[Path]:
    """A user's file, and the modules that this process has imported from its folder."""
    file, found = file.resolve(), set()
    for name, module in list(sys.modules.items()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        # By its name, not just its place: a virtual environment may sit in the same folder.
        base = file.parent.joinpath(*name.split("."))
        if (
            path.suffix == ".py"
            and path.with_suffix("") in (base, base / "__init__")
            and name.split(".")[0] != "graphrl"
        ):
            found.add(path)
    return {file, *filter(Path.is_file, found)}


def _import_file(file: Path) -> ModuleType:
    if not file.is_file():
        raise InputError(f"There is no file {file}. Check the path.")
    file = file.resolve()
    name = f"graphrl_user_{hashlib.sha256(bytes(file) + file.read_bytes()).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    folder = str(file.parent)
    sys.path.insert(0, folder)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        raise InputError(f"{file} does not import: {type(error).__name__}: {error}. Mend the file.") from error
    finally:
        sys.path.remove(folder)
        if folder not in sys.path:  # For imports inside its functions. At the end, it hides nothing.
            sys.path.append(folder)
    return module
