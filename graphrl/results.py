"""What a run tells its caller: along the way, and at its end."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from graphrl.config.settings import Settings

SUCCESS = "is_success"

Status = Literal["running", "finished", "paused", "interrupted", "failed", "imported"]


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
    success_rate: float | None = None  # Of the last 100 training episodes, if the environment tells `is_success`.
    eval_success_rate: float | None = None

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Evaluation:
    step: int
    returns: tuple[float, ...]
    lengths: tuple[int, ...]
    infos: tuple[Mapping[str, Any], ...] = field(default=(), compare=False, repr=False)  # Each episode's last.

    @property
    def mean(self) -> float:
        return sum(self.returns) / len(self.returns)

    @property
    def std(self) -> float:
        return float((sum((score - self.mean) ** 2 for score in self.returns) / len(self.returns)) ** 0.5)

    @property
    def success_rate(self) -> float | None:
        """None if no episode ended with `is_success` in its info. Otherwise one that lacks it counts as a failure."""
        flags = [info[SUCCESS] for info in self.infos if info.get(SUCCESS) is not None]
        return sum(float(np.mean(flag)) for flag in flags) / len(self.infos) if flags else None


class Callback:
    """Watches a run. Returning True from `on_episode`, `on_log` or `on_evaluation` pauses it, as `stop_at` would."""

    def on_start(self, path: Path, settings: Settings, step: int, last_step: int) -> None:
        """Training is about to go from `step` to `last_step`."""

    def on_tick(self, step: int, recent_return: float | None) -> None:
        """Called a few times a second, by the clock."""

    def on_episode(self, step: int, score: float, length: int) -> bool | None:
        """A training episode has ended, with this raw return."""

    def episode_columns(self, info: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """More columns for the row of a training or evaluation episode, given its last step's `info`."""

    def progress_columns(self, row: Mapping[str, float | None]) -> Mapping[str, float | None] | None:
        """More numbers for this row of progress.csv, and for TensorBoard."""

    def on_log(self, row: Mapping[str, float | None]) -> bool | None:
        """A row has been added to progress.csv."""

    def on_evaluation(self, evaluation: Evaluation) -> bool | None:
        """An evaluation has been added to eval.csv."""

    def on_end(self, run: Run) -> None:
        """The summary has been written, whatever its status."""
