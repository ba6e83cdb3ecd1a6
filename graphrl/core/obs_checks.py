"""Checks that a network can read an observation, shared by environments and datasets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.core.specs import ObsPart, input_name

MIN_FLOAT32_LEVELS = 16  # The number of distinct float32 values that an entry's range must contain.


def clashing_names(parts: Sequence[ObsPart]) -> str | None:
    """Return an error message if two observation parts would get the same name in a batch or an export."""
    seen: dict[str, ObsPart] = {}
    for part in parts:
        name = input_name(part.name)
        if name in seen:
            first, second = ("obs" + "".join(f"[{key!r}]" for key in one.path) for one in (seen[name], part))
            return f"The observation's {first} and {second} would both be named {name}. Rename one of the keys."
        seen[name] = part
    return None


def lost_in_float32(
    part: ObsPart, low: Any, high: Any, *, observed: bool = False, levels: int = MIN_FLOAT32_LEVELS
) -> str | None:
    """Return an error message if an entry's offset is so large that float32 cannot resolve its range.

    With `observed`, the bounds come from data, where a small range may be noise or not yet explored. It then counts
    only if the values are large, or if every entry that varies is lost.
    """
    if part.kind != "real" or np.asarray(low).dtype in (np.float32, np.float16):
        return None
    with np.errstate(all="ignore"):
        low, high = (np.ravel(bound).astype(float) for bound in (low, high))
        size, span = np.maximum(np.abs(low), np.abs(high)), high - low
        varies = span > 1e-11 * size
        spacing = np.spacing(size.astype(np.float32))
        lost = varies & (span < levels * spacing)
    if observed and (lost != varies).any():
        lost &= size >= 1000
    if not lost.any():
        return None
    i = lost.argmax()
    return (
        f"Entry {i} of {part.name} lies from {low[i]:.15g} to {high[i]:.15g}. Networks read float32, which has steps "
        f"of {spacing[i]:.3g} there, so its changes would be rounded away. Subtract its offset."
    )
