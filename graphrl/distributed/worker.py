"""What every worker has: a graph on the CPU, and environments of its own."""

from __future__ import annotations

import copy
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from graphrl.algorithms.base import OnlineAgent
from graphrl.config.settings import OnlineSettings
from graphrl.core import global_rngs
from graphrl.core.state import State, Stateful
from graphrl.distributed.state_deltas import Extents, shortened
from graphrl.envs.source import EnvSource
from graphrl.loops.collector import Collector, Episode
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model
from graphrl.user_code.auto_state import AutoState

A = TypeVar("A", bound=OnlineAgent[Any])


class Worker(Stateful, ABC, Generic[A]):
    """Its state is all that carries over from one turn to the next. The weights come with each call."""

    state_keys = {"collector": "collector", "adder": "_adder_state"}

    def __init__(self, algorithm: A, source: EnvSource, index: int) -> None:
        settings = dataclasses.replace(algorithm.settings, intra_op_threads=1, inter_op_threads=1)
        algorithm = copy.copy(algorithm)  # Not made anew: that may read files which this machine lacks.
        algorithm.settings = settings
        self.model = Model(algorithm)
        self.actor = Actor(self.model)
        self._adder_state = AutoState(self.build())
        self.model.start()
        self.collector = Collector(self.model, self.actor, source, index)

    @abstractmethod
    def build(self) -> Stateful:
        """Add this kind of worker's own ops to the graph, and return its adder."""

    @abstractmethod
    def collect(self, *args: Any) -> State: ...

    def turn(self, known: Extents, *args: Any) -> tuple[State, State]:
        """What `collect` gives, and the state from which the next turn can be repeated."""
        try:
            return self.collect(*args), shortened(self.get_state(), known)
        finally:
            global_rngs.give_back()

    def restore(self, state: State | None) -> tuple[list[str], State]:
        """Returns what could not be restored, and the state that results. With None, the worker stays new."""
        if state is not None:
            self.set_state(state)
        return self.collector.restore_warnings() + self._adder_state.warnings, self.get_state()

    def segments(self, final: bool) -> list[State]:
        return self.collector.segment_recorder.take(final)

    def release_envs(self) -> None:
        self.collector.release()

    def reclaim_envs(self) -> tuple[list[str], State]:
        """Returns what `restore` does."""
        self.collector.reclaim()
        self.take_up_restored()
        return self.restore(None)

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.take_up_restored()

    def take_up_restored(self) -> None:
        """Some environments may have begun new episodes."""

    def close(self) -> None:
        self.collector.close()
        self.model.close()


@dataclass(frozen=True)
class WorkerSpec:
    """All that is needed to build a run's workers, on any machine."""

    kind: type[Worker[Any]]
    algorithm: OnlineAgent[Any]
    source: EnvSource

    @property
    def settings(self) -> OnlineSettings:
        return self.algorithm.settings

    def build(self, index: int) -> Worker[Any]:
        return self.kind(self.algorithm, self.source, index)


def episodes_of(results: Iterable[State]) -> list[Episode]:
    """The workers' episodes by step, and within a step in the order of the workers."""
    return sorted((Episode(*episode) for result in results for episode in result["episodes"]), key=lambda e: e.step)
