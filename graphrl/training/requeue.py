"""The check behind `--resume`: a requeued job may only continue a run that has the same settings and code."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from graphrl.algorithms import registry
from graphrl.config import named_files
from graphrl.config.fields import Flag, changed, keys_with
from graphrl.config.settings import Settings
from graphrl.core.errors import InputError
from graphrl.store.folder import RunFolder
from graphrl.user_code import references


def refuse_other_settings(folder: RunFolder, settings: Settings) -> None:
    """Raise unless the run in `folder` began with these settings, and with the code as it is now."""
    keep_fingerprints = folder.input_rules.strict
    stored = _comparable(registry.stored_settings(folder.read_config()), keep_fingerprints)
    asked = _comparable(settings, keep_fingerprints)
    automatic = keys_with(Flag.AUTOMATIC, type(settings))
    # The run has stored its choice for each setting that was left on auto.
    asked |= {key: stored[key] for key in automatic if key in stored and key in asked and not changed(settings, [key])}
    recorded = folder.manifest().get("origins", {})
    asked |= {place: path for place, path in origins(settings).items() if place in recorded}
    stored |= recorded
    for key, name in named_files.with_flag(settings.plain(), Flag.WEIGHTS).items():
        if key in recorded and _may_have_been(name, recorded[key]):
            asked[key] = recorded[key]
    if changes := [f"{key} is {stored.get(key)} there" for key in asked if asked[key] != stored.get(key)]:
        raise InputError(
            f"{folder.path} holds a run with other settings: {', '.join(changes[:3])}. Pick another --out, or "
            f"change that run with: resume {folder.path} --set KEY=VALUE"
        )
    if edited := folder.changed_originals():
        raise InputError(
            f"{edited[0]} has been edited since the run in {folder.path} began. Pick another --out, or continue with "
            f"the run's own copy: resume {folder.path}"
        )


def _may_have_been(name: str, recorded: str) -> bool:
    """Return whether `name` is a path that does not exist, and that could have led to the `recorded` one.

    The run has its own copy of the weights, so their file may be gone. A checkpoint's prefix never exists.
    """
    path = Path(name).expanduser()
    tail = tuple(part for part in path.parts if part != "..")
    return not path.exists() and Path(recorded).parts[-len(tail) :] == tail


def origins(settings: Settings) -> dict[str, str]:
    """Return the absolute paths of the code and weights that a run copies into its folder, by setting."""
    values = _with_absolute_paths(settings)
    paths = named_files.with_flag(values, Flag.WEIGHTS)

    def add_file(place: str, name: Any) -> None:
        if references.split_file(name):
            paths[place] = name

    named_files.map_code(values, add_file)
    return paths


def _with_absolute_paths(settings: Settings) -> named_files.Values:
    return named_files.with_paths(settings.plain(), Path(), lambda path: str(path.resolve()))


def _comparable(settings: Settings, keep_fingerprints: bool) -> dict[str, Any]:
    """Return the settings as JSON values, without the folders of copied files: a run's config names its copies."""

    def without_folder(_: str, name: Any) -> Any:
        if parts := references.split_file(name):
            return f"{parts[0].name}:{parts[1]}"
        return name if keep_fingerprints else name.partition("#")[0]

    values = named_files.map_code(_with_absolute_paths(settings), without_folder)
    values |= dict.fromkeys(named_files.with_flag(values, Flag.WEIGHTS), "given")
    return json.loads(json.dumps(values))
