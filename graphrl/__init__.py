"""Reinforcement learning on static TensorFlow graphs.

What `__all__` lists here and in `graphrl.extend` is public and stays. The rest is internal.
"""

from typing import TYPE_CHECKING, Any

from graphrl.errors import InputError, RunError
from graphrl.version import __version__

if TYPE_CHECKING:
    from graphrl.api import collect, evaluate, export, load, resume, train, verify

__all__ = [
    "InputError",
    "RunError",
    "__version__",
    "collect",
    "evaluate",
    "export",
    "load",
    "resume",
    "train",
    "verify",
]


def __getattr__(name: str) -> Any:
    """The functions load on first use, so that importing graphrl changes nothing in the process."""
    if name not in __all__:
        raise AttributeError(f"module 'graphrl' has no attribute {name!r}")
    from graphrl import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return list(__all__)
