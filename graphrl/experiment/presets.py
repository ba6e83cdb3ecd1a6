"""The config files that ship with graphrl: configs/ALGO/NAME.yaml."""

from __future__ import annotations

import fnmatch
from dataclasses import dataclass
from pathlib import Path

from graphrl.config.layers import Layer
from graphrl.config.reader import read_file

_PACKAGE = Path(__file__).resolve().parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


@dataclass(frozen=True)
class Preset:
    name: str  # ALGO/NAME
    envs: list[str]  # Patterns of the environment ids for which it is used without being asked for.
    layer: Layer


def presets(algo: str) -> list[Preset]:
    found = []
    for path in sorted(CONFIGS.glob("*/*.yaml")):
        if path.parent.name == algo:
            name, values = f"{algo}/{path.stem}", read_file(path)
            found.append(
                Preset(name, values.pop("preset_for", []), Layer(f"the preset {name}", {"algo": algo, **values}))
            )
    return found


def preset_for(algo: str, env: str) -> Preset | None:
    return next((p for p in presets(algo) if any(fnmatch.fnmatchcase(env, pattern) for pattern in p.envs)), None)
