"""The hooks through which a caller watches a run."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphrl.config.settings import Settings
from graphrl.store.results import Evaluation, Run


class Callback:
    """Watches a run. Returning True from `on_episode`, `on_log` or `on_evaluation` pauses it, as `stop_at` would."""

    def on_start(self, path: Path, settings: Settings, step: int, last_step: int) -> None:
        """Training is about to begin.

        Args:
            path: The run's folder.
            settings: Its settings, as attributes. `settings.plain()` gives them as a dict.
            step: The step that it starts from.
            last_step: The step at which it will stop.
        """

    def on_tick(self, step: int, recent_return: float | None) -> None:
        """Called a few times a second, by the clock.

        Args:
            step: The current step.
            recent_return: The mean return of the last ten episodes, if there are any.
        """

    def on_episode(self, step: int, score: float, length: int) -> bool | None:
        """A training episode has ended.

        Args:
            step: The step at which it ended.
            score: Its raw return.
            length: Its number of steps.
        """

    def episode_columns(self, info: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """Return more columns for the row of a training or evaluation episode.

        Args:
            info: The `info` of its last step.
        """

    def progress_columns(self, row: Mapping[str, float | None]) -> Mapping[str, float | None] | None:
        """Return more numbers for a row of `progress.csv`, and for TensorBoard.

        Args:
            row: The row, before it is written.
        """

    def on_log(self, row: Mapping[str, float | None]) -> bool | None:
        """A row has been added to `progress.csv`.

        Args:
            row: Its numbers by column, with None for an empty cell.
        """

    def on_evaluation(self, evaluation: Evaluation) -> bool | None:
        """An evaluation has been added to `eval.csv`.

        Args:
            evaluation: Its step and its returns.
        """

    def on_end(self, run: Run) -> None:
        """The summary has been written, whatever the run's status.

        Args:
            run: What `train` is about to return.
        """
