"""The `wrappers` setting: a list in which each entry is a name, or a mapping from one name to its arguments."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NewType

from graphrl.core.errors import quoted
from graphrl.user_code import notebooks

Wrappers = NewType("Wrappers", tuple[Any, ...])

_EXPECTED = "must be a list such as [gymnasium.wrappers:ClipAction, {FILE.py:Class: {argument: 1}}]."


def parse(value: Any, parse_arguments: Callable[[Any], dict[str, Any]]) -> Wrappers:
    """Parse the setting. From Python, a class may replace its name, and a (class, arguments) pair the mapping."""
    if not isinstance(value, list | tuple):
        value = [] if value in (None, "none") else [value]
    entries = []
    for entry in value:
        if isinstance(entry, Mapping) and len(entry) != 1:
            raise ValueError(f"{_EXPECTED} Indent a wrapper's arguments further than its name.")
        pair = next(iter(entry.items())) if isinstance(entry, Mapping) else entry
        name, arguments = pair if isinstance(pair, list | tuple) and len(pair) == 2 else (pair, None)
        name, arguments = _reference(name), parse_arguments(arguments)
        entries.append({name: arguments} if arguments else name)
    return Wrappers(tuple(entries))


def _reference(wrapper: Any) -> str:
    if callable(wrapper):
        return notebooks.reference_to(wrapper)
    if not isinstance(wrapper, str) or (wrapper.count(":") > 1 and "," in wrapper):
        raise ValueError(_EXPECTED)
    name = wrapper.strip()
    if ":" not in name and not name.endswith(".py"):  # The RL Zoo writes package.module.Class.
        name = ":".join(name.rsplit(".", 1))
    if not all(name.rpartition(":")):
        raise ValueError(f"{_EXPECTED} {quoted(wrapper)} lacks its module or its class.")
    return name


def named_wrappers(wrappers: Sequence[Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the arguments of each wrapper."""
    for entry in wrappers:
        yield next(iter(entry.items())) if isinstance(entry, dict) else (entry, {})
