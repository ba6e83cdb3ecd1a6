"""Finding runs, and grouping them by the settings in which they differ."""

from __future__ import annotations

import collections
import functools
import json
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphrl.algorithms import registry
from graphrl.config import named_files
from graphrl.config.fields import Flag, with_defaults
from graphrl.config.layers import Layer
from graphrl.config.settings import Settings
from graphrl.config.training import common_keys
from graphrl.core.errors import InputError, suggestion
from graphrl.envs.source import FUNCTION
from graphrl.experiments import job
from graphrl.experiments.job import Job
from graphrl.store import configs, files
from graphrl.store.folder import RunFolder
from graphrl.training.resolve import resolve
from graphrl.user_code import notebooks

Config = dict[str, Any]
Groups = dict[str, dict[str, list[Path]]]  # By environment, and then by label.


def find_runs(paths: Sequence[str]) -> list[Path]:
    """Each path is a run's folder, or has some below it."""
    if not paths:
        raise InputError("There is nothing to plot. Name at least one run.")
    runs: dict[Path, Path] = {}
    for path in (Path(path).expanduser() for path in paths):
        found = [file.parent for file in sorted(path.rglob("manifest.json")) if file.with_name("config.yaml").exists()]
        if not found:
            raise InputError(f"There is no run in {path}. Name the folder of a run or a sweep.")
        runs |= {run.resolve(): RunFolder.open(run).path for run in found if run.suffix != files.PARTIAL}
    return list(runs.values())


def group(runs: Sequence[Path], by: Sequence[str] = ()) -> Groups:
    """A label names the algorithm, and every setting in which the runs of its environment differ."""
    found = _without_idle_digests({run: _config(run) for run in runs})
    keys = list(dict.fromkeys(key for config in found.values() for key in config))
    if unknown := [key for key in by if key not in keys]:
        raise InputError(f"--by: the runs have no setting {unknown[0]!r}.{suggestion(unknown[0], keys)}")
    groups: Groups = {}
    for env in dict.fromkeys(map(_env_of, found.values())):
        peers = {run: config for run, config in found.items() if _env_of(config) == env}
        named = by or ["algo", *(key for key in keys if key != "algo" and _tells(key, list(peers.values())))]
        digits = {key: _digits([config[key] for config in peers.values() if key in config]) for key in named}
        for run, config in peers.items():
            label = ", ".join(_term(key, config[key], digits[key]) for key in named if key in config)
            groups.setdefault(env, {}).setdefault(label or f"without {', '.join(named)}", []).append(run)
    return groups


def _env_of(config: Config) -> str:
    return str(config.get("eval_env") or config.get("dataset") or "none") if config["env"] == "none" else config["env"]


def _tells(key: str, peers: list[Config]) -> bool:
    """Between two algorithms nearly all settings differ. There, only one that was chosen by hand is named."""
    having = list({(c["algo"], repr(c[key])): c for c in peers if key in c}.values())
    pairs = (
        [(a, b) for a in having for b in having if a[key] != b[key]] if key not in common_keys(Flag.INCIDENTAL) else []
    )
    return any(
        a["algo"] == b["algo"] or _usual(a["algo"], a["env"], a["total_timesteps"]).get(key, a[key]) != a[key]
        for a, b in pairs
    )


@functools.cache
def _usual(algo: str, env: str, total_timesteps: int) -> Config:
    """The settings that the presets would have given a run."""
    given = {"algo": algo, "env": env, "total_timesteps": total_timesteps}
    return json.loads(json.dumps(resolve([Layer("", given)]).plain())) if algo in registry.BUILT_IN else {}


def _config(run: Path) -> Config:
    """The copies of files in a run have the same names in every run, so a digest tells them apart."""
    config = configs.read(run / "config.yaml")
    known = registry.NAMED.get(str(config.get("algo")))  # A user's algorithm is not loaded for a plot.
    config = with_defaults(known.settings_class if known else Settings, config)
    asked = Job.read(run).settings if (run / job.FILE).exists() else {}

    def with_digest(key: str, name: Any) -> Any:
        if Path(str(name)).is_absolute() or not (file := run / str(name).partition(":")[0]).is_file():
            return name
        short = str(asked[key]) if key in common_keys(Flag.PATH) and key in asked else Path(name).name
        return f"{short.removeprefix(notebooks.FILE + ':')}@{_digest(file)}"

    config = named_files.map_code(config, with_digest)
    config |= {key: with_digest(key, name) for key, name in named_files.given(config, Flag.PATH).items()}
    if config["env"] == FUNCTION:  # All that tells two of these apart is how they behaved in their trial runs.
        config["env"] = f"a function@{RunFolder(run).manifest().get('environment', {}).get('fingerprint', '')[:8]:0<8}"
    return config


def _without_idle_digests(found: dict[Path, Config]) -> dict[Path, Config]:
    """A name needs its digest only where another run has other content under it."""
    texts, pattern = {run: json.dumps(config) for run, config in found.items()}, re.compile(r'"([^"]*)@[0-9a-f]{8}"')
    versions = collections.Counter({match[0]: match[1] for match in pattern.finditer("".join(texts.values()))}.values())
    return {
        run: json.loads(pattern.sub(lambda match: f'"{match[1]}"' if versions[match[1]] == 1 else match[0], text))
        for run, text in texts.items()
    }


def _digest(file: Path) -> str:
    if not zipfile.is_zipfile(file):
        return f"{zlib.crc32(file.read_bytes()):08x}"
    with zipfile.ZipFile(file) as archive:  # Its bytes hold the time of the copy too.
        return f"{zlib.crc32(repr([member.CRC for member in archive.infolist()]).encode()):08x}"


def _term(key: str, value: Any, digits: int) -> str:
    return _text(value, digits) if key == "algo" else f"{key}={_text(value, digits)}"


def _text(value: Any, digits: int) -> str:
    rounded = json.loads(json.dumps(value), parse_float=lambda number: float(f"{float(number):.{digits}g}"))
    return value if isinstance(value, str) else re.sub(r"\.0\b", "", json.dumps(rounded, sort_keys=True))


def _digits(values: list[Any]) -> int:
    """Three significant ones, or as many as keep the values apart."""
    return next(n for n in range(3, 18) if len({_text(v, n) for v in values}) == len({_text(v, 17) for v in values}))
