"""Observations that a network's inputs cannot hold, whether they come from an environment or from a dataset."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.core.specs import ObsPart

LEAST_LEVELS = 16  # That float32 must have within the range of a value.


def clashing_names(parts: Sequence[ObsPart]) -> str | None:
    """A message if two leaves would have one name, in a batch or among an export's inputs."""
    seen: dict[str, ObsPart] = {}
    for part in parts:
        if (other := seen.setdefault(name := re.sub("[./-]", "_", part.name), part)) is not part:
            first, second = ("obs" + "".join(f"[{key!r}]" for key in one.path) for one in (other, part))
            return f"The observation's {first} and {second} would both be named {name}. Rename one of the keys."
    return None


def lost_in_float32(
    part: ObsPart, low: Any, high: Any, *, observed: bool = False, levels: int = LEAST_LEVELS
) -> str | None:
    """A message if an offset leaves float32 too few levels for an entry's range.

    Of `observed` values, a small range may be one that has not yet been explored, or mere noise. So it counts only
    for a large value, or if no other entry gets through.
    """
    if part.kind != "real" or np.asarray(low).dtype in (np.float32, np.float16):
        return None
    with np.errstate(all="ignore"):
        low, high = (np.ravel(bound).astype(float) for bound in (low, high))
        size, span = np.maximum(np.abs(low), np.abs(high)), high - low
        varies = span > 1e-11 * size
        lost = varies & (span < levels * (steps := np.spacing(size.astype(np.float32))))
    if observed and (lost != varies).any():
        lost &= size >= 1000
    if not lost.any():
        return None
    i = lost.argmax()
    return (
        f"Entry {i} of {part.name} lies from {low[i]:.15g} to {high[i]:.15g}. Networks read float32, which has steps "
        f"of {steps[i]:.3g} there, so its changes would be rounded away. Subtract its offset."
    )
