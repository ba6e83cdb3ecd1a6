"""Reading a table of numbers that another program wrote, and that a spreadsheet may have saved again."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphrl.core.errors import InputError, quoted

MAX_BYTES = 64 << 20
_MAX_TITLE_LINES = 20
_MISSING = ("", "nan", "none", "null", "na", "n/a", "#n/a", "#num!")
# A number with each decimal mark. The other mark, a space or an apostrophe may group its thousands.
_NUMBER = {
    mark: re.compile(rf"[-+]?(([1-9]\d{{0,2}}([{group}\s']\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?", re.I)
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class Sheet:
    """The cells of a file by column, with the text above its header and the line on which each row ends."""

    path: Path
    title: str
    columns: dict[str, list[str]]
    lines: list[int]
    decimal_mark: str

    def numbers(self, column: str, *, required: bool = False) -> np.ndarray:
        """Return a column as floats. An empty cell is NaN, unless every row is `required` to have a number."""
        values = []
        for line, cell in zip(self.lines, self.columns[column], strict=True):
            value = _parse(cell, self.decimal_mark)
            if value is None or (required and not np.isfinite(value)):
                raise InputError(
                    f"{self.path}, line {line}: {column} is {quoted(cell)}, which is not a number. Correct the cell, "
                    "or remove the row."
                )
            values.append(value)
        return np.array(values, float)


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB. Keep fewer rows or columns.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its name and permissions.") from None


def read_sheet(path: Path, is_header: Callable[[Collection[str]], bool]) -> Sheet | None:
    """Read a table that is separated by commas, semicolons or tabs. Return None if no line is the wanted header."""
    lines = list(io.StringIO(read_bytes(path).decode("utf-8-sig", errors="replace"), newline=None))
    try:
        for start, separator in itertools.product(range(min(len(lines), _MAX_TITLE_LINES)), ",;\t"):
            reader = csv.reader(itertools.islice(lines, start, None), delimiter=separator, skipinitialspace=True)
            if is_header(header := [name.strip() for name in next(reader)]):
                break
        else:
            return None
        numbered = [(start + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}. Save it again as CSV.") from None
    rows = {line: row for line, row in numbered if any(row)}
    if not lines[-1].endswith("\n") and len(rows.get(len(lines), header)) < len(header):
        del rows[len(lines)]  # The writer was stopped in the middle of this row.
    width = max(i + 1 for i, name in enumerate(header) if name)
    if line := next((line for line, row in rows.items() if any(row[width:])), None):
        raise InputError(f"{path}, line {line}: there are more cells than column names. Correct or remove the row.")
    columns = {name: [row[i] if i < len(row) else "" for row in rows.values()] for i, name in enumerate(header) if name}
    mark = _decimal_mark(path, set(itertools.chain(*columns.values())), separator)
    return Sheet(path, "".join(lines[:start]), columns, list(rows), mark)


def _decimal_mark(path: Path, cells: set[str], separator: str) -> str:
    """Return the mark with which all numbers can be read. If both fit, as for 1,234, the separator decides."""
    with_comma = sorted(cell for cell in cells if "," in cell and any(_NUMBER[mark].fullmatch(cell) for mark in ".,"))
    if not with_comma or any(_NUMBER["."].fullmatch(cell) and not _NUMBER[","].fullmatch(cell) for cell in cells):
        return "."
    if separator == ";" or not all(map(_NUMBER["."].fullmatch, with_comma)):
        return ","
    if separator == "," or any(cell.count(",") > 1 for cell in with_comma):
        return "."
    raise InputError(f"{path}: the comma in {with_comma[0]} may mark decimals or thousands. Save it without either.")


def _parse(cell: str, decimal_mark: str) -> float | None:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if _NUMBER[decimal_mark].fullmatch(cell):
        return float(re.sub(rf"[^\deE+{decimal_mark}-]", "", cell).replace(",", "."))
    return np.nan if cell.lower().lstrip("-") in (*_MISSING, "inf") else None
