"""A run's CSV files, which may have been cut, deleted or saved again by a spreadsheet since the run wrote them."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import json
import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.core.errors import InputError
from graphrl.core.state import State
from graphrl.store import files

Row = dict[str, str]

_ZEROS = re.compile(r"^\d*\0|\0{4}")  # A single one may be part of a text that 0.2.0 logged.
_COUNTS = ("step", "updates", "length", "episode_count")

log = logging.getLogger("graphrl")


class Log:
    """One file, whose rows begin with their step. It gains a column when a row first has one."""

    def __init__(self, path: Path, columns: Sequence[str], last_step: int, state: State | None = None) -> None:
        """Of the rows that are there, it keeps those up to `last_step`: a resume writes the later ones anew."""
        self._path = path
        rows = [row for row in read_rows(path) if int(row["step"]) <= last_step]
        rows = self._completed(rows, state["count"], state["latest"]) if state else rows
        self._columns = list(dict.fromkeys([*(name for row in rows[:1] + rows[-1:] for name in row), *columns]))
        self._count, self._last, self._waiting = len(rows), _of_last_step(rows), list[Row]()
        self._rewrite(rows)

    def write(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """They reach the file with the next `flush`."""
        self._waiting += [{name: "" if value is None else str(value) for name, value in row.items()} for row in rows]

    def flush(self) -> None:
        if not self._waiting:
            return
        names = list(dict.fromkeys([*self._columns, *(name for row in self._waiting for name in row)]))
        if names != self._columns or not self._path.exists() or self._path.stat().st_size != self._size:
            rows = self._completed(read_rows(self._path)[: self._count], self._count, self._last)
            self._columns, self._count = names, len(rows)
            self._rewrite(rows + self._waiting)
        else:
            with self._path.open("ab") as file:
                file.write(text := self._text(self._waiting, header=False))
            self._size += len(text)
        self._count += len(self._waiting)
        self._last, self._waiting = _of_last_step(self._last + self._waiting), []

    def get_state(self) -> State:
        """The count of rows, and the latest ones: those that could not be written, and before them those of the last
        step that could, since a program that saves the file again may leave out its last line end."""
        with contextlib.suppress(OSError, InputError):
            self.flush()
            with self._path.open("ab") as file:
                os.fsync(file.fileno())
        return {"count": self._count + len(self._waiting), "latest": self._last + self._waiting}

    def _completed(self, rows: list[Row], count: int, latest: list[Row]) -> list[Row]:
        """The file's rows, of which there should be `count`, the last ones being the `latest`."""
        if len(rows) < count:
            rows = [row for row in rows if int(row["step"]) < int(latest[0]["step"])] + latest
        if (lost := count - len(rows)) > 0:
            log.warning("%s has lost %s of its %s rows. The run goes on without them.", self._path, lost, count)
        return rows

    def _rewrite(self, rows: list[Row]) -> None:
        text = self._text(rows, header=True)
        if not self._path.exists() or self._path.read_bytes() != text:
            files.write_text(self._path, text.decode())
        self._size = len(text)

    def _text(self, rows: list[Row], *, header: bool) -> bytes:
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerows([*[map(spelled, self._columns)] * header, *(map(row.get, self._columns) for row in rows)])
        return text.getvalue().encode()


def spelled(text: str) -> str:
    """Text as a cell. If it would not come back as it is, or would be a number or a formula, it is quoted as JSON."""
    is_plain = text.isprintable() and text == text.strip() and text[:1] not in '"=+-@' and _number(text) is None
    return text if is_plain else json.dumps(text)


def _text_of(cell: str) -> str:
    with contextlib.suppress(ValueError):
        return str(json.loads(cell)) if cell.startswith('"') else cell
    return cell


def _number(cell: str) -> float | None:
    with contextlib.suppress(ValueError):
        return int(cell) if re.fullmatch(r"\s*-?\d{16,4000}\s*", cell) else float(cell)
    return None


def _of_last_step(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["step"] == rows[-1]["step"]]


def read_rows(path: Path, *, finished: bool = False) -> list[Row]:
    """The whole rows of a CSV file, also of one that is being written.

    A last line without its end may be half written, unless the run has `finished`: then an editor has dropped the end.
    """
    return _read(path, finished)[1]


def read_columns(path: Path, *, finished: bool) -> dict[str, np.ndarray]:
    """The same by column: as integers, as floats with NaN for an empty cell, or else as text."""
    names, rows = _read(path, finished)
    return {name: _column([row[name] for row in rows], counts=name in _COUNTS) for name in names}


def _column(cells: list[str], *, counts: bool) -> np.ndarray:
    filled = [cell.strip() or "nan" for cell in cells]
    try:
        numbers = np.array(filled, float)
    except ValueError:
        return np.array(list(map(_text_of, cells)), object)
    exact = list(map(_number, filled)) if (np.abs(numbers) >= 2**53).any() else []
    if any(isinstance(number, int) and abs(number) > 2**53 for number in exact):  # A float has rounded it.
        are_whole = all(re.fullmatch(r"-?\d+", cell) and -(2**63) <= int(cell) < 2**63 for cell in filled)
        return np.array(list(map(int, filled)), np.int64) if are_whole else np.array(exact, object)
    return numbers.astype(np.int64) if counts and np.isfinite(numbers).all() else numbers


def _read(path: Path, finished: bool) -> tuple[list[str], list[Row]]:
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    *lines, last = text.split("\n")
    lines += [last] if finished and lines and last.count(",") >= lines[0].count(",") else []
    lines = [line for line in lines if line.strip(", \r")]
    # After a machine's crash, zeros stand where the disk had not yet been written.
    rows = csv.DictReader(
        [*lines[:1], *itertools.takewhile(lambda line: not _ZEROS.search(line), lines[1:])], skipinitialspace=True
    )
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    try:
        if "step" not in (rows.fieldnames or ["step"]):
            raise KeyError
        names = {_text_of(cell): cell for cell in rows.fieldnames or () if cell}
        found = [{name: row[cell] or "" for name, cell in names.items()} | {"step": _step(row["step"])} for row in rows]
        return list(names), found
    except (KeyError, ValueError, AttributeError, csv.Error):
        raise InputError(
            f"{path} is damaged: each row must have a whole number under step. Restore it from a copy, save it again "
            "with commas between plain numbers, or remove it."
        ) from None


def _step(text: str) -> str:
    """A data frame may have saved it as 1000.0."""
    return str(int(text.removesuffix(".0")))
