"""A run's CSV files."""

from __future__ import annotations

import csv
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from graphrl.state import State, Stateful

_EPISODE = ("step", "return", "length")


class Logs(Stateful):
    """Their state is their lengths: a resume cuts off the rows written since its checkpoint, and writes them anew."""

    def __init__(self, folder: Path, progress_columns: Sequence[str]) -> None:
        self._headers = {
            "progress": progress_columns,
            "episodes": _EPISODE,
            "eval": _EPISODE,
            "hashes": ("step", "weights_sha256"),
        }
        self._files = {name: (folder / f"{name}.csv").open("a", newline="") for name in self._headers}
        self._writers = {name: csv.writer(file, lineterminator="\n") for name, file in self._files.items()}

    def write(self, name: str, rows: Iterable[Sequence[Any]]) -> None:
        self._writers[name].writerows(rows)

    def flush(self) -> None:
        for file in self._files.values():
            file.flush()

    def get_state(self) -> State:
        self.flush()
        for file in self._files.values():
            os.fsync(file.fileno())
        return {name: os.fstat(file.fileno()).st_size for name, file in self._files.items()}

    def set_state(self, state: State) -> None:
        """An empty state starts the files afresh."""
        for name, file in self._files.items():
            if not file.truncate(min(state.get(name, 0), os.fstat(file.fileno()).st_size)):
                self.write(name, [self._headers[name]])

    def close(self) -> None:
        for file in self._files.values():
            file.close()


def read_rows(path: Path) -> list[dict[str, str]]:
    """The whole rows of a CSV file, also of one that is being written."""
    text = path.read_text() if path.exists() else ""
    return list(csv.DictReader(text[: text.rfind("\n") + 1].splitlines()))
