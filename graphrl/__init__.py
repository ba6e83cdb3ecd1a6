"""Reinforcement learning on static TensorFlow graphs.

The names in `__all__`, here and in `graphrl.extend` and `graphrl.wrappers`, are public. Everything else is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from graphrl.core.errors import InputError, RunError
from graphrl.core.version import __version__

if TYPE_CHECKING:
    from graphrl.api.analysis import compare, plot
    from graphrl.api.experiments import reproduce, sweep
    from graphrl.api.training import check, resume, train, verify
    from graphrl.importers.importing import import_agent
    from graphrl.importers.translating import translate
    from graphrl.inference.collect import collect
    from graphrl.inference.evaluate import evaluate
    from graphrl.inference.export import export
    from graphrl.inference.policy import load
    from graphrl.store.results import open_run

__all__ = [
    "InputError", "RunError", "__version__", "check", "collect", "compare", "evaluate", "export", "import_agent",
    "load", "open_run", "plot", "reproduce", "resume", "sweep", "train", "translate", "verify",
]  # fmt: skip

_MODULES = {
    **dict.fromkeys(("train", "resume", "verify", "check"), "api.training"),
    "open_run": "store.results",
    "load": "inference.policy",
    **{name: f"inference.{name}" for name in ("evaluate", "export", "collect")},
    **dict.fromkeys(("sweep", "reproduce"), "api.experiments"),
    **dict.fromkeys(("plot", "compare"), "api.analysis"),
    "import_agent": "importers.importing",
    "translate": "importers.translating",
}


def __getattr__(name: str) -> Any:
    """Import each function on first use, so that `import graphrl` has no side effects."""
    if name not in __all__:
        raise AttributeError(f"module 'graphrl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"graphrl.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
