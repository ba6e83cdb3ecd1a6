"""Reinforcement learning on static TensorFlow graphs.

What `__all__` lists here and in `graphrl.extend` is public and stays. The rest is internal.
"""

from typing import TYPE_CHECKING, Any

from graphrl.errors import InputError, RunError
from graphrl.version import __version__

if TYPE_CHECKING:
    from graphrl.api import resume, train, verify
    from graphrl.inference.collect import collect
    from graphrl.inference.evaluate import evaluate
    from graphrl.inference.export import export
    from graphrl.inference.policy import load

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
    if name in ("resume", "train", "verify"):
        from graphrl import api

        return getattr(api, name)
    from graphrl.inference import collect, evaluate, export, policy  # Without the training loops.

    return {"collect": collect.collect, "evaluate": evaluate.evaluate, "export": export.export, "load": policy.load}[
        name
    ]


def __dir__() -> list[str]:
    return list(__all__)
