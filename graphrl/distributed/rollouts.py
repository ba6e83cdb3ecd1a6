"""On-policy training with workers, which collect rollouts and may also compute the gradients.

One iteration of `worker_mode: gradients` has three parts:

1. `advance` sends the weights to every worker. Each collects a rollout, keeps it, and returns its advantages.
2. `_before_epochs` draws the minibatches of all epochs, and sends each worker the indices of its shard.
3. For each minibatch, `_train_pass` sends the weights down the tree of `tree.py`, and applies the sum that comes up.

In `worker_mode: rollouts`, part 1 returns whole rollouts, and the learner trains on them as it does without workers.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrl.algorithms.base import LossNames, OnPolicyAlgorithm
from graphrl.config.training import RolloutSettings
from graphrl.core.specs import Arrays
from graphrl.core.state import State
from graphrl.data.rollout import Rollout, RolloutAdder
from graphrl.data.shared_frames import SharedFrames
from graphrl.distributed import tree
from graphrl.distributed.pipelining import PipeliningLoop
from graphrl.distributed.worker import Worker
from graphrl.distributed.worker_loop import WorkerLoop, merge_episodes
from graphrl.distributed.worker_pool import Args
from graphrl.envs.source import EnvSource
from graphrl.loops.collector import Episode
from graphrl.loops.rollout import (
    ColumnMoments,
    RolloutLearning,
    minibatch_moments,
    standardize,
)
from graphrl.loops.rollout_items import RolloutModel, finish_rollout, make_learner
from graphrl.runtime.batch_sources import RolloutSource
from graphrl.runtime.learner import Learner, SearchQuery, ShardInfo

ADVICE_AFTER_SECONDS = 30  # Start-up dominates a shorter run, so its timings say little.


class RolloutWorker(Worker[OnPolicyAlgorithm[RolloutSettings]]):
    def build(self) -> RolloutAdder:
        algorithm, s = self.model.algorithm, self.model.algorithm.settings
        self.adder = algorithm.adder()
        self._learner = learner = make_learner(self.model, self.actor, self.adder)
        self._source: RolloutSource | None = None
        if s.averages_gradients:
            steps = s.num_envs * s.rollout_steps
            self._source = RolloutSource(self.model, learner.columns, self.adder.standardized, steps, collects=True)
            learner.batch_source = self._source
            for losses in dict.fromkeys(algorithm.epoch_passes()):
                learner.build_gradients(losses)
            if learner.constrained:
                learner.build_search()
        return self.adder

    def collect_items(self, steps: int, stride: int) -> State:
        s = self.model.algorithm.settings
        rollout = Rollout(self.actor.specs.obs_columns(), s.num_envs * s.rollout_steps)
        while remaining := s.rollout_steps - rollout.count:
            rollout.add(self.collector.steps(steps + rollout.count * stride, stride, remaining))
        items = self._items = finish_rollout(rollout, self.collector, self.adder, self._learner, self._source)
        if self._source:  # The learner needs only the computed columns, to standardize and log them.
            self._source.put(items)
            items = {name: items[name] for name in self.adder.computed}
        return {"items": {name: vars(x) if isinstance(x, SharedFrames) else x for name, x in items.items()}}

    def set_minibatches(self, shard: Arrays, moments: ColumnMoments, steps: int) -> None:
        """Store this worker's `shard` from `split_minibatches`, and the `moments` of each whole minibatch."""
        self._shard, self._bounds, self._moments, self._steps = shard, shard["bounds"].tolist(), moments, steps

    def gradients(self, weights: np.ndarray, k: int, updates: int, losses: LossNames) -> Arrays:
        """Return this worker's share of the kth minibatch's mean flat gradient and statistics."""
        shard, span = self._shard, slice(self._bounds[k], self._bounds[k + 1])
        info = ShardInfo(updates, shard["positions"][span], int(shard["sizes"][k]))
        if not len(info.rows):
            return {}
        batch = self._minibatch(shard["rows"][span], minibatch_moments(self._moments, k))
        return _share(self._learner.gradients(weights, batch, self._steps, info, losses), info)

    def measure(self, query: Args, stride: int, moments: ColumnMoments, steps: int, updates: int) -> Arrays:
        """Return this worker's share of a constrained loss's query, on every `stride`th item of all the rollouts."""
        count = len(self._items["action"])
        rows = np.arange(0, count * self.model.algorithm.settings.workers, stride)
        info = ShardInfo(updates, np.flatnonzero(rows // count == self.index), len(rows))
        if not len(info.rows):
            return {}
        batch = self._minibatch(rows[info.rows] % count, moments)
        return _share(self._learner.measure(SearchQuery(*query), batch, steps, info), info)

    def _minibatch(self, rows: np.ndarray, moments: ColumnMoments) -> Arrays:
        assert self._source
        return standardize(self._source.batches(self._items, np.ascontiguousarray(rows)), moments)


def _share(means: Arrays, shard: ShardInfo) -> Arrays:
    """Weight a shard's means by its size, so that their sum over the workers is the mean over the whole minibatch."""
    return {name: mean * (len(shard.rows) / shard.total) for name, mean in means.items()}


def join_items(results: Sequence[State]) -> Arrays:
    """Join the workers' items. A column of images arrives as the fields of its `SharedFrames`."""

    def join(parts: list[Any]) -> Any:
        if isinstance(parts[0], dict):
            return SharedFrames.concatenate([SharedFrames(**part) for part in parts])
        return np.concatenate(parts)

    return {name: join([result["items"][name] for result in results]) for name in results[0]["items"]}


class RolloutWorkersLoop(WorkerLoop, RolloutLearning):
    """The loop of `worker_mode: rollouts`. The learner joins the workers' rollouts and makes every update itself."""

    def __init__(self, model: RolloutModel, source: EnvSource, address: str | None) -> None:
        super().__init__(model)
        self._state_before: State | None = None  # The learner's state at the start of an unfinished iteration.
        self.start_workers(RolloutWorker, source, address)

    def advance(self) -> list[Episode]:
        s, weights, steps_before = self.settings, self.model.get_weights(), self.steps
        is_shared = s.workers > tree.FAN_OUT  # A small team gets its weights with the call, which saves a round trip.
        if is_shared:
            self.pool.share_weights(weights)
        for index in range(s.workers):
            self.pool.start_collecting(index, None if is_shared else weights, self.steps, s.all_envs)
        # The copy is made while the workers collect. It leaves out the pool ("team"), which rewinds itself.
        self._state_before = copy.deepcopy(self.get_state() | {"team": None})
        results = self.pool.finish_collecting(range(s.workers))
        self.steps += s.all_envs * s.rollout_steps
        self.model.clock.lap("waiting")
        self.learn(join_items(results), [result["moments"] for result in results])
        self._state_before = None
        return merge_episodes(results, steps_before)

    def rewind(self) -> bool:
        if self._state_before:
            self.pool.rewind()
            self.set_state(self._state_before)
            self._state_before = None
        return True


class PipelinedRolloutLoop(PipeliningLoop, RolloutLearning):
    """IMPALA's loop. It trains once it has as many rollouts as there are workers, whichever workers they came from."""

    def __init__(self, model: RolloutModel, source: EnvSource, address: str | None) -> None:
        super().__init__(model)
        self._waiting: list[State] = []  # Only free-running workers leave any between two calls, so it is not saved.
        self.start_pipeline(RolloutWorker, source, address, self.settings.rollout_steps)

    def _learn_from(self, blocks: list[State]) -> None:
        self._waiting += blocks
        if len(self._waiting) == self.pool.size:
            results, self._waiting = self._waiting, []
            self.learn(join_items(results), [result["moments"] for result in results])


class GradientAveragingLoop(RolloutWorkersLoop):
    """The loop of `worker_mode: gradients`. It overrides the steps of `learn` that read the rollouts."""

    seconds_in_epochs = 0.0

    def _build(self, learner: Learner) -> None:
        for losses in dict.fromkeys(self._passes):
            learner.build_apply(losses)

    def _before_epochs(self, items: Arrays) -> None:
        """Send each worker its shard of all minibatches, so that an update has to name only a minibatch's number."""
        rng = copy.deepcopy(self._rng)  # The copy draws the same minibatches as `learn` is about to.
        epochs = [self._draw_epoch(rng) for _ in range(self.settings.n_epochs)]
        # For speed, minibatches of one size form one group, [epochs, K, B]: the full ones, and the smaller last ones.
        groups = [np.array(same_size) for same_size in zip(*epochs, strict=True)]
        batches = [group.reshape(-1, group.shape[2]) for group in groups]
        by_group = [self._moments({name: items[name][rows] for name in self.adder.standardized}) for rows in batches]
        moments = {}
        for name in self.adder.standardized:
            means, stds = zip(*(group[name] for group in by_group), strict=True)
            moments[name] = _in_update_order(means, len(epochs)), _in_update_order(stds, len(epochs))
        shards = split_minibatches(groups, self.pool.size, self.items_per_rollout // self.pool.size)
        self._weights = self.model.get_weights()
        self.pool.set_minibatches([(shard, moments, self.schedule_step) for shard in shards])

    def _train_pass(self, items: Arrays, groups: list[np.ndarray], epoch: int, losses: LossNames) -> list[np.ndarray]:
        """For each of an epoch's minibatches, fetch the workers' gradients and apply their mean."""
        stats, count, began = [], sum(map(len, groups)), time.perf_counter()
        for k in range(epoch * count, (epoch + 1) * count):
            gradients = self.pool.sum("gradients", self._weights, k, self.learner.updates, losses)
            self.model.clock.lap("waiting")
            applied = self.learner.apply(gradients, self.schedule_step, losses)
            self._weights = applied["weights"]
            stats.append(applied["stats"])
        self.seconds_in_epochs += time.perf_counter() - began
        return stats

    def _measure(self, query: SearchQuery, items: Arrays, stride: int, moments: ColumnMoments) -> Arrays:
        result = self.pool.sum("measure", query, stride, moments, self.schedule_step, self.learner.updates)
        self.model.clock.lap("waiting")
        return result

    def performance_hint(self, seconds: float) -> str | None:
        if seconds < ADVICE_AFTER_SECONDS or self.seconds_in_epochs < seconds / 2:
            return None
        return (
            f"The round trips for gradients took {self.seconds_in_epochs / seconds:.0%} of this run. For fewer, raise "
            "batch_size or lower n_epochs. With a small network, set worker_mode to rollouts."
        )


def split_minibatches(groups: Sequence[np.ndarray], workers: int, items_per_worker: int) -> list[Arrays]:
    """Return each worker's shard of an iteration's minibatches.

    Each group, [epochs, K, B], holds indices into the joined rollouts. In a shard, `rows` index the worker's own
    rollout, and `positions` say where each row stands in its minibatch, which decides the noise that it gets.
    The kth minibatch has `sizes[k]` rows in all, and the worker's lie between `bounds[k]` and `bounds[k + 1]`.
    """
    epochs = len(groups[0])
    sizes = _in_update_order([np.full(group.shape[:2], group.shape[2]) for group in groups], epochs)
    positions = _in_update_order([np.indices(group.shape, np.int32)[2] for group in groups], epochs)
    owners, rows = np.divmod(_in_update_order(groups, epochs), items_per_worker)
    starts = np.append(0, np.cumsum(sizes))
    return [
        {"rows": rows[own], "positions": positions[own], "sizes": sizes, "bounds": np.searchsorted(own, starts)}
        for own in np.split(np.argsort(owners, kind="stable"), workers)
    ]


def _in_update_order(groups: Sequence[np.ndarray], epochs: int) -> np.ndarray:
    """Flatten the groups' values epoch by epoch, and within an epoch group by group."""
    return np.concatenate([group.reshape(epochs, -1) for group in groups], axis=1).ravel()
