"""Turning a loop's episodes and statistics into rows and TensorBoard events."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np

from graphrl.loops.base import Loop
from graphrl.loops.collector import Episode
from graphrl.results import Evaluation
from graphrl.state import State, Stateful
from graphrl.store.logs import Logs
from graphrl.store.tensorboard import Board

RECENT_EPISODES = 100


class Recorder(Stateful):
    state_keys = {
        "logged_at": "logged_at",
        "log_sizes": "_logs",
        "recent_episodes": "_recent",
        "episode_count": "_episodes",
        "hashed_at": "_hashed_at",
        "logged_wall_time": "_time_of_row",
        "clock": "_clock",
    }

    def __init__(self, folder: Path, loop: Loop) -> None:
        """Takes a loop that has not yet advanced or been restored. Call `open` once it has."""
        self._folder, self._loop, self._clock = folder, loop, loop.model.clock
        self._recent: list[list[float]] = []
        self._episodes, self.logged_at, self._hashed_at = 0, 0, -1
        self._clock_zero, self._time_of_row = time.monotonic(), 0.0
        self._logs = Logs(folder, list(self._row()))
        self._board: Board | None = None

    def open(self, state: State | None) -> None:
        if state is None:
            self._logs.set_state({})
            self.record_hash()
        else:
            self.set_state(state)
        if self._loop.model.settings.tensorboard:
            self._board = Board(self._folder, self._loop.model.graph, self._loop.steps)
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

    def record_episodes(self, episodes: list[Episode]) -> None:
        self._logs.write("episodes", episodes)
        self._episodes += len(episodes)
        self._recent += [[episode.score, episode.length] for episode in episodes]
        del self._recent[:-RECENT_EPISODES]

    def record_progress(self) -> dict[str, float | None]:
        row = self._row()
        self.logged_at, self._time_of_row = self._loop.steps, self.wall_time
        self._logs.write(
            "progress", [[f"{value:.7g}" if isinstance(value, float) else value for value in row.values()]]
        )
        self.record_hash()
        self._logs.flush()
        if self._board:
            self._board.scalars(self.logged_at, {name: row[name] for name in row if name not in ("step", "wall_time")})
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
            self._logs.write("hashes", [(self._hashed_at, self._loop.model.weights_sha256())])

    def record_evaluation(self, evaluation: Evaluation) -> None:
        step = evaluation.step
        self._logs.write("eval", [(step, *pair) for pair in zip(evaluation.returns, evaluation.lengths, strict=True)])
        self._logs.flush()
        if self._board:
            self._board.scalars(step, {"eval_return_mean": evaluation.mean, "eval_return_std": evaluation.std})
            self._board.histograms(
                step, {"eval/returns": np.array(evaluation.returns), **self._loop.model.read("main")}
            )

    def get_state(self) -> State:
        return {**super().get_state(), "wall_time": self.wall_time}

    def close(self) -> None:
        self._logs.close()
        if self._board:
            self._board.close()
