"""Writing a run's CSV logs and TensorBoard events."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from graphrl.config.settings import AgentSettings
from graphrl.core.errors import InputError
from graphrl.core.state import State, Stateful
from graphrl.loops.base import Loop
from graphrl.loops.collector import Episode
from graphrl.store.logs import Log, escape_cell
from graphrl.store.results import Evaluation
from graphrl.store.tensorboard import TensorBoardWriter
from graphrl.training.callback import Callback
from graphrl.training.extra_columns import EPISODE_COLUMNS, Cell, ExtraColumns, column_means

RECENT_EPISODES = 100
FLUSH_EPISODES = 1000  # episodes.csv is flushed this often, even if rows of progress are rare.


class Recorder(Stateful):
    """Writes progress.csv, episodes.csv, eval.csv and hashes.csv, and mirrors the numbers to TensorBoard."""

    state_keys = {
        "logged_at": "logged_at",
        "recent_episodes": "_recent_episodes",
        "recent_columns": "_recent_columns",
        "episode_count": "_episode_count",
        "hashed_at": "_hashed_at",
        "logged_wall_time": "_logged_wall_time",
        "clock": "_clock",
    }

    def __init__(self, folder: Path, loop: Loop, callbacks: Sequence[Callback]) -> None:
        """The loop must be new, because this calls its `report`, which resets its statistics. Call `open` next."""
        self._folder, self._loop, self._clock = folder, loop, loop.model.clock
        self._recent_episodes: list[list[float]] = []  # [return, length]
        self._recent_columns: list[dict[str, Cell]] = []
        settings = loop.model.settings
        keys = (settings.log_info, settings.info_keys) if isinstance(settings, AgentSettings) else ((), ())
        self._extra = ExtraColumns(*keys, callbacks)
        self._episode_count, self.logged_at, self._hashed_at = 0, 0, -1
        self._start_time, self._logged_wall_time = time.monotonic(), 0.0
        self._progress_header = list(self._progress_row())
        self._logs: dict[str, Log] = {}
        self._tensorboard: TensorBoardWriter | None = None

    def open(self, state: State | None, evaluated_at: int) -> None:
        """Restore `state`, if any, and open the logs. Rows that were written after that checkpoint are dropped."""
        if state is not None:
            self.set_state(state)
        episode_header = [*EPISODE_COLUMNS, *self._extra.keys]
        layouts = {
            "progress": (self._progress_header, self.logged_at),
            "episodes": (episode_header, self._loop.steps),
            "eval": (episode_header, evaluated_at),
            "hashes": (("step", "weights_sha256"), self._hashed_at),
        }
        saved = (state or {}).get("logs", {})
        self._logs = {name: Log(self._folder / f"{name}.csv", *layouts[name], saved.get(name)) for name in layouts}
        if state is None:
            self.record_hash()
        if self._loop.model.settings.tensorboard:
            self._tensorboard = TensorBoardWriter(self._folder, self._loop.model.graph, self._loop.steps)
        self._start_time = time.monotonic() - (state["wall_time"] if state else 0)
        self._clock.restart()

    @property
    def wall_time(self) -> float:
        """Seconds of training so far, including those before a resume."""
        return round(time.monotonic() - self._start_time, 3)

    @property
    def recent_return(self) -> float | None:
        """The mean return of the last ten episodes."""
        scores = [score for score, _ in self._recent_episodes[-10:]]
        return sum(scores) / len(scores) if scores else None

    @property
    def success_rate(self) -> float | None:
        return column_means(self._recent_columns, "episode").get("success_rate")

    def record_episodes(self, episodes: list[Episode]) -> None:
        """Add a row for each episode. If a callback raises, the rows are added without its columns."""
        columns: list[dict[str, Cell]] = [{} for _ in episodes]
        try:
            for extra, episode in zip(columns, episodes, strict=True):
                extra |= self._extra.episode_columns(episode.info)
        finally:
            for extra, (step, score, length, _) in zip(columns, episodes, strict=True):
                self._logs["episodes"].write([_episode_row(step, score, length, extra)])
                self._recent_episodes.append([score, length])
            self._recent_columns += columns
            self._episode_count += len(episodes)
            del self._recent_episodes[:-RECENT_EPISODES], self._recent_columns[:-RECENT_EPISODES]
        if self._episode_count % FLUSH_EPISODES < len(episodes):
            self._logs["episodes"].flush()

    def record_progress(self) -> dict[str, float | None]:
        row = self._progress_row() | column_means(self._recent_columns, "episode")
        try:
            row |= self._extra.progress_columns(row)
        finally:  # Write the row even if a callback raises, because the loop has reset its statistics.
            self.logged_at, self._logged_wall_time = self._loop.steps, self.wall_time
            self._logs["progress"].write([{key: f"{v:.7g}" if isinstance(v, float) else v for key, v in row.items()}])
            self.record_hash()
        if self._episode_count:
            self._extra.warn_of_unseen_keys()
        self.flush()
        if self._tensorboard:
            scalars = {name: value for name, value in row.items() if name not in ("step", "wall_time")}
            self._tensorboard.scalars(self.logged_at, scalars)
        return row

    def _progress_row(self) -> dict[str, float | None]:
        loop, recent, now = self._loop, np.array(self._recent_episodes), self.wall_time
        return {
            "step": loop.steps,
            "updates": loop.learner.updates,
            "wall_time": now,
            "steps_per_second": (loop.steps - self.logged_at) / max(now - self._logged_wall_time, 1e-3),
            "episode_count": self._episode_count,
            "episode_return_mean": recent[:, 0].mean() if len(recent) else None,
            "episode_return_std": recent[:, 0].std() if len(recent) else None,
            "episode_length_mean": recent[:, 1].mean() if len(recent) else None,
            **loop.report(),
            **{f"time_{phase}": round(seconds, 3) for phase, seconds in self._clock.seconds.items()},
        }

    def record_hash(self) -> None:
        if self._hashed_at != self._loop.steps:
            self._hashed_at = self._loop.steps
            self._logs["hashes"].write([{"step": self._hashed_at, "weights_sha256": self._loop.model.weights_sha256()}])

    def record_evaluation(self, evaluation: Evaluation) -> list[dict[str, Cell]]:
        """Buffer all of an evaluation's rows or none, and return each episode's extra columns."""
        extra = [self._extra.episode_columns(info) for info in evaluation.infos]
        for score, length, columns in zip(evaluation.returns, evaluation.lengths, extra, strict=True):
            self._logs["eval"].write([_episode_row(evaluation.step, score, length, columns)])
        return extra

    def write_evaluation(self, evaluation: Evaluation, extra: list[dict[str, Cell]]) -> None:
        """Write a recorded evaluation to disk. This is a step of its own, because it fails on a full disk."""
        self.flush()
        if self._tensorboard:
            returns = {"eval_return_mean": evaluation.mean, "eval_return_std": evaluation.std}
            self._tensorboard.scalars(evaluation.step, returns | column_means(extra, "eval"))
            arrays = {"eval/returns": np.array(evaluation.returns), **self._loop.model.read("main")}
            self._tensorboard.histograms(evaluation.step, arrays)

    def flush(self) -> None:
        for log in self._logs.values():
            log.flush()

    def get_state(self) -> State:
        logs = {name: log.get_state() for name, log in self._logs.items()}
        return {**super().get_state(), "wall_time": self.wall_time, "logs": logs}

    def close(self) -> None:
        with contextlib.suppress(OSError, InputError):  # A run that did not fail has flushed already.
            self.flush()
        if self._tensorboard:
            self._tensorboard.close()


def _episode_row(step: int, score: float, length: int, extra: dict[str, Cell]) -> dict[str, Cell]:
    escaped = {name: escape_cell(cell) if isinstance(cell, str) else cell for name, cell in extra.items()}
    return {"step": step, "return": score, "length": length, **escaped}
