"""Checking the arguments of a Python call, and converting them into a layer of settings."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from graphrl.config.fields import Field, Flag
from graphrl.config.layers import Layer
from graphrl.config.training import common_keys
from graphrl.core.errors import InputError
from graphrl.envs.source import FUNCTION, EnvFunction
from graphrl.store import configs
from graphrl.store.folder import PathLike
from graphrl.user_code import notebooks


def arguments_to_layer(origin: str, algo: Any, env: str | EnvFunction | None, settings: Mapping[str, Any]) -> Layer:
    """Return a call's arguments as a layer. `settings` may be the whole content of a run's config.yaml."""
    if not (env is None or isinstance(env, str) or callable(env)):
        raise InputError("env must be a name, or a function that makes an environment: a run needs several of them.")
    named = {"algo": algo, "env": FUNCTION if callable(env) else env}
    values = {key: value for key, value in named.items() if value is not None}
    values |= configs.upgraded(dict(settings), origin)
    return Layer(origin, {key: to_config_value(key, value) for key, value in values.items()})


def to_config_value(key: str, value: Any) -> Any:
    """Return a value as a config file would hold it: a class or function as its name, and a run as its path."""
    if key == "encoders" and isinstance(value, Mapping):
        return {part: to_config_value("encoder", encoder) for part, encoder in value.items()}
    if key == "wrappers" and isinstance(value, list | tuple):
        return [notebooks.reference_to(wrapper) if callable(wrapper) else wrapper for wrapper in value]
    if key in common_keys(Flag.CODE) and callable(value):
        return notebooks.reference_to(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def as_list(given: PathLike | Sequence[PathLike]) -> list[str]:
    return [os.fspath(one) for one in ([given] if isinstance(given, str | os.PathLike) else given)]


def parse_argument(name: str, value: Any, kind: Any) -> Any:
    """Check an argument as a setting of type `kind` would be checked. A number must be at least 1."""
    try:
        return Field(None, at_least=1, type=kind).parse(value)
    except ValueError as error:
        raise InputError(f"{name} is {value!r}, but {error}") from None
