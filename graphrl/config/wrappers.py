"""The `wrappers` setting: a list of names, each alone or as a one-key mapping to its arguments."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NewType

from graphrl.user_code import notebooks

Wrappers = NewType("Wrappers", tuple[Any, ...])

_SHAPE = "must be a list such as [gymnasium.wrappers:ClipAction, {FILE.py:Class: {argument: 1}}]."


def parse(value: Any, arguments_of: Callable[[Any], dict[str, Any]]) -> Wrappers:
    """From Python, a class may stand for its name, and a (class, arguments) pair for the mapping."""
    entries = []
    for entry in value if isinstance(value, list | tuple) else [] if value in (None, "none") else [value]:
        if isinstance(entry, Mapping) and len(entry) != 1:
            raise ValueError(f"{_SHAPE} Indent a wrapper's arguments further than its name.")
        pair = next(iter(entry.items())) if isinstance(entry, Mapping) else entry
        name, arguments = pair if isinstance(pair, list | tuple) and len(pair) == 2 else (pair, None)
        name, arguments = _name(name), arguments_of(arguments)
        entries.append({name: arguments} if arguments else name)
    return Wrappers(tuple(entries))


def _name(wrapper: Any) -> str:
    if callable(wrapper):
        return notebooks.reference_to(wrapper)
    if not isinstance(wrapper, str) or (wrapper.count(":") > 1 and "," in wrapper):
        raise ValueError(_SHAPE)
    name = wrapper.strip()
    if ":" not in name and not name.endswith(".py"):  # As the RL Zoo's files spell it: package.module.Class
        name = ":".join(name.rsplit(".", 1))
    if not all(name.rpartition(":")):
        raise ValueError(f"{_SHAPE} {wrapper!r} lacks its module or its class.")
    return name


def named_wrappers(wrappers: Sequence[Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each one's name and arguments."""
    for entry in wrappers:
        yield next(iter(entry.items())) if isinstance(entry, dict) else (entry, {})
