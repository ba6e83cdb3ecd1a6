"""Datasets on disk: D4RL-style arrays in .npz or HDF5, and local Minari datasets. Nothing is unpickled.

In memory a dataset is a flat dict of arrays. A Dict or Tuple has one for each leaf, such as `observations/KEY`.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from graphrl.core import action_masks, resources
from graphrl.core.errors import InputError, import_extra
from graphrl.core.specs import Arrays
from graphrl.data import episode_ends
from graphrl.store import limits
from graphrl.store.migrations import CURRENT_RULES, DATASET, InputRules

HDF5_SUFFIXES = (".h5", ".hdf5")
FIELDS = (
    "observations", "actions", "rewards", "terminals", "timeouts",
    "next_observations", "action_probs", "num_actions", "first_action", "extras", "specs", "format",
)  # fmt: skip
# Where a mask that is not part of the observation may be. The first that exists counts.
MASK_FIELDS = ("action_masks", "action_mask", *(f"infos/{key}" for key in action_masks.KEYS))
_TRANSITION_FIELDS = ("rewards", "terminals", "dones", "timeouts", "next_observations")
# Patterns for other libraries' names of the fields.
_OBS = r"(obs|observations?|states?)"
_ALIASES = {
    "observations": rf"{_OBS}1?",
    "next_observations": rf"(next|new)_?{_OBS}|{_OBS}_?(next|2|tp1)",
    "actions": r"acts?|action",
    "rewards": r"rews?|reward",
    "terminals": r"terminal|terminateds?|terminations?",
    "dones": r"dones?",
    "timeouts": r"timeout|truncateds?|truncations?",
}
_STRICT_ALIASES = _ALIASES | {"terminals": _ALIASES["terminals"] + "|is_terminal"}
# If one of these fields is missing, an unknown array whose name matches its pattern is probably that field.
_NEAR_MISSES = {"next_observations": "next", "timeouts": "trunc|time_?(out|limit)"}


class Wanted(NamedTuple):
    """What to read besides the observations and the actions."""

    transitions: bool = True  # The rewards, the episodes' ends and the next observations.
    masks: bool = True
    info_keys: tuple[str, ...] = ()

    def skips(self, field: str) -> bool:
        return not self.transitions and field.partition("/")[0] in _TRANSITION_FIELDS

    def adds(self, key: str) -> bool:
        """Return whether an array that is none of the `FIELDS` is a wanted mask or value of `info`."""
        name = key.removeprefix("next_") if self.transitions else key
        is_mask = any(f"{name}/".startswith(f"{field}/") for field in MASK_FIELDS)
        return (self.masks and is_mask) or key in [f"infos/{info_key}" for info_key in self.info_keys]


USUAL = Wanted()


def step_count(arrays: Arrays) -> int:
    """Return the number of logged actions."""
    return next((len(np.atleast_1d(x)) for key, x in arrays.items() if key.partition("/")[0] == "actions"), 0)


def read(name: str, rules: InputRules = CURRENT_RULES, wanted: Wanted = USUAL) -> Arrays:
    """Read the known fields from a file, a Minari dataset's folder, or a local Minari dataset's id."""
    path = Path(name).expanduser()
    with _as_input_error(name):
        if (dataset := _minari(name)) is not None:
            return _read_minari(dataset, name, wanted)
        if not path.is_file():
            raise InputError(f"There is no dataset {name}. Pass an .npz or HDF5 file, or a local Minari dataset.")
        return _read_file(path, rules, wanted)


def minari_spaces(name: str) -> tuple[Any, Any] | None:
    """Return a Minari dataset's observation and action spaces, or None for any other dataset."""
    with _as_input_error(name):
        return None if (dataset := _minari(name)) is None else (dataset.observation_space, dataset.action_space)


def _minari(name: str) -> Any:
    path = Path(name).expanduser()
    root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    for folder in (path / "data", path, root / name / "data"):
        if (metadata := folder / "metadata.json").is_file():
            if not {"observation_space", "action_space"} <= limits.read_json(limits.read_file(metadata)).keys():
                raise InputError(  # Minari would make the environment that the file names.
                    f"{metadata} lacks the dataset's spaces. Save it again with a current release of Minari."
                )
            return import_extra("minari", "minari", "A Minari dataset").MinariDataset(folder)
    return None


@contextlib.contextmanager
def _as_input_error(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each reader has its own ways to fail on a damaged file.
        raise InputError(f"Cannot read the dataset {name}: {error}. Check that the file is complete.") from None


def _fields(path: Path, keys: list[str], rules: InputRules, wanted: Wanted) -> dict[str, str]:
    """Map the file's keys to the fields that they hold. A field's standard name wins over an alias."""
    roots = {key.partition("/")[0] for key in keys}
    names = {root: root for root in roots if root in FIELDS and not wanted.skips(root)}
    if rules.aliases:
        for field, pattern in (_STRICT_ALIASES if rules.strict else _ALIASES).items():
            if wanted.skips(field) or field in names.values() or (field == "dones" and "terminals" in names.values()):
                continue
            found = sorted(root for root in roots if re.fullmatch(pattern, root.lower()))
            if len(found) > 1:
                raise InputError(f"{path} has {' and '.join(found)}, and either may be its {field}. Keep only one.")
            names |= dict.fromkeys(found, field)
        unknown = sorted(root for root in roots - names.keys() if not re.search("action|reward", root.lower()))
        for (field, pattern), root in itertools.product(_NEAR_MISSES.items(), unknown):
            if wanted.transitions and field not in names.values() and re.search(pattern, root.lower()):
                raise InputError(f"{path} has {root}, but no {field}. Rename it to that, or leave it out.")
    return {key: names[root] + key[len(root) :] for key in keys if (root := key.partition("/")[0]) in names}


def _read_file(path: Path, rules: InputRules, wanted: Wanted) -> Arrays:
    import h5py

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            keys: list[str] = []
            file.visit(keys.append)
            sizes = {key: file[key].nbytes for key in keys if isinstance(file[key], h5py.Dataset)}
            return _load(path, sizes, lambda key: np.asarray(file[key]), rules, wanted)
    with path.open("rb") as handle:
        if (start := handle.read(2)) != b"PK":
            raise InputError(f"{path} is {'neither .npz nor HDF5' if start else 'empty'}. Save it with numpy.savez.")
    with np.load(path, allow_pickle=False) as archive:
        sizes = {one.filename.removesuffix(".npy"): one.file_size for one in archive.zip.infolist()}
        return _load(path, sizes, lambda key: np.asarray(archive[key]), rules, wanted)


def _load(
    path: Path, sizes: dict[str, int], load: Callable[[str], np.ndarray], rules: InputRules, wanted: Wanted
) -> Arrays:
    """Load the known fields, and add the episodes' ends that the file's other small one-column arrays mark."""
    fields, arrays, others = _fields(path, list(sizes), rules, wanted), {}, {}
    if sizes.get("specs", 0) > limits.FREE_BYTES:
        raise InputError(f"The specs of {path} are not as collect wrote them. Remove that array.")
    added = list(filter(wanted.adds, sizes))
    _require_memory(sum(sizes[key] for key in (*fields, *added)), path)
    for key, field in fields.items():
        try:
            arrays[field] = load(key)
        except ValueError:
            raise InputError(f"{path}: {key} holds Python objects. Save it as one array of numbers.") from None
    for key in added:
        try:
            arrays[key] = load(key)
        except ValueError:  # It holds Python objects, which is an error only if the run turns out to use it.
            arrays[key] = np.zeros(0, object)
    if not (rules.strict and wanted.transitions):
        return arrays
    max_bytes = 160 * step_count(arrays) + 1024  # Enough for a text id at each step.
    for key in sorted(sizes.keys() - fields.keys())[:100]:
        if sizes[key] <= max_bytes:
            with contextlib.suppress(ValueError, TypeError):
                if (array := load(key)).shape[1:] in ((), (1,)):
                    others[key] = array.astype("S") if array.dtype.hasobject else array  # HDF5 gives text as objects.
    return episode_ends.add_timeouts(arrays, others, step_count(arrays), path)


def _require_memory(size: int, path: object) -> None:
    resources.require_memory(size, f"The dataset {path}", "Use a part of it, or a larger machine.")


def _read_minari(dataset: Any, name: str, wanted: Wanted) -> Arrays:
    pieces: dict[str, list[np.ndarray]] = {}
    for episode in dataset.iterate_episodes():
        fields = {key: x for key, x in _episode_fields(episode, wanted).items() if not wanted.skips(key)}
        if not pieces:  # All pieces are held while they are joined.
            episode_bytes = sum(x.nbytes for x in fields.values())
            _require_memory(2 * episode_bytes * dataset.total_steps // len(episode.rewards), name)
        for key, array in fields.items():
            pieces.setdefault(key, []).append(array)
    arrays = {key: np.concatenate(parts) for key, parts in pieces.items()}
    if hasattr(space := dataset.action_space, "start") and hasattr(space, "n"):
        arrays |= {"num_actions": np.array(space.n), "first_action": np.array(space.start)}
    return arrays


def _episode_fields(episode: Any, wanted: Wanted) -> Arrays:
    """Return a Minari episode's arrays, each with a row for each action."""
    fields = {"rewards": episode.rewards, "terminals": episode.terminations}
    fields["timeouts"] = np.append(episode.truncations[:-1], True)  # Also where the recording just stops.
    fields |= _leaves("actions", episode.actions)
    for key, obs in _leaves("observations", episode.observations):  # One more than there are actions.
        fields[key], fields["next_" + key] = obs[:-1], obs[1:]
    for key, values in _leaves("infos", episode.infos or {}):
        if not wanted.adds(key):
            continue
        if len(values := np.atleast_1d(values)) != len(episode.rewards) + 1:  # It lacks the first entry, from reset.
            fields[key] = values
        elif key.removeprefix("infos/") in wanted.info_keys:
            fields[key] = values[1:]
        else:  # A mask belongs to the observation that it came with.
            fields[key], fields["next_" + key] = values[:-1], values[1:]
    return fields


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
        with h5py.File(image := io.BytesIO(), "w") as out:  # In memory, because h5py crashes if a write fails.
            for key, array in fields.items():
                out.create_dataset(key, data=array, compression="gzip" if array.ndim else None)
        file.write(image.getbuffer())
    else:
        np.savez_compressed(file, **fields)
