"""Finding and rewriting the code and the files that a config's settings name."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from graphrl.config.fields import Flag
from graphrl.config.training import common_keys
from graphrl.user_code import references

Values = dict[str, Any]  # Settings as a config file spells them.


def given(values: Values, flag: Flag) -> dict[str, str]:
    """Return the settings with this flag that have a value."""
    return {key: values[key] for key in common_keys(flag) if values.get(key)}


def map_code(values: Values, change: Callable[[str, Any], Any]) -> Values:
    """The settings, with `change(place, name)` for each name that may be FILE.py:Name. Each has its own `place`."""
    changes = {key: change(key, name) for key, name in given(values, Flag.CODE).items()}
    if isinstance(encoders := values.get("encoders"), dict):
        changes["encoders"] = {key: change(f"encoders/{i}", name) for i, (key, name) in enumerate(encoders.items())}
    if isinstance(wrappers := values.get("wrappers"), list | str | dict) and wrappers:
        changes["wrappers"] = [
            {change(f"wrappers/{i}", name): arguments for name, arguments in entry.items()}
            if isinstance(entry, dict)
            else change(f"wrappers/{i}", entry)
            for i, entry in enumerate(wrappers if isinstance(wrappers, list) else [wrappers])
        ]
    return values | changes


def with_paths(values: Values, base: Path, spell: Callable[[Path], str]) -> Values:
    """The settings, in which each file that exists as seen from `base` is written as `spell` has it."""

    def respelled(value: Any, *, is_path: bool = False) -> Any:
        file, name = (
            (Path(value), "") if is_path and isinstance(value, str) else references.split_file(value) or (None, "")
        )
        if file is None or not (found := base / file.expanduser()).exists():
            return value
        return f"{spell(found)}:{name}" if name else spell(found)

    paths = {key: respelled(name, is_path=True) for key, name in given(values, Flag.PATH).items()}
    return map_code(values, lambda _, name: respelled(name)) | paths


def code_names(values: Values, keys: Collection[str] | None = None) -> list[tuple[str, str]]:
    """Return (key, name) for each piece of code that the settings name, or that those in `keys` name."""
    found = [("env_python", str(values["env_python"]))] if values.get("env_python") else []

    def note(place: str, name: Any) -> Any:
        if ":" in str(name):
            found.append((place.partition("/")[0], str(name).strip()))
        return name

    map_code(values, note)
    return [(key, name) for key, name in found if keys is None or key in keys]
