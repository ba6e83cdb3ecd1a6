"""Learning curves of runs, grouped by the settings in which they differ."""

from __future__ import annotations

import json
import logging
import textwrap
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphrl import catalog
from graphrl.config.fields import with_defaults
from graphrl.config.settings import Settings
from graphrl.errors import InputError, suggestion
from graphrl.store import configs, files
from graphrl.store.folder import RunFolder
from graphrl.studies import charts, curves, orders
from graphrl.studies.orders import Order
from graphrl.studies.statistics import Average

log = logging.getLogger("graphrl")

# Runs that differ only in these are runs of one experiment.
_INCIDENTAL = (
    "seed", "device", "log_freq", "tensorboard", "eval_freq", "eval_episodes", "checkpoint_", "restore_env",
    "worker_backend", "worker_timeout", "worker_restarts", "env_processes", "intra_op_threads", "inter_op_threads",
    "log_info",
)  # fmt: skip
_TELLING = ("algo", "env")  # Labels try these first, and `_TRAILING`, which follow from other settings, last.
_TRAILING = ("learner_path",)


def plot(
    paths: Sequence[str],
    to: Path,
    *,
    ys: Sequence[str] = (),
    over_time: bool = False,
    average: Average = "mean",
    smooth: int = 1,
    by: Sequence[str] = (),
) -> dict[str, list[Path]]:
    """Draws a panel for each column in `ys`, and returns the runs under each label."""
    charts.check_name(to)
    runs = find_runs(paths)
    groups, known = group(runs, by), [name for run in runs for name in curves.columns(run)]
    ys = ys or [_default_column(runs)]
    figure, panels = charts.panels(len(ys))
    for axes, y in zip(panels, ys, strict=True):
        if y not in known:
            hint = suggestion(y, known) or f" They have {', '.join(dict.fromkeys(known))}."
            raise InputError(f"None of the runs has logged {y!r}.{hint}")
        for index, (label, members) in enumerate(groups.items()):
            found = [curve for run in members if len((curve := _curve(run, y, over_time, smooth)).x)]
            if len(found) < len(members):
                log.warning("%d of the runs of %s have no %s so far.", len(members) - len(found), label, y)
            if found:
                text = textwrap.fill(f"{label} ({len(found)} run{'s' * (len(found) > 1)})", 70)
                charts.draw_band(axes, curves.join(found, average), len(found), text, index)
        if not axes.lines:
            raise InputError(f"None of the runs has logged a value of {y} yet. Wait, or name another column with --y.")
        name = {"mean": "Mean", "iqm": "Interquartile mean"}[average]
        axes.set_title(f"{name} over runs, with 95% bootstrap intervals", fontsize=10)
        axes.set(xlabel="seconds of training" if over_time else "steps", ylabel=y)
        axes.legend(fontsize=8)
    charts.save(figure, to)
    return groups


def find_runs(paths: Sequence[str]) -> list[Path]:
    """Each path is a run's folder, or has some below it."""
    runs: dict[Path, Path] = {}
    for path in (Path(path).expanduser() for path in paths):
        found = [file.parent for file in sorted(path.rglob("manifest.json")) if file.with_name("config.yaml").exists()]
        if not found:
            raise InputError(f"There is no run in {path}. Name the folder of a run or a sweep.")
        runs |= {run.resolve(): RunFolder.open(run).path for run in found if run.suffix != files.PARTIAL}
    return list(runs.values())


def group(runs: Sequence[Path], by: Sequence[str] = ()) -> dict[str, list[Path]]:
    """The runs by label. A label names only as many of the differing settings as tell the groups apart."""
    configs = [_config(run) for run in runs]
    keys = list(dict.fromkeys(key for config in configs for key in config))
    if unknown := [key for key in by if key not in keys]:
        raise InputError(f"--by: the runs have no setting {unknown[0]!r}.{suggestion(unknown[0], keys)}")

    def labels(chosen: Sequence[str]) -> list[str]:
        return [", ".join(_term(key, config[key]) for key in chosen if key in config) for config in configs]

    chosen = list(by)
    for key in () if by else sorted(keys, key=lambda key: (key not in _TELLING, key in _TRAILING)):
        if not key.startswith(_INCIDENTAL) and len(set(labels([*chosen, key]))) > len(set(labels(chosen))):
            chosen.append(key)
    groups: dict[str, list[Path]] = {}
    for run, label in zip(runs, labels(chosen or _TELLING), strict=True):
        groups.setdefault(label or f"without {', '.join(chosen)}", []).append(run)
    return groups


def _config(run: Path) -> dict[str, Any]:
    """The copies of files in a run have the same names in every run, so a digest tells them apart."""
    config = configs.read(run / "config.yaml")
    known = catalog.NAMED.get(str(config.get("algo")))  # A user's algorithm is not loaded for a plot.
    config = with_defaults(known.settings_class if known else Settings, config)
    asked = Order.read(run).settings if (run / orders.FILE).exists() else {}
    for key in (*configs.CODE_KEYS, *configs.PATH_KEYS):
        name = str(config.get(key))
        if not Path(name).is_absolute() and (file := run / name.partition(":")[0]).is_file():
            config[key] = f"{asked.get(key) or Path(name).name}@{_digest(file)}"
    return config


def _digest(file: Path) -> str:
    if not zipfile.is_zipfile(file):
        return f"{zlib.crc32(file.read_bytes()):08x}"
    with zipfile.ZipFile(file) as archive:  # Its bytes hold the time of the copy too.
        return f"{zlib.crc32(repr([member.CRC for member in archive.infolist()]).encode()):08x}"


def _term(key: str, value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return text if key in _TELLING else f"{key}={text}"


def _default_column(runs: Sequence[Path]) -> str:
    """Evaluations, unless no run has enough for a line and some have training returns."""
    evaluated = any(len(curves.read(run, curves.EVALUATION).x) > 1 for run in runs)
    trained = any(len(curves.read(run, "episode_return_mean").x) for run in runs)
    return "episode_return_mean" if trained and not evaluated else curves.EVALUATION


def _curve(run: Path, column: str, over_time: bool, smooth: int) -> curves.Curve:
    curve = curves.smoothed(curves.read(run, column), smooth)
    return curves.against_time(run, curve) if over_time else curve
