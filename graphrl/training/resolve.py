"""Merging defaults, presets, a config file and the user's arguments into settings, without TensorFlow."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from graphrl.algorithms import registry
from graphrl.config import foreign_names, named_files
from graphrl.config.fields import Flag, fields_of
from graphrl.config.init_map import InitMap
from graphrl.config.layers import Layer, build
from graphrl.config.presets import automatic_layers, expand_switches, monitoring_only, pop_standalone, presets
from graphrl.config.settings import Settings
from graphrl.config.training import common_keys
from graphrl.core.errors import InputError, suggestion
from graphrl.store import configs
from graphrl.store.folder import RunFolder, is_run
from graphrl.user_code import trust
from graphrl.user_code.snapshots import ORIGIN

_OFF = (None, "0", "none")


def resolve(
    layers: Sequence[Layer], config: str | os.PathLike[str] | None = None, *, under: Layer | None = None
) -> Settings:
    """Return the settings of a new run, and raise if they name code that is not trusted.

    Later sources win: the algorithm's defaults, `under`, the environment's preset, what `init_map` implies, the
    imported agent that `init_from` names, `config`, and then `layers`, which are the user's arguments.
    """
    arguments = layers
    from_config = [] if config is None else [_config_layer(os.fspath(config), _last_value(layers, "algo"))]
    from_runs = [layer for layer in from_config if _belongs_to_a_run(Path(layer.origin))]
    standalone = any(map(pop_standalone, from_config))
    if _last_value(layers, "init_from"):  # A run's map belongs to the file that the run began with.
        for layer in from_runs:
            layer.values.pop("init_map", None)
    switches = [key for key in common_keys(Flag.SWITCH) if _last_value([*from_config, *layers], key) not in _OFF]
    layers = [*(part for layer in from_config for part in expand_switches(layer, switches)), *layers]
    imported = _imported_agent_layers(layers)
    algo = _last_value([*imported, *layers], "algo")
    has_map = any(key.startswith("init_map") and value for layer in layers for key, value in layer.values.items())
    if registry.POLICY_ONLY in (algo, None if has_map else _last_value(imported, "algo")):
        raise InputError(
            "That agent was imported as a policy alone, so it cannot be trained. Evaluate or export it, or load its "
            "layers into another --algo with init_map."
        )
    if _last_value(layers, "init_from") and _last_value(layers, "total_timesteps") == "0":
        raise InputError("total_timesteps must be at least 1. To load weights without training, pass --stop-at 0.")
    if algo is None:
        raise InputError(
            f"Name an algorithm with --algo or in the config: {', '.join(registry.BUILT_IN)}, or FILE.py:Class."
        )
    for layer in (*imported, *from_runs):  # Before `find` imports the algorithm's file.
        trust.check(named_files.code_names({"algo": algo}, _keys_not_overridden(layer, arguments)), layer.origin)
    cls, algo = registry.find(algo).settings_class, registry.canonical(algo)
    _refuse_other_algorithms_settings(algo, fields_of(cls), layers)
    env = _last_value([*imported, *layers], "env") or fields_of(cls)["env"].default
    automatic = automatic_layers(algo, env, switches)
    if standalone:
        automatic = [monitoring_only(layer) for layer in automatic]
    imported = [_inherited_part(layer, algo, fields_of(cls)) for layer in imported]
    earlier, later = [*filter(None, [under]), *automatic], [*imported, *layers, Layer("--algo", {"algo": algo})]
    settings = build(cls, [*earlier, *later])
    # Loaded weights need their inputs as they were, so the map overrides a preset's choice of a normalizer.
    normalize = InitMap(settings.init_map).normalize_obs()
    if settings.init_map and normalize is not None and "normalize_obs" in fields_of(cls):
        settings = build(cls, [*earlier, Layer("init_map", {"normalize_obs": normalize}), *later])
    for layer in (*imported, *from_runs):
        trust.check(named_files.code_names(settings.plain(), _keys_not_overridden(layer, arguments)), layer.origin)
    return settings


def _belongs_to_a_run(config: Path) -> bool:
    """Return whether a config file lies in a run's folder. Any other config is trusted like the user's arguments."""
    run_files = ("manifest.json", "checkpoints", "summary.json", "progress.csv")
    return config.name == "config.yaml" and (
        any(config.with_name(name).exists() for name in run_files) or any(config.parent.glob(f"code/*/{ORIGIN}"))
    )


def _keys_not_overridden(layer: Layer, arguments: Sequence[Layer]) -> set[str]:
    return {key.partition(".")[0] for key in layer.values} - {key for one in arguments for key in one.values}


def _imported_agent_layers(layers: Sequence[Layer]) -> list[Layer]:
    """Return the settings of the imported agent in `init_from`, if any, so that the user need not repeat them."""
    path = Path(_last_value(layers, "init_from") or "/").expanduser()
    if not is_run(path) or "imported" not in RunFolder.open(path).manifest():
        return []
    per_run = registry.built_in_keys(Flag.PER_RUN | Flag.MONITORING)
    values = {key: v for key, v in RunFolder(path).read_config().values.items() if key not in per_run}
    if _last_value(layers, "env") not in (None, values["env"]):
        values = {key: value for key, value in values.items() if key not in ("env_python", "env_kwargs")}
    return [Layer(f"the import {path}", values, lenient=True)]


def _inherited_part(layer: Layer, algo: str, valid_keys: Collection[str]) -> Layer:
    """Filter an imported agent's settings. Another algorithm keeps the networks, environment and learning rate."""
    same, inherited = layer.values["algo"] == algo, registry.built_in_keys(Flag.INHERITED | Flag.ENV | Flag.NETWORK)
    kept = {key: v for key, v in layer.values.items() if key in valid_keys and (same or key in inherited)}
    return dataclasses.replace(layer, values=kept)


def _refuse_other_algorithms_settings(algo: str, valid_keys: Collection[str], layers: Sequence[Layer]) -> None:
    for layer in layers:
        for key in layer.values:
            if key in valid_keys or foreign_names.counterpart(key, valid_keys):
                continue
            if owners := [name for name, cls in registry.BUILT_IN.items() if key in fields_of(cls.settings_class)]:
                raise InputError(
                    f"{layer.origin}: {algo.rpartition(':')[2]} has no setting {key!r}. Leave it out, or use one of "
                    f"the algorithms that have it: {', '.join(owners)}."
                )


def _config_layer(config: str, algo: str | None) -> Layer:
    path = Path(config).expanduser()
    if (path / "config.yaml").is_file():
        path /= "config.yaml"
    if path.exists() and not path.is_dir():
        if path.suffix == ".gin":
            raise InputError(f"{path} is a gin file. {foreign_names.GIN_HINT}")
        layer = configs.read_layer(path)
        layer.values.pop("preset_for", None)  # So that a copy of a preset is a valid config.
        entries = (layer.values, *layer.values.values())
        if any(isinstance(entry, dict) and {"n_timesteps", "policy"} & entry.keys() for entry in entries):
            raise InputError(f"{path} holds the hyperparameters of an RL Zoo. {foreign_names.TRANSLATE_HINT}")
        return layer
    shipped = {preset.name: preset for name in registry.BY_NAME for preset in presets(name)}
    for name in (config.lower(), f"{algo}/{config}".lower()):
        if name in shipped:
            return shipped[name].layer
    hint = suggestion(config if "/" in config else f"{algo}/{config}", shipped)
    raise InputError(f"There is no config file or preset {config!r}.{hint or ' The list command shows the presets.'}")


def _last_value(layers: Sequence[Layer], key: str) -> str | None:
    """Return a setting as text, from the last layer that sets it."""
    values: list[Any] = [layer.values[key] for layer in layers if layer.values.get(key) is not None]
    if not values:
        return None
    return str(os.fspath(values[-1]) if isinstance(values[-1], os.PathLike) else values[-1]).strip()
