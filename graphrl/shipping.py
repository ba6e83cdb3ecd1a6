"""Sending an object to another process or machine, along with the user's own modules that it may refer to."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import site
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from graphrl import own_files, sources


@dataclass(frozen=True)
class Parcel:
    modules: dict[str, tuple[str, bytes]]  # By name: the file's path on the sender's machine, and its content.
    data: dict[str, dict[str, bytes]]  # By the module of a FILE.py:Name, the other files that belong to it.
    content: bytes

    @classmethod
    def pack(cls, value: object) -> Parcel:
        """The user's modules are those that have been imported from anywhere but an installation's folders."""
        folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib")]
        installed = [
            Path(folder).resolve() for folder in (*folders, *site.getsitepackages(), site.getusersitepackages())
        ]
        modules = {}
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            own = name.partition(".")[0] not in ("graphrl", "__main__", "__mp_main__")
            if (
                own
                and isinstance(file, str)
                and file.endswith(".py")
                and not file.startswith(tuple(map(str, installed)))
            ):
                path = Path(file).resolve()
                if path.is_file() and not any(path.is_relative_to(folder) for folder in installed):
                    modules[name] = str(path), path.read_bytes()
        content = cloudpickle.dumps(value)
        files = {name: Path(path) for name, (path, _) in modules.items() if name.startswith(sources.USER_PREFIX)}
        data = {
            name: {str(path.relative_to(file.parent)): path.read_bytes() for path in own_files.files_of(file) - {file}}
            for name, file in files.items()
            if name.encode() in content
        }
        return cls(modules, data, content)

    def unpack(self) -> Any:
        sys.meta_path.insert(0, _Finder(self.modules, self.data))
        return cloudpickle.loads(self.content)


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, modules: dict[str, tuple[str, bytes]], data: dict[str, dict[str, bytes]]) -> None:
        self._modules, self._data = modules, data
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in self._modules:
            if not any(other.startswith(name + ".") for other in self._modules):
                return None
            # A package without an __init__.py.
            found = importlib.machinery.PathFinder.find_spec(name, path)
            return found or importlib.machinery.ModuleSpec(name, None, is_package=True)
        origin, source = self._modules[name]
        file = Path(origin)
        if not file.is_file() or file.read_bytes() != source:  # Where it is there, so are the data files beside it.
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="graphrl-")
            file = Path(self._folder.name, name, file.name)
            for relative, content in {**self._data.get(name, {}), file.name: source}.items():
                (file.parent / relative).parent.mkdir(parents=True, exist_ok=True)
                (file.parent / relative).write_bytes(content)
        return sources.spec_for(name, file)
