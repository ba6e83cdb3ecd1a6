"""Reading pretrained weights: from another run, a Saver's checkpoint or a plain .npz file."""

import functools
from pathlib import Path

from graphrl.config.init_map import InitMap
from graphrl.config.yaml_files import read_file
from graphrl.core.errors import InputError
from graphrl.core.state import State
from graphrl.store import archive, named_weights, tf_checkpoints
from graphrl.store.checkpoints import POLICY_BRANCHES
from graphrl.store.folder import RunFolder, is_run


def read_pretrained(name: str, init_map: InitMap | None = None) -> State:
    """Return a state tree whose `model` holds the weights that `init_map` places, or without it those under `main/`.

    `unread` has the shapes of any other weights. A Saver's checkpoint or an .npz file also gives its name as `file`. A
    run or one of its checkpoints gives `normalizer`, and may give `settings`: its config file, not yet upgraded.
    """
    path, choose = Path(name).expanduser(), functools.partial(_choose, init_map)
    if is_run(path):
        folder = RunFolder.open(path)
        state = folder.checkpoints.policy(best=False) | {"settings": read_file(folder.config)}
    elif source := (path if named_weights.is_plain_npz(path) else tf_checkpoints.find(path)):
        weights, unread = named_weights.read(source, choose)
        if not (weights or unread):
            raise InputError(f"{source} holds no arrays of weights. Save each variable as an array of its own.")
        return {"model": weights, "unread": unread, "file": source.name}
    elif path.is_file():
        state = archive.read(path, (*POLICY_BRANCHES, "settings", "unread", "file"))
    else:
        what = "is not a run's folder, and holds no TensorFlow checkpoint" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {what}. Name a run, a checkpoint or an .npz file.")
    is_copy = "unread" in state  # A run's copy of its initial weights, which keeps the names of the original file.
    weights = {key: value for key, value in state["model"].items() if is_copy or key.startswith("main/")}
    unread = state.get("unread", {})
    chosen = choose([*weights, *unread], [])
    if absent := [key for key in chosen if key in unread]:
        raise InputError(f"{path} holds only the weights that its run loaded, and not {absent[0]}. Name the original.")
    unread |= {key: weights[key].shape for key in weights.keys() - chosen}
    return state | {"model": {key: weights[key] for key in chosen}, "unread": dict(sorted(unread.items()))}


def _choose(init_map: InitMap | None, weights: list[str], others: list[str]) -> list[str]:
    """Return the names to read. Something other than a weight, such as a moving average, must be named exactly."""
    if not init_map:
        return [name for name in weights if name.startswith("main/")]
    names = weights + [name for name in others if name in init_map.places]
    return [name for name in names if init_map.places_of(name)]
