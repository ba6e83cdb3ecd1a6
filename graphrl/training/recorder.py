"""Turning a loop's episodes and statistics into rows and TensorBoard events."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from graphrl.core.errors import InputError
from graphrl.core.state import State, Stateful
from graphrl.loops.base import Loop
from graphrl.loops.collector import Episode
from graphrl.store.logs import Log, spelled
from graphrl.store.results import Evaluation
from graphrl.store.tensorboard import TensorBoardWriter
from graphrl.training.callback import Callback
from graphrl.training.extra_columns import EPISODE_COLUMNS, Cell, ExtraColumns, means

RECENT_EPISODES = 100
FLUSH_EPISODES = 1000  # Where rows of progress are rare.


class Recorder(Stateful):
    state_keys = {
        "logged_at": "logged_at",
        "recent_episodes": "_recent",
        "recent_columns": "_recent_columns",
        "episode_count": "_episodes",
        "hashed_at": "_hashed_at",
        "logged_wall_time": "_time_of_row",
        "clock": "_clock",
    }

    def __init__(self, folder: Path, loop: Loop, callbacks: Sequence[Callback]) -> None:
        """Takes a loop that has not yet advanced or been restored. Call `open` once it has."""
        self._folder, self._loop, self._clock = folder, loop, loop.model.clock
        self._recent: list[list[float]] = []
        self._recent_columns: list[dict[str, Cell]] = []
        self._extra = ExtraColumns(loop.model.settings.logged_info, callbacks)
        self._episodes, self.logged_at, self._hashed_at = 0, 0, -1
        self._clock_zero, self._time_of_row = time.monotonic(), 0.0
        self._progress_columns = list(self._row())
        self._logs: dict[str, Log] = {}
        self._tensorboard: TensorBoardWriter | None = None

    def open(self, state: State | None, evaluated_at: int) -> None:
        if state is not None:
            self.set_state(state)
        of_episodes = [*EPISODE_COLUMNS, *self._extra.keys]
        layouts = {
            "progress": (self._progress_columns, self.logged_at),
            "episodes": (of_episodes, self._loop.steps),
            "eval": (of_episodes, evaluated_at),
            "hashes": (("step", "weights_sha256"), self._hashed_at),
        }
        saved = (state or {}).get("logs", {})
        self._logs = {name: Log(self._folder / f"{name}.csv", *layouts[name], saved.get(name)) for name in layouts}
        if state is None:
            self.record_hash()
        if self._loop.model.settings.tensorboard:
            self._tensorboard = TensorBoardWriter(self._folder, self._loop.model.graph, self._loop.steps)
        self._clock_zero = time.monotonic() - (state["wall_time"] if state else 0)
        self._clock.restart()

    @property
    def wall_time(self) -> float:
        """Seconds of training so far, in this process and those before it."""
        return round(time.monotonic() - self._clock_zero, 3)

    @property
    def recent_return(self) -> float | None:
        """The mean of the last ten episodes."""
        scores = [score for score, _ in self._recent[-10:]]
        return sum(scores) / len(scores) if scores else None

    @property
    def success_rate(self) -> float | None:
        return means(self._recent_columns, "episode").get("success_rate")

    def record_episodes(self, episodes: list[Episode]) -> None:
        """If a callback fails to give its columns, the episodes are recorded without them."""
        columns: list[dict[str, Cell]] = [{} for _ in episodes]
        try:
            for more, episode in zip(columns, episodes, strict=True):
                more |= self._extra.of_episode(episode.info)
        finally:
            for more, (step, score, length, _) in zip(columns, episodes, strict=True):
                self._logs["episodes"].write([{"step": step, "return": score, "length": length, **_cells(more)}])
                self._recent.append([score, length])
            self._recent_columns += columns
            self._episodes += len(episodes)
            del self._recent[:-RECENT_EPISODES], self._recent_columns[:-RECENT_EPISODES]
        if self._episodes % FLUSH_EPISODES < len(episodes):
            self._logs["episodes"].flush()

    def record_progress(self) -> dict[str, float | None]:
        row = self._row() | means(self._recent_columns, "episode")
        try:
            row |= self._extra.of_progress(row)
        finally:  # The loop's statistics have been taken, and cannot be asked for again.
            self.logged_at, self._time_of_row = self._loop.steps, self.wall_time
            self._logs["progress"].write([{key: f"{v:.7g}" if isinstance(v, float) else v for key, v in row.items()}])
            self.record_hash()
        if self._episodes:
            self._extra.warn_of_unseen()
        self.flush()
        if self._tensorboard:
            self._tensorboard.scalars(
                self.logged_at, {name: row[name] for name in row if name not in ("step", "wall_time")}
            )
        return row

    def _row(self) -> dict[str, float | None]:
        loop, recent, now = self._loop, np.array(self._recent), self.wall_time
        return {
            "step": loop.steps,
            "updates": loop.learner.updates,
            "wall_time": now,
            "steps_per_second": (loop.steps - self.logged_at) / max(now - self._time_of_row, 1e-3),
            "episode_count": self._episodes,
            "episode_return_mean": recent[:, 0].mean() if self._recent else None,
            "episode_return_std": recent[:, 0].std() if self._recent else None,
            "episode_length_mean": recent[:, 1].mean() if self._recent else None,
            **loop.report(),
            **{f"time_{phase}": round(seconds, 3) for phase, seconds in self._clock.seconds.items()},
        }

    def record_hash(self) -> None:
        if self._hashed_at != self._loop.steps:
            self._hashed_at = self._loop.steps
            self._logs["hashes"].write([{"step": self._hashed_at, "weights_sha256": self._loop.model.weights_sha256()}])

    def record_evaluation(self, evaluation: Evaluation) -> list[dict[str, Cell]]:
        """Returns each episode's further columns. It writes nothing yet, so it records all or nothing."""
        more = [self._extra.of_episode(info) for info in evaluation.infos]
        for score, length, columns in zip(evaluation.returns, evaluation.lengths, more, strict=True):
            self._logs["eval"].write([{"step": evaluation.step, "return": score, "length": length, **_cells(columns)}])
        return more

    def show_evaluation(self, evaluation: Evaluation, more: list[dict[str, Cell]]) -> None:
        self.flush()
        if self._tensorboard:
            returns = {"eval_return_mean": evaluation.mean, "eval_return_std": evaluation.std}
            self._tensorboard.scalars(evaluation.step, returns | means(more, "eval"))
            arrays = {"eval/returns": np.array(evaluation.returns), **self._loop.model.read("main")}
            self._tensorboard.histograms(evaluation.step, arrays)

    def flush(self) -> None:
        for log in self._logs.values():
            log.flush()

    def get_state(self) -> State:
        logs = {name: log.get_state() for name, log in self._logs.items()}
        return {**super().get_state(), "wall_time": self.wall_time, "logs": logs}

    def close(self) -> None:
        with contextlib.suppress(OSError, InputError):  # A run that ends well has flushed already.
            self.flush()
        if self._tensorboard:
            self._tensorboard.close()


def _cells(columns: dict[str, Cell]) -> dict[str, Cell]:
    return {name: spelled(cell) if isinstance(cell, str) else cell for name, cell in columns.items()}
