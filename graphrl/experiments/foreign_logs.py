"""Reading the logs of Baselines, Stable-Baselines 2 and 3 and Spinning Up, and Dopamine's published curves."""

from __future__ import annotations

import collections
import contextlib
import json
import logging
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from graphrl.core.errors import InputError
from graphrl.experiments import csv_files, curves
from graphrl.experiments.csv_files import Sheet
from graphrl.experiments.curves import Curve, ForeignLog

log = logging.getLogger("graphrl")

SEED = re.compile(r"(?<![a-z0-9])(s|seed[-_= ]?)\d+(?![a-z0-9.])", re.I)

# The names that the libraries' algorithms give to a column. The first one that a file has is used.
_STEPS = (
    "TotalEnvInteracts", "misc/total_timesteps", "time/total_timesteps", "time/total timesteps", "total_timesteps",
    "total timesteps", "TimestepsSoFar", "total/steps", "steps",
)  # fmt: skip
_COLUMNS = {
    curves.TRAINING: (
        "AverageEpRet", "eprewmean", "rollout/ep_rew_mean", "ep_reward_mean", "ep_rewmean", "EpTrueRewMean",
        "EpRewMean", "rollout/return_history", "mean 100 episode reward", "mean_episode_reward",
    ),
    curves.EVALUATION: ("AverageTestEpRet", "eval/mean_reward", "eval/return", "eval_eprewmean"),
    "episode_length_mean": (
        "EpLen", "eplenmean", "rollout/ep_len_mean", "ep_len_mean", "EpLenMean", "rollout/episode_steps",
        "mean_episode_length",
    ),
    "wall_time": ("Time", "misc/time_elapsed", "time/time_elapsed", "time_elapsed", "TimeElapsed", "total/duration"),
}  # fmt: skip
_MONITOR = {"r", "l", "t"}
_WINDOW = 100  # As for `episode_return_mean`.

# Dopamine's files count iterations, and only a file's name tells how many steps one has.
_ATARI = """
    airraid alien amidar assault asterix asteroids atlantis bankheist battlezone beamrider berzerk bowling boxing
    breakout carnival centipede choppercommand crazyclimber demonattack doubledunk elevatoraction enduro fishingderby
    freeway frostbite gopher gravitar hero icehockey jamesbond journeyescape kangaroo krull kungfumaster
    montezumarevenge mspacman namethisgame phoenix pitfall pong pooyan privateeye qbert riverraid roadrunner robotank
    seaquest skiing solaris spaceinvaders stargunner tennis timepilot tutankham upndown venture videopinball wizardofwor
    yarsrevenge zaxxon
"""
_MUJOCO = ("ant", "halfcheetah", "hopper", "humanoid", "walker2d")
_ITERATION_STEPS = dict.fromkeys(_ATARI.split(), 250_000) | dict.fromkeys(_MUJOCO, 1000)


def has_log_name(file: Path) -> bool:
    if file.suffix == ".json":
        return file.stem.partition("_")[0] in _ITERATION_STEPS and not file.stem.endswith(".vg")
    return file.name in ("progress.csv", "progress.txt") or file.name.endswith("monitor.csv")


def read(files: Iterable[Path], named: Collection[Path] = ()) -> list[ForeignLog]:
    """Return the runs in `files`. A file of another kind is an error if the user has `named` it, and else skipped."""
    logs, sheets = [], collections.defaultdict(list)
    for file in files:
        if file.suffix.lower() == ".json" and (published := _read_dopamine(file)):
            logs += published
        elif sheet := csv_files.read_sheet(file, _is_header):
            sheets[_run_name(sheet)].append(sheet)
        elif file in named or csv_files.read_bytes(file).strip():  # A logger creates its file before its first row.
            problem = f"{file} is not a monitor.csv, progress.csv or progress.txt with steps, nor Dopamine's JSON."
            if file in named:
                raise InputError(f"{problem} Name such a file, as UTF-8 text with its header, or a folder.")
            log.warning("%s It is left out.", problem)
    return logs + [_merge(name, parts) for name, parts in sheets.items()]


def _is_header(names: Collection[str]) -> bool:
    return _MONITOR.issubset(names) or any(name in names for name in _STEPS)


def _run_name(sheet: Sheet) -> Path:
    """Return a path that the files of one run share. Parallel environments' monitors differ only in a number."""
    prefix = re.sub(r"[._-]?(monitor|progress)$", "", sheet.path.stem)
    if sheet.columns.keys() >= _MONITOR and sheet.path.stem.endswith("monitor") and not SEED.search(prefix):
        prefix = re.sub(r"(^|[._-])[\d.]+$", "", prefix)
    return sheet.path.parent / prefix


def _merge(name: Path, sheets: Sequence[Sheet]) -> ForeignLog:
    monitors = [sheet for sheet in sheets if sheet.columns.keys() >= _MONITOR]
    progress = next((_progress_columns(sheet) for sheet in sheets if sheet not in monitors), {})
    envs = {env for sheet in monitors for env in re.findall(r'env_id"+: *"+([^"\n]+)"', sheet.title)} - {"None"}
    if len(envs) > 1:
        raise InputError(f"The monitors in {name} are of {' and '.join(sorted(envs))}. Give each run its own folder.")
    env, episodes = min(envs, default=None), _monitor_columns(monitors)
    # A monitor sees raw rewards, which some algorithms do not. But in Stable-Baselines3 it counts Atari's frames.
    columns = episodes | progress if "rollout/ep_rew_mean" in progress else progress | episodes
    if "NoFrameskip" in (env or "") and not progress and "#{" in monitors[0].title:
        log.warning("If Stable-Baselines3 wrote the monitors in %s, their steps are frames: 4 times too many.", name)
    return ForeignLog(tuple(sheet.path for sheet in sheets), name, env, columns)


def _progress_columns(sheet: Sheet) -> dict[str, Curve]:
    """Return each column of numbers under its own name, and those that graphrl logs too under graphrl's."""
    steps = sheet.numbers(step_name := next(name for name in _STEPS if name in sheet.columns))
    counted = np.flatnonzero(np.isfinite(steps))
    if len(wrong := counted[(np.diff(steps[counted], prepend=0) < 0) | (steps[counted] % 1 > 0)]):
        raise InputError(
            f"{sheet.path}, line {sheet.lines[wrong[0]]}: {step_name} is {steps[wrong[0]]:g}, but must be a whole "
            "number that never falls. Sort the rows by it, or split the file if it holds several runs."
        )
    columns = {}
    for name in sheet.columns:
        with contextlib.suppress(InputError):  # A column may hold text.
            columns[name] = curves.from_points(steps, sheet.numbers(name))
    for ours, theirs in _COLUMNS.items():
        if found := next((name for name in theirs if name in sheet.columns), None):
            columns[ours] = curves.from_points(steps, sheet.numbers(found))
    return columns


def _monitor_columns(sheets: Sequence[Sheet]) -> dict[str, Curve]:
    """Put all episodes in the order in which they ended, and count steps by their lengths, as Baselines does."""
    if not any(sheet.lines for sheet in sheets):
        return {}
    stamps = [re.search(r't_start"+: *(\d+(\.\d+)?)', sheet.title) for sheet in sheets]
    starts = np.array([float(stamp[1]) for stamp in stamps if stamp] if all(stamps) else [0.0] * len(sheets))
    ends = [
        sheet.numbers("t", required=True) + start for sheet, start in zip(sheets, starts - starts.min(), strict=True)
    ]
    order = np.argsort(seconds := np.concatenate(ends), kind="stable")
    returns = np.concatenate([sheet.numbers("r") for sheet in sheets])[order]
    lengths = np.concatenate([sheet.numbers("l", required=True) for sheet in sheets])[order]
    steps = lengths.cumsum()
    return {
        curves.TRAINING: curves.smoothed(curves.from_points(steps, returns), _WINDOW),
        "episode_length_mean": curves.smoothed(curves.from_points(steps, lengths), _WINDOW),
        "wall_time": curves.from_points(steps, seconds[order]),
    }


def _read_dopamine(file: Path) -> list[ForeignLog]:
    """Read records of Iteration, Value and Agent. An agent's nth record of an iteration belongs to its nth run."""
    if b'"Iteration"' not in (content := csv_files.read_bytes(file)) or b'"$schema"' in content:
        return []
    game, _, network = file.stem.partition("_")
    if game not in _ITERATION_STEPS:
        raise InputError(
            f"Cannot tell how many steps an iteration of {file} has. Give the file the name that Dopamine published it "
            "under, such as pong.json."
        )
    seen, points = collections.Counter[tuple[str, float]](), collections.defaultdict(list)
    try:
        for record in json.loads(content):
            agent, iteration, value = record["Agent"].strip(), float(record["Iteration"]), record["Value"]
            seen[agent, iteration] += 1
            steps = (iteration + 1) * _ITERATION_STEPS[game]
            points[agent, seen[agent, iteration]].append((steps, np.nan if value is None else float(value)))
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        raise InputError(f"{file} is not a JSON list of Iteration, Value and Agent. Download it again.") from None
    return [
        ForeignLog(
            (file,), file, game, {curves.TRAINING: curves.from_points(*np.transpose(run))},
            label=f"Dopamine {agent} {network}".strip(),
        )
        for (agent, _), run in points.items()
    ]  # fmt: skip
