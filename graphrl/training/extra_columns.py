"""The columns that an episode's last `info` and the callbacks add to the logs."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from graphrl.core import global_rngs
from graphrl.core.errors import InputError, suggestion
from graphrl.envs.vector.base import sum_column
from graphrl.store.results import SUCCESS
from graphrl.training.callback import Callback, overriding

Cell = float | str | None

EPISODE_COLUMNS = ("step", "return", "length")

log = logging.getLogger("graphrl")


class ExtraColumns:
    """Computes the extra columns. `keys` are those of the last `info` that are logged, including the sums."""

    def __init__(self, log_info: Sequence[str], info_keys: Sequence[str], callbacks: Sequence[Callback]) -> None:
        self.keys = list(dict.fromkeys([*log_info, *map(sum_column, info_keys)]))
        self._unseen, self._unseen_in_steps, self._seen = set(log_info), set(info_keys), set[str]()
        self._episode_callbacks = overriding(callbacks, "episode_columns")
        self._progress_callbacks = overriding(callbacks, "progress_columns")

    def episode_columns(self, info: Mapping[str, Any]) -> dict[str, Cell]:
        if self._unseen or self._unseen_in_steps:
            self._unseen -= info.keys()
            self._unseen_in_steps -= {key for key in self._unseen_in_steps if key in info or info[sum_column(key)]}
            self._seen.update(map(str, info))
        columns = {key: info[key] for key in (SUCCESS, *self.keys) if key in info}
        for callback in self._episode_callbacks:
            global_rngs.release()
            columns |= _check_columns(callback, callback.episode_columns(info), EPISODE_COLUMNS)
        return {name: _to_cell(value) for name, value in columns.items()}

    def progress_columns(self, row: Mapping[str, float | None]) -> dict[str, float | None]:
        columns = {}
        for callback in self._progress_callbacks:
            for name, value in _check_columns(callback, callback.progress_columns(row), row).items():
                if isinstance(cell := _to_cell(value), str):
                    raise InputError(f"{type(callback).__name__} returned {value!r} for {name}. Use a number or None.")
                columns[name] = cell
        return columns

    def warn_of_unseen_keys(self) -> None:
        """Warn once of each key of `log_info` and `info_keys` that no episode has had so far."""
        for key in sorted(self._unseen):
            hint = suggestion(key, self._seen)
            log.warning("log_info names %r, but no episode has had it in its last info so far.%s", key, hint)
        for key in sorted(self._unseen_in_steps):
            hint = suggestion(key, self._seen - set(self.keys))
            log.warning("info_keys names %r, but it has been missing or 0 in every episode so far.%s", key, hint)
        self._unseen.clear()
        self._unseen_in_steps.clear()


def column_means(rows: Sequence[Mapping[str, Cell]], prefix: str) -> dict[str, float]:
    """Return the mean of each numeric column. If any row has `is_success`, one without it counts as a failure."""
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        if numbers := [cell for row in rows if isinstance(cell := row.get(name), int | float)]:
            if name == SUCCESS:
                columns["success_rate" if prefix == "episode" else f"{prefix}_success_rate"] = sum(numbers) / len(rows)
            else:
                columns[f"{prefix}_{name}_mean"] = sum(numbers) / len(numbers)
    return columns


def _check_columns(callback: Callback, columns: Any, taken: Collection[str]) -> Mapping[str, Any]:
    if not isinstance(columns, Mapping | None):
        raise InputError(f"{type(callback).__name__} returned {columns!r} as its columns. Return a dict or None.")
    for name in columns or ():
        if name in taken:
            raise InputError(f"{type(callback).__name__} adds the column {name!r}, which exists already. Rename it.")
    return {str(name): value for name, value in (columns or {}).items()}


def _to_cell(value: Any) -> Cell:
    """Return a number or None as it is, a boolean as 1 or 0, and anything else as text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.item() if value.size == 1 else value.tolist()
    if isinstance(value, bool):
        return int(value)
    return value if isinstance(value, int | float | None) else str(value)
