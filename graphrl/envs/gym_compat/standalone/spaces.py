"""Spaces of any age of gym, as plain data."""

from typing import Any, Tuple

import numpy as np


def describe(space: Any) -> Tuple[Any, ...]:
    """The name of gymnasium's class, and then what it needs. Any other space has the name None, and its own text."""
    names = [cls.__name__ for cls in type(space).__mro__]
    if "Box" in names:
        low, high = np.asarray(space.low), np.asarray(space.high)
        dtype = getattr(space, "dtype", None)
        if dtype is None:  # Before gym 0.9.6. These bounds then meant pixels.
            dtype = np.uint8 if low.ndim > 1 and (low == 0).all() and (high == 255).all() else np.float32
        return "Box", low, high, np.dtype(dtype).name
    if "Discrete" in names:
        return "Discrete", int(space.n), int(getattr(space, "start", 0))
    if "MultiDiscrete" in names and hasattr(space, "nvec"):
        return "MultiDiscrete", np.asarray(space.nvec), getattr(space, "start", None)
    if "MultiBinary" in names:
        return "MultiBinary", space.n
    if "Dict" in names:
        return "Dict", [(key, describe(part)) for key, part in space.spaces.items()]
    if "Tuple" in names:
        return "Tuple", [describe(part) for part in space.spaces]
    return None, str(space)
