"""Choosing what `plot` and `compare` show: finding runs and logs, and sorting them by environment and label."""

from __future__ import annotations

import collections
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from graphrl.core.errors import InputError, printable, quoted, suggestion
from graphrl.experiments import foreign_logs, groups, log_names
from graphrl.experiments.curves import ForeignLog, Source
from graphrl.store import files
from graphrl.store.folder import RunFolder, is_run

Lines = dict[str, dict[str, list[Source]]]  # By environment, and then by label.


@dataclass(frozen=True)
class Selection:
    """The options that `graphrl.plot` and `graphrl.compare` share, and document."""

    paths: Sequence[str]
    by: Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    envs: Mapping[str, str] = field(default_factory=dict)
    only: Sequence[str] = ()


@dataclass(frozen=True)
class _Entry:
    source: Source
    env: str
    label: str


def select(selection: Selection, grouping: groups.Grouping = groups.group) -> tuple[Lines, list[str]]:
    """Return the runs and logs by environment and label, and notes on what a reader could not tell from those."""
    runs, logs = find(selection.paths)
    grouped = grouping(runs, selection.by)
    entries = [_Entry(run, env, label) for env in grouped for label in grouped[env] for run in grouped[env][label]]
    named_envs = _by_path(selection.envs, [*runs, *logs], "--env")
    entries = [dataclasses.replace(entry, env=named_envs.get(entry.source, entry.env)) for entry in entries]
    entries += _place_logs(logs, named_envs, [entry.env for entry in entries])
    entries = [_Entry(entry.source, printable(entry.env), printable(entry.label)) for entry in entries]
    renamed = _rename(entries, selection.labels)
    kept = _keep_only(renamed, selection.only)
    notes = _notes_on_merges(entries, renamed)
    notes += _notes_on_envs([entry for entry in kept if entry.source not in named_envs])
    lines: Lines = {}
    for entry in kept:
        lines.setdefault(entry.env, {}).setdefault(entry.label, []).append(entry.source)
    for env, by_label in lines.items():
        for label, members in by_label.items():
            if repeats := groups.repeats([member for member in members if isinstance(member, Path)]):
                by_label[label] = [member for member in members if member not in repeats]
                notes.append(f"{label} on {env}: runs with the same seed count once, which leaves out {len(repeats)}.")
    return lines, list(dict.fromkeys(map(printable, notes)))


def find(paths: Sequence[str]) -> tuple[list[Path], list[ForeignLog]]:
    """Return the runs and the other libraries' logs at or below `paths`."""
    if not paths:
        raise InputError("There is nothing to plot or compare. Name at least one run.")
    found, named = dict[Path, Path](), set[Path]()
    for path in (Path(path).expanduser() for path in paths):
        if path.is_file():
            named.add(_absolute(path))
        if not (below := [path] if path.is_file() else list(_walk(path))):
            raise InputError(f"There is no run or log in {path}. Name a run, a sweep, or another library's log.")
        found |= {one.resolve(): one for one in below}
    runs = [RunFolder.open(path).path for path in found.values() if path.is_dir()]
    logs = foreign_logs.read([_absolute(path) for path in found.values() if not path.is_dir()], named)
    if not (runs or logs):
        raise InputError(f"Nothing has been logged in {', '.join(paths)}. Name a run, or another library's log.")
    return runs, logs


def _absolute(path: Path) -> Path:
    """Return an absolute path that keeps the names of links, since they become labels."""
    return Path(os.path.normpath(path.absolute()))


def _walk(root: Path) -> Iterator[Path]:
    """Yield each run's folder, and each file outside the runs that has a log's name."""
    runs = list[Path]()
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.endswith(files.PARTIAL))
        if is_run(Path(parent)):
            runs.append(Path(parent))
            yield runs[-1]
        elif not any(Path(parent).is_relative_to(run) for run in runs[-1:]):
            yield from filter(foreign_logs.has_log_name, (Path(parent, name) for name in sorted(names)))


def _place_logs(logs: Sequence[ForeignLog], named_envs: Mapping[Source, str], run_envs: list[str]) -> list[_Entry]:
    """Give each log its label, and put it beside the runs or other logs of any version of its environment."""
    envs = [named_envs.get(log) or log_names.stated_env(log) for log in logs]
    known = [*run_envs, *filter(None, envs)]
    envs = [env or log_names.env_in_path(log, known) for log, env in zip(logs, envs, strict=True)]
    from_paths = log_names.labels([log.name for log in logs], envs)
    labels = [log.label or label for log, label in zip(logs, from_paths, strict=True)]
    ids = {env for env in known if env != log_names.family(env)}
    stated = {(label, env) for label, env in zip(labels, envs, strict=True) if env and env in ids}
    versions = collections.Counter((label, log_names.family(env)) for label, env in stated)
    entries = []
    for log, env, label in zip(logs, envs, labels, strict=True):
        # Two versions under one label stay apart, because they would be averaged as seeds.
        if env and log not in named_envs and versions[label, log_names.family(env)] < 2:
            env = log_names.matching_env(env, run_envs, ids)
        entries.append(_Entry(log, env or "", label))
    shown = {*run_envs, *(entry.env for entry in entries)} - {""}
    fallback = shown.pop() if len(shown) == 1 else log_names.UNNAMED
    return [dataclasses.replace(entry, env=entry.env or fallback) for entry in entries]


def _by_path(names: Mapping[str, str], sources: Sequence[Source], flag: str, hint: str = "") -> dict[Source, str]:
    """Return the name for each source at or below one of the paths in `names`. The deepest path wins."""
    found: dict[Source, str] = {}
    roots = {given: Path(given).expanduser().resolve() for given in names}
    for given in sorted(names, key=lambda given: len(roots[given].parts)):
        below = [
            source
            for source in sources
            for path in (source.files if isinstance(source, ForeignLog) else [source])
            if path.resolve().is_relative_to(roots[given])
        ]
        if not below:
            raise InputError(f"{flag}: {quoted(given)} is not the path of any of these runs or logs.{hint}")
        found |= dict.fromkeys(below, names[given])
    return found


def _rename(entries: Sequence[_Entry], names: Mapping[str, str]) -> list[_Entry]:
    """Apply --label, whose keys are labels, or else paths."""
    labels = dict.fromkeys(entry.label for entry in entries)
    paths = {given: name for given, name in names.items() if given not in labels}
    hint = f" Nor is it one of the labels: {'; '.join(labels)}."
    by_path = _by_path(paths, [entry.source for entry in entries], "--label", hint)
    return [
        _Entry(entry.source, entry.env, printable(by_path.get(entry.source, names.get(entry.label, entry.label))))
        for entry in entries
    ]


def _keep_only(entries: list[_Entry], only: Sequence[str]) -> list[_Entry]:
    labels = dict.fromkeys(entry.label for entry in entries)
    if unknown := [label for label in only if label not in labels]:
        hint = suggestion(unknown[0], labels) or f" The labels are: {'; '.join(labels)}."
        raise InputError(f"--only: there is no label {quoted(unknown[0])}.{hint}")
    return [entry for label in dict.fromkeys(only) for entry in entries if entry.label == label] if only else entries


def _notes_on_merges(before: Sequence[_Entry], after: Sequence[_Entry]) -> list[str]:
    """Report each name that joins different settings or agents. A label that is only a folder's name proves nothing."""
    joined = collections.defaultdict[tuple[str, str], dict[str, None]](dict)
    for old, new in zip(before, after, strict=True):
        is_folder_name = isinstance(old.source, ForeignLog) and not old.source.label
        joined[new.env, new.label]["logs" if is_folder_name else old.label] = None
    return [f"{name} averages different things: {'; '.join(old)}." for (_, name), old in joined.items() if len(old) > 1]


def _notes_on_envs(entries: Sequence[_Entry]) -> Iterator[str]:
    for entry in entries:
        if not isinstance(log := entry.source, ForeignLog):
            continue
        env = log_names.stated_env(log)
        if env and env not in (entry.env, log_names.family(env)):
            yield f"{entry.label} is from {env}, and is shown under {entry.env}."
        elif not (env or log_names.env_in_path(log, [entry.env])):
            yield f"{entry.label} names no environment, and is shown under {entry.env}. Set one with --env PATH ID."
