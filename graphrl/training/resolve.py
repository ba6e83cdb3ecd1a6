"""From what the user typed to one set of settings. Nothing here needs TensorFlow."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from graphrl.algorithms import registry
from graphrl.config import foreign_names, named_files
from graphrl.config.fields import Flag, fields_of
from graphrl.config.layers import Layer, build
from graphrl.config.presets import automatic_layers, only_watching, presets, take_standalone, unfold
from graphrl.config.settings import Settings
from graphrl.config.training import common_keys
from graphrl.core.errors import InputError, suggestion
from graphrl.store import configs
from graphrl.store.folder import RunFolder
from graphrl.user_code import trust
from graphrl.user_code.snapshots import ORIGIN


def resolve(
    layers: Sequence[Layer], config: str | os.PathLike[str] | None = None, *, under: Layer | None = None
) -> Settings:
    """Later sources win: the algorithm's defaults, `under`, the environment's preset, an imported agent that the run
    starts from, `config`, then `layers`."""
    chosen = [] if config is None else [_config_layer(os.fspath(config), _last(layers, "algo"))]
    standalone = any(map(take_standalone, chosen))
    on = [key for key in common_keys(Flag.SWITCH) if _last([*chosen, *layers], key) not in (None, "0", "none")]
    typed, of_runs = layers, [layer for layer in chosen if _is_a_runs(Path(layer.origin))]
    layers = [*(part for layer in chosen for part in unfold(layer, on)), *layers]
    imported = _imported_layer(layers)
    algo = _last([*imported, *layers], "algo")
    if registry.POLICY_ONLY in (algo, _last(imported, "algo")):
        raise InputError("That agent was imported as a policy alone, so it cannot be trained. Evaluate or export it.")
    if algo is None:
        raise InputError(
            f"Name an algorithm with --algo or in the config: {', '.join(registry.BUILT_IN)}, or FILE.py:Class."
        )
    for layer in (*imported, *of_runs):
        trust.check(named_files.code_names({"algo": algo}, _decided_by(layer, typed)), layer.origin)
    cls, algo = registry.find(algo).settings_class, registry.canonical(algo)
    _refuse_other_algorithms_settings(algo, fields_of(cls), layers)
    automatic = automatic_layers(algo, _last([*imported, *layers], "env") or fields_of(cls)["env"].default, on)
    automatic = list(map(only_watching, automatic)) if standalone else automatic
    imported = [_for_algorithm(layer, algo, fields_of(cls)) for layer in imported]
    settings = build(cls, [*filter(None, [under]), *automatic, *imported, *layers, Layer("--algo", {"algo": algo})])
    for layer in (*imported, *of_runs):
        trust.check(named_files.code_names(settings.plain(), _decided_by(layer, typed)), layer.origin)
    return settings


def _is_a_runs(config: Path) -> bool:
    """Any other config counts as typed by the user."""
    beside = ("manifest.json", "checkpoints", "summary.json", "progress.csv")
    return config.name == "config.yaml" and (
        any(config.with_name(name).exists() for name in beside) or any(config.parent.glob(f"code/*/{ORIGIN}"))
    )


def _decided_by(layer: Layer, typed: Sequence[Layer]) -> set[str]:
    return {key.partition(".")[0] for key in layer.values} - {key for one in typed for key in one.values}


def _imported_layer(layers: Sequence[Layer]) -> list[Layer]:
    """The settings of the imported agent that `init_from` names, if it names one. Nobody could guess its networks."""
    path = Path(_last(layers, "init_from") or "/").expanduser()
    if not (path / "config.yaml").is_file() or "imported" not in RunFolder.open(path).manifest():
        return []
    per_run = registry.built_in_keys(Flag.PER_RUN | Flag.MONITORING)
    values = {key: v for key, v in RunFolder(path).read_config().values.items() if key not in per_run}
    if _last(layers, "env") not in (None, values["env"]):
        values = {key: value for key, value in values.items() if key not in ("env_python", "env_kwargs")}
    return [Layer(f"the import {path}", values, lenient=True)]


def _for_algorithm(layer: Layer, algo: str, own: Collection[str]) -> Layer:
    """Another algorithm takes only the networks, the environment and the learning rate."""
    same, inherited = layer.values["algo"] == algo, registry.built_in_keys(Flag.INHERITED | Flag.ENV | Flag.NETWORK)
    kept = {key: v for key, v in layer.values.items() if key in own and (same or key in inherited)}
    return dataclasses.replace(layer, values=kept)


def _refuse_other_algorithms_settings(algo: str, own: Collection[str], layers: Sequence[Layer]) -> None:
    for layer in layers:
        for key in (key for key in layer.values if key not in own and not foreign_names.counterpart(key, own)):
            if owners := [name for name, cls in registry.BUILT_IN.items() if key in fields_of(cls.settings_class)]:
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
        if any(
            isinstance(entry, dict) and {"n_timesteps", "policy"} & entry.keys()
            for entry in (layer.values, *layer.values.values())
        ):
            raise InputError(f"{path} holds the hyperparameters of an RL Zoo. {foreign_names.TRANSLATE}")
        return layer
    shipped = {preset.name: preset for name in registry.NAMED for preset in presets(name)}
    for name in (config.lower(), f"{algo}/{config}".lower()):
        if name in shipped:
            return shipped[name].layer
    hint = (
        suggestion(config if "/" in config else f"{algo}/{config}", shipped) or " The list command shows the presets."
    )
    raise InputError(f"There is no config file or preset {config!r}.{hint}")


def _last(layers: Sequence[Layer], key: str) -> str | None:
    values: list[Any] = [layer.values[key] for layer in layers if layer.values.get(key) is not None]
    if not values:
        return None
    return str(os.fspath(values[-1]) if isinstance(values[-1], os.PathLike) else values[-1]).strip()
