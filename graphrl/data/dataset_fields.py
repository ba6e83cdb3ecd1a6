"""Checked access to a dataset's arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from graphrl.core.errors import InputError
from graphrl.core.specs import ObsPart
from graphrl.data import dataset_files
from graphrl.store.migrations import DATASET, InputRules


def field_name(root: str, path: Sequence[str | int]) -> str:
    return "/".join([root, *map(str, path)])


def obs_field(part: ObsPart) -> str:
    return field_name("observations", part.path) if part.is_observed else dataset_files.MASK_FIELDS[0]


class Fields:
    """The arrays of a dataset, of `count` steps. Each method returns a valid array, or raises an `InputError`."""

    def __init__(self, name: str, rules: InputRules, wanted: dataset_files.Wanted) -> None:
        self.name, self.wanted, self.arrays = name, wanted, dataset_files.read(name, rules, wanted)
        self.arrays = DATASET.upgrade(self.arrays, self.number("format", 1), name)
        self.count = dataset_files.step_count(self.arrays)

    def __contains__(self, key: str) -> bool:
        return key in self.arrays

    def refuse(self, problem: str) -> NoReturn:
        raise InputError(f"The dataset {self.name} cannot be used: {problem}.")

    def leaves(self, key: str) -> list[str]:
        """Return the name of this array, or else the names of its leaves. Those of a tuple are in order."""
        nested = (name for name in self.arrays if name.startswith(f"{key}/"))
        return [key] if key in self else sorted(nested, key=lambda name: (len(name), name))

    def number(self, key: str, default: int) -> int:
        array = self.arrays.get(key, np.array(default))
        if array.size != 1 or array.dtype.kind not in "iu":
            self.refuse(f"{key} is {array!r}. It must be one whole number")
        return int(array.item())

    def rows(self, key: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """Return an array of finite numbers with a row for each step, of the `shape` if one is given."""
        if key not in self:
            more = ", actions, rewards and terminals" if self.wanted.transitions else " and actions"
            self.refuse(f"it has no {key}. It needs observations{more}")
        array = self.arrays[key]
        wanted = (self.count, *(array.shape[1:] if shape is None else shape))
        if array.dtype.kind not in "biuf":
            self.refuse(f"{key} holds {array.dtype.name} values. Store numbers")
        if array.shape not in (wanted, (*wanted, 1)):
            self.refuse(f"{key} has the shape {array.shape}. It needs {wanted}, a row for each action")
        limit = np.finfo(np.float32).max
        if array.dtype.kind == "f" and array.size and not (-limit <= array.min() and array.max() <= limit):
            row = np.argwhere(~(np.abs(array) <= limit))[0, 0]
            self.refuse(f"{key} is NaN or infinite in row {row}. Fix or drop that row")
        return array.reshape(wanted)

    def flags(self, key: str) -> np.ndarray:
        return self.categories(key, self.rows(key, ()), (0,), (2,)).astype(bool)

    def categories(self, key: str, array: np.ndarray, starts: tuple[float, ...], sizes: tuple[int, ...]) -> np.ndarray:
        """Check that an array holds categories in the given ranges, and shift them to start at 0."""
        values = array.reshape(self.count, -1) - np.array(starts)
        if (wrong := (values < 0) | (values >= sizes) | (values % 1 != 0)).any():
            row, entry = np.argwhere(wrong)[0]
            allowed = f"whole numbers from {starts[entry]:g} to {starts[entry] + sizes[entry] - 1:g}"
            self.refuse(f"{key} is {array[row]} in row {row}. It must hold {allowed}")
        return values.reshape(array.shape)
