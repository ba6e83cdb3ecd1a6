"""Reading action masks and the values of `info_keys` from what environments return beside the observation."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from graphrl.core import action_masks
from graphrl.core.errors import InputError, quoted
from graphrl.envs.source import EnvSource

MaskMethod = Callable[[], Any]


def mask_in(info: Any) -> Any:
    """Return the mask in one environment's `info`, or None."""
    if not isinstance(info, Mapping):
        return None
    return next((info[key] for key in action_masks.KEYS if info.get(key) is not None), None)


def numbers_in(infos: Sequence[Any], source: EnvSource) -> np.ndarray:
    """Return the values of `info_keys` in each environment's `info`, [N, K]. A missing key counts as 0."""
    return np.array([[_number(info, key, source.name) for key in source.info_keys] for info in infos])


def _number(info: Any, key: str, subject: str) -> float:
    value = info.get(key) if isinstance(info, Mapping) else None
    if value is None:
        return 0.0
    try:
        number = (
            float(value)
            if type(value) in (float, int, bool)
            else np.asarray(value).astype(float, casting="safe").item()
        )
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(
            f"{subject} gave {quoted(value)} as info[{key!r}], but each of info_keys must be one finite number. Put an "
            "array into a Dict observation, and log text with log_info."
        )
    return number


def split_batch(info: Any, count: int, keys: Sequence[str]) -> list[Any]:
    """Return each environment's entries for these keys in a native batch's `info`.

    That is a list, or a dict in which `_KEY` marks the environments that have KEY.
    """
    if isinstance(info, list):
        return list(info)
    infos: list[dict[str, Any]] = [{} for _ in range(count)]
    for key in keys:
        if isinstance(info, dict) and key in info:
            for env in np.flatnonzero(info[f"_{key}"]).tolist() if f"_{key}" in info else range(count):
                infos[env][key] = _row(info[key], env)
    return infos


def final_infos(info: Any, count: int, keys: Sequence[str]) -> list[Any]:
    """Like `split_batch`, for the last steps of the episodes that the batch has just reset. None marks no entry."""
    if isinstance(info, list):
        return [own.get("final_info") for own in info]
    ended = info.get("final_info", [None] * count)
    return split_batch(ended, count, keys) if isinstance(ended, dict) else list(ended)


def _row(values: Any, env: int) -> Any:
    if isinstance(values, dict):
        return {key: _row(part, env) for key, part in values.items()}
    return values[env] if isinstance(values, list | tuple) or np.ndim(values) else values
