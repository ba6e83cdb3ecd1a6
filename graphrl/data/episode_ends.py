"""Where a dataset's episodes end, however it says so."""

from __future__ import annotations

import logging
import re

import numpy as np

from graphrl.core.errors import InputError
from graphrl.core.specs import Arrays

_EPISODE = r"(ep|eps|episodes?|traj|trajs|trajectory|trajectories|paths?|rollouts?)_?"
_LASTS = rf"{_EPISODE}(terminals?|ends?|dones?|overs?|boundary|boundaries|lasts?)|(is_)?(last|end)s?|dones?|is_done"
_CUTS = r"timelimit\.truncated|truncat(ed|ions?)|time_?outs?"
_FIRSTS = rf"{_EPISODE}(starts?|begins?|firsts?)|(is_)?(first|start)s?|new_?episodes?"
_IDS = rf"{_EPISODE}(ids?|idx|idxs|index|indices|numbers?|nums?)?"
_LENGTHS = rf"{_EPISODE}(lengths?|lens?)"
_CLOCKS = rf"({_EPISODE})?(t|steps?|time_?steps?)(_?(ids?|idx|index))?|frame_index"


def settle(arrays: Arrays, others: Arrays, name: object) -> Arrays:
    """The fields, with `timeouts` wherever one of the file's `others` shows an end that is no termination."""
    rows, key = len(np.atleast_1d(arrays.get("actions", ()))), "terminals" if "terminals" in arrays else "dones"
    if rows < 2 or key not in arrays or {arrays[key].size, arrays.get("timeouts", arrays[key]).size} != {rows}:
        return arrays  # Its own checks will say what is wrong, if anything.
    columns = {key: x.ravel() for key, x in others.items() if x.dtype.kind in "biufSU"}
    # Where a file has timeouts, only other flags add to them.
    telling = {key: x for key, x in columns.items() if "timeouts" not in arrays or _are_flags(x, rows)}
    found = {key: ends for key, x in telling.items() if (ends := _ends(key, x, rows, name)) is not None}
    flagged = arrays[key].ravel() != 0
    cuts = [ends for other, ends in found.items() if re.fullmatch(_CUTS, other.rpartition("/")[2].lower())]
    if cuts and key == "dones":  # As the old gym has it, done is true at a time limit too.
        flagged = flagged & ~np.logical_or.reduce(cuts)
    elif "timeouts" not in arrays and key == "dones" and _looks_like_a_limit(flagged):
        raise InputError(
            f"{name} has dones and no timeouts, and its longest episodes are of one length, as under a time limit. "
            "Add timeouts, true where the limit cut an episode off. If all are real ends, rename dones to terminals."
        )
    if found:
        cut = np.logical_or.reduce(list(found.values())) & ~flagged
        arrays = arrays | {"timeouts": np.where(cut, 1, np.ravel(arrays.get("timeouts", 0)))}
    for unknown in (
        key for key, x in columns.items() if key not in found and "/" not in key and _are_flags(x, rows) and x.any()
    ):
        if "timeouts" not in arrays:
            raise InputError(
                f"{name} has {unknown}, with a flag for each row, and no timeouts. If it marks where episodes were cut "
                "off, rename it to timeouts. Otherwise leave it out, or add timeouts."
            )
        logging.getLogger("graphrl").warning("%s has %s, with a flag for each row. It is not read.", name, unknown)
    return arrays


def _ends(key: str, column: np.ndarray, rows: int, name: object) -> np.ndarray | None:
    """For each row, whether it is its episode's last. None unless both its name and its values say so."""
    word = key.rpartition("/")[2].lower()
    is_last, is_first = re.fullmatch(f"{_LASTS}|{_CUTS}", word), re.fullmatch(_FIRSTS, word)
    if (is_last or is_first) and _are_flags(column, rows):
        return column != 0 if is_last else np.append(column[1:] != 0, True)
    if not column.size or (column.dtype.kind == "f" and (column % 1).any()):
        return None
    changes = np.append(column[1:] != column[:-1], True)
    if re.fullmatch(_IDS, word) and len(column) == rows and changes.sum() == len(np.unique(column)) < rows:
        return changes
    if column.dtype.kind in "SU":
        return None
    rises = np.diff(column := column.astype(np.int64))
    if (is_last or is_first) and len(column) < rows and (rises > 0).all() and 0 <= column[0] <= column[-1] <= rows:
        if is_last and column[-1] < rows - 1:
            raise InputError(f"{name} has {key}, which may count to an episode's last row or past it. Add timeouts.")
        return np.isin(np.arange(rows) + (not is_last or column[-1] == rows), column)
    if re.fullmatch(_LENGTHS, word) and len(column) < rows == column.sum():
        return np.isin(np.arange(rows) + 1, column.cumsum())
    is_clock = re.fullmatch(_CLOCKS, word) and len(column) == rows and (rises == 1).any() and (rises != 1).any()
    return np.append(rises != 1, True) if is_clock and (column[1:][rises != 1] == column.min()).all() else None


def _are_flags(column: np.ndarray, rows: int) -> bool:
    return len(column) == rows and column.dtype.kind in "biuf" and bool(np.isin(column, (0, 1)).all())


def _looks_like_a_limit(dones: np.ndarray) -> bool:
    """All episodes have one length, or more have the greatest than chance would give."""
    lengths = np.diff(np.flatnonzero(dones), prepend=-1)
    longest = lengths.max(initial=0)
    at_limit, just_below = (lengths == longest).sum(), (lengths == longest - 1).sum()
    return bool(longest > 1 and (at_limit == len(lengths) > 1 or at_limit > max(2, just_below)))
