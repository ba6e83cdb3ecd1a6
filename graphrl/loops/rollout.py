"""On-policy training: collect a rollout, then train on it in minibatches for some epochs.

Start reading at `RolloutLoop.advance`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrl.algorithms.base import ConstrainedProblem, LossNames, item_length, normalized_heads
from graphrl.core import seeding
from graphrl.core.specs import Arrays
from graphrl.core.state import State
from graphrl.data.moments import Normalizer
from graphrl.data.rollout import Rollout
from graphrl.envs.source import EnvSource
from graphrl.loops.base import CollectingLoop, Loop
from graphrl.loops.collector import Collector, Episode
from graphrl.loops.rollout_items import RolloutModel, finish_rollout, make_learner
from graphrl.runtime.actor import Actor
from graphrl.runtime.batch_sources import RolloutSource
from graphrl.runtime.learner import Learner, SearchQuery, ShardInfo
from graphrl.user_code.auto_state import AutoState

ColumnMoments = dict[str, tuple[Any, Any]]  # The mean and standard deviation of each standardized column.


def standardize(batch: Arrays, moments: ColumnMoments) -> Arrays:
    return batch | {name: (batch[name] - mean) / std for name, (mean, std) in moments.items()}


def minibatch_moments(moments: ColumnMoments, k: int) -> ColumnMoments:
    """Select the kth minibatch's moments from those of several."""
    return {name: (mean[k].item(), std[k].item()) for name, (mean, std) in moments.items()}


class RolloutLearning(Loop):
    """The updates on a finished rollout. A subclass collects it, from its own environments or from workers."""

    state_keys = {
        "rng": "_rng",
        "rollout_stats": "_rollout_stats",
        "algorithm": "_algorithm_state",
        "adder": "_adder_state",
    }
    actor: Actor

    def __init__(self, model: RolloutModel) -> None:
        self.algorithm, self.actor, self.adder = model.algorithm, Actor(model), model.algorithm.adder()
        s = self.settings = model.algorithm.settings
        learner = make_learner(model, self.actor, self.adder)
        self._passes = self.algorithm.epoch_passes()  # For each pass over an epoch's minibatches, the losses to train.
        sequence_length = item_length(self.algorithm)
        steps = s.all_envs * s.rollout_steps
        self._batch_source = RolloutSource(
            model, learner.columns, self.adder.standardized, steps, collects=not s.workers
        )
        self._build(learner)
        heads = normalized_heads(self.algorithm)
        normalizer = Normalizer(
            self.actor.specs, obs=s.normalize_obs, reward=s.normalize_reward, heads=heads, keys=s.normalize_obs_keys
        )
        super().__init__(model, learner, normalizer)
        self.items_per_rollout = steps // (sequence_length or 1)
        self._items_per_minibatch = s.minibatch_steps // (sequence_length or 1)
        self._rng = seeding.stream(s.seed, "minibatches")
        self._rollout_stats: dict[str, float | None] = {}
        self._algorithm_state = AutoState(self.algorithm, fixed=("settings", "specs", "nets"))
        self._adder_state = AutoState(self.adder)

    def _build(self, learner: Learner) -> None:
        learner.batch_source = self._batch_source
        for losses in dict.fromkeys(self._passes):
            learner.build_update(losses, needed=["stats"] if self.algorithm.may_stop_early else [])
        if learner.constrained:
            learner.build_search()

    def learn(self, items: Arrays, pending_moments: list[State]) -> None:
        """Train on one rollout for `n_epochs`, and then update the normalizers."""
        self._rollout_stats = self.adder.statistics({name: items[name] for name in self.adder.computed})
        self._batch_source.put(items)
        if self.learner.constrained:
            self._trust_region_step(items)
        self._before_epochs(items)
        for epoch in range(self.settings.n_epochs):
            groups = self._draw_epoch(self._rng)
            stats = [self._train_pass(items, groups, epoch, losses) for losses in self._passes]
            if self.algorithm.may_stop_early and self.algorithm.stop_early(self.learner.means(np.sum(stats[0], 0))):
                break
        # The normalizers change only now, so that the first minibatch sees exactly the policy that acted.
        for moments in pending_moments:
            self.normalizer.merge(moments)
        self.model.write_normalizer(self.normalizer)

    def _before_epochs(self, items: Arrays) -> None:
        """Let a subclass send the coming minibatches' indices to its workers."""

    def _draw_epoch(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Shuffle the items' indices into a group of full minibatches, [K, B], and one of the remainder, [1, b].

        An empty group is left out. Where it can, each minibatch takes an equal shard from each of the W workers.
        """
        s, size = self.settings, self._items_per_minibatch
        if s.workers > 1 and s.splits_evenly:
            shuffled = rng.permuted(np.arange(self.items_per_rollout).reshape(s.workers, -1), axis=1)
        else:
            shuffled = rng.permutation(self.items_per_rollout)[None]  # As if W were 1.
        shard_size = size // len(shuffled)
        count = shuffled.shape[1] // shard_size
        full, remainder = shuffled[:, : count * shard_size], shuffled[:, count * shard_size :]
        full = full.reshape(len(shuffled), count, shard_size).swapaxes(0, 1)  # [K, W, shard_size]
        return [rows for rows in (full.reshape(count, size), remainder.reshape(1, -1)) if rows.size]

    def _train_pass(self, items: Arrays, groups: list[np.ndarray], epoch: int, losses: LossNames) -> list[Any]:
        """Update on each of an epoch's minibatches. Return the statistics, which a GPU fetches only to stop early."""
        stats = []
        for rows in groups:
            batches = self._batch_source.batches(items, rows)
            outputs = self.learner.update(standardize(batches, self._moments(batches)), self.schedule_step, losses)
            stats.append(outputs.get("stats"))
        return stats

    def _moments(self, batches: Arrays) -> ColumnMoments:
        """Return each of K minibatches' mean and std, for `standardize`. A minibatch of one sample becomes 0."""
        moments = {}
        for name in self.adder.standardized:
            column, axes = batches[name], tuple(range(1, batches[name].ndim))
            ddof = int(self.settings.unbiased_advantage_std and column[0].size > 1)
            moments[name] = column.mean(axes, keepdims=True), column.std(axes, keepdims=True, ddof=ddof) + 1e-8
        return moments

    @property
    def schedule_step(self) -> int:
        """The step at which the latest rollout's updates read their schedules."""
        s = self.settings
        return self.steps - s.all_envs * s.rollout_steps if s.schedule_before_rollout else self.steps

    def _trust_region_step(self, items: Arrays) -> None:
        """Let the algorithm's `search` choose a step for its constrained loss on the whole rollout, and apply it."""
        start, mask = self.model.get_weights(), self.learner.constrained_weights()
        moments = minibatch_moments(self._moments({name: items[name][None] for name in self.adder.standardized}), 0)

        def weights_after(step: np.ndarray) -> np.ndarray:
            weights = start.copy()
            weights[mask] += step
            return weights

        def curvature(vector: np.ndarray, stride: int) -> np.ndarray:
            query = SearchQuery("hessian_product", start, np.array(vector, np.float32))
            return self._measure(query, items, stride, moments)["product"].astype(np.float64)

        def values_after(step: np.ndarray) -> tuple[float, float]:
            out = self._measure(SearchQuery("values", weights_after(step)), items, 1, moments)
            return float(out["loss"]), float(out["constraint"])

        at_start = self._measure(SearchQuery("gradient", start), items, 1, moments)
        loss, gradient = float(at_start["loss"]), at_start["gradient"].astype(np.float64)
        self.learner.record_constrained_loss(loss)
        step = self.algorithm.search(ConstrainedProblem(loss, gradient, curvature, values_after))
        self.model.set_weights(weights_after(step))

    def _measure(self, query: SearchQuery, items: Arrays, stride: int, moments: ColumnMoments) -> Arrays:
        """Answer a query on every `stride`th item."""
        rows = np.arange(0, self.items_per_rollout, stride)
        whole_batch = ShardInfo(self.learner.updates, np.arange(len(rows)), len(rows))
        batch = standardize(self._batch_source.batches(items, rows), moments)
        return self.learner.measure(query, batch, self.schedule_step, whole_batch)

    def report(self) -> dict[str, float | None]:
        return super().report() | {name: self._rollout_stats.get(name) for name in self.adder.logged}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.inexact += self._algorithm_state.warnings + self._adder_state.warnings


class RolloutLoop(CollectingLoop, RolloutLearning):
    """Acts and learns in one process."""

    state_keys = {"collector": "collector", "rollout": "rollout"}

    def __init__(self, model: RolloutModel, source: EnvSource) -> None:
        super().__init__(model)
        self.rollout = Rollout(self.actor.specs.obs_columns(), self.settings.num_envs * self.settings.rollout_steps)
        self.collector = Collector(model, self.actor, source)
        self.resources.callback(self.collector.close)

    def advance(self) -> list[Episode]:
        """Add some steps to the rollout, and train on it once it is full."""
        s = self.settings
        max_steps = min(s.rollout_steps - self.rollout.count, (self.next_event_step - self.steps) // s.num_envs)
        try:
            self.rollout.add(self.collector.steps(self.steps, s.num_envs, int(max(1, max_steps))))
        finally:  # Count the steps after an error too, so that its message names the right one.
            self.steps += s.num_envs * self.collector.steps_started
        if self.rollout.count == s.rollout_steps:
            items = finish_rollout(self.rollout, self.collector, self.adder, self.learner, self._batch_source)
            self.learn(items, [self.collector.pending_moments.flush()])
        return self.collector.take_episodes()

    def _handle_env_restarts(self) -> None:
        self.rollout.abandon(self.collector.restarted)
        self.inexact += self.collector.restore_warnings()
