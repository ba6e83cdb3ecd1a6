"""The lines that a sweep or a reproduction prints while its jobs run."""

from __future__ import annotations

import time
from collections.abc import Iterable
from pathlib import Path

from graphrl.experiments.job import ERROR_FILE
from graphrl.store.logs import read_rows
from graphrl.training.progress import print_line

PRINT_SECONDS = 30


class JobProgress:
    """Prints the progress of the jobs below `root`. With `quiet`, it prints only failures."""

    def __init__(self, root: Path, quiet: bool) -> None:
        self._root, self._quiet, self._printed_at = root, quiet, time.monotonic()

    def on_start(self, done: int, total: int) -> None:
        self._ended, self._total = done, total
        if not self._quiet:
            print_line(f"Runs in {self._root}: {done} of {total} done. After a stop, the same command continues them.")

    def on_tick(self, running: Iterable[Path]) -> None:
        if not self._quiet and time.monotonic() - self._printed_at >= PRINT_SECONDS:
            self._printed_at = time.monotonic()
            for folder in running:
                if rows := read_rows(folder / "progress.csv"):
                    print_line(f"  {folder.relative_to(self._root)}: step {int(rows[-1]['step']):,}")

    def on_end(self, folder: Path, failure: str | None) -> None:
        self._ended += 1
        if failure or not self._quiet:
            status = f"failed. {failure} See {folder / ERROR_FILE}" if failure else "has ended."
            print_line(f"[{self._ended}/{self._total}] {folder.relative_to(self._root)} {status}")
