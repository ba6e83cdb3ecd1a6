"""What every kind of training loop offers to the run that drives it."""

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
    """Leaves a wait or an evaluation early, because the run has been asked to stop."""


class Loop(Stateful, ABC):
    """Between two calls of `advance` lies a boundary, at which a run may log, evaluate, save or stop."""

    state_keys = {"steps": "steps", "model": "model", "learner": "learner", "normalizer": "normalizer"}

    actor: Actor | None = None  # A FrameModel has none.
    data_sha256: str | None = None  # Of a fixed set of data that it learns from.

    def __init__(self, model: Model[Trainable[Any]], learner: Learner, normalizer: Normalizer) -> None:
        """Starts the model, so the learner must be built."""
        self.model, self.learner, self.normalizer, self.steps = model, learner, normalizer, 0
        self.inexact: list[str] = []  # Why the run is no longer exact, until the run has recorded it.
        self.resources = contextlib.ExitStack()
        self.horizon: float = 0  # Nobody needs a boundary before this step, so `advance` may pass over those.
        self.stops_at_episodes = False  # Except where an episode ends.
        self.stop_asked: Callable[[], bool] = lambda: False
        with self.resources as on_failure:
            on_failure.enter_context(devices.arithmetic(model.settings, model.device))
            model.start()
            on_failure.callback(model.close)
            self.resources = on_failure.pop_all()

    @abstractmethod
    def advance(self) -> list[Episode]:
        """Go on to the next boundary, and return the episodes that ended on the way."""

    def check(self) -> None:
        """Raise if the run is to stop, or cannot go on. Whatever takes long between two boundaries calls it."""
        if self.stop_asked():
            raise StoppedError

    def rewind(self) -> bool:
        """After a failure, go back to the last boundary, only to be saved there. Returns whether that could be done."""
        return False

    def report(self) -> dict[str, float | None]:
        """Statistics since the last report, always under the same names."""
        return self.learner.report(self.steps)

    def advice(self, seconds: float) -> str | None:
        """What would make it faster, once it has run for this long."""
        return None

    def release_envs(self) -> None:
        """Close the training environments, for a simulator that allows one live instance."""

    def reclaim_envs(self) -> None:
        """Make them again, in the state that they had."""

    def segments(self, *, final: bool) -> list[State]:
        """What `SegmentRecorder.take` gives."""
        return []

    def replay_bytes(self) -> int:
        """What the replay will add to the last checkpoint."""
        return 0

    def close(self) -> None:
        self.resources.close()


class CollectingLoop(Loop):
    """The acting half of a loop that steps its own environments."""

    collector: Collector

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._take_up_restored()

    def segments(self, *, final: bool) -> list[State]:
        return self.collector.segment_recorder.take(final)

    def release_envs(self) -> None:
        self.collector.release()

    def reclaim_envs(self) -> None:
        self.collector.reclaim()
        self._take_up_restored()

    @abstractmethod
    def _take_up_restored(self) -> None:
        """Some environments may have begun new episodes."""


def next_multiple(step: int, period: int) -> float:
    """The first multiple of `period` after `step`. A period of 0 never comes."""
    return (step // period + 1) * period if period else float("inf")
