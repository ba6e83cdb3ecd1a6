"""Datasets on disk: D4RL-style arrays in .npz or HDF5, and local Minari datasets. Nothing is unpickled.

In memory a dataset is a flat dict of arrays. A Dict or Tuple observation has one for each leaf: `observations/KEY`.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from graphrl.errors import InputError, import_extra
from graphrl.specs import Arrays
from graphrl.store.migrations import DATASET

HDF5_SUFFIXES = (".h5", ".hdf5")
FIELDS = (
    "observations", "actions", "rewards", "terminals", "timeouts",
    "next_observations", "action_probs", "num_actions", "first_action", "extras", "specs", "format",
)  # fmt: skip


def read(name: str) -> Arrays:
    """The known fields of a file, a Minari dataset's folder, or a local Minari dataset's id."""
    path = Path(name).expanduser()
    minari_root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    folders = [
        place for place in (path / "data", path, minari_root / name / "data") if (place / "metadata.json").is_file()
    ]
    if not folders and not path.is_file():
        raise InputError(f"There is no dataset {name}. Name an .npz or HDF5 file, or a local Minari dataset.")
    try:
        return _read_minari(folders[0]) if folders else _read_file(path)
    except InputError:
        raise
    except Exception as error:  # Each reader has its own ways to fail on a damaged file.
        raise InputError(f"Cannot read the dataset {name}: {error}. Check that it is whole.") from None


def _wanted(key: str) -> bool:
    return key.partition("/")[0] in FIELDS


def _read_file(path: Path) -> Arrays:
    import h5py

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            keys: list[str] = []
            file.visit(keys.append)
            return {key: np.asarray(file[key]) for key in keys if _wanted(key) and isinstance(file[key], h5py.Dataset)}
    with path.open("rb") as handle:
        if (start := handle.read(2)) != b"PK":
            raise InputError(f"{path} is {'neither .npz nor HDF5' if start else 'empty'}. Save it with numpy.savez.")
    arrays = {}
    with np.load(path, allow_pickle=False) as archive:
        for key in filter(_wanted, archive):
            try:
                arrays[key] = archive[key]
            except ValueError:
                raise InputError(f"{path}: {key} holds Python objects. Save it as one array of numbers.") from None
    return arrays


def _read_minari(folder: Path) -> Arrays:
    dataset = import_extra("minari", "minari", "A Minari dataset").MinariDataset(folder)
    pieces: dict[str, list[np.ndarray]] = {}
    for episode in dataset.iterate_episodes():
        fields = {"actions": episode.actions, "rewards": episode.rewards, "terminals": episode.terminations}
        fields["timeouts"] = np.append(episode.truncations[:-1], True)  # Also where the recording just stops.
        for key, obs in _leaves("observations", episode.observations):  # One more than there are actions.
            fields[key], fields["next_" + key] = obs[:-1], obs[1:]
        for key, array in fields.items():
            pieces.setdefault(key, []).append(array)
    arrays = {key: np.concatenate(parts) for key, parts in pieces.items()}
    if hasattr(space := dataset.action_space, "start"):
        arrays |= {"num_actions": np.array(getattr(space, "n", 0)), "first_action": np.array(space.start)}
    return arrays


def _leaves(key: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict | tuple):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{key}/{name}", item)
    else:
        yield key, np.asarray(value)


def write(file: IO[bytes], arrays: Arrays, *, hdf5: bool) -> None:
    import h5py

    fields: dict[str, Any] = arrays | {"format": np.array(DATASET.version)}
    if hdf5:
        with h5py.File(file, "w") as out:
            for key, array in fields.items():
                out.create_dataset(key, data=array, compression="gzip" if array.ndim else None)
    else:
        np.savez_compressed(file, **fields)
