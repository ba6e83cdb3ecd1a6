"""A dataset's action masks. The mask in a row belongs to that row's observation."""

from __future__ import annotations

import dataclasses

import numpy as np

from graphrl.core import action_masks
from graphrl.core.specs import ActionSpec, ObsPart, Specs
from graphrl.data.dataset_fields import Fields, field_name
from graphrl.data.dataset_files import MASK_FIELDS

_OBSERVED = tuple(f"observations/{key}" for key in action_masks.KEYS)
_IGNORE = "or set action_masks to false"


def find(fields: Fields) -> str | None:
    """Return the name of the field that holds the masks, unless there is none or masks are turned off."""
    return next(filter(fields.leaves, (*_OBSERVED, *MASK_FIELDS)), None) if fields.wanted.masks else None


def with_mask(specs: Specs, fields: Fields) -> Specs:
    """Return the specs with a mask if they or the dataset have one, and with none if masks are turned off."""
    parts = specs.obs
    if not fields.wanted.masks:  # A mask in the observation remains as an ordinary input.
        ordinary = [dataclasses.replace(p, kind="real") if p.kind == "mask" else p for p in parts if p.is_observed]
        return dataclasses.replace(specs, obs=tuple(ordinary))
    if specs.mask or not action_masks.applies_to(specs.action) or not (key := find(fields)):
        return specs
    path = tuple(key.split("/")[1:]) if key in _OBSERVED else ()
    mask = ObsPart(path, "mask", (specs.action.choice_count,))
    if not (path and any(part.path[:1] == path for part in parts)):
        return dataclasses.replace(specs, obs=(*parts, dataclasses.replace(mask, path=())))
    return dataclasses.replace(specs, obs=tuple(dict.fromkeys(mask if p.path[:1] == path else p for p in parts)))


def read(fields: Fields, specs: Specs, action: np.ndarray) -> np.ndarray:
    """Return each step's mask, which must allow its `action`. A dataset without masks allows everything."""
    assert specs.mask
    if not (key := find(fields)):
        if specs.mask.is_observed:  # The networks read it, so it cannot be made up.
            fields.refuse(f"it has no observations/{specs.mask.key}, which is part of the observation. Add it")
        return np.ones((fields.count, *specs.mask.shape), bool)
    masks = _joined(fields, key, specs.action)
    if not (allowed := action_masks.allows(masks, action, specs.action)).all():
        fields.refuse(
            f"{key} forbids the action in row {allowed.argmin()}. Store in each row the mask of its observation, and "
            f"not of the next one, {_IGNORE}"
        )
    return masks


def read_next(fields: Fields, spec: ActionSpec, ends: np.ndarray) -> np.ndarray | None:
    """Return the masks of `next_observations`, or None if the dataset has masks, but not those.

    `ends` marks episodes' last steps. Their masks may be empty, and then allow everything, as in an environment.
    """
    if not (key := find(fields)):
        return np.ones((fields.count, spec.choice_count), bool)
    if not fields.leaves(key := f"next_{key}"):
        return None
    masks = _joined(fields, key, spec)
    dead_ends = action_masks.dead_ends(masks, spec)
    if (stuck := dead_ends.any(axis=1) & ~ends).any():
        fields.refuse(f"{key} allows nothing in row {stuck.argmax()}, but the episode goes on. End it there, {_IGNORE}")
    return masks | dead_ends


def obeying(probs: np.ndarray, masks: np.ndarray, fields: Fields) -> np.ndarray:
    """Return the behaviour policy's probabilities with exactly 0 for forbidden actions, whose Q-value is -1e30."""
    if (wrong := (probs > 1e-6) & ~masks).any():
        row, action = np.argwhere(wrong)[0]
        fields.refuse(
            f"action_probs is {probs[row, action]:g} in row {row} for an action that the mask forbids. Store the "
            f"probabilities after masking, {_IGNORE}"
        )
    return probs * masks


def _joined(fields: Fields, key: str, spec: ActionSpec) -> np.ndarray:
    """Return a field as one array of masks. It may have a leaf for each entry or part of the action."""
    names = [name for part in spec.parts for name in fields.leaves(field_name(key, part.path))] or fields.leaves(key)
    return action_masks.read(tuple(map(fields.rows, names)), fields.count, spec, f"{key} of the dataset {fields.name}")
