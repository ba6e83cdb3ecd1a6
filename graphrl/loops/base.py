"""The interface through which `training/driver.py` runs any training loop."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from graphrl.core.state import State, Stateful
from graphrl.data.moments import Normalizer
from graphrl.graph.objective import Trainable
from graphrl.loops.collector import Collector, Episode
from graphrl.runtime import devices
from graphrl.runtime.actor import Actor
from graphrl.runtime.learner import Learner
from graphrl.runtime.model import Model


class StoppedError(Exception):
    """Raised to leave a wait or an evaluation early, because a stop was requested."""


class Loop(Stateful, ABC):
    """The driver calls `advance` repeatedly. It logs, evaluates, saves and stops only between two calls.

    The constructor starts the model, so the learner's ops must have been built.
    """

    state_keys = {"steps": "steps", "model": "model", "learner": "learner", "normalizer": "normalizer"}

    actor: Actor | None = None  # A FrameModel has none.
    data_sha256: str | None = None  # The hash of the training data, if that is fixed.

    def __init__(self, model: Model[Trainable[Any]], learner: Learner, normalizer: Normalizer) -> None:
        self.model, self.learner, self.normalizer, self.steps = model, learner, normalizer, 0
        self.inexact: list[str] = []  # Reasons why the run is not reproducible. The driver records and clears them.
        self.resources = contextlib.ExitStack()
        self.next_event_step: float = 0  # The driver has nothing to do before this step, so `advance` may run up to it.
        self.return_on_episode_end = False  # Whether `advance` must also return when an episode ends, for a callback.
        self.stop_requested: Callable[[], bool] = lambda: False
        with self.resources as on_failure:
            on_failure.enter_context(devices.gpu_numerics(model.settings, model.device))
            model.start()
            on_failure.callback(model.close)
            self.resources = on_failure.pop_all()

    @abstractmethod
    def advance(self) -> list[Episode]:
        """Train for at least one step, and return the episodes that ended."""

    def check(self) -> None:
        """Raise if a stop was requested or the run cannot continue. Long operations call this regularly."""
        if self.stop_requested():
            raise StoppedError

    def rewind(self) -> bool:
        """Undo a failed `advance` so that a checkpoint can be saved, and return whether that was possible."""
        return False

    def report(self) -> dict[str, float | None]:
        """Return the statistics since the last report. The keys are the same each time."""
        return self.learner.report(self.steps)

    def performance_hint(self, seconds: float) -> str | None:
        """Return a hint on how to make the run faster, given its duration."""
        return None

    def release_envs(self) -> None:
        """Close the training environments, for a simulator that allows only one instance at a time."""

    def reclaim_envs(self) -> None:
        """Recreate the environments that `release_envs` closed, in the state that they had."""

    def segments(self, *, final: bool) -> list[State]:
        """Return the segments that were recorded since the last call; see `SegmentRecorder`."""
        return []

    def worker_hardware(self) -> State:
        """Return the kinds of CPU and GPU that any workers have, as entries of the manifest."""
        return {}

    def replay_bytes(self) -> int:
        """Return the size that the replay buffer will have in the run's last checkpoint."""
        return 0

    def close(self) -> None:
        self.resources.close()


class CollectingLoop(Loop):
    """The acting half of a loop that steps its own environments."""

    collector: Collector

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._handle_env_restarts()

    def segments(self, *, final: bool) -> list[State]:
        return self.collector.segment_recorder.take(final)

    def release_envs(self) -> None:
        self.collector.release()

    def reclaim_envs(self) -> None:
        self.collector.reclaim()
        self._handle_env_restarts()

    @abstractmethod
    def _handle_env_restarts(self) -> None:
        """Cut off the unfinished episodes of environments that could not be restored, and note why."""


def next_multiple(step: int, period: int) -> float:
    """Return the first multiple of `period` after `step`, or infinity if the period is 0."""
    return (step // period + 1) * period if period else float("inf")
