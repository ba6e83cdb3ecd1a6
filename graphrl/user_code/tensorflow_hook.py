"""Intercepts `import tensorflow` in a user's module, so that TensorFlow loads as it does for graphrl."""

from __future__ import annotations

import contextlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from graphrl.core import backend, global_rngs


@contextlib.contextmanager
def watching_imports() -> Iterator[None]:
    """A user's module that imports TensorFlow gets it as graphrl would: quietly, and with `tf.layers`."""
    backend.prepare()
    if "tensorflow" in sys.modules:
        _load_for_user()
    sys.meta_path.insert(0, importer := _Importer())
    try:
        yield
    finally:
        sys.meta_path.remove(importer)


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Its stand-in for the package gives way to the real one, which is then loaded as usual."""

    _is_loading = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name) if name == "tensorflow" and not self._is_loading else None
        if spec:
            spec.loader = self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        self._is_loading = True
        del sys.modules[module.__name__]
        _load_for_user()


def _load_for_user() -> None:
    with global_rngs.seeded(0):  # The module's own draws must not depend on who imported it first.
        backend.load()
