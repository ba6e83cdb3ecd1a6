"""Errors that point at a line of the user's code."""

from typing import NoReturn

from graphrl.core.errors import InputError
from graphrl.user_code import error_hints


def user_location() -> str:
    """Return the file and line of the user's code that is running."""
    return error_hints.user_location() or "Your network"


def raise_unsupported(problem: str, location: str | None = None) -> NoReturn:
    raise InputError(f"{location or user_location()}: {problem}")
