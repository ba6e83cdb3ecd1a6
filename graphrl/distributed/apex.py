"""Ape-X (Horgan et al., 2018, arXiv:1803.00933): workers fill the replay buffer while the learner trains on it.

A worker collects `block_steps` steps at a time, and ships their items as one *block*. Each worker has at most one block
in flight, and the learner accepts the next only after the updates that are due for the last one. That bounds the
queues, and keeps the ratio of updates to steps whichever side is faster.
"""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from graphrl.algorithms.base import Algorithm
from graphrl.config.training import ReplaySettings
from graphrl.core.state import State
from graphrl.data.adder import Adder
from graphrl.distributed.worker import Worker
from graphrl.distributed.worker_loop import WorkerLoop, merge_episodes
from graphrl.envs.source import EnvSource
from graphrl.loops.collector import Episode
from graphrl.loops.replay import ReplayLearning, ReplayModel, collect_items, make_learner_and_adder
from graphrl.runtime.frozen_outputs import FrozenOutputs

NOT_REPEATABLE = "Free-running workers deliver in an order that timing decides, so the run is not repeatable."


class ReplayWorker(Worker[Algorithm[ReplaySettings]]):
    def build(self) -> Adder:
        self._learner, self.adder = make_learner_and_adder(self.model, self.actor, None)
        if self.model.algorithm.settings.prioritized:
            self._learner.build_priorities()
        self._idle_since: float | None = None
        return self.adder

    def collect(self, weights: np.ndarray, steps: int, stride: int) -> State:
        """Collect one block. The run's step count starts at `steps`, and each step adds `stride` to it."""
        s, started = self.model.algorithm.settings, time.perf_counter()
        self.model.set_weights(weights)
        chunks: dict[str, list[np.ndarray]] = {name: [] for name in self.adder.columns}
        for step in range(steps, steps + s.block_steps * stride, stride):
            new_items = collect_items(self.collector, self.adder, step, step + stride)
            for name, column in self.adder.columns.items():
                chunks[name].append(np.array(new_items[name], column.dtype))  # Copy: the adder may reuse its arrays.
        items = FrozenOutputs(self.actor, s).items({name: np.concatenate(rows) for name, rows in chunks.items()})
        errors = None  # The TD errors, which become the items' first priorities.
        if s.prioritized and len(next(iter(items.values()))):
            self.model.copy_targets({})  # Only the main networks are sent, so they stand in for the targets too.
            errors = self._learner.priorities(items, steps)
        waited, self._idle_since = started - (self._idle_since or started), time.perf_counter()
        return {
            "items": items,
            "errors": errors,
            "moments": self.collector.pending_moments.flush(),
            "episodes": [episode._replace(step=episode.step - steps) for episode in self.collector.take_episodes()],
            "waited": waited,
        }


class ApeXLoop(WorkerLoop, ReplayLearning):
    """The base of both Ape-X loops, which differ in the workers that they wait for."""

    state_keys = {"staleness": "_staleness", "last_report": "_last_report", "workers_waited": "_workers_waited"}

    def __init__(self, model: ReplayModel, source: EnvSource, address: str | None) -> None:
        super().__init__(model, source)
        self.start_workers(ReplayWorker, source, address)
        self._in_flight: dict[int, int] = {}  # By worker, oldest request first: the update count of its weights.
        self._requested: State | None = None  # The weights of the latest request, and their update count.
        self._staleness = np.zeros(2)  # The (sum, count) of the ages of the blocks' weights, in updates.
        self._last_report = [0, 0]  # (steps, updates)
        self._workers_waited, self._learning = 0.0, False

    @abstractmethod
    def _next_workers(self) -> Sequence[int]:
        """Return the workers whose blocks are received next."""

    def advance(self) -> list[Episode]:
        """Receive blocks, request the next ones, and train while the workers collect those."""
        if not self._in_flight:
            self._request(range(self.pool.size), self._requested)
        workers, steps_before = self._next_workers(), self.steps
        blocks = self.pool.finish_collecting(workers)
        self._learning = True
        self.model.clock.lap("waiting")
        self.steps += len(workers) * self.settings.num_envs * self.settings.block_steps
        for index in workers:
            self._staleness += (self.learner.updates - self._in_flight.pop(index), 1)
        self._request(workers)

        for block in blocks:
            self.replay.add(block["items"], block["errors"])
            self.normalizer.merge(block["moments"])
            self._workers_waited += block["waited"] / self.pool.size
        if updates := self.updates_due():
            self.learn(updates)
        self.model.clock.lap("sampling")
        self._learning = False
        return [episode._replace(step=steps_before + episode.step) for episode in merge_episodes(blocks)]

    def _request(self, workers: Sequence[int], saved: State | None = None) -> None:
        """Have each of `workers` start a block, with the `saved` weights or else the current ones."""
        s = self.settings
        stride = s.all_envs if s.worker_mode == "pipelined" else s.num_envs
        self._requested = saved or {"weights": self.model.get_weights(), "updates": self.learner.updates}
        for index in workers:
            self.pool.start_collecting(index, self._requested["weights"], self.steps, stride)
            self._in_flight[index] = self._requested["updates"]

    def rewind(self) -> bool:
        # The loop's state does not change until the blocks have arrived, and no worker is waited for after that.
        return not self._learning

    def report(self) -> dict[str, float | None]:
        (steps, updates), (total_age, blocks) = self._last_report, self._staleness
        report = {
            "updates_per_step": (self.learner.updates - updates) / (self.steps - steps) if self.steps > steps else None,
            "weights_age": float(total_age / blocks) if blocks else None,
            "time_workers_waiting": self._workers_waited,
        }
        self._staleness, self._last_report = np.zeros(2), [self.steps, self.learner.updates]
        return super().report() | report


class PipelinedLoop(ApeXLoop):
    """The loop of `worker_mode: pipelined`, in which all workers collect in rounds.

    Round r is collected while the learner trains on round r - 1, with the weights from before that training. Blocks
    are merged in the workers' order, so timing does not affect the result.
    """

    state_keys = {"round": "_requested"}  # A resumed run requests the round that was in flight again.

    def _next_workers(self) -> Sequence[int]:
        return range(self.pool.size)


class FreeRunningLoop(ApeXLoop):
    """The loop of `worker_mode: free_running`. It takes whichever block is ready, and never waits for a slow worker."""

    def __init__(self, model: ReplayModel, source: EnvSource, address: str | None) -> None:
        super().__init__(model, source, address)
        self.inexact.append(NOT_REPEATABLE)

    def _next_workers(self) -> Sequence[int]:
        return [self.pool.first_finished(list(self._in_flight))]
