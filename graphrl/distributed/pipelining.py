"""Workers that collect while the learner trains, as in Ape-X and IMPALA."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.core.state import State
from graphrl.distributed.worker import Worker
from graphrl.distributed.worker_loop import WorkerLoop, merge_episodes
from graphrl.envs.source import EnvSource
from graphrl.loops.collector import Episode

NOT_REPEATABLE = "Free-running workers deliver in an order that timing decides, so the run is not repeatable."


class PipeliningLoop(WorkerLoop):
    """Requests each worker's next block before it learns from the last one. `worker_mode` says whom it waits for.

    pipelined:     All workers collect round r while the learner trains on round r - 1, with the weights from before
                   that training. Blocks are taken in the workers' order, so timing does not affect the result.
    free_running:  The learner takes whichever block is ready, and never waits for a slow worker.
    """

    state_keys = {
        "staleness": "_staleness",
        "last_report": "_last_report",
        "workers_waited": "_workers_waited",
        "round": "_requested",  # A resumed run requests the round that was in flight again.
    }

    def start_pipeline(
        self, worker_class: type[Worker[Any]], source: EnvSource, address: str | None, block_steps: int
    ) -> None:
        """Start the workers, each of whose environments takes `block_steps` steps for a block."""
        self.start_workers(worker_class, source, address)
        s = self.model.algorithm.settings
        self._is_free_running, self._steps_per_block = s.worker_mode == "free_running", s.num_envs * block_steps
        self._stride = s.num_envs if self._is_free_running else s.all_envs
        self._in_flight: dict[int, int] = {}  # By worker, oldest request first: the update count of its weights.
        self._requested: State | None = None  # The weights of the latest request, and their update count.
        self._staleness = np.zeros(2)  # The (sum, count) of the ages of the blocks' weights, in updates.
        self._last_report = [0, 0]  # (steps, updates)
        self._workers_waited, self._learning = 0.0, False
        if self._is_free_running:
            self.inexact.append(NOT_REPEATABLE)

    @abstractmethod
    def _learn_from(self, blocks: list[State]) -> None:
        """Take in what some workers have collected, and run the updates that are due."""

    def advance(self) -> list[Episode]:
        """Receive blocks, request the next ones, and train while the workers collect those."""
        if not self._in_flight:
            self._request(range(self.pool.size), self._requested)
        workers: Sequence[int] = range(self.pool.size)
        if self._is_free_running:
            workers = [self.pool.first_finished(list(self._in_flight))]
        blocks, steps_before = self.pool.finish_collecting(workers), self.steps
        self._learning = True
        self.model.clock.lap("waiting")
        self.steps += len(workers) * self._steps_per_block
        for index in workers:
            self._staleness += (self.learner.updates - self._in_flight.pop(index), 1)
        self._request(workers)

        self._workers_waited += sum(block["waited"] for block in blocks) / self.pool.size
        self._learn_from(blocks)
        self.model.clock.lap("sampling")
        self._learning = False
        return merge_episodes(blocks, steps_before)

    def _request(self, workers: Sequence[int], saved: State | None = None) -> None:
        """Have each of `workers` start a block, with the `saved` weights or else the current ones."""
        self._requested = saved or {"weights": self.model.get_weights(), "updates": self.learner.updates}
        for index in workers:
            self.pool.start_collecting(index, self._requested["weights"], self.steps, self._stride)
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
