"""The config files that ship with graphrl: configs/ALGO/NAME.yaml."""

from __future__ import annotations

import copy
import dataclasses
import fnmatch
import functools
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from graphrl.config.fields import Flag
from graphrl.config.layers import Layer
from graphrl.config.training import common_keys
from graphrl.config.yaml_files import read_file
from graphrl.core.errors import InputError
from graphrl.user_code import references

_PACKAGE = Path(__file__).resolve().parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


@dataclass(frozen=True)
class Preset:
    name: str  # ALGO/NAME
    envs: list[str]  # Patterns of the environment ids for which it is used without being asked for.
    layer: Layer


def presets(algo: str) -> list[Preset]:
    """Copies, which the caller may change."""
    return copy.deepcopy(_read(algo))


@functools.cache
def _read(algo: str) -> list[Preset]:
    found = []
    for path in sorted(CONFIGS.glob("*/*.yaml")):
        if path.parent.name == algo:
            name, values = f"{algo}/{path.stem}", {"algo": algo, **read_file(path)}
            envs, layer = values.pop("preset_for", []), Layer(f"the preset {name}", values, lenient=True)
            found.append(Preset(name, envs, layer))
    return found


def unfold(layer: Layer, switched_on: Collection[str]) -> list[Layer]:
    """A config's own settings, and then each of its `with_SWITCH` mappings whose switch is on."""
    values, more = dict(layer.values), []
    for switch in common_keys(Flag.SWITCH):
        if not isinstance(part := values.pop(f"with_{switch}", {}), dict):
            raise InputError(f"{layer.origin}: with_{switch} must be a mapping of settings, such as {{num_envs: 4}}.")
        more += [part] * (switch in switched_on)
    return [dataclasses.replace(layer, values=part) for part in (values, *more)]


def automatic_layers(algo: str, env: str, switched_on: Collection[str]) -> list[Layer]:
    """The presets that apply without being asked for: ALGO/workers if there are any, and then the environment's."""
    known, env = presets(algo), env if references.split_file(env) else env.rpartition(":")[2]
    layers = [preset.layer for preset in known if "workers" in switched_on and preset.name == f"{algo}/workers"]
    for preset in known:
        if any(fnmatch.fnmatchcase(env, pattern) for pattern in preset.envs):
            return [*layers, *unfold(preset.layer, switched_on)]
    return layers


def take_standalone(config: Layer) -> bool:
    """Remove the key by which a config says that no other preset is to change what it learns."""
    if not isinstance(standalone := config.values.pop("standalone", False), bool):
        raise InputError(f"{config.origin}: standalone is {standalone!r}, but must be true or false.")
    return standalone


def only_watching(layer: Layer) -> Layer:
    """What a preset still decides under such a config: the run's length, and its evaluations, logs and saves."""
    return dataclasses.replace(
        layer, values={k: v for k, v in layer.values.items() if k.partition(".")[0] in common_keys(Flag.MONITORING)}
    )
