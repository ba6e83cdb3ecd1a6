"""Turning observations into arrays, without destroying any in silence."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrl.core.errors import InputError, RunError
from graphrl.core.specs import Arrays, ObsPart

Tell = Callable[[str, str], object]  # Takes a warning's topic and its text.


def refusing_misreads(tell: Tell) -> Tell:
    """The topics that begin with `misread` would give a wrong result."""

    def strictly(topic: str, text: str) -> None:
        if topic.startswith("misread"):
            raise InputError(text)
        tell(topic, text)

    return strictly


def warning_once(warned: set[str]) -> Tell:
    """Logs each text whose topic is not yet in `warned`."""

    def tell(topic: str, text: str) -> None:
        if topic not in warned:
            warned.add(topic)
            logging.getLogger("graphrl").warning("%s", text)

    return tell


class ObsReader:
    """Refuses what a part's type cannot hold, and tells of what it can hold but may not be meant."""

    def __init__(self, parts: Sequence[ObsPart], subject: str, tell: Tell) -> None:
        self._parts, self._subject, self.tell = parts, subject, tell
        self._brightest = 0.0
        self.watch: Callable[[ObsPart, Any], None] | None = None  # It sees real values before they are rounded.

    def read(self, observations: Any, *, rows: int | None = None) -> Arrays:
        """Copy a sequence of observations into arrays, or a native batch's observation of this many `rows`."""
        arrays = {}
        for part in self._parts:
            try:
                if part.path:
                    given = part.pick(observations) if rows else [part.pick(obs) for obs in observations]
                else:
                    given = observations
                array = np.array(given, np.float32) if part.dtype == "float32" else self.whole_numbers(part, given)
                if self.watch and part.kind == "real":
                    self.watch(part, given)
                if rows and array.shape[:1] != (rows,):
                    raise ValueError(f"a batch of {rows} has the shape {array.shape}")
                arrays[part.name] = array = array if array.shape[1:] == part.shape else self._reshape(part, array)
            except InputError:
                raise
            except (ValueError, TypeError, LookupError) as error:
                raise InputError(
                    f"{self._subject} gave an observation that does not fit its space, in which {part.name} has the "
                    f"shape {part.shape}: {error!r}. Mend observation_space or the observation."
                ) from None
            if part.dtype == "float32" and not finite(array):
                raise RunError(
                    f"The environment {self._subject} gave a NaN or infinite observation in {part.name}. "
                    "Mend the environment."
                )
        return arrays

    def whole_numbers(self, part: ObsPart, rows: Any) -> np.ndarray:
        """The values of an image or of categories, in the part's type."""
        given = np.array(rows)
        if part.kind == "image" and given.dtype == np.uint8:
            return given
        if given.dtype.kind not in "iu":
            given = given if given.dtype.kind == "f" else given.astype(float)
            self._check_fractions(part, given)
        if part.kind == "image":
            if given.min() < 0 or given.max() >= 256:
                self._refuse(part, given, "uint8 pixels from 0 to 255", "Scale them, or declare a float32 Box")
        else:
            (starts, ends), table = part.category_ranges, given.reshape(-1, len(part.sizes))
            if (outside := (table < starts) | (table >= ends)).any():
                row, i = np.argwhere(outside)[0]
                raise InputError(
                    f"{self._subject} gave {table[row, i]:g} in {part.name}, which is outside its space: that has the "
                    f"categories {starts[i]} to {ends[i] - 1}. Widen observation_space, or mend the observation."
                )
        return given.astype(part.dtype, copy=False)

    def _check_fractions(self, part: ObsPart, given: np.ndarray) -> None:
        self._brightest = max(self._brightest, given.max()) if part.kind == "image" else self._brightest
        if (given == np.floor(given)).all():
            return
        if part.kind == "category":
            self._refuse(part, given, "int64 categories", "Give whole numbers, or declare a float32 Box")
        if self._brightest <= 1 or np.isnan(given).any():
            cure = "As whole numbers they would be black. Multiply them by 255, or declare a float32 Box"
            self._refuse(part, given, "uint8 pixels from 0 to 255", cure)
        self.tell(
            f"fractions {part.name}",
            f"{self._subject} gave {given.dtype} values in {part.name}, whose space has uint8 pixels. Their fractions "
            "are cut off. To keep them, declare a float32 Box.",
        )

    def _refuse(self, part: ObsPart, given: np.ndarray, wanted: str, cure: str) -> None:
        raise InputError(
            f"{self._subject} gave {given.dtype} values from {given.min():g} to {given.max():g} in {part.name}, "
            f"whose space has {wanted}. {cure}."
        )

    def _reshape(self, part: ObsPart, array: np.ndarray) -> np.ndarray:
        given = array.shape[1:]
        if math.prod(given) != math.prod(part.shape):
            raise InputError(
                f"{self._subject} gave an observation that does not fit its space: {part.name} has the shape {given}, "
                f"and its space {part.shape}. Mend observation_space or the observation."
            )
        theirs, ours = ([size for size in shape if size != 1] for shape in (given, part.shape))
        if theirs != ours and min(len(theirs), len(ours)) > 1:
            self.tell(
                f"misread axes {part.name}",
                f"{self._subject} gave {part.name} in the shape {given}, and its space has {part.shape}. Transpose "
                "the observation, or mend observation_space.",
            )
        elif theirs != ours:
            self.tell(
                f"shape {part.name}",
                f"{self._subject} gave {part.name} in the shape {given}, and its space has {part.shape}. It is "
                "reshaped. Mend observation_space or the observation.",
            )
        return array.reshape(len(array), *part.shape)


def finite(values: np.ndarray) -> bool:
    """One call of BLAS settles nearly all cases. Its sum of squares can overflow, and then each value is looked at."""
    return math.isfinite(np.vdot(values, values)) or bool(np.isfinite(values).all())
