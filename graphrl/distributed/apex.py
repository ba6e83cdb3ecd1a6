"""Ape-X (Horgan et al., 2018, arXiv:1803.00933): workers fill the replay while the learner trains on it.

Each worker has at most one block under way, and the learner takes the next only once it has made the updates that
the last one earned. That bounds the queues, and holds the ratio of updates to steps whichever side is faster.
"""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np

from graphrl.algorithms.base import Algorithm
from graphrl.config.training import ReplaySettings
from graphrl.core.state import State
from graphrl.data.adder import Adder
from graphrl.distributed.worker import Worker, WorkerSpec, episodes_of
from graphrl.distributed.worker_loop import WorkerLoop
from graphrl.envs.source import EnvSource
from graphrl.loops.collector import Episode
from graphrl.loops.replay import ReplayLearning, ReplayModel, frozen_outputs, gather, learner_and_adder

NOT_REPEATABLE = "Free-running workers deliver in an order that timing decides, so the run is not repeatable."


class ReplayWorker(Worker[Algorithm[ReplaySettings]]):
    def build(self) -> Adder:
        self._learner, self.adder = learner_and_adder(self.model, self.actor, None)
        if self.model.algorithm.settings.prioritized:
            self._learner.build_priorities()
        self._idle_since: float | None = None
        return self.adder

    def collect(self, weights: np.ndarray, steps: int, stride: int) -> State:
        """A block of items. The run's count is `steps` at its start, and grows by `stride` with each step."""
        s, started = self.model.algorithm.settings, time.perf_counter()
        self.model.set_weights(weights)
        befores = range(steps, steps + s.block_steps * stride, stride)
        pieces: dict[str, list[np.ndarray]] = {name: [] for name in self.adder.columns}
        for before in befores:
            found = gather(self.collector, self.adder, before, before + stride)
            for name, column in self.adder.columns.items():
                pieces[name].append(np.array(found[name], column.dtype))  # A copy: the adder may reuse its arrays.
        items = frozen_outputs(self.actor, s).items({name: np.concatenate(rows) for name, rows in pieces.items()})
        errors = None
        if s.prioritized and len(next(iter(items.values()))):
            self.model.copy_targets({})  # Only main is sent, so it stands in for the targets too.
            errors = self._learner.priorities(items, steps)
        waited, self._idle_since = started - (self._idle_since or started), time.perf_counter()
        return {
            "items": items,
            "errors": errors,
            "moments": self.collector.pending_moments.flush(),
            "episodes": [episode._replace(step=episode.step - steps) for episode in self.collector.take_episodes()],
            "waited": waited,
        }

    def take_up_restored(self) -> None:
        if self.collector.restarted.any():
            self.adder.abandon(self.collector.restarted)


class ApeXLoop(WorkerLoop, ReplayLearning):
    """What both modes share. A boundary follows the updates for each delivery."""

    state_keys = {
        "staleness": "_staleness",
        "last_report": "_last_report",
        "workers_waited": "_workers_waited",
    }

    def __init__(self, model: ReplayModel, source: EnvSource, address: str | None) -> None:
        super().__init__(model, source)
        self.start_team(WorkerSpec(ReplayWorker, model.algorithm, source), address)
        self._under_way: dict[int, int] = {}  # By worker, oldest first: the updates that its weights had seen.
        self._staleness = np.zeros(2)  # Of the weights that blocks were collected with, in updates: (sum, count).
        self._last_report = [0, 0]  # (steps, updates)
        self._workers_waited, self._learning = 0.0, False

    def rewind(self) -> bool:
        """Nothing changes before the blocks have come, and no worker is waited for after that."""
        return not self._learning

    def _send(self, workers: Sequence[int], weights: np.ndarray, steps: int, stride: int, updates: int) -> None:
        for index in workers:
            self.team.begin_turn(index, weights, steps, stride)
            self._under_way[index] = updates

    def _receive(self, workers: Sequence[int]) -> list[State]:
        blocks, self._learning = self.team.finish_turns(workers), True
        self.model.clock.lap("waiting")
        for index in workers:
            self._staleness += (self.learner.updates - self._under_way.pop(index), 1)
        return blocks

    def _train_on(self, blocks: list[State], steps_before: int) -> list[Episode]:
        for block in blocks:
            self.replay.add(block["items"], block["errors"])
            self.normalizer.merge(block["moments"])
            self._workers_waited += block["waited"] / self.team.size
        if updates := self.updates_due():
            self.learn(updates)
        self.model.clock.lap("sampling")
        self._learning = False
        return [episode._replace(step=steps_before + episode.step) for episode in episodes_of(blocks)]

    def report(self) -> dict[str, float | None]:
        def share(part: float, whole: float) -> float | None:
            return float(part / whole) if whole else None

        steps, updates = self._last_report
        report = {
            "updates_per_step": share(self.learner.updates - updates, self.steps - steps),
            "weights_age": share(*self._staleness),
            "time_workers_waiting": self._workers_waited,
        }
        self._staleness, self._last_report = np.zeros(2), [self.steps, self.learner.updates]
        return super().report() | report


class PipelinedLoop(ApeXLoop):
    """`worker_mode: pipelined`. Round r is collected with the weights from before the updates of round r - 1, while
    those are made. Blocks merge in the workers' order, so no timing reaches the result."""

    state_keys = {"round": "_round"}
    _round: State | None = None  # What the round under way was sent, with which a resumed run sends it again.

    def advance(self) -> list[Episode]:
        s, before = self.settings, self.steps
        if not self._under_way:
            self._begin(self._round)
        blocks = self._receive(range(s.workers))
        self.steps += s.workers * s.num_envs * s.block_steps
        self._begin(None)
        return self._train_on(blocks, before)

    def _begin(self, sent: State | None) -> None:
        s = self.settings
        self._round = sent or {"weights": self.model.get_weights(), "updates": self.learner.updates}
        self._send(range(s.workers), self._round["weights"], self.steps, s.workers * s.num_envs, self._round["updates"])


class FreeRunningLoop(ApeXLoop):
    """`worker_mode: free_running`. The learner takes whichever block is ready, and never waits for a slow worker."""

    def __init__(self, model: ReplayModel, source: EnvSource, address: str | None) -> None:
        super().__init__(model, source, address)
        self.inexact.append(NOT_REPEATABLE)

    def advance(self) -> list[Episode]:
        s, before = self.settings, self.steps
        if not self._under_way:
            self._begin(range(s.workers))
        index = self.team.first_finished(list(self._under_way))
        blocks = self._receive([index])
        self.steps += s.num_envs * s.block_steps
        self._begin([index])
        return self._train_on(blocks, before)

    def _begin(self, workers: Sequence[int]) -> None:
        self._send(workers, self.model.get_weights(), self.steps, self.settings.num_envs, self.learner.updates)
