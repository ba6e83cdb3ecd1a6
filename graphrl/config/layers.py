"""Merging the sources of settings, of which later ones win."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from graphrl.config import foreign_names
from graphrl.config.fields import block_on, fields_of
from graphrl.config.yaml_files import parse_text
from graphrl.core.errors import InputError, suggestion

S = TypeVar("S")


@dataclass(frozen=True)
class Layer:
    """Settings from one source, which `origin` names in messages."""

    origin: str
    values: dict[str, Any]
    lenient: bool = False  # Of its settings, those that come to have no effect are dropped instead of refused.

    @classmethod
    def from_assignments(cls, assignments: Sequence[str]) -> Layer:
        """The layer of the `--set KEY=VALUE` flags."""
        values: dict[str, Any] = {}
        for assignment in assignments:
            key, equals, text = assignment.partition("=")
            key = key.strip()
            if not equals or not text.strip():
                raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as --set gamma=0.98.")
            if key in values:
                raise InputError(f"--set: {key!r} is set twice. Remove one of the two.")
            values[key] = parse_text(text, f"--set {key}")
        return cls("--set", values)


def build(cls: type[S], layers: Sequence[Layer]) -> S:
    """The settings that result from laying `layers` over the defaults of `cls`."""
    fields = fields_of(cls)
    layers = [Layer("the defaults", {key: field.default for key, field in fields.items()}), *layers]
    raw: dict[str, Any] = {}
    source: dict[str, int] = {}
    for index, layer in enumerate(layers):
        for name, value in layer.values.items():
            key, dot, entry = name.partition(".")  # `env_kwargs.g` sets one entry of a mapping.
            if key not in fields or (dot and not isinstance(raw[key], dict)):
                hint = foreign_names.answer(key, fields) or suggestion(name, fields)
                hint = hint or " The list command shows each algorithm's settings."
                raise InputError(f"{layer.origin}: this algorithm has no setting {name!r}.{hint}")
            # An encoder's key may hold dots itself.
            path = entry.split(".") if key.endswith("kwargs") else [entry]
            raw[key], source[key] = (
                _with_entry(raw[key], path, value, f"{layer.origin}: {name}") if dot else value,
                index,
            )

    def parse(key: str, total: int = 0) -> Any:
        try:
            return fields[key].parse(raw[key], total)
        except ValueError as error:
            shown = repr(raw[key])
            shown = shown if len(shown) < 80 else shown[:77] + "..."
            raise InputError(f"{layers[source[key]].origin}: {key} is {shown}, but {error}") from None

    total = parse("total_timesteps")
    values = {key: parse(key, total) for key in fields}
    for key, field in fields.items():
        block, layer = block_on(key, fields, values), layers[source[key]]
        if block and values[key] != (idle := field.parse(field.default, total)):
            if all(source[key] >= source[other] for other in block.keys) and not layer.lenient:
                raise InputError(
                    f"{layer.origin}: {key} has no effect while {block.cause}. {block.cure}, or leave {key} out."
                )
            values[key] = idle  # It came from a preset, or a later source turned the feature off on purpose.
    return cls(**values)


def _with_entry(mapping: Any, path: Sequence[str], value: Any, subject: str) -> dict[str, Any]:
    if not isinstance(mapping, dict | None) or not path[0]:
        raise InputError(f"{subject} sets an entry of {mapping!r}, which is no mapping with such a key. Set it whole.")
    key, *deeper = path
    return {**(mapping or {}), key: _with_entry((mapping or {}).get(key), deeper, value, subject) if deeper else value}
