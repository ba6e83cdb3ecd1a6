"""Reinforcement learning on static TensorFlow graphs.

What `__all__` lists here and in `graphrl.extend` is public and stays. The rest is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from graphrl.errors import InputError, RunError
from graphrl.version import __version__

if TYPE_CHECKING:
    from graphrl.api import resume, train, verify
    from graphrl.inference.collect import collect
    from graphrl.inference.evaluate import evaluate
    from graphrl.inference.export import export
    from graphrl.inference.policy import load
    from graphrl.legacy.importing import import_agent

__all__ = [
    "InputError",
    "RunError",
    "__version__",
    "collect",
    "evaluate",
    "export",
    "import_agent",
    "load",
    "resume",
    "train",
    "verify",
]

_HOMES = {
    **dict.fromkeys(("resume", "train", "verify"), "api"),
    **{name: f"inference.{name}" for name in ("collect", "evaluate", "export")},  # Without the training loops.
    "load": "inference.policy",
    "import_agent": "legacy.importing",
}


def __getattr__(name: str) -> Any:
    """The functions load on first use, so that importing graphrl changes nothing in the process."""
    if name not in __all__:
        raise AttributeError(f"module 'graphrl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"graphrl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
