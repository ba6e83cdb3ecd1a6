"""From what the user typed to one set of settings. Nothing here needs TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphrl import algorithms, sources
from graphrl.config.fields import fields_of
from graphrl.config.layers import Layer, build
from graphrl.config.reader import read_file
from graphrl.config.settings import Settings
from graphrl.errors import InputError, suggestion
from graphrl.experiment.presets import preset_for, presets

CODE_KEYS = ("algo", "env", "eval_env")  # Settings that may be FILE.py:Name.
PATH_KEYS = ("init_from",)


def resolve(layers: Sequence[Layer], config: str | os.PathLike[str] | None = None) -> Settings:
    """Later sources win: the algorithm's defaults, the environment's preset, `config`, then `layers`."""
    if config is not None:
        layers = [_config_layer(os.fspath(config), _last(layers, "algo")), *layers]
    algo = _last(layers, "algo")
    if algo is None:
        raise InputError(f"Name an algorithm with --algo: {', '.join(algorithms.BUILT_IN)}, or FILE.py:Class.")
    cls = algorithms.find(algo).settings_class
    algo = algo.lower() if algo.lower() in algorithms.BUILT_IN else algo
    preset = preset_for(algo, _last(layers, "env") or fields_of(cls)["env"].default)
    return build(cls, [*([preset.layer] if preset else []), *layers, Layer("--algo", {"algo": algo})])


def stored_settings(path: Path) -> Settings:
    """A run's own config.yaml. No preset takes part, so changes to presets never reach a stored run."""
    layer = file_layer(path)
    return build(algorithms.find(str(layer.values.get("algo"))).settings_class, [layer])


def file_layer(path: Path) -> Layer:
    """A config file's settings. The files that they name are looked for beside it first."""
    values = read_file(path)
    values.pop("preset_for", None)  # So that a copy of a preset is a valid config.
    for key in (*CODE_KEYS, *PATH_KEYS):
        value = values.get(key)
        file, name = (Path(value), "") if key in PATH_KEYS and isinstance(value, str) else (None, "")
        file, name = sources.split_file(value) or (file, name)
        if file and (path.parent / file).exists():
            values[key] = f"{path.parent / file}:{name}" if name else str(path.parent / file)
    return Layer(str(path), values)


def _config_layer(config: str, algo: str | None) -> Layer:
    path = Path(config).expanduser()
    if (path / "config.yaml").is_file():
        path /= "config.yaml"
    if path.exists() and not path.is_dir():
        return file_layer(path)
    shipped = {preset.name: preset.layer for name in algorithms.BUILT_IN for preset in presets(name)}
    for name in (config.lower(), f"{algo}/{config}".lower()):
        if name in shipped:
            return shipped[name]
    hint = (
        suggestion(config if "/" in config else f"{algo}/{config}", shipped) or " The list command shows the presets."
    )
    raise InputError(f"There is no config file or preset {config!r}.{hint}")


def _last(layers: Sequence[Layer], key: str) -> str | None:
    values: list[Any] = [layer.values[key] for layer in layers if layer.values.get(key) is not None]
    return str(values[-1]).strip() if values else None
