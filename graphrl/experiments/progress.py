"""What a study prints while its runs go on."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from graphrl.experiments import scheduler
from graphrl.store.logs import read_rows
from graphrl.training.progress import say

LINE_SECONDS = 30


class Lines(scheduler.Watcher):
    def __init__(self, root: Path, quiet: bool) -> None:
        self._root, self._quiet, self._printed_at = root, quiet, time.monotonic()

    def on_start(self, waiting: Sequence[Path], done: int) -> None:
        self._ended, self._total = done, done + len(waiting)
        if not self._quiet:
            say(f"Runs in {self._root}: {done} of {self._total} done. After a stop, the same command continues them.")

    def on_tick(self, running: Sequence[Path]) -> None:
        if not self._quiet and time.monotonic() - self._printed_at >= LINE_SECONDS:
            self._printed_at = time.monotonic()
            for folder in running:
                for row in read_rows(folder / "progress.csv")[-1:]:
                    say(f"  {folder.relative_to(self._root)}: step {int(row['step']):,}")

    def on_end(self, folder: Path, failure: str | None) -> None:
        self._ended += 1
        if failure or not self._quiet:
            fate = f"failed. {failure} See {folder / scheduler.ERRORS}" if failure else "has ended."
            say(f"[{self._ended}/{self._total}] {folder.relative_to(self._root)} {fate}")
