"""The columns that an episode's last `info` and the callbacks add to the logs."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from graphrl.core import global_rngs
from graphrl.core.errors import InputError, suggestion
from graphrl.store.results import SUCCESS
from graphrl.training.callback import Callback

Cell = float | str | None

EPISODE_COLUMNS = ("step", "return", "length")

log = logging.getLogger("graphrl")


class ExtraColumns:
    def __init__(self, keys: Sequence[str], callbacks: Sequence[Callback]) -> None:
        self.keys, self._unseen, self._offered = keys, set(keys), set[str]()
        self._of_episodes = overriding(callbacks, "episode_columns")
        self._of_progress = overriding(callbacks, "progress_columns")

    def of_episode(self, info: Mapping[str, Any]) -> dict[str, Cell]:
        if self._unseen:
            self._unseen -= info.keys()
            self._offered.update(map(str, info))
        found = {key: info[key] for key in (SUCCESS, *self.keys) if key in info}
        for callback in self._of_episodes:
            global_rngs.give_back()
            found |= _checked(callback, callback.episode_columns(info), EPISODE_COLUMNS)
        return {name: _cell(value) for name, value in found.items()}

    def of_progress(self, row: Mapping[str, float | None]) -> dict[str, float | None]:
        found = {}
        for callback in self._of_progress:
            for name, value in _checked(callback, callback.progress_columns(row), row).items():
                if isinstance(cell := _cell(value), str):
                    raise InputError(f"{type(callback).__name__} gave {value!r} for {name}. Give a number or None.")
                found[name] = cell
        return found

    def warn_of_unseen(self) -> None:
        """Once for each key, when there have been episodes."""
        for key in sorted(self._unseen):
            hint = suggestion(key, self._offered)
            log.warning("log_info names %r, but no episode has had it in its last info so far.%s", key, hint)
        self._unseen.clear()


def overriding(callbacks: Sequence[Callback], hook: str) -> list[Callback]:
    """Those that do something in this hook. A callback need not be a subclass."""
    idle = getattr(Callback, hook)
    return [one for one in callbacks if hasattr(one, hook) and getattr(getattr(one, hook), "__func__", one) is not idle]


def means(rows: Sequence[Mapping[str, Cell]], prefix: str) -> dict[str, float]:
    """Of each column of numbers. Once any episode tells its success, one that does not counts as a failure."""
    found = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        if numbers := [cell for row in rows if isinstance(cell := row.get(name), int | float)]:
            if name == SUCCESS:
                found["success_rate" if prefix == "episode" else f"{prefix}_success_rate"] = sum(numbers) / len(rows)
            else:
                found[f"{prefix}_{name}_mean"] = sum(numbers) / len(numbers)
    return found


def _checked(callback: Callback, columns: Any, taken: Collection[str]) -> Mapping[str, Any]:
    if not isinstance(columns, Mapping | None):
        raise InputError(f"{type(callback).__name__} gave {columns!r} as its columns. Return a dict by name, or None.")
    for name in columns or ():
        if name in taken:
            raise InputError(f"{type(callback).__name__} adds the column {name!r}, which the log has. Rename it.")
    return {str(name): value for name, value in (columns or {}).items()}


def _cell(value: Any) -> Cell:
    """A number if it is one, with truth as 1 and 0, and otherwise text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.item() if value.size == 1 else value.tolist()
    if isinstance(value, bool):
        return int(value)
    return value if isinstance(value, int | float | None) else str(value)
