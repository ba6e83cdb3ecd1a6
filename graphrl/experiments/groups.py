"""Grouping runs by the settings in which they differ."""

from __future__ import annotations

import collections
import functools
import itertools
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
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
from graphrl.store import configs
from graphrl.store.folder import RunFolder
from graphrl.training.resolve import resolve
from graphrl.user_code import notebooks

Config = dict[str, Any]
Groups = dict[str, dict[str, list[Path]]]  # By environment, and then by label.
Grouping = Callable[[Sequence[Path], Sequence[str]], Groups]


def group(runs: Sequence[Path], by: Sequence[str] = ()) -> Groups:
    """Group runs by environment and label. A label has the settings `by`, or else those in which the runs differ."""
    by_run, keys = _read_configs(runs, by)
    groups: Groups = {}
    for env in dict.fromkeys(map(_env_name, by_run.values())):
        peers = {run: config for run, config in by_run.items() if _env_name(config) == env}
        label_keys = by or ["algo", *(key for key in keys if _distinguishes(key, list(peers.values())))]
        for run, label in zip(peers, _labels(list(peers.values()), label_keys), strict=True):
            groups.setdefault(env, {}).setdefault(label, []).append(run)
    return groups


def group_across_envs(runs: Sequence[Path], by: Sequence[str] = (), *, evaluated: bool = True) -> Groups:
    """Group runs for a table, in which an algorithm needs the same label in all environments.

    Its settings may be tuned to each environment, so the label has only those that vary within one.
    """
    by_run, keys = _read_configs(runs, by)
    keys = [key for key in keys if key == "env" or key not in common_keys(Flag.INCIDENTAL)]
    envs = dict(zip(by_run, task_names(list(by_run.values()), by, evaluated=evaluated), strict=True))
    groups: Groups = {env: {} for env in envs.values()}
    for algo in dict.fromkeys(config["algo"] for config in by_run.values()):
        peers = {run: config for run, config in by_run.items() if config["algo"] == algo}
        values = {key: {(envs[run], repr(one[key])) for run, one in peers.items() if key in one} for key in keys}
        varying = [key for key, pairs in values.items() if len(pairs) > len(dict(pairs))]
        for run, label in zip(peers, _labels(list(peers.values()), by or ["algo", *varying]), strict=True):
            groups[envs[run]].setdefault(label, []).append(run)
    return groups


def task_names(configs: Sequence[Config], ignored: Sequence[str] = (), *, evaluated: bool = True) -> list[str]:
    """Name the task on which each run is scored: its environment, with its arguments and time limit where those differ.

    Only scores on the same task can be ranked. `ignored` are settings that the user has asked to compare.
    """
    tasks = []
    for config in configs:
        own = {key: value for key, value in config.items() if key not in ignored or key == "env"}
        own = {key: value for key, value in own.items() if evaluated or not key.startswith("eval_")}
        kwargs = ({} if own.get("eval_env") else own.get("env_kwargs", {})) | own.get("eval_env_kwargs", {})
        limit = own.get("eval_max_episode_steps") or own.get("max_episode_steps")
        tasks.append(
            (own.get("eval_env") or _env_name(config), kwargs | ({"max_episode_steps": limit} if limit else {}))
        )
    names = {}
    for env in {env for env, _ in tasks}:
        peers = {i: arguments for i, (other, arguments) in enumerate(tasks) if other == env}
        keys = sorted({key for arguments in peers.values() for key in arguments})
        varying = [key for key in keys if len({_format_value(one.get(key, "?"), 17) for one in peers.values()}) > 1]
        for i, label in zip(peers, _labels(list(peers.values()), varying), strict=True):
            names[i] = f"{env}, {label}" if peers[i].keys() & varying else env
    return [names[i] for i in range(len(tasks))]


def repeats(runs: Sequence[Path]) -> set[Path]:
    """Return all but the furthest of the exact runs with the same settings and seed. They would narrow an interval."""
    incidental, furthest = set(common_keys(Flag.INCIDENTAL)) - {"env", "seed"}, dict[str, Path]()
    for run in sorted(runs, key=lambda run: RunFolder(run).summary().get("steps", 0)):
        config = {key: value for key, value in _read_config(run).items() if key not in incidental}
        furthest[json.dumps(config, sort_keys=True) if RunFolder(run).manifest().get("exact") else str(run)] = run
    return set(runs) - set(furthest.values())


def _read_configs(runs: Sequence[Path], by: Sequence[str]) -> tuple[dict[Path, Config], list[str]]:
    """Return each run's settings and the keys of them all, which must include `by`."""
    by_run = _without_needless_digests({run: _read_config(run) for run in runs})
    keys = list(dict.fromkeys(key for config in by_run.values() for key in config))
    if unknown := [key for key in by if key not in keys]:
        raise InputError(f"--by: the runs have no setting {unknown[0]!r}.{suggestion(unknown[0], keys)}")
    return by_run, keys


def _labels(peers: Sequence[Config], keys: Sequence[str]) -> list[str]:
    digits = {key: _digits([config[key] for config in peers if key in config]) for key in keys}
    labels = [", ".join(_format_setting(key, one[key], digits[key]) for key in keys if key in one) for one in peers]
    return [label or f"without {', '.join(keys)}" for label in labels]


def _env_name(config: Config) -> str:
    return str(config.get("eval_env") or config.get("dataset") or "none") if config["env"] == "none" else config["env"]


def _distinguishes(key: str, peers: list[Config]) -> bool:
    """Return whether `key` belongs in the labels of these runs.

    Nearly all settings differ between two algorithms, so there a difference counts only if it is not the preset's.
    """
    if key == "algo" or key in common_keys(Flag.INCIDENTAL):
        return False
    distinct = {(config["algo"], repr(config[key])): config for config in peers if key in config}.values()
    return any(
        a["algo"] == b["algo"] or _preset_settings(a["algo"], a["env"], a["total_timesteps"]).get(key, a[key]) != a[key]
        for a, b in itertools.permutations(distinct, 2)
        if a[key] != b[key]
    )


@functools.cache
def _preset_settings(algo: str, env: str, total_timesteps: int) -> Config:
    """Return the settings that the presets would have given a run."""
    given = {"algo": algo, "env": env, "total_timesteps": total_timesteps}
    return json.loads(json.dumps(resolve([Layer("", given)]).plain())) if algo in registry.BUILT_IN else {}


def _read_config(run: Path) -> Config:
    """Read a run's settings. The files that a run copies have the same names in every run, so each gets its digest."""
    config = configs.read(run / "config.yaml")
    known = registry.BY_NAME.get(str(config.get("algo")))  # A user's algorithm is not loaded for a plot.
    config = with_defaults(known.settings_class if known else Settings, config)
    parts = RunFolder(run).manifest().get("specs", {}).get("obs", ()) if (run / "manifest.json").exists() else ()
    config["action_masks"] = any(part["kind"] == "mask" for part in parts)  # The setting matters only with a mask.
    requested = Job.read(run).settings if (run / job.FILE).exists() else {}

    def with_digest(key: str, name: Any) -> Any:
        if Path(str(name)).is_absolute() or not (file := run / str(name).partition(":")[0]).is_file():
            return name
        short = str(requested[key]) if key in common_keys(Flag.PATH) and key in requested else Path(name).name
        return f"{short.removeprefix(notebooks.FILE + ':')}@{_digest(file)}"

    config = named_files.map_code(config, with_digest)
    config |= {key: with_digest(key, name) for key, name in named_files.with_flag(config, Flag.PATH).items()}
    if config["env"] == FUNCTION:  # Only their behaviour in the determinism check tells two functions apart.
        config["env"] = f"a function@{RunFolder(run).manifest().get('environment', {}).get('fingerprint', '')[:8]:0<8}"
    return config


def _without_needless_digests(by_run: dict[Path, Config]) -> dict[Path, Config]:
    """Remove the digest from each file name that has the same content in all runs."""
    texts = {run: json.dumps(config) for run, config in by_run.items()}
    pattern = re.compile(r'"([^"]*)@([0-9a-f]{8})"')
    versions = collections.Counter(name for name, _ in set(pattern.findall("".join(texts.values()))))
    return {
        run: json.loads(pattern.sub(lambda match: f'"{match[1]}"' if versions[match[1]] == 1 else match[0], text))
        for run, text in texts.items()
    }


def _digest(file: Path) -> str:
    if not zipfile.is_zipfile(file):
        return f"{zlib.crc32(file.read_bytes()):08x}"
    with zipfile.ZipFile(file) as archive:  # Its bytes also hold timestamps, so hash its members.
        return f"{zlib.crc32(repr([member.CRC for member in archive.infolist()]).encode()):08x}"


def _format_setting(key: str, value: Any, digits: int) -> str:
    return _format_value(value, digits) if key == "algo" else f"{key}={_format_value(value, digits)}"


def _format_value(value: Any, digits: int) -> str:
    rounded = json.loads(json.dumps(value), parse_float=lambda number: float(f"{float(number):.{digits}g}"))
    return value if isinstance(value, str) else re.sub(r"\.0\b", "", json.dumps(rounded, sort_keys=True))


def _digits(values: list[Any]) -> int:
    """Return how many significant digits keep the values apart, and at least three."""
    distinct = len({_format_value(value, 17) for value in values})
    return next(n for n in range(3, 18) if len({_format_value(value, n) for value in values}) == distinct)
