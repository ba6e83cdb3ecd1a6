"""Declaring a setting, and turning what a user typed into its type."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import itertools
import math
import numbers
import os
import re
import types
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from graphrl.config import wrappers
from graphrl.core.errors import suggestion
from graphrl.core.schedules import Schedule


class Flag(enum.Flag):
    """Marks the settings that some part of graphrl treats as a group. `keys_with` lists a group."""

    NONE = 0
    RESUMABLE = enum.auto()  # It may change when a run is resumed.
    INCIDENTAL = enum.auto()  # Plots group runs that differ only in such settings.
    MONITORING = enum.auto()  # The run's length, evaluations, logs and saves. Presets apply even to standalone configs.
    PER_RUN = enum.auto()  # Like MONITORING, it is not inherited from an imported agent.
    AUTOMATIC = enum.auto()  # Its default leaves the choice to graphrl, and config.yaml records what was chosen.
    ENV = enum.auto()  # It shapes the environment.
    NETWORK = enum.auto()  # It shapes the networks or their inputs, so an imported agent's file decides it.
    INHERITED = enum.auto()  # Like ENV and NETWORK, it passes from an imported agent to any other algorithm.
    CODE = enum.auto()  # It may be FILE.py:Name or module:Name.
    PATH = enum.auto()  # It names a file or folder.
    WEIGHTS = enum.auto()  # It names trained weights, of which the run keeps a copy.
    SWITCH = enum.auto()  # While it is on, a config's `with_KEY` mapping applies.
    REPORTING = MONITORING | RESUMABLE | INCIDENTAL


@dataclass(frozen=True)
class Field:
    """All that is known about one setting."""

    default: Any
    doc: str = ""
    at_least: float = -math.inf
    above: float = -math.inf
    at_most: float = math.inf
    below: float = math.inf
    # The setting has an effect only if the one named first is on, or has one of the values that follow.
    needs: tuple[Any, ...] = ()
    or_needs: tuple[str, ...] = ()  # Or if one of these is on, where the algorithm has it.
    unless: str = ""  # And only if this one is off.
    replaced_by: tuple[str, ...] = ()  # And only if one of these, each of which takes over a part of it, is not given.
    flags: Flag = Flag.NONE
    type: Any = None

    @property
    def limits(self) -> str:
        limits = {"at least": self.at_least, "above": self.above, "at most": self.at_most, "below": self.below}
        return " and ".join(f"{word} {limit:g}" for word, limit in limits.items() if math.isfinite(limit))

    @property
    def choices(self) -> tuple[str, ...]:
        kinds = (self.type, *typing.get_args(self.type))
        return next((typing.get_args(kind) for kind in kinds if typing.get_origin(kind) is Literal), ())

    def parse(self, value: Any, total_timesteps: int = 0) -> Any:
        """The typed value. Raises a ValueError that says what was expected."""
        parsed = _convert(self.type, value, total_timesteps)
        items = [point[1] for point in parsed.points] if isinstance(parsed, Schedule) else parsed
        for item in items if isinstance(items, list | tuple) else [items]:
            if isinstance(item, int | float) and not (
                self.at_least <= item <= self.at_most and self.above < item < self.below
            ):
                raise ValueError(f"must be {self.limits}.")
        return parsed


class Block(NamedTuple):
    """Why a setting has no effect: the settings that are to blame, what they do, and how to undo it."""

    keys: tuple[str, ...]
    cause: str
    cure: str


def block_on(key: str, fields: Mapping[str, Field], values: Mapping[str, Any]) -> Block | None:
    field = fields[key]
    if field.needs and not any(map(values.get, field.or_needs)):
        switch, *wanted = field.needs
        if deeper := block_on(switch, fields, values):
            return deeper
        if not (values[switch] in wanted if wanted else values[switch]):
            cure = f"Set {switch} to {' or '.join(wanted)}" if wanted else f"Turn {switch} on"
            return Block((switch,), f"{switch} is {plain(values[switch])}", cure)
    if values.get(field.unless):
        return Block((field.unless,), f"{field.unless} is {plain(values[field.unless])}", f"Turn {field.unless} off")
    parts = tuple(part for part in field.replaced_by if not block_on(part, fields, values))
    if parts and all(values[part] is not None for part in parts):
        return Block(parts, f"{' and '.join(parts)} are given", "Leave one of those out")
    return None


def setting(default: Any, doc: str, **limits: Any) -> Any:
    """Declare a field of a settings dataclass.

    Args:
        default: Its default, spelled as in a config.
        doc: The line that the `list` command shows for it.
        **limits: Any of `at_least`, `above`, `at_most` and `below`, which its numbers must meet.
    """
    return dataclasses.field(metadata={"field": Field(default, doc, **limits)})


def default(value: Any) -> Any:
    """Give an inherited setting another default.

    Args:
        value: The new default, spelled as in a config.
    """
    return dataclasses.field(metadata={"changes": {"default": value}})


def replaced_by(*parts: str) -> Any:
    """Say that an inherited setting has no effect once all of these are given."""
    return dataclasses.field(metadata={"changes": {"replaced_by": parts}})


def fields_of(cls: type) -> Mapping[str, Field]:
    return _fields_of(cls)  # A cache's own signature does not take classes, in mypy's eyes.


@functools.cache
def _fields_of(cls: type) -> Mapping[str, Field]:
    hints, found = typing.get_type_hints(cls), dict[str, Field]()
    for base in reversed(cls.__mro__):
        for name, field in vars(base).get("__dataclass_fields__", {}).items():
            if typing.get_origin(hints[name]) is typing.ClassVar:
                continue
            if name not in inspect.get_annotations(base) and name in found:
                continue  # Inherited. With several bases, this one's copy need not be the one that counts.
            if "field" in field.metadata:
                declared = field.metadata["field"]
                declared = dataclasses.replace(declared, flags=declared.flags | found.get(name, declared).flags)
            else:
                value = field.default_factory() if callable(field.default_factory) else field.default
                changes = field.metadata.get("changes", {"default": value})
                declared = dataclasses.replace(found.get(name, Field(None)), **changes)
            found[name] = dataclasses.replace(declared, type=hints[name])
    return found


def keys_with(flags: Flag, *classes: type) -> list[str]:
    """Return the keys of the settings in `classes` that have any of the `flags`."""
    return list({key: None for cls in classes for key, field in fields_of(cls).items() if field.flags & flags})


def changed(settings: object, keys: Iterable[str]) -> list[str]:
    """Those of the `keys` that are not at their defaults."""
    fields = fields_of(type(settings))
    return [key for key in keys if vars(settings)[key] != fields[key].parse(fields[key].default)]


def with_defaults(cls: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    """A run's stored settings, along with the defaults of those that came into `cls` after they were stored."""
    fields = fields_of(cls)
    values = {key: plain(field.parse(field.default, stored.get("total_timesteps", 1))) for key, field in fields.items()}
    added = [key for key in fields if key not in stored and not block_on(key, fields, {**values, **stored})]
    return {**stored, **{key: values[key] for key in added}}


def plain(value: Any) -> Any:
    """A typed value as a config file spells it."""
    if isinstance(value, Schedule):
        return value.plain()
    return list(value) if isinstance(value, tuple) else value


def _convert(kind: Any, value: Any, total: int) -> Any:
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        if type(None) in options and (value is None or value == "none"):
            return None
        return _convert(options[0], value, total)
    if origin is Literal:
        word = "none" if value is None else str(value).strip().lower()
        if word not in options:
            raise ValueError(f"must be one of {', '.join(options)}.{suggestion(word, options)}")
        return word
    if kind is wrappers.Wrappers:
        return wrappers.parse(value, _mapping)
    if origin is tuple and options[0] is str:
        names = value.split(",") if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]
        if value is not None and not all(isinstance(name, str) and name.strip() for name in names):
            raise ValueError("must be a list of names, such as [cost, distance].")
        return () if value is None else tuple(dict.fromkeys(name.strip() for name in names))
    if origin is tuple:
        items = re.split(r"\s*[,x ]\s*", value.strip("() ")) if isinstance(value, str) else value
        items = items if isinstance(items, list | tuple | np.ndarray) else [items]
        try:
            return tuple(_convert(options[0], item, total) for item in items)
        except ValueError as error:
            raise ValueError(f"must be a list such as [64, 64], in which each entry {error}") from None
    if kind is Schedule:
        return _schedule(value, total)
    return {bool: _flag, int: _whole, float: _real, str: _text, dict: _mapping}[origin or kind](value)


def _flag(value: Any) -> bool:
    words = {"true": True, "1": True, "false": False, "0": False}
    if str(value).lower() not in words:
        raise ValueError("must be true or false.")
    return words[str(value).lower()]


def _real(value: Any) -> float:
    try:
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError("must be a finite number, such as 0.5, 1e-4 or 1_000_000.")


def _whole(value: Any) -> int:
    number = _real(value)
    if not number.is_integer():
        raise ValueError("must be a whole number.")
    exact = isinstance(value, numbers.Integral) or (isinstance(value, str) and value.isdigit())
    return int(value) if exact else int(number)


def _text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).strip():
        raise ValueError("must be a name or a path.")
    return str(os.fspath(value)).strip()


def _mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping | None) or any(not isinstance(key, str) or ":" in key for key in value or {}):
        raise ValueError("must be a mapping such as {name: 1}, with a space after each colon.")
    return _storable(value or {})


def _storable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, str | int | float | None):
        raise ValueError("may hold only numbers, text, lists and mappings. For other objects, pass a function as env.")
    return value


def _schedule(value: Any, total: int) -> Schedule:
    if isinstance(value, Schedule):
        return value
    if not isinstance(value, list | tuple):
        return Schedule(((0, _real(value)),))
    if not value or any(not isinstance(point, list | tuple) or len(point) != 2 for point in value):
        raise ValueError("must be a number, or [step, value] points such as [[0, 1e-3], [100%, 0]].")

    def position(step: Any) -> float:
        is_share = isinstance(step, str) and step.strip().endswith("%")
        return _real(step.strip()[:-1]) * total / 100 if is_share else _whole(step)

    steps = [position(step) for step, _ in value]
    if steps[0] < 0 or any(a >= b for a, b in itertools.pairwise(steps)):
        raise ValueError(f"must have steps that rise from 0 or more, but they are {[round(step) for step in steps]}.")
    # In a very short run two percentages can round to one step; the later point stands.
    return Schedule(tuple({round(step): _real(point[1]) for step, point in zip(steps, value, strict=True)}.items()))
