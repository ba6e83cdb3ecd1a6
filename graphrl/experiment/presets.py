"""The config files that ship with graphrl: configs/ALGO/NAME.yaml."""

from __future__ import annotations

import fnmatch
from dataclasses import dataclass
from pathlib import Path

from graphrl import sources
from graphrl.config.layers import Layer
from graphrl.config.reader import read_file

_PACKAGE = Path(__file__).resolve().parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


@dataclass(frozen=True)
class Preset:
    name: str  # ALGO/NAME
    envs: list[str]  # Patterns of the environment ids for which it is used without being asked for.
    layer: Layer
    with_workers: Layer  # Laid over it when there are workers.


def presets(algo: str) -> list[Preset]:
    found = []
    for path in sorted(CONFIGS.glob("*/*.yaml")):
        if path.parent.name == algo:
            name, values = f"{algo}/{path.stem}", read_file(path)
            envs, more, origin = values.pop("preset_for", []), values.pop("with_workers", {}), f"the preset {name}"
            layers = (Layer(origin, part, lenient=True) for part in ({"algo": algo, **values}, more))
            found.append(Preset(name, envs, *layers))
    return found


def automatic_layers(algo: str, env: str, *, workers: bool) -> list[Layer]:
    """The presets that apply without being asked for: ALGO/workers if there are any, and then the environment's."""
    known, env = presets(algo), env if sources.split_file(env) else env.rpartition(":")[2]
    layers = [preset.layer for preset in known if workers and preset.name == f"{algo}/workers"]
    for preset in known:
        if any(fnmatch.fnmatchcase(env, pattern) for pattern in preset.envs):
            return [*layers, preset.layer, *([preset.with_workers] if workers else [])]
    return layers
