"""What `--resume` asks of a folder that holds a run already."""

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
    stored, asked = (
        _comparable(one, folder.input_rules.strict)
        for one in (registry.stored_settings(folder.read_config()), settings)
    )
    automatic = keys_with(Flag.AUTOMATIC, type(settings))
    asked |= {key: stored[key] for key in automatic if key in stored and key in asked and not changed(settings, [key])}
    recorded = folder.manifest().get("origins", {})
    asked |= {place: path for place, path in origins(settings).items() if place in recorded}
    stored |= recorded
    if changes := [f"{key} is {stored.get(key)} there" for key in asked if asked[key] != stored.get(key)]:
        raise InputError(
            f"{folder.path} holds a run with other settings: {', '.join(changes[:3])}. Pick another --out, or "
            f"change that run with: resume {folder.path} --set KEY=VALUE"
        )
    for path in folder.changed_originals():
        raise InputError(
            f"{path} has been edited since the run in {folder.path} began. Pick another --out, or go on with the "
            f"run's own copy: resume {folder.path}"
        )


def origins(settings: Settings) -> dict[str, str]:
    """The whole paths of the code and the weights of which a run makes its own copies."""
    values = _with_whole_paths(settings)
    found = named_files.given(values, Flag.WEIGHTS)

    def note(place: str, name: Any) -> None:
        if references.split_file(name):
            found[place] = name

    named_files.map_code(values, note)
    return found


def _with_whole_paths(settings: Settings) -> named_files.Values:
    return named_files.with_paths(settings.plain(), Path(), lambda path: str(path.resolve()))


def _comparable(settings: Settings, has_fingerprints: bool) -> dict[str, Any]:
    """Without the places of those copies, which a run's config has instead."""

    def by_name(_: str, name: Any) -> Any:
        if parts := references.split_file(name):
            return f"{parts[0].name}:{parts[1]}"
        return name if has_fingerprints else name.partition("#")[0]

    values = named_files.map_code(_with_whole_paths(settings), by_name)
    values |= dict.fromkeys(named_files.given(values, Flag.WEIGHTS), "given")
    return json.loads(json.dumps(values))
