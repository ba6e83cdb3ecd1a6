"""The process that runs one job:  python -m graphrl.experiments.run_job FOLDER [STOP_AT]"""

from __future__ import annotations

import dataclasses
import os
import signal
import sys
import threading
from pathlib import Path

from graphrl.algorithms import registry
from graphrl.config.layers import Layer
from graphrl.config.settings import Settings
from graphrl.config.training import ReplaySettings
from graphrl.core import backend
from graphrl.core.errors import InputError, RunError
from graphrl.experiments.job import Job
from graphrl.inference.evaluate import evaluate
from graphrl.store.folder import RunFolder
from graphrl.store.logs import read_rows
from graphrl.training import launch
from graphrl.training.callback import Callback
from graphrl.user_code import trust


class EpisodeBudget(Callback):
    """Pauses the run after a number of episodes. Those that end within the warm-up do not count."""

    def __init__(self, episodes: int) -> None:
        self._episodes = episodes

    def recount(self, path: Path, settings: Settings) -> None:
        self._warm_up = settings.learning_starts if isinstance(settings, ReplaySettings) else 0
        self._seen = sum(int(row["step"]) > self._warm_up for row in read_rows(path / "episodes.csv"))

    @property
    def spent(self) -> bool:
        return self._seen >= self._episodes

    def on_start(self, path: Path, settings: Settings, step: int, last_step: int) -> None:
        self.recount(path, settings)  # A resume has just cut the log back to its checkpoint.

    def on_episode(self, step: int, score: float, length: int) -> bool:
        self._seen += step > self._warm_up
        return self.spent


@trust.granted(True)
def execute_job(path: Path, stop_at: int | None) -> None:
    """Train or resume the job in `path`, and score it once it has finished. Its creator has checked its code."""
    folder, job = RunFolder.open(path), Job.read(path)
    budget = EpisodeBudget(job.train_episodes) if job.train_episodes else None

    def is_trained() -> bool:
        status = folder.summary().get("status")
        if budget:
            budget.recount(path, registry.stored_settings(folder.read_config()))
        return status == "finished" or bool(budget and budget.spent and status in ("paused", "interrupted"))

    if not is_trained() and (stop_at is None or folder.summary().get("steps", 0) < stop_at):
        launch.resume(
            path, Layer("the experiment", {}), launch.RunOptions(stop_at, callbacks=[budget] if budget else [])
        )
    if is_trained():
        if budget and not budget.spent:
            raise RunError(
                f"The run reached total_timesteps before its {job.train_episodes} train_episodes. "
                "Raise total_timesteps, and pick another --out."
            )
        episodes = job.final_episodes
        score = evaluate(path, episodes=episodes, stochastic=job.stochastic).mean if episodes else None
        dataclasses.replace(job, done=True, final_return=score).write(path)


def _stop_with_parent() -> None:
    """Make the run save and exit when the parent dies, which closes this process's standard input."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    backend.hide_gpus_from_eager()
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        execute_job(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None)
    except (InputError, RunError) as error:
        sys.exit(str(error))
