"""Declaring settings, and parsing the values that users give them."""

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
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from graphrl.config import wrappers
from graphrl.core.errors import quoted, suggestion
from graphrl.core.schedules import Schedule


class Flag(enum.Flag):
    """Marks the settings that some part of graphrl treats as a group. `keys_with` lists a group."""

    NONE = 0
    RESUMABLE = enum.auto()  # May change when a run is resumed.
    INCIDENTAL = enum.auto()  # Runs that differ only in such settings are plotted as one group.
    MONITORING = enum.auto()  # Run length, evaluation, logs and checkpoints. Presets set it even in standalone configs.
    PER_RUN = enum.auto()  # Like MONITORING, is not inherited from an imported agent.
    AUTOMATIC = enum.auto()  # By default graphrl chooses the value, and config.yaml records the choice.
    ENV = enum.auto()  # Configures the environment.
    NETWORK = enum.auto()  # Configures the networks or their inputs, so an imported agent's file decides it.
    INHERITED = enum.auto()  # Like ENV and NETWORK, passes from an imported agent to any other algorithm.
    CODE = enum.auto()  # May be FILE.py:Name or module:Name.
    PATH = enum.auto()  # Names a file or folder.
    WEIGHTS = enum.auto()  # Names trained weights, which the run copies into its folder.
    SWITCH = enum.auto()  # Turning it on applies a config's `with_KEY` mapping.
    REPORTING = MONITORING | RESUMABLE | INCIDENTAL


@dataclass(frozen=True)
class Field:
    """The declaration of one setting: its default, documentation, limits, dependencies and flags."""

    default: Any
    doc: str = ""
    at_least: float = -math.inf
    above: float = -math.inf
    at_most: float = math.inf
    below: float = math.inf
    # (key, *values): the setting has an effect only if `key` has one of the values, or is on if none are listed.
    needs: tuple[Any, ...] = ()
    or_needs: tuple[str, ...] = ()  # `needs` is waived if one of these settings exists and is on.
    unless: str = ""  # The setting has no effect while this one is on.
    replaced_by: tuple[str, ...] = ()  # The setting has no effect once all of these are set.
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
        """Convert a value to the setting's type, or raise a ValueError that says what was expected."""
        parsed = _convert(self.type, value, total_timesteps)
        items = [point[1] for point in parsed.points] if isinstance(parsed, Schedule) else parsed
        for item in items if isinstance(items, list | tuple) else [items]:
            if isinstance(item, int | float) and not (
                self.at_least <= item <= self.at_most and self.above < item < self.below
            ):
                raise ValueError(f"must be {self.limits}.")
        return parsed


class NoEffect(NamedTuple):
    """The reason why a setting has no effect: the settings responsible, a description, and how to change that."""

    keys: tuple[str, ...]
    cause: str
    cure: str


def why_no_effect(key: str, fields: Mapping[str, Field], values: Mapping[str, Any]) -> NoEffect | None:
    """Return the reason why the setting `key` has no effect under these values, or None if it has one."""
    field = fields[key]
    if field.needs and not any(map(values.get, field.or_needs)):
        switch, *wanted = field.needs
        if reason := why_no_effect(switch, fields, values):
            return reason
        if not (values[switch] in wanted if wanted else values[switch]):
            cure = f"Set {switch} to {' or '.join(wanted)}" if wanted else f"Turn {switch} on"
            return NoEffect((switch,), f"{switch} is {plain(values[switch])}", cure)
    if values.get(field.unless):
        return NoEffect((field.unless,), f"{field.unless} is {plain(values[field.unless])}", f"Turn {field.unless} off")
    overrides = tuple(other for other in field.replaced_by if not why_no_effect(other, fields, values))
    if overrides and all(values[other] is not None for other in overrides):
        return NoEffect(overrides, f"{' and '.join(overrides)} are given", "Leave one of those out")
    return None


def setting(default: Any, doc: str, **limits: Any) -> Any:
    """Declare a field of a settings dataclass.

    Args:
        default: The default value, written as in a config file.
        doc: The one-line description that the `list` command shows.
        **limits: Any of `at_least`, `above`, `at_most` and `below`, which bound the setting's numbers.
    """
    return dataclasses.field(metadata={"field": Field(default, doc, **limits)})


def default(value: Any) -> Any:
    """Override the default of an inherited setting.

    Args:
        value: The new default, written as in a config file.
    """
    return dataclasses.field(metadata={"changes": {"default": value}})


def replaced_by(*keys: str) -> Any:
    """Declare that an inherited setting has no effect once all of the given settings are set."""
    return dataclasses.field(metadata={"changes": {"replaced_by": keys}})


def _read_fields(cls: type) -> Mapping[str, Field]:
    hints, found = typing.get_type_hints(cls), dict[str, Field]()
    for base in reversed(cls.__mro__):
        for name, field in vars(base).get("__dataclass_fields__", {}).items():
            if typing.get_origin(hints[name]) is typing.ClassVar:
                continue
            if name not in inspect.get_annotations(base) and name in found:
                # The field is inherited. With several bases, this base's copy may not be the one that applies.
                continue
            if "field" in field.metadata:
                declared = field.metadata["field"]
                declared = dataclasses.replace(declared, flags=declared.flags | found.get(name, declared).flags)
            else:
                value = field.default_factory() if callable(field.default_factory) else field.default
                changes = field.metadata.get("changes", {"default": value})
                declared = dataclasses.replace(found.get(name, Field(None)), **changes)
            found[name] = dataclasses.replace(declared, type=hints[name])
    return found


fields_of: Callable[[type], Mapping[str, Field]] = functools.cache(_read_fields)  # A class's settings, by key.


def keys_with(flags: Flag, *classes: type) -> list[str]:
    """Return the keys of the settings in `classes` that have any of the `flags`."""
    return list({key: None for cls in classes for key, field in fields_of(cls).items() if field.flags & flags})


def changed(settings: object, keys: Iterable[str]) -> list[str]:
    """Return those of the `keys` whose values differ from their defaults."""
    fields = fields_of(type(settings))
    return [key for key in keys if vars(settings)[key] != fields[key].parse(fields[key].default)]


def with_defaults(cls: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's stored settings, plus the defaults of any settings that `cls` has gained since."""
    fields = fields_of(cls)
    values = {key: plain(field.parse(field.default, stored.get("total_timesteps", 1))) for key, field in fields.items()}
    added = [key for key in fields if key not in stored and not why_no_effect(key, fields, {**values, **stored})]
    return {**stored, **{key: values[key] for key in added}}


def plain(value: Any) -> Any:
    """Convert a parsed value back to the form that a config file holds."""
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
        return wrappers.parse(value, _parse_mapping)
    if origin is tuple and options[0] is str:
        return () if value is None else _parse_names(value)
    if origin is tuple:
        items = re.split(r"\s*[,x ]\s*", value.strip("() ")) if isinstance(value, str) else value
        items = items if isinstance(items, list | tuple | np.ndarray) else [items]
        try:
            return tuple(_convert(options[0], item, total) for item in items)
        except ValueError as error:
            raise ValueError(f"must be a list such as [64, 64], in which each entry {error}") from None
    if kind is Schedule:
        return _parse_schedule(value, total)
    parsers = {bool: _parse_bool, int: _parse_int, float: _parse_float, str: _parse_str, dict: _parse_mapping}
    return parsers[origin or kind](value)


def _parse_names(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError("must be a list of names, such as [cost, distance].")
    return tuple(dict.fromkeys(name.strip() for name in names))


def _parse_bool(value: Any) -> bool:
    words = {"true": True, "1": True, "false": False, "0": False}
    if str(value).lower() not in words:
        raise ValueError("must be true or false.")
    return words[str(value).lower()]


def _parse_float(value: Any) -> float:
    try:
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError("must be a finite number, such as 0.5, 1e-4 or 1_000_000.")


def _parse_int(value: Any) -> int:
    number = _parse_float(value)
    if not number.is_integer():
        raise ValueError("must be a whole number.")
    exact = isinstance(value, numbers.Integral) or (isinstance(value, str) and value.isdigit())
    return int(value) if exact else int(number)


def _parse_str(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).strip():
        raise ValueError("must be a name or a path.")
    return str(os.fspath(value)).strip()


def _parse_mapping(value: Any) -> dict[str, Any]:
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


def _parse_schedule(value: Any, total: int) -> Schedule:
    if isinstance(value, Schedule):
        return value
    if not isinstance(value, list | tuple):
        return Schedule(((0, _parse_float(value)),))
    if not value or any(not isinstance(point, list | tuple) or len(point) != 2 for point in value):
        raise ValueError("must be a number, or [step, value] points such as [[0, 1e-3], [100%, 0]].")

    def position(step: Any) -> float:
        is_percentage = isinstance(step, str) and step.strip().endswith("%")
        return _parse_float(step.strip()[:-1]) * total / 100 if is_percentage else _parse_int(step)

    steps = [position(step) for step, _ in value]
    if steps[0] < 0 or any(a >= b for a, b in itertools.pairwise(steps)):
        raise ValueError(f"must have steps that rise from 0 or more, but they are {quoted(list(map(round, steps)))}.")
    # In a very short run, two percentages can round to the same step. The later point wins.
    points = {round(step): _parse_float(point[1]) for step, point in zip(steps, value, strict=True)}
    return Schedule(tuple(points.items()))
