"""A run's checkpoints: the newest few, and the best by evaluation."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from graphrl.core.errors import InputError, RunError, format_bytes
from graphrl.core.state import State
from graphrl.store import archive
from graphrl.store.files import PARTIAL

POLICY_BRANCHES = ("specs", "steps", "model", "normalizer")  # Enough to act, or to initialize a new run.

log = logging.getLogger("graphrl")


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder, self.best = folder, folder / "best.npz"
        self._best_before_pause = folder / "best-before-pause.npz"
        self._damaged: list[Path] = []

    def paths(self) -> list[Path]:
        """Return the paths of the periodic checkpoints, newest first."""
        return sorted(self.folder.glob(f"step-{'[0-9]' * 12}.npz"), reverse=True)

    def save(self, state: State, keep: int = 2) -> None:
        """Write a checkpoint, and delete all but the newest `keep`."""
        for path in self._damaged:  # Damaged files must not count among those to keep.
            path.replace(path.with_suffix(".damaged"))
        self._damaged.clear()
        self._write(self.folder / f"step-{state['steps']:012d}.npz", state)
        for path in self.paths()[keep:]:
            path.unlink()

    def save_best(self, state: State, *, at_pause: bool = False) -> None:
        if at_pause and self.best.exists():
            self.best.replace(self._best_before_pause)
        self._write(self.best, state)

    def discard_best_from_pause(self) -> None:
        """Discard a best checkpoint from the extra evaluation at a pause, which an uninterrupted run would not have."""
        if self._best_before_pause.exists():
            self._best_before_pause.replace(self.best)

    def _write(self, path: Path, state: State) -> None:
        try:
            self.folder.mkdir(exist_ok=True)
            archive.write(path, state)
        except OSError as error:
            raise RunError(f"Cannot write {path}: {error.strerror}. Free some disk space, then resume.") from None

    def newest(self, only: Sequence[str] | None = None) -> State | None:
        """Return the newest checkpoint that is not damaged, or None if none has been written."""
        for path in self.paths():
            try:
                return archive.read(path, only)
            except archive.DamagedError as error:
                log.warning("%s Trying the checkpoint before it.", error)
                self._damaged.append(path)
        if self._damaged:
            raise InputError(
                f"Every checkpoint in {self.folder} is damaged. Restore one from a copy, "
                "or repeat the run with --config."
            )
        return None

    def policy(self, *, best: bool) -> State:
        """Return the `POLICY_BRANCHES` of the best or the newest checkpoint."""
        if best and self.best.exists():
            return archive.read(self.best, POLICY_BRANCHES)
        if not best and (state := self.newest(POLICY_BRANCHES)) is not None:
            return state
        missing = "has not been evaluated yet, so it has no best checkpoint" if best else "has no checkpoint yet"
        raise InputError(f"The run in {self.folder.parent} {missing}. Let it train longer, or resume it.")

    def check_disk_space(self, size: int, keep: int) -> None:
        """Delete unfinished writes, and raise if the disk has no room for checkpoints of `size` bytes."""
        for path in self.folder.glob("*" + PARTIAL):
            path.unlink()
        needed = (keep + 1) * size - sum(path.stat().st_size for path in self.paths())  # One more while it is written.
        free = shutil.disk_usage(self.folder.parent).free
        if needed > free:
            raise InputError(
                f"Checkpoints of {format_bytes(size)} will need {format_bytes(needed)} in {self.folder.parent}, and "
                f"{format_bytes(free)} is free. Free some space, use another disk, lower keep_checkpoints, or set "
                "checkpoint_replay=false."
            )
