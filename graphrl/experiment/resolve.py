"""From what the user typed to one set of settings. Nothing here needs TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from graphrl import algorithms, sources
from graphrl.config.fields import fields_of, offered
from graphrl.config.layers import Layer, build
from graphrl.config.reader import read_file
from graphrl.config.settings import Settings
from graphrl.errors import InputError, check_format, suggestion
from graphrl.experiment.presets import SWITCHES, automatic_layers, presets, unfold

FORMAT = 1  # Of config files. One that does not state it is of the first.
CODE_KEYS = ("algo", "env", "eval_env", "encoder")  # Settings that may be FILE.py:Name.
PATH_KEYS = ("init_from", "dataset", "keypoints")


def resolve(
    layers: Sequence[Layer], config: str | os.PathLike[str] | None = None, *, under: Layer | None = None
) -> Settings:
    """Later sources win: the algorithm's defaults, `under`, the environment's preset, `config`, then `layers`."""
    chosen = [] if config is None else [_config_layer(os.fspath(config), _last(layers, "algo"))]
    on = [key for key in SWITCHES if _last([*chosen, *layers], key) not in (None, "0", "none")]
    layers = [*(part for layer in chosen for part in unfold(layer, on)), *layers]
    algo = _last(layers, "algo")
    if algo is None:
        raise InputError(
            f"Name an algorithm with --algo or in the config: {', '.join(algorithms.BUILT_IN)}, or FILE.py:Class."
        )
    cls = algorithms.find(algo).settings_class
    algo = algo.lower() if algo.lower() in algorithms.BUILT_IN else algo
    _refuse_other_algorithms_settings(algo, offered(cls), layers)
    automatic = automatic_layers(algo, _last(layers, "env") or fields_of(cls)["env"].default, on)
    return build(cls, [*filter(None, [under]), *automatic, *layers, Layer("--algo", {"algo": algo})])


def _refuse_other_algorithms_settings(algo: str, own: Collection[str], layers: Sequence[Layer]) -> None:
    for layer in layers:
        for key in (key for key in layer.values if key not in own):
            if owners := [name for name, cls in algorithms.BUILT_IN.items() if key in offered(cls.settings_class)]:
                raise InputError(
                    f"{layer.origin}: {algo.rpartition(':')[2]} has no setting {key!r}. Leave it out, or use one of "
                    f"those that have it: {', '.join(owners)}."
                )


def stored_settings(path: Path) -> Settings:
    """A run's own config.yaml. No preset takes part, so changes to presets never reach a stored run."""
    layer = file_layer(path)
    return build(algorithms.find(str(layer.values.get("algo"))).settings_class, [layer])


def file_layer(path: Path) -> Layer:
    """A config file's settings. The files that they name are looked for beside it first."""
    values = read_file(path)
    check_format(path, values.pop("format", FORMAT), FORMAT)
    return Layer(str(path), with_paths(values, path.parent, str))


def with_paths(values: dict[str, Any], base: Path, spell: Callable[[Path], str]) -> dict[str, Any]:
    """The settings, in which each file that exists as seen from `base` is written as `spell` has it."""

    def respelled(value: Any, *, is_path: bool = False) -> Any:
        file, name = (
            (Path(value), "") if is_path and isinstance(value, str) else sources.split_file(value) or (None, "")
        )
        if file is None or not (found := base / file.expanduser()).exists():
            return value
        return f"{spell(found)}:{name}" if name else spell(found)

    changes = {
        key: respelled(values[key], is_path=key in PATH_KEYS) for key in (*CODE_KEYS, *PATH_KEYS) if key in values
    }
    if isinstance(values.get("encoders"), dict):
        changes["encoders"] = {key: respelled(name) for key, name in values["encoders"].items()}
    return values | changes


def _config_layer(config: str, algo: str | None) -> Layer:
    path = Path(config).expanduser()
    if (path / "config.yaml").is_file():
        path /= "config.yaml"
    if path.exists() and not path.is_dir():
        layer = file_layer(path)
        layer.values.pop("preset_for", None)  # So that a copy of a preset is a valid config.
        return layer
    shipped = {preset.name: preset for name in algorithms.BUILT_IN for preset in presets(name)}
    for name in (config.lower(), f"{algo}/{config}".lower()):
        if name in shipped:
            return shipped[name].layer
    hint = (
        suggestion(config if "/" in config else f"{algo}/{config}", shipped) or " The list command shows the presets."
    )
    raise InputError(f"There is no config file or preset {config!r}.{hint}")


def _last(layers: Sequence[Layer], key: str) -> str | None:
    values: list[Any] = [layer.values[key] for layer in layers if layer.values.get(key) is not None]
    return str(values[-1]).strip() if values else None
