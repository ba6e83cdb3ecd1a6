"""From what the user typed to one set of settings. Nothing here needs TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from graphrl import catalog
from graphrl.config.fields import fields_of
from graphrl.config.layers import Layer, build
from graphrl.config.presets import SWITCHES, automatic_layers, presets, unfold
from graphrl.config.settings import Settings
from graphrl.errors import InputError, suggestion
from graphrl.store import configs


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
            f"Name an algorithm with --algo or in the config: {', '.join(catalog.BUILT_IN)}, or FILE.py:Class."
        )
    cls, algo = catalog.find(algo).settings_class, catalog.canonical(algo)
    _refuse_other_algorithms_settings(algo, fields_of(cls), layers)
    automatic = automatic_layers(algo, _last(layers, "env") or fields_of(cls)["env"].default, on)
    return build(cls, [*filter(None, [under]), *automatic, *layers, Layer("--algo", {"algo": algo})])


def _refuse_other_algorithms_settings(algo: str, own: Collection[str], layers: Sequence[Layer]) -> None:
    for layer in layers:
        for key in (key for key in layer.values if key not in own):
            if owners := [name for name, cls in catalog.BUILT_IN.items() if key in fields_of(cls.settings_class)]:
                raise InputError(
                    f"{layer.origin}: {algo.rpartition(':')[2]} has no setting {key!r}. Leave it out, or use one of "
                    f"those that have it: {', '.join(owners)}."
                )


def _config_layer(config: str, algo: str | None) -> Layer:
    path = Path(config).expanduser()
    if (path / "config.yaml").is_file():
        path /= "config.yaml"
    if path.exists() and not path.is_dir():
        layer = configs.read_layer(path)
        layer.values.pop("preset_for", None)  # So that a copy of a preset is a valid config.
        return layer
    shipped = {preset.name: preset for name in catalog.BUILT_IN for preset in presets(name)}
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
