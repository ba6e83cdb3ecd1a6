"""Converting observations to arrays, with an error or a warning wherever information would be lost."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrl.core.errors import InputError, RunError
from graphrl.core.specs import Arrays, ObsPart

WarnFn = Callable[[str, str], object]  # Takes a warning's topic and its text.

_PIXELS = "uint8 pixels from 0 to 255"
_FIX = "Fix observation_space or the observation."


def warning_once(warned: set[str]) -> WarnFn:
    """Return a function that logs a warning unless its topic is in `warned`, and adds the topic."""

    def warn(topic: str, text: str) -> None:
        if topic not in warned:
            warned.add(topic)
            logging.getLogger("graphrl").warning("%s", text)

    return warn


class ObsReader:
    """Converts observations to one array for each `ObsPart`. `subject` names their origin in messages.

    It raises on values that a part's dtype cannot hold, and warns about those that look unintended.
    """

    def __init__(self, parts: Sequence[ObsPart], subject: str, warn: WarnFn) -> None:
        self._parts, self._subject, self.warn = parts, subject, warn
        self._max_pixel = 0.0
        self.on_raw_values: Callable[[ObsPart, Any], None] | None = None  # Sees real values before the float32 cast.

    def read(self, observations: Any, *, rows: int | None = None) -> Arrays:
        """Copy a sequence of observations into arrays. With `rows`, copy one batched observation of that size."""
        arrays = {}
        for part in self._parts:
            try:
                if part.path:
                    raw = part.pick(observations) if rows else [part.pick(obs) for obs in observations]
                else:
                    raw = observations
                array = np.array(raw, np.float32) if part.dtype == "float32" else self.read_integers(part, raw)
                if self.on_raw_values and part.kind == "real":
                    self.on_raw_values(part, raw)
                if rows and array.shape[:1] != (rows,):
                    raise ValueError(f"a batch of {rows} has the shape {array.shape}")
                arrays[part.name] = array if array.shape[1:] == part.shape else self._reshape(part, array)
            except InputError:
                raise
            except (ValueError, TypeError, LookupError) as error:
                raise InputError(
                    f"{self._subject} gave an observation that does not fit its space, in which {part.name} has the "
                    f"shape {part.shape}: {error!r}. {_FIX}"
                ) from None
            if part.dtype == "float32" and not all_finite(array):
                raise RunError(
                    f"The environment {self._subject} gave a NaN or infinite observation in {part.name}. "
                    "Fix the environment."
                )
        return arrays

    def read_integers(self, part: ObsPart, rows: Any) -> np.ndarray:
        """Convert pixels or categories to the part's integer dtype, and raise if they are out of range."""
        values = np.array(rows)
        if part.kind == "image" and values.dtype == np.uint8:
            return values
        if values.dtype.kind not in "iu":
            values = values if values.dtype.kind == "f" else values.astype(float)
            self._check_fractions(part, values)
        if part.kind == "image":
            if values.min() < 0 or values.max() >= 256:
                raise self._value_error(part, values, _PIXELS, "Scale them")
        else:
            (starts, ends), table = part.category_ranges, values.reshape(-1, len(part.sizes))
            if (outside := (table < starts) | (table >= ends)).any():
                row, i = np.argwhere(outside)[0]
                raise InputError(
                    f"{self._subject} gave {table[row, i]:g} in {part.name}, which is outside its space: the "
                    f"categories are {starts[i]} to {ends[i] - 1}. {_FIX}"
                )
        return values.astype(part.dtype, copy=False)

    def _check_fractions(self, part: ObsPart, values: np.ndarray) -> None:
        """Raise on fractional categories and on pixels in [0, 1]. Warn about other fractional pixels."""
        if part.kind == "image":
            self._max_pixel = max(self._max_pixel, values.max())
        if (values == np.floor(values)).all():
            return
        if part.kind == "category":
            raise self._value_error(part, values, "int64 categories", "Return integers")
        if self._max_pixel <= 1 or np.isnan(values).any():
            raise self._value_error(part, values, _PIXELS, "As integers they would be black. Multiply them by 255")
        self.warn(
            f"fractions {part.name}",
            f"{self._subject} gave {values.dtype} values in {part.name}, whose space has uint8 pixels. Their fractions "
            "are cut off. To keep them, declare a float32 Box.",
        )

    def _value_error(self, part: ObsPart, values: np.ndarray, expected: str, fix: str) -> InputError:
        return InputError(
            f"{self._subject} gave {values.dtype} values from {values.min():g} to {values.max():g} in {part.name}, "
            f"whose space has {expected}. {fix}, or declare a float32 Box."
        )

    def _reshape(self, part: ObsPart, array: np.ndarray) -> np.ndarray:
        """Reshape to the declared shape. Only a difference in axes of size 1 passes without a warning."""
        shape = array.shape[1:]
        if math.prod(shape) != math.prod(part.shape):
            raise InputError(
                f"{self._subject} gave an observation that does not fit its space: {part.name} has the shape {shape}, "
                f"and its space {part.shape}. {_FIX}"
            )
        actual, declared = ([size for size in sizes if size != 1] for sizes in (shape, part.shape))
        if actual != declared:
            text = f"{self._subject} gave {part.name} in the shape {shape}, and its space has {part.shape}."
            if min(len(actual), len(declared)) > 1:
                self.warn(f"misread axes {part.name}", f"{text} Transpose the observation, or fix observation_space.")
            else:
                self.warn(f"shape {part.name}", f"{text} It is reshaped. {_FIX}")
        return array.reshape(len(array), *part.shape)


def all_finite(values: np.ndarray) -> bool:
    """Return `np.isfinite(values).all()`, faster. One BLAS call decides, unless the sum of squares overflows."""
    return math.isfinite(np.vdot(values, values)) or bool(np.isfinite(values).all())
