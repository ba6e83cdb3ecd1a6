"""A dataset's spaces, for a run without an environment: those that `collect` recorded, or else those of its arrays."""

from __future__ import annotations

import math

import numpy as np

from graphrl.core.specs import ActionKind, ActionSpec, ObsPart, Specs, is_image
from graphrl.data import dataset_masks
from graphrl.data.dataset_fields import Fields
from graphrl.store import limits


def recorded(fields: Fields) -> Specs | None:
    """Return the spaces that `collect` recorded. The steps alone may not show every category."""
    if "specs" not in fields:
        return None
    try:
        return Specs.from_plain(limits.read_json(fields.arrays["specs"].tobytes()))
    except (ValueError, TypeError, KeyError, limits.UnreadableError):
        fields.refuse("its specs are not as collect wrote them. Remove that array")


def inferred(fields: Fields) -> Specs:
    keys = sorted(key for key in fields.arrays if key.partition("/")[0] == "observations") or ["observations"]
    return Specs(tuple(_obs_part(fields, key) for key in keys), _action_spec(fields))


def _obs_part(fields: Fields, key: str) -> ObsPart:
    array, path = fields.rows(key), tuple(int(step) if step.isdigit() else step for step in key.split("/")[1:])
    if array.dtype.kind in "iu" and array.ndim == 1:  # As a Discrete space gives them.
        both = np.append(array, fields.rows("next_" + key, ()) if "next_" + key in fields else [])
        return ObsPart(path, "category", (), (int(np.ptp(both)) + 1,), (int(both.min()),))
    return ObsPart(path, "image" if is_image(array.shape[1:], array.dtype) else "real", array.shape[1:])


def _action_spec(fields: Fields) -> ActionSpec:
    """Return the smallest space that holds the logged actions. No action in it can lie outside the true bounds."""
    if "actions" not in fields:
        fields.refuse("its actions are a Dict or Tuple, and it does not record their spaces. Pass its --env")
    actions = fields.rows("actions")
    table, mask_width = actions.reshape(fields.count, -1), _mask_width(fields)
    if not table.size:
        fields.refuse(f"actions has the shape {actions.shape}. Store at least one number in each row")
    if actions.dtype.kind == "f" and (table.shape[1] != 1 or (actions % 1).any()):
        low, high = (tuple(bound.astype(np.float32).tolist()) for bound in (table.min(axis=0), table.max(axis=0)))
        return ActionSpec("Box", actions.shape[1:] or (1,), "float32", low, high)
    if table.shape[1] != 1:
        is_binary = actions.dtype == bool
        kind: ActionKind = "MultiBinary" if is_binary else "MultiDiscrete"
        low, high = np.minimum(table.min(axis=0), 0).tolist(), np.maximum(table.max(axis=0), int(is_binary)).tolist()
        spec = ActionSpec(kind, actions.shape[1:], "int8" if is_binary else "int64", tuple(low), tuple(high))
        if not is_binary and mask_width > spec.choice_count:
            fields.refuse("its masks have more choices than its actions show, so the space is unknown. Pass its --env")
        return spec
    start = fields.number("first_action", min(0, int(actions.min())))
    probs = fields.arrays.get("action_probs", np.zeros(0))
    width = probs.shape[1] if probs.ndim == 2 else mask_width
    count = fields.number("num_actions", width or int(actions.max()) + 1 - start)
    return ActionSpec("Discrete", (), "int64", (start,), (start + count - 1,))


def _mask_width(fields: Fields) -> int:
    """Return the number of choices in a row of the dataset's masks, or 0 if it has no such rows."""
    key = dataset_masks.find(fields)
    shapes = [fields.arrays[name].shape[1:] for name in fields.leaves(key)] if key else []
    return sum(math.prod(shape) for shape in shapes if shape)
