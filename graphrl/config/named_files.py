"""Finding and rewriting the code and the files that a config's settings name."""

import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from graphrl.config.fields import Flag
from graphrl.config.training import common_keys
from graphrl.user_code import references

Values = dict[str, Any]  # Settings in the form that a config file holds.

_exists = os.path.exists  # Unlike Path.exists, it does not raise if the name is too long.


def with_flag(values: Values, flag: Flag) -> dict[str, str]:
    """Return the settings with this flag that have a value."""
    return {key: values[key] for key in common_keys(flag) if values.get(key)}


def map_code(values: Values, change: Callable[[str, Any], Any]) -> Values:
    """Return the settings with each name that may be FILE.py:Name replaced by `change(slot, name)`.

    The slot is unique to the name, such as `env` or `wrappers/0`.
    """
    changes = {key: change(key, name) for key, name in with_flag(values, Flag.CODE).items()}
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


def with_paths(values: Values, base: Path, to_text: Callable[[Path], str]) -> Values:
    """Return the settings with each file that exists relative to `base` rewritten as `to_text(base / file)`."""

    def rewrite_path(value: Any) -> Any:
        if isinstance(value, str):
            found = base / Path(value).expanduser()
            if _exists(found) or _exists(f"{found}.index"):  # A TensorFlow checkpoint's prefix is no file.
                return to_text(found)
        return value

    def rewrite_code(_: str, value: Any) -> Any:
        parts = references.split_file(value)
        return f"{to_text(base / parts[0])}:{parts[1]}" if parts and _exists(base / parts[0]) else value

    paths = {key: rewrite_path(value) for key, value in with_flag(values, Flag.PATH).items()}
    return map_code(values, rewrite_code) | paths


def code_names(values: Values, keys: Collection[str] | None = None) -> list[tuple[str, str]]:
    """Return (key, name) for each piece of code that the settings name, or that those in `keys` name."""
    found = [("env_python", str(values["env_python"]))] if values.get("env_python") else []

    def collect(slot: str, name: Any) -> Any:
        if ":" in str(name):
            found.append((slot.partition("/")[0], str(name).strip()))
        return name

    map_code(values, collect)
    return [(key, name) for key, name in found if keys is None or key in keys]
