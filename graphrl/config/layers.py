"""Merging settings from several sources, where a later source overrides an earlier one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from graphrl.config import foreign_names
from graphrl.config.fields import Field, fields_of, why_no_effect
from graphrl.config.yaml_files import parse_text
from graphrl.core.errors import InputError, quoted, shorten, suggestion

S = TypeVar("S")


@dataclass(frozen=True)
class Layer:
    """The settings from one source. `origin` names the source in error messages."""

    origin: str
    values: dict[str, Any]
    lenient: bool = False  # Settings that end up with no effect are dropped instead of refused.

    @classmethod
    def from_assignments(cls, assignments: Sequence[str]) -> Layer:
        """Parse the `--set KEY=VALUE` flags."""
        values: dict[str, Any] = {}
        for assignment in assignments:
            key, equals, text = assignment.partition("=")
            key = key.strip()
            if not equals or not text.strip():
                raise InputError(f"--set {shorten(assignment)}: write it as KEY=VALUE, such as --set gamma=0.98.")
            if key in values:
                raise InputError(f"--set: {quoted(key)} is set twice. Remove one of the two.")
            values[key] = parse_text(text, f"--set {shorten(key)}")
        return cls("--set", values)


def build(cls: type[S], layers: Sequence[Layer]) -> S:
    """Apply the layers in order over the defaults of `cls`, and return the parsed and validated settings."""
    fields = fields_of(cls)
    layers = [Layer("the defaults", {key: field.default for key, field in fields.items()}), *layers]
    raw, source = _merge(layers, fields)

    def parse(key: str, total: int = 0) -> Any:
        try:
            return fields[key].parse(raw[key], total)
        except ValueError as error:
            raise InputError(f"{layers[source[key]].origin}: {key} is {quoted(raw[key])}, but {error}") from None

    total = parse("total_timesteps")
    values = {key: parse(key, total) for key in fields}
    for key, field in fields.items():
        reason, layer = why_no_effect(key, fields, values), layers[source[key]]
        if reason and values[key] != (default := field.parse(field.default, total)):
            turned_off_later = any(source[other] > source[key] for other in reason.keys)
            if not (turned_off_later or layer.lenient):
                raise InputError(
                    f"{layer.origin}: {key} has no effect while {reason.cause}. {reason.cure}, or leave {key} out."
                )
            values[key] = default
    return cls(**values)


def _merge(layers: Sequence[Layer], fields: Mapping[str, Field]) -> tuple[dict[str, Any], dict[str, int]]:
    """Return each setting's unparsed value, and the index of the last layer that set it."""
    raw: dict[str, Any] = {}
    source: dict[str, int] = {}
    for index, layer in enumerate(layers):
        for name, value in layer.values.items():
            key, dot, entry = name.partition(".")  # `env_kwargs.g` sets one entry of a mapping.
            if key not in fields or (dot and not isinstance(raw[key], dict)):
                hint = foreign_names.name_hint(name, fields) or suggestion(name, fields)
                hint = hint or " The list command shows each algorithm's settings."
                raise InputError(f"{layer.origin}: this algorithm has no setting {quoted(name)}.{hint}")
            if dot:
                path = entry.split(".") if key.endswith("kwargs") else [entry]  # A key of `encoders` may contain dots.
                value = _with_entry(raw[key], path, value, f"{layer.origin}: {shorten(name)}")
            raw[key], source[key] = value, index
    return raw, source


def _with_entry(mapping: Any, path: Sequence[str], value: Any, subject: str) -> dict[str, Any]:
    """Return a copy of a nested mapping with the entry at `path` set to `value`."""
    if not isinstance(mapping, dict | None) or not path[0]:
        raise InputError(
            f"{subject} sets an entry of {quoted(mapping)}, which is no mapping with such a key. Set the whole value."
        )
    mapping, (key, *rest) = mapping or {}, path
    return {**mapping, key: _with_entry(mapping.get(key), rest, value, subject) if rest else value}
