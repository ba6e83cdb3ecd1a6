"""A run's CSV files."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from graphrl.store import files


class Log:
    """One file, whose rows begin with their step. It gains a column when a row first has one."""

    def __init__(self, path: Path, columns: Sequence[str], last_step: int) -> None:
        """Of the rows that are there, it keeps those up to `last_step`: a resume writes the later ones anew."""
        self._path = path
        rows = [row for row in read_rows(path) if (row.get("step") or "").isdigit() and int(row["step"]) <= last_step]
        self._columns = list(dict.fromkeys([*filter(None, rows[0] if rows else ()), *columns]))
        self._rewrite(rows)

    def write(self, rows: Iterable[Mapping[str, Any]]) -> None:
        for row in rows:
            if new := [name for name in row if name not in self._known]:
                self.close()
                self._columns += new
                self._rewrite(read_rows(self._path))
            self._writer.writerow(map(row.get, self._columns))

    def _rewrite(self, rows: list[dict[str, str]]) -> None:
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerows([self._columns, *(map(row.get, self._columns) for row in rows)])
        if not self._path.exists() or self._path.read_bytes() != text.getvalue().encode():
            files.write_text(self._path, text.getvalue())
        self._file = self._path.open("a", newline="", encoding="utf-8")
        self._writer, self._known = csv.writer(self._file, lineterminator="\n"), set(self._columns)

    def flush(self) -> None:
        self._file.flush()

    def sync(self) -> None:
        self.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def read_rows(path: Path) -> list[dict[str, str]]:
    """The whole rows of a CSV file, also of one that is being written."""
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    return list(csv.DictReader(text[: text.rfind("\n") + 1].split("\n")))
