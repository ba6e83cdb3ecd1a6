"""Ape-X (Horgan et al., 2018, arXiv:1803.00933): workers fill the replay buffer while the learner trains on it.

A worker collects `block_steps` steps at a time, and ships their items as one *block*. Each worker has at most one block
in flight, and the learner accepts the next only after the updates that are due for the last one. That bounds the
queues, and keeps the ratio of updates to steps whichever side is faster.
"""

from __future__ import annotations

import numpy as np

from graphrl.algorithms.base import Algorithm
from graphrl.config.training import ReplaySettings
from graphrl.core.state import State
from graphrl.data.adder import Adder
from graphrl.distributed.pipelining import PipeliningLoop
from graphrl.distributed.worker import Worker
from graphrl.envs.source import EnvSource
from graphrl.loops.replay import ReplayLearning, ReplayModel, collect_items, make_learner_and_adder
from graphrl.runtime.frozen_outputs import FrozenOutputs


class ReplayWorker(Worker[Algorithm[ReplaySettings]]):
    def build(self) -> Adder:
        self._learner, self.adder = make_learner_and_adder(self.model, self.actor, None)
        if self.model.algorithm.settings.prioritized:
            self._learner.build_priorities()
        return self.adder

    def collect_items(self, steps: int, stride: int) -> State:
        s = self.model.algorithm.settings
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
        return {"items": items, "errors": errors}


class ApeXLoop(PipeliningLoop, ReplayLearning):
    def __init__(self, model: ReplayModel, source: EnvSource, address: str | None) -> None:
        super().__init__(model, source)
        self.start_pipeline(ReplayWorker, source, address, self.settings.block_steps)

    def _learn_from(self, blocks: list[State]) -> None:
        for block in blocks:
            self.replay.add(block["items"], block["errors"])
            self.normalizer.merge(block["moments"])
        if updates := self.updates_due():
            self.learn(updates)
