"""Finding where a dataset's episodes end: from flags, episode ids, row indices, lengths or step counters."""

from __future__ import annotations

import logging
import re

import numpy as np

from graphrl.core.errors import InputError
from graphrl.core.specs import Arrays

_EPISODE = r"(ep|eps|episodes?|traj|trajs|trajectory|trajectories|paths?|rollouts?)_?"
_LASTS = rf"{_EPISODE}(terminals?|ends?|dones?|overs?|boundary|boundaries|lasts?)|(is_)?(last|end)s?|dones?|is_done"
_TRUNCATIONS = r"timelimit\.truncated|truncat(ed|ions?)|time_?outs?"
_FIRSTS = rf"{_EPISODE}(starts?|begins?|firsts?)|(is_)?(first|start)s?|new_?episodes?"
_IDS = rf"{_EPISODE}(ids?|idx|idxs|index|indices|numbers?|nums?)?"
_LENGTHS = rf"{_EPISODE}(lengths?|lens?)"
_STEP_COUNTERS = rf"({_EPISODE})?(t|steps?|time_?steps?)(_?(ids?|idx|index))?|frame_index"


def add_timeouts(arrays: Arrays, others: Arrays, rows: int, name: object) -> Arrays:
    """Return the fields with `timeouts` set wherever the file's `others` show an end that is not a termination."""
    field, has_timeouts = "terminals" if "terminals" in arrays else "dones", "timeouts" in arrays
    if rows < 2 or field not in arrays or {arrays[field].size, arrays.get("timeouts", arrays[field]).size} != {rows}:
        return arrays  # `Dataset` will report what is wrong, if anything.
    columns = {key: x.ravel() for key, x in others.items() if x.dtype.kind in "biufSU"}
    if has_timeouts:  # Then only other flags can add to them.
        columns = {key: x for key, x in columns.items() if _are_flags(x, rows)}
    markers = {key: ends for key, x in columns.items() if (ends := _last_steps(key, x, rows, name)) is not None}
    terminated = arrays[field].ravel() != 0
    truncations = [ends for key, ends in markers.items() if re.fullmatch(_TRUNCATIONS, _base_name(key))]
    if field == "dones" and truncations:  # In gym's API, done is true at a time limit too.
        terminated = terminated & ~np.logical_or.reduce(truncations)
    elif field == "dones" and not has_timeouts and _looks_like_time_limit(terminated):
        raise InputError(
            f"{name} has dones and no timeouts, and its longest episodes have equal lengths, as under a time limit. "
            "Add timeouts, true where the limit cut an episode off. If all are real ends, rename dones to terminals."
        )
    for key, column in columns.items():
        if key not in markers and "/" not in key and _are_flags(column, rows) and column.any():
            if not has_timeouts and not markers:
                raise InputError(
                    f"{name} has {key}, with a flag for each row, and no timeouts. If it marks where episodes were cut "
                    "off, rename it to timeouts. Otherwise leave it out, or add timeouts."
                )
            logging.getLogger("graphrl").warning("%s has %s, with a flag for each row. It is not read.", name, key)
    if not markers:
        return arrays
    cut_off = np.logical_or.reduce(list(markers.values())) & ~terminated
    return arrays | {"timeouts": np.where(cut_off, 1, np.ravel(arrays.get("timeouts", 0)))}


def _last_steps(key: str, column: np.ndarray, rows: int, name: object) -> np.ndarray | None:
    """Return the mask of episodes' last steps, or None unless both the column's name and its values mark episodes."""
    word = _base_name(key)
    is_last, is_first = re.fullmatch(f"{_LASTS}|{_TRUNCATIONS}", word), re.fullmatch(_FIRSTS, word)
    if (is_last or is_first) and _are_flags(column, rows):  # A flag for each step.
        return column != 0 if is_last else np.append(column[1:] != 0, True)
    if not column.size or (column.dtype.kind == "f" and (column % 1).any()):
        return None
    changes = np.append(column[1:] != column[:-1], True)
    if re.fullmatch(_IDS, word) and len(column) == rows and changes.sum() == len(np.unique(column)) < rows:
        return changes  # An episode id for each step.
    if column.dtype.kind in "SU":
        return None
    column = column.astype(np.int64)
    rises = np.diff(column)
    if (is_last or is_first) and len(column) < rows and (rises > 0).all() and 0 <= column[0] <= column[-1] <= rows:
        if is_last and column[-1] < rows - 1:
            raise InputError(f"{name} has {key}, which may count to an episode's last row or past it. Add timeouts.")
        points_past_end = not is_last or column[-1] == rows  # A row index for each episode.
        return np.isin(np.arange(rows), column - 1 if points_past_end else column)
    if re.fullmatch(_LENGTHS, word) and len(column) < rows == column.sum():  # A length for each episode.
        return np.isin(np.arange(rows) + 1, column.cumsum())
    resets = rises != 1
    if re.fullmatch(_STEP_COUNTERS, word) and len(column) == rows and resets.any() and not resets.all():
        return np.append(resets, True) if (column[1:][resets] == column.min()).all() else None
    return None


def _base_name(key: str) -> str:
    return key.rpartition("/")[2].lower()


def _are_flags(column: np.ndarray, rows: int) -> bool:
    return len(column) == rows and column.dtype.kind in "biuf" and bool(np.isin(column, (0, 1)).all())


def _looks_like_time_limit(dones: np.ndarray) -> bool:
    """Return whether all episodes have the same length, or suspiciously many have the greatest."""
    lengths = np.diff(np.flatnonzero(dones), prepend=-1)
    longest = lengths.max(initial=0)
    at_limit, just_below = (lengths == longest).sum(), (lengths == longest - 1).sum()
    return bool(longest > 1 and (at_limit == len(lengths) > 1 or at_limit > max(2, just_below)))
