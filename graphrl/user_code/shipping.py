"""Sending an object to another process or machine, along with the user's modules that it may refer to."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from graphrl.user_code import import_isolation, references, snapshots

File = tuple[bytes, int]  # A file's content and permission bits.


@dataclass(frozen=True)
class Shipment:
    """A pickled object, with the source files that are needed to unpickle it."""

    modules: dict[str, tuple[str, bytes]]  # By module name: the file's path on the sender, and its content.
    data: dict[str, dict[str, File]]  # By the module name of each FILE.py: the other files that it needs.
    content: bytes

    @classmethod
    def pack(cls, value: object) -> Shipment:
        """Pickle the value, and add every loaded module that is outside the standard library and site-packages."""
        content = cloudpickle.dumps(value)
        files = {name: file for name, file in _user_modules().items() if name.startswith(import_isolation.USER_PREFIX)}
        files = {name: file for name, file in files.items() if name.encode() in content}
        with import_isolation.hiding_conflicts(files.values()) as has_conflicts:
            # Classes of hidden modules are now pickled by value.
            content = cloudpickle.dumps(value) if has_conflicts else content
            modules = {name: (str(file), file.read_bytes()) for name, file in _user_modules().items()}
        data = {
            name: {
                str(path.relative_to(file.parent)): (path.read_bytes(), path.stat().st_mode & 0o777)
                for path in snapshots.files_to_copy(file) - {file}
            }
            for name, file in files.items()
        }
        return cls(modules, data, content)

    def unpack(self) -> Any:
        sys.meta_path.insert(0, _Finder(self.modules, self.data))
        return cloudpickle.loads(self.content)


def _user_modules() -> dict[str, Path]:
    files = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        is_excluded = name.partition(".")[0] in ("graphrl", "__main__", "__mp_main__")
        if is_excluded or not isinstance(file, str) or not file.endswith(".py") or import_isolation.is_installed(file):
            continue
        path = Path(file).resolve()  # A symlink may lead into site-packages.
        if path.is_file() and not import_isolation.is_installed(path):
            files[name] = path
    return files


class _Finder(importlib.abc.MetaPathFinder):
    """Imports shipped modules from their original paths if the files there match, or else from temporary copies."""

    def __init__(self, modules: dict[str, tuple[str, bytes]], data: dict[str, dict[str, File]]) -> None:
        self._modules = modules
        self._groups = [  # Each FILE.py with the files that belong to it.
            {Path(modules[name][0]).parent / path: content for path, content in files.items()}
            | {Path(modules[name][0]): (modules[name][1], 0o600)}
            for name, files in data.items()
        ]
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in self._modules:
            if not any(other.startswith(name + ".") for other in self._modules):
                return None
            # A package without an __init__.py.
            found = importlib.machinery.PathFinder.find_spec(name, path)
            return found or importlib.machinery.ModuleSpec(name, None, is_package=True)
        file, source = Path(self._modules[name][0]), self._modules[name][1]
        group = next((group for group in self._groups if file in group), {file: (source, 0o600)})
        # Prefer the original path, where the module also finds files that were not shipped.
        if not all(
            path.is_file() and (path.suffix != ".py" or path.read_bytes() == content)
            for path, (content, _) in group.items()
        ):
            for path, (content, mode) in group.items():
                if not (copy := self._temporary_path(path)).exists():
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(content)
                    copy.chmod(mode)
            file = self._temporary_path(file)
        return references.spec_for(name, file)

    def _temporary_path(self, path: Path) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="graphrl-")
        return Path(self._folder.name, *path.parts[1:])
