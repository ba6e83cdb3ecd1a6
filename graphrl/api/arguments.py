"""From a Python function's arguments to settings."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from graphrl.config.fields import Flag
from graphrl.config.layers import Layer
from graphrl.config.training import common_keys
from graphrl.core.errors import InputError
from graphrl.envs.source import FUNCTION, EnvFunction
from graphrl.store import configs
from graphrl.user_code import notebooks


def layer_of(origin: str, algo: Any, env: str | EnvFunction | None, settings: Mapping[str, Any]) -> Layer:
    """The settings may be the content of a run's config.yaml."""
    if not (env is None or isinstance(env, str) or callable(env)):
        raise InputError("env must be a name, or a function that makes an environment: a run needs several of them.")
    named = {"algo": algo, "env": FUNCTION if callable(env) else env}
    values = {key: value for key, value in named.items() if value is not None} | configs.upgraded(
        dict(settings), origin
    )
    return Layer(origin, {key: spelled(key, value) for key, value in values.items()})


def spelled(key: str, value: Any) -> Any:
    """A class or a function by its name, and a run by its path."""
    if key == "encoders" and isinstance(value, Mapping):
        return {part: spelled("encoder", encoder) for part, encoder in value.items()}
    if key == "wrappers" and isinstance(value, list | tuple):
        return [notebooks.reference_to(one) if callable(one) else one for one in value]
    if key in common_keys(Flag.CODE) and callable(value):
        return notebooks.reference_to(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
