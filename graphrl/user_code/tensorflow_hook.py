"""Intercepts `import tensorflow` in a user's module, so that TensorFlow loads as it does for graphrl."""

import contextlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from graphrl.core import backend, global_rngs


@contextlib.contextmanager
def intercepting() -> Iterator[None]:
    """Make `import tensorflow` inside the block go through `backend.load`: quietly, and with `tf.layers`."""
    backend.prepare()
    if "tensorflow" in sys.modules:
        _load_for_user()
    sys.meta_path.insert(0, importer := _Importer())
    try:
        yield
    finally:
        sys.meta_path.remove(importer)


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers the first import of TensorFlow with a stub module, whose execution imports the real one instead."""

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
    with global_rngs.seeded(0):  # The user's random draws must not depend on whether TensorFlow was loaded before.
        backend.load()
