"""The base class of workers, each of which has a graph and environments of its own."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from graphrl.algorithms.base import OnlineAgent
from graphrl.core import global_rngs
from graphrl.core.specs import Arrays
from graphrl.core.state import State, Stateful
from graphrl.data.adder import Adder
from graphrl.distributed.state_deltas import ActionCounts, to_delta
from graphrl.envs.source import EnvSource
from graphrl.loops.collector import Collector
from graphrl.runtime import devices
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model
from graphrl.store import manifest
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
        self.index, self.model = index, Model(algorithm, devices.for_worker(algorithm.settings))
        self._resources = contextlib.ExitStack()
        self._idle_since: float | None = None
        self._resources.enter_context(devices.gpu_numerics(algorithm.settings, self.model.device))
        self.actor = Actor(self.model)
        self._adder = self.build()
        self._adder_state = AutoState(self._adder)
        self.model.start()
        self.collector = Collector(self.model, self.actor, source, index)

    @abstractmethod
    def build(self) -> Stateful:
        """Add the subclass's ops to the graph, and return its adder."""

    @abstractmethod
    def collect_items(self, steps: int, stride: int) -> State:
        """Step the environments, and return the `items` and whatever else the loop needs."""

    def collect(self, weights: np.ndarray | None, steps: int, stride: int) -> State:
        """Collect one rollout or block. The run's step count starts at `steps`, and each step adds `stride` to it.

        Without `weights`, it acts with those of the last `set_weights`. The episodes' steps count from `steps`.
        """
        started = time.perf_counter()
        if weights is not None:
            self.set_weights(weights)
        collected = self.collect_items(steps, stride)
        episodes = [episode._replace(step=episode.step - steps) for episode in self.collector.take_episodes()]
        waited, self._idle_since = started - (self._idle_since or started), time.perf_counter()
        return collected | {"moments": self.collector.pending_moments.flush(), "episodes": episodes, "waited": waited}

    def set_weights(self, weights: np.ndarray) -> Arrays:
        """Load the weights. The result is empty, so that `WorkerPool.sum` can carry the call."""
        self.model.set_weights(weights)
        return {}

    def hardware(self) -> State:
        """Return the CPU and the GPU, on which the rounding of this worker's results depends."""
        return {"worker_cpu": manifest.cpu_name(), "worker_gpu": devices.describe(self.model.device)}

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
        self._resources.close()


MakeWorker = Callable[[int], Worker[Any]]  # Builds the worker with this index, on any machine.
