"""What `--resume` asks of a folder that holds a run already."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from graphrl import catalog, sources
from graphrl.config.settings import Settings
from graphrl.errors import InputError
from graphrl.store import configs
from graphrl.store.folder import RunFolder

_COPIED = ("init_from", "keypoints")
_AUTOMATIC = {
    "balance_minibatches": True,
    "env_backend": "auto",
    "env_processes": None,
    "acting_path": "auto",
    "learner_path": "auto",
    "intra_op_threads": None,
    "inter_op_threads": None,
}


def refuse_other_settings(folder: RunFolder, settings: Settings) -> None:
    stored, asked = (
        _comparable(one, folder.is_strict) for one in (catalog.stored_settings(folder.read_config()), settings)
    )
    asked |= {key: stored[key] for key, value in _AUTOMATIC.items() if key in stored and asked.get(key) == value}
    asked |= origins(settings) if "origins" in (record := folder.manifest()) else {}
    stored |= record.get("origins", {})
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
    found = configs.references(values, _COPIED)

    def note(place: str, name: Any) -> None:
        if sources.split_file(name):
            found[place] = name

    configs.map_code(values, note)
    return found


def _with_whole_paths(settings: Settings) -> configs.Values:
    return configs.with_paths(settings.plain(), Path(), lambda path: str(path.resolve()))


def _comparable(settings: Settings, has_fingerprints: bool) -> dict[str, Any]:
    """Without the places of those copies, which a run's config has instead."""

    def by_name(_: str, name: Any) -> Any:
        if parts := sources.split_file(name):
            return f"{parts[0].name}:{parts[1]}"
        return name if has_fingerprints else name.partition("#")[0]

    values = configs.map_code(_with_whole_paths(settings), by_name)
    values |= dict.fromkeys(configs.references(values, _COPIED), "given")
    return json.loads(json.dumps(values))
