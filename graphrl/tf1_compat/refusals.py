"""Telling users which line of theirs graphrl cannot follow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from graphrl.core.errors import InputError
from graphrl.user_code import error_hints

StandIns = list[tuple[Any, str, Callable[..., Any]]]  # An owner, an attribute, and a function that takes the original.


def here() -> str:
    return error_hints.place() or "Your network"


def refuse(problem: str, place: str | None = None) -> NoReturn:
    raise InputError(f"{place or here()}: {problem}")
