"""Action masks as arrays: bool [N, A], with a column for each choice of each entry of the action."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from graphrl.core.errors import InputError
from graphrl.core.specs import ActionSpec

KEYS = ("action_mask", "action_masks")  # A mask's usual keys in an observation or in `info`.


def applies_to(spec: ActionSpec) -> bool:
    return spec.kind in ("Discrete", "MultiDiscrete")


def leaves(raw: Any, spec: ActionSpec, path: tuple[str | int, ...] = ()) -> list[np.ndarray]:
    """Return the arrays of a mask, which may be a tuple or a dict with one for each entry or part of the action."""
    if isinstance(raw, Mapping):
        below = (part.path[len(path) :] for part in spec.parts if part.path[: len(path)] == path)
        keys: Iterable[Any] = dict.fromkeys(rest[0] for rest in below if rest)
    elif isinstance(raw, tuple) or (isinstance(raw, list) and len({np.shape(item) for item in raw}) > 1):
        keys = range(len(raw))
    else:
        return [np.asarray(raw)]
    return [leaf for key in keys for leaf in leaves(raw[key], spec, (*path, key))]


def _table(raw: Any, rows: int, spec: ActionSpec) -> np.ndarray:
    """Return a batch of masks with a row for each. It is a sequence of masks, or its arrays have a batch axis."""
    if isinstance(raw, tuple | list) and len(raw) == rows > 1 and not _is_split_by_entry(raw, spec):
        return np.concatenate([_table(mask, 1, spec) for mask in raw])
    arrays = leaves(raw, spec)
    for array in arrays:
        if array.ndim > 1 and rows not in (1, *np.cumprod(array.shape)):
            raise ValueError(f"The shape {array.shape} does not begin with a row for each of {rows} observations")
    return np.concatenate([array.reshape(rows, -1) for array in arrays], axis=1)


def _is_split_by_entry(raw: Any, spec: ActionSpec) -> bool:
    return isinstance(raw, tuple) and len(spec.choices) > 1 and any(leaf.ndim > 1 for leaf in leaves(raw, spec))


def read(raw: Any, rows: int, spec: ActionSpec, subject: str) -> np.ndarray:
    """Copy a batch of `rows` masks into one array. Raise unless each has a 0 or a 1 for every choice."""
    size = spec.choice_count
    try:
        values = _table(raw, rows, spec)
    except (ValueError, TypeError, LookupError) as error:
        problem = f"cannot be read ({error!r})"
    else:
        if values.shape[1] != size:
            problem = f"has {values.shape[1]} entries"
        elif values.dtype != bool and (other := (values != 0) & (values != 1)).any():
            problem = f"holds {values[other][:1].tolist()[0]!r}"
        else:
            return values.astype(bool, copy=False)
    raise InputError(
        f"{subject} gave an action mask that {problem}. It needs {size} entries, one for each choice, with 1 or True "
        "where that is allowed and 0 or False elsewhere. If it is no such mask, set action_masks to false."
    )


def allows(mask: np.ndarray, action: np.ndarray, spec: ActionSpec) -> np.ndarray:
    """Return whether each row of the mask allows the agent's action in that row."""
    return mask[np.arange(len(mask))[:, None], action.reshape(len(mask), -1) + spec.choice_offsets].all(axis=1)


def allows_recorded(mask: np.ndarray, action: np.ndarray, spec: ActionSpec) -> bool:
    """Return whether the mask allows all of these actions, which are in the environment's format."""
    return bool(allows(mask, action.reshape(len(mask), -1) - np.array(spec.low, np.int64), spec).all())


def dead_ends(mask: np.ndarray, spec: ActionSpec) -> np.ndarray:
    """Return, in the mask's shape, the choices of those entries of the action for which it allows nothing."""
    return ~np.logical_or.reduceat(mask, spec.choice_offsets, axis=1).repeat(spec.choices, axis=1)


def best_allowed(scores: np.ndarray, mask: np.ndarray, spec: ActionSpec) -> np.ndarray:
    """Return the agent's actions that take, in each entry, the allowed choice with the highest score."""
    entries = np.split(np.where(mask, scores, -np.inf), spec.choice_offsets[1:], axis=1)
    return (
        np.stack([entry.argmax(axis=1) for entry in entries], axis=1).astype(np.int32).reshape(-1, *spec.column.shape)
    )
