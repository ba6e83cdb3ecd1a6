"""On-policy training with workers, which collect rollouts and may also compute the gradients.

One iteration of `worker_mode: gradients` has three parts:

1. `advance` sends the weights to every worker. Each collects a rollout, keeps it, and returns its advantages.
2. `_before_epochs` draws the minibatches of all epochs, and sends each worker the indices of its shard.
3. For each minibatch, `_train_pass` sends the weights out, averages the workers' gradients, and applies the result.

In `worker_mode: rollouts`, part 1 returns whole rollouts, and the learner trains on them as it does without workers.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence

import numpy as np

from graphrl.algorithms.base import LossNames, OnPolicyAlgorithm
from graphrl.config.training import RolloutSettings
from graphrl.core.specs import Arrays
from graphrl.core.state import State
from graphrl.data.rollout import Rollout, RolloutAdder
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
from graphrl.runtime.learner import Learner, SearchQuery, ShardInfo

ADVICE_AFTER_SECONDS = 30  # Start-up dominates a shorter run, so its timings say little.


class RolloutWorker(Worker[OnPolicyAlgorithm[RolloutSettings]]):
    def build(self) -> RolloutAdder:
        algorithm = self.model.algorithm
        self.adder = algorithm.adder()
        self._learner = make_learner(self.model, self.actor, self.adder)
        if algorithm.settings.averages_gradients:
            for losses in dict.fromkeys(algorithm.epoch_passes()):
                self._learner.build_gradients(losses)
            if self._learner.constrained:
                self._learner.build_search()
        return self.adder

    def collect(self, weights: np.ndarray, steps: int) -> State:
        """Collect one rollout with `weights`, starting at the run's step count `steps`."""
        s = self.model.algorithm.settings
        rollout = Rollout()
        self.model.set_weights(weights)
        while remaining := s.rollout_steps - rollout.count:
            rollout.add(self.collector.steps(steps + rollout.count * s.all_envs, s.all_envs, remaining))
        items = self._items = finish_rollout(rollout, self.collector, self.adder, self._learner, None)
        if s.averages_gradients:  # The learner needs only the computed columns, to standardize and log them.
            items = {name: items[name] for name in self.adder.computed}
        moments = self.collector.pending_moments.flush()  # For the normalizers.
        return {"items": items, "moments": moments, "episodes": self.collector.take_episodes()}

    def set_minibatches(self, shard: Arrays, moments: ColumnMoments, steps: int) -> None:
        """Store this worker's `shard` from `split_minibatches`, and the `moments` of each whole minibatch."""
        self._shard, self._bounds, self._moments, self._steps = shard, shard["bounds"].tolist(), moments, steps

    def gradients(self, weights: np.ndarray, k: int, updates: int, losses: LossNames) -> Arrays:
        """Return the flat gradient and the statistics of this worker's shard of the kth minibatch."""
        shard, span = self._shard, slice(self._bounds[k], self._bounds[k + 1])
        batch = self._minibatch(shard["rows"][span], minibatch_moments(self._moments, k))
        shard_info = ShardInfo(updates, shard["positions"][span], shard["sizes"][k])
        return self._learner.gradients(weights, batch, self._steps, shard_info, losses)

    def measure(self, query: Args, rows: np.ndarray, moments: ColumnMoments, steps: int, info: Args) -> Arrays:
        """Evaluate a constrained loss, such as TRPO's, on this worker's `rows`. `moments` are the whole batch's."""
        return self._learner.measure(SearchQuery(*query), self._minibatch(rows, moments), steps, ShardInfo(*info))

    def _minibatch(self, rows: np.ndarray, moments: ColumnMoments) -> Arrays:
        return standardize({name: column.take(rows, axis=0) for name, column in self._items.items()}, moments)


class RolloutWorkersLoop(WorkerLoop, RolloutLearning):
    """The loop of `worker_mode: rollouts`. The learner joins the workers' rollouts and makes every update itself."""

    def __init__(self, model: RolloutModel, source: EnvSource, address: str | None) -> None:
        super().__init__(model)
        self._state_before: State | None = None  # The learner's state at the start of an unfinished iteration.
        self.start_workers(RolloutWorker, source, address)

    def advance(self) -> list[Episode]:
        s, weights = self.settings, self.model.get_weights()
        for index in range(s.workers):
            self.pool.start_collecting(index, weights, self.steps)
        # The copy is made while the workers collect. It leaves out the pool ("team"), which rewinds itself.
        self._state_before = copy.deepcopy(self.get_state() | {"team": None})
        results = self.pool.finish_collecting(range(s.workers))
        self.steps += s.all_envs * s.rollout_steps
        self.model.clock.lap("waiting")
        items = {name: np.concatenate([result["items"][name] for result in results]) for name in results[0]["items"]}
        self.learn(items, [result["moments"] for result in results])
        self._state_before = None
        return merge_episodes(results)

    def rewind(self) -> bool:
        if self._state_before:
            self.pool.rewind()
            self.set_state(self._state_before)
            self._state_before = None
        return True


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
        self._shard_sizes = np.diff([shard["bounds"] for shard in shards]).T.tolist()  # [minibatch][worker]
        self._weights = self.model.get_weights()
        self.pool.set_minibatches([(shard, moments, self.schedule_step) for shard in shards])

    def _train_pass(self, items: Arrays, groups: list[np.ndarray], epoch: int, losses: LossNames) -> list[np.ndarray]:
        """For each of an epoch's minibatches, fetch the workers' gradients and apply their mean."""
        stats, count, began = [], sum(map(len, groups)), time.perf_counter()
        for k in range(epoch * count, (epoch + 1) * count):
            sizes = {index: size for index, size in enumerate(self._shard_sizes[k]) if size}
            args = self._weights, k, self.learner.updates, losses
            gradients = self.pool.call("gradients", dict.fromkeys(sizes, args))
            self.model.clock.lap("waiting")
            applied = self.learner.apply(weighted_mean(gradients, list(sizes.values())), self.schedule_step, losses)
            self._weights = applied["weights"]
            stats.append(applied["stats"])
        self.seconds_in_epochs += time.perf_counter() - began
        return stats

    def _measure(self, query: SearchQuery, items: Arrays, rows: np.ndarray, moments: ColumnMoments) -> Arrays:
        owners, own_rows = np.divmod(rows, self.items_per_rollout // self.pool.size)
        shards = {int(index): np.flatnonzero(owners == index) for index in np.unique(owners)}
        args: dict[int, Args] = {}
        for index, shard in shards.items():
            shard_info = ShardInfo(self.learner.updates, shard, len(rows))
            args[index] = query, own_rows[shard], moments, self.schedule_step, shard_info
        results = self.pool.call("measure", args)
        self.model.clock.lap("waiting")
        return weighted_mean(results, [len(shard) for shard in shards.values()])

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


def weighted_mean(results: Sequence[Arrays], sizes: Sequence[int]) -> Arrays:
    """Average the workers' results by sample count. They are summed in the workers' order, so timing has no effect."""
    samples = sum(sizes)
    mean = {name: array * (sizes[0] / samples) for name, array in results[0].items()}
    for result, size in zip(results[1:], sizes[1:], strict=True):
        for name, array in result.items():
            mean[name] += array * (size / samples)
    return mean
