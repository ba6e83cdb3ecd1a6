"""Callbacks: hooks that observe a run, add columns to its logs, or pause it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphrl.config.settings import Settings
from graphrl.core.errors import InputError
from graphrl.store.results import Evaluation, Run
from graphrl.user_code import references


class Callback:
    """The base class of callbacks. Override the methods that you need.

    If `on_episode`, `on_log` or `on_evaluation` returns True, the run pauses as it would at `stop_at`.
    """

    def on_start(self, path: Path, settings: Settings, step: int, last_step: int) -> None:
        """Called before training begins or resumes.

        Args:
            path: The run's folder.
            settings: The run's settings, as attributes. `settings.plain()` returns them as a dict.
            step: The step at which training starts.
            last_step: The step at which training will stop.
        """

    def on_tick(self, step: int, recent_return: float | None) -> None:
        """Called about four times a second, for progress displays.

        Args:
            step: The current step.
            recent_return: The mean return of the last ten episodes, or None before the first one ends.
        """

    def on_episode(self, step: int, score: float, length: int) -> bool | None:
        """Called when a training episode has ended.

        Args:
            step: The step at which the episode ended.
            score: The episode's return, without reward scaling, clipping or normalization.
            length: The episode's number of steps.
        """

    def episode_columns(self, info: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """Return extra columns for an episode's row in `episodes.csv` or `eval.csv`.

        Args:
            info: The `info` of the episode's last step.
        """

    def progress_columns(self, row: Mapping[str, float | None]) -> Mapping[str, float | None] | None:
        """Return extra numbers for a row of `progress.csv`. They also go to TensorBoard.

        Args:
            row: The row that is about to be written.
        """

    def on_log(self, row: Mapping[str, float | None]) -> bool | None:
        """Called when a row has been added to `progress.csv`.

        Args:
            row: The row's numbers by column, with None for an empty cell.
        """

    def on_evaluation(self, evaluation: Evaluation) -> bool | None:
        """Called when an evaluation has been added to `eval.csv`.

        Args:
            evaluation: The evaluation's step, returns and episode lengths.
        """

    def on_end(self, run: Run) -> None:
        """Called when the run has finished, paused, been interrupted or failed, and its summary is written.

        Args:
            run: The run's results, as `train` returns them.
        """


def load_callback(name: str) -> Callback:
    """Return an instance of the class that `--callback FILE.py:Class` names."""
    cls = references.load(name) if ":" in name or name.endswith(".py") else None
    if not (isinstance(cls, type) and issubclass(cls, Callback)):
        raise InputError(f"--callback {name} is not a callback. Subclass graphrl.extend.Callback: FILE.py:Class.")
    try:
        inspect.signature(cls).bind()
    except TypeError as error:
        raise InputError(f"--callback creates {name} without arguments, but it is {error}. Add a default.") from None
    return cls()


def overriding(callbacks: Sequence[Callback], hook: str) -> list[Callback]:
    """Return the callbacks that override the method `hook`. They need not be subclasses of `Callback`."""
    default = getattr(Callback, hook)
    methods = [(callback, getattr(callback, hook, default)) for callback in callbacks]
    return [callback for callback, method in methods if getattr(method, "__func__", method) is not default]
