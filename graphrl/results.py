"""What a run tells its caller: along the way, and at its end."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from graphrl.config.settings import Settings

Status = Literal["running", "finished", "paused", "interrupted", "failed"]


@dataclass(frozen=True)
class Run:
    """The content of summary.json. It stands for its folder wherever a path is expected."""

    path: Path
    status: Status
    steps: int
    updates: int
    eval_return_mean: float | None
    eval_return_std: float | None
    weights_sha256: str | None
    exact: bool
    wall_time: float
    seconds: Mapping[str, float]  # How it divides among environment, acting, sampling, updating, waiting and other.

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Evaluation:
    step: int
    returns: tuple[float, ...]
    lengths: tuple[int, ...]

    @property
    def mean(self) -> float:
        return sum(self.returns) / len(self.returns)

    @property
    def std(self) -> float:
        return float((sum((score - self.mean) ** 2 for score in self.returns) / len(self.returns)) ** 0.5)


class Callback:
    """Watches a run. Returning True from `on_episode`, `on_log` or `on_evaluation` pauses it, as `stop_at` would."""

    def on_start(self, path: Path, settings: Settings, step: int, last_step: int) -> None:
        """Training is about to go from `step` to `last_step`."""

    def on_tick(self, step: int, recent_return: float | None) -> None:
        """Called a few times a second, by the clock."""

    def on_episode(self, step: int, score: float, length: int) -> bool | None:
        """A training episode has ended, with this raw return."""

    def on_log(self, row: Mapping[str, float | None]) -> bool | None:
        """A row has been added to progress.csv."""

    def on_evaluation(self, evaluation: Evaluation) -> bool | None:
        """An evaluation has been added to eval.csv."""

    def on_end(self, run: Run) -> None:
        """The summary has been written, whatever its status."""
