"""What every kind of training loop offers to the run that drives it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from graphrl.data.moments import Normalizer
from graphrl.runtime.actor import Actor
from graphrl.runtime.collector import Episode
from graphrl.runtime.learner import Learner
from graphrl.runtime.model import Model
from graphrl.specs import Column
from graphrl.state import Stateful


class Loop(Stateful, ABC):
    """Between two calls of `advance` lies a boundary, at which a run may log, evaluate, save or stop."""

    state_fields: ClassVar[tuple[str, ...]] = ("steps", "model", "learner", "normalizer")

    def __init__(self, model: Model, columns: Mapping[str, Column], batch_size: int | None) -> None:
        s = model.settings
        self.model, self.settings, self.steps = model, s, 0
        self.actor, self.learner = Actor(model), Learner(model, columns, batch_size)
        self.normalizer = Normalizer(model.specs, obs=s.normalize_obs, reward=getattr(s, "normalize_reward", False))
        self.inexact: list[str] = []  # What could not be restored, until the run has recorded it.

    @abstractmethod
    def advance(self) -> list[Episode]:
        """Go on to the next boundary, and return the episodes that ended on the way."""

    def report(self) -> dict[str, float | None]:
        """Statistics since the last report, always under the same names."""
        return self.learner.report(self.steps)

    def replay_bytes(self) -> int:
        """What the replay will add to the last checkpoint."""
        return 0

    def close(self) -> None:
        self.model.close()


def next_multiple(step: int, period: int) -> float:
    """The first multiple of `period` after `step`. A period of 0 never comes."""
    return (step // period + 1) * period if period else float("inf")
