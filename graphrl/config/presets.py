"""The config files that ship with graphrl: configs/ALGO/NAME.yaml."""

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
from graphrl.core.errors import InputError, quoted
from graphrl.user_code import references

_PACKAGE = Path(__file__).resolve().parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


@dataclass(frozen=True)
class Preset:
    name: str  # ALGO/NAME
    envs: list[str]  # Patterns of the environment ids to which the preset applies automatically.
    layer: Layer


def presets(algo: str) -> list[Preset]:
    """Return copies of the algorithm's presets, which the caller may change."""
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


def expand_switches(layer: Layer, switched_on: Collection[str]) -> list[Layer]:
    """Split a config into its own settings, followed by each `with_SWITCH` mapping whose switch is on."""
    values, conditional = dict(layer.values), []
    for switch in common_keys(Flag.SWITCH):
        if not isinstance(part := values.pop(f"with_{switch}", {}), dict):
            raise InputError(f"{layer.origin}: with_{switch} must be a mapping of settings, such as {{num_envs: 4}}.")
        if switch in switched_on:
            conditional.append(part)
    return [dataclasses.replace(layer, values=part) for part in (values, *conditional)]


def automatic_layers(algo: str, env: str, switched_on: Collection[str]) -> list[Layer]:
    """Return the presets that apply automatically: ALGO/workers if there are workers, then the environment's."""
    known, env = presets(algo), env if references.split_file(env) else env.rpartition(":")[2]
    layers = [preset.layer for preset in known if "workers" in switched_on and preset.name == f"{algo}/workers"]
    for preset in known:
        if any(fnmatch.fnmatchcase(env, pattern) for pattern in preset.envs):
            return [*layers, *expand_switches(preset.layer, switched_on)]
    return layers


def pop_standalone(config: Layer) -> bool:
    """Remove and return a config's `standalone` key, which turns off the automatic presets."""
    if not isinstance(standalone := config.values.pop("standalone", False), bool):
        raise InputError(f"{config.origin}: standalone is {quoted(standalone)}, but must be true or false.")
    return standalone


def monitoring_only(layer: Layer) -> Layer:
    """Keep the part of a preset that applies to a standalone config: run length, evaluation, logs and checkpoints."""
    kept = {key: value for key, value in layer.values.items() if key.partition(".")[0] in common_keys(Flag.MONITORING)}
    return dataclasses.replace(layer, values=kept)
