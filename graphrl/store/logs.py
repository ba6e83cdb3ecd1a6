"""Writing and reading a run's CSV logs, which may have been truncated, deleted or saved again by a spreadsheet."""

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

_NUL_BYTES = re.compile(r"^\d*\0|\0{4}")  # A lone NUL after the step may be part of logged text.
_INTEGER_COLUMNS = ("step", "updates", "length", "episode_count")

log = logging.getLogger("graphrl")


class Log:
    """A CSV file whose rows begin with their step. A column is added when a row first has a value for it."""

    def __init__(self, path: Path, columns: Sequence[str], last_step: int, state: State | None = None) -> None:
        """Open the file, and drop its rows after `last_step`, which a resumed run writes again."""
        self._path = path
        rows = [row for row in read_rows(path) if int(row["step"]) <= last_step]
        rows = self._repaired(rows, state["count"], state["latest"]) if state else rows
        self._columns = list(dict.fromkeys([*(name for row in rows[:1] + rows[-1:] for name in row), *columns]))
        self._count, self._last, self._pending = len(rows), _last_step_rows(rows), list[Row]()
        self._rewrite(rows)

    def write(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Buffer the rows until the next `flush`."""
        self._pending += [{name: "" if value is None else str(value) for name, value in row.items()} for row in rows]

    def flush(self) -> None:
        """Append the buffered rows. The whole file is rewritten if it has new columns or was changed from outside."""
        if not self._pending:
            return
        names = list(dict.fromkeys([*self._columns, *(name for row in self._pending for name in row)]))
        if names != self._columns or not self._path.exists() or self._path.stat().st_size != self._size:
            rows = self._repaired(read_rows(self._path)[: self._count], self._count, self._last)
            self._columns, self._count = names, len(rows)
            self._rewrite(rows + self._pending)
        else:
            with self._path.open("ab") as file:
                file.write(text := self._to_csv(self._pending, header=False))
            self._size += len(text)
        self._count += len(self._pending)
        self._last, self._pending = _last_step_rows(self._last + self._pending), []

    def get_state(self) -> State:
        """Return the number of rows, and the latest rows, with which a resume can repair the end of the file.

        Those are any rows that could not be written, and before them the rows of the last step that was written,
        because a program that saves the file again may drop its final newline.
        """
        with contextlib.suppress(OSError, InputError):
            self.flush()
            with self._path.open("ab") as file:
                os.fsync(file.fileno())
        return {"count": self._count + len(self._pending), "latest": self._last + self._pending}

    def _repaired(self, rows: list[Row], count: int, latest: list[Row]) -> list[Row]:
        """Restore the `latest` rows if the file has fewer than `count`, and warn about any that are still missing."""
        if len(rows) < count:
            rows = [row for row in rows if int(row["step"]) < int(latest[0]["step"])] + latest
        if (lost := count - len(rows)) > 0:
            log.warning("%s has lost %s of its %s rows. The run goes on without them.", self._path, lost, count)
        return rows

    def _rewrite(self, rows: list[Row]) -> None:
        text = self._to_csv(rows, header=True)
        if not self._path.exists() or self._path.read_bytes() != text:
            files.write_text(self._path, text.decode())
        self._size = len(text)

    def _to_csv(self, rows: list[Row], *, header: bool) -> bytes:
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        if header:
            writer.writerow(map(escape_cell, self._columns))
        writer.writerows(map(row.get, self._columns) for row in rows)
        return text.getvalue().encode()


def escape_cell(text: str) -> str:
    """Return text as a CSV cell, quoted as JSON if it would be altered or read as a number or a formula."""
    is_plain = text.isprintable() and text == text.strip() and text[:1] not in '"=+-@' and _parse_number(text) is None
    return text if is_plain else json.dumps(text)


def _unescape_cell(cell: str) -> str:
    with contextlib.suppress(ValueError):
        return str(json.loads(cell)) if cell.startswith('"') else cell
    return cell


def _parse_number(cell: str) -> float | None:
    with contextlib.suppress(ValueError):
        return int(cell) if re.fullmatch(r"\s*-?\d{16,4000}\s*", cell) else float(cell)
    return None


def _last_step_rows(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["step"] == rows[-1]["step"]]


def read_rows(path: Path, *, finished: bool = False) -> list[Row]:
    """Return the complete rows of a CSV file, even while it is being written.

    A last line without a newline may be half written, so it is skipped. If the run has `finished` it is kept, because
    then an editor has dropped the newline.
    """
    return _read(path, finished)[1]


def read_columns(path: Path, *, finished: bool) -> dict[str, np.ndarray]:
    """Return the complete rows by column: as integers, as floats with NaN for empty cells, or else as text."""
    names, rows = _read(path, finished)
    return {name: _parse_column([row[name] for row in rows], is_integer=name in _INTEGER_COLUMNS) for name in names}


def _parse_column(cells: list[str], *, is_integer: bool) -> np.ndarray:
    filled = [cell.strip() or "nan" for cell in cells]
    try:
        numbers = np.array(filled, float)
    except ValueError:
        return np.array(list(map(_unescape_cell, cells)), object)
    exact = list(map(_parse_number, filled)) if (np.abs(numbers) >= 2**53).any() else []
    if any(isinstance(number, int) and abs(number) > 2**53 for number in exact):  # A float has rounded it.
        are_whole = all(re.fullmatch(r"-?\d+", cell) and -(2**63) <= int(cell) < 2**63 for cell in filled)
        return np.array(list(map(int, filled)), np.int64) if are_whole else np.array(exact, object)
    return numbers.astype(np.int64) if is_integer and np.isfinite(numbers).all() else numbers


def _read(path: Path, finished: bool) -> tuple[list[str], list[Row]]:
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    *lines, last = text.split("\n")
    if finished and lines and last.count(",") >= lines[0].count(","):
        lines.append(last)
    lines = [line for line in lines if line.strip(", \r")]
    # After a system crash, the blocks that never reached the disk read as NUL bytes.
    intact = itertools.takewhile(lambda line: not _NUL_BYTES.search(line), lines[1:])
    rows = csv.DictReader([*lines[:1], *intact], skipinitialspace=True)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    try:
        if "step" not in (rows.fieldnames or ["step"]):
            raise KeyError
        names = {_unescape_cell(cell): cell for cell in rows.fieldnames or () if cell}
        found = [
            {name: row[cell] or "" for name, cell in names.items()} | {"step": _normalize_step(row["step"])}
            for row in rows
        ]
        return list(names), found
    except (KeyError, ValueError, AttributeError, csv.Error):
        raise InputError(
            f"{path} is damaged: each row must have a whole number under step. Restore it from a copy, save it again "
            "with commas between plain numbers, or remove it."
        ) from None


def _normalize_step(text: str) -> str:
    """Normalize a step, which pandas may have saved as 1000.0."""
    return str(int(text.removesuffix(".0")))
