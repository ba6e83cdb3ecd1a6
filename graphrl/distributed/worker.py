"""The base class of workers, each of which has a graph on the CPU and environments of its own."""

from __future__ import annotations

import copy
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from graphrl.algorithms.base import OnlineAgent
from graphrl.core import global_rngs
from graphrl.core.state import State, Stateful
from graphrl.data.adder import Adder
from graphrl.distributed.state_deltas import ActionCounts, to_delta
from graphrl.envs.source import EnvSource
from graphrl.loops.collector import Collector
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model
from graphrl.user_code.auto_state import AutoState

A = TypeVar("A", bound=OnlineAgent[Any])


class Worker(Stateful, ABC, Generic[A]):
    """Collects experience for the driver, which calls its public methods by name through a `WorkerPool`.

    The weights arrive with each call, so they are no part of a worker's state.
    """

    state_keys = {"collector": "collector", "adder": "_adder_state"}

    def __init__(self, algorithm: A, source: EnvSource, index: int) -> None:
        algorithm = copy.copy(algorithm)  # Not rebuilt: its constructor may read files that this machine lacks.
        algorithm.settings = dataclasses.replace(algorithm.settings, intra_op_threads=1, inter_op_threads=1)
        self.model = Model(algorithm)
        self.actor = Actor(self.model)
        self._adder = self.build()
        self._adder_state = AutoState(self._adder)
        self.model.start()
        self.collector = Collector(self.model, self.actor, source, index)

    @abstractmethod
    def build(self) -> Stateful:
        """Add the subclass's ops to the graph, and return its adder."""

    @abstractmethod
    def collect(self, *args: Any) -> State:
        """Step the environments, and return the items, the normalizers' moments and the finished episodes."""

    def collect_and_get_state(self, known: ActionCounts, *args: Any) -> tuple[State, State]:
        """Return the result of `collect(*args)`, and the new state without the actions that the driver already has."""
        try:
            return self.collect(*args), to_delta(self.get_state(), known)
        finally:
            global_rngs.release()

    def restore(self, state: State | None) -> tuple[list[str], State]:
        """Load `state`, if there is one. Return warnings about what could not be restored, and the resulting state."""
        if state is not None:
            self.set_state(state)
        if isinstance(self._adder, Adder) and self.collector.restarted.any():  # A rollout's adder holds no steps.
            self._adder.abandon(self.collector.restarted)
        return self.collector.restore_warnings() + self._adder_state.warnings, self.get_state()

    def segments(self, final: bool) -> list[State]:
        return self.collector.segment_recorder.take(final)

    def release_envs(self) -> None:
        self.collector.release()

    def reclaim_envs(self) -> tuple[list[str], State]:
        self.collector.reclaim()
        return self.restore(None)

    def close(self) -> None:
        self.collector.close()
        self.model.close()


MakeWorker = Callable[[int], Worker[Any]]  # Builds the worker with this index, on any machine.
