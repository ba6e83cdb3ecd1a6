"""On-policy training: collect a rollout, then go over it in minibatches for some epochs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphrl.algorithms.base import ConstrainedProblem, LossNames, OnPolicyAlgorithm
from graphrl.config.training import RolloutSettings
from graphrl.core import seeding
from graphrl.core.errors import InputError, refuse_names
from graphrl.core.specs import NORMALIZED_LIMIT, Arrays
from graphrl.core.state import State
from graphrl.data.moments import Normalizer
from graphrl.data.rollout import Rollout, RolloutAdder, make_items, rollout_columns, values_of
from graphrl.envs.source import EnvSource
from graphrl.graph.observations import normalizer_scope
from graphrl.loops.base import CollectingLoop, Loop
from graphrl.loops.collector import Collector, Episode
from graphrl.runtime.actor import Actor
from graphrl.runtime.batch_sources import SLOTS, RolloutSource
from graphrl.runtime.learner import Learner, Measure, Place
from graphrl.runtime.model import Model
from graphrl.user_code.auto_state import AutoState

RolloutModel = Model[OnPolicyAlgorithm[RolloutSettings]]
ColumnMoments = dict[str, tuple[Any, Any]]  # By column, its mean and deviation in a minibatch.

ROWS_PER_CALL = 4096


def make_learner(model: RolloutModel, actor: Actor, adder: RolloutAdder) -> Learner:
    refuse_names("The policy has an extra", actor.extras, adder.computed)
    refuse_names("The adder has a column", adder.computed, ("obs", "action", "state", "first", "weight"))
    columns = rollout_columns(
        actor.specs, adder, actor.extras, actor.state_size, model.algorithm.settings.sequence_length
    )
    learner = Learner(model, columns, None)  # The last minibatch may be smaller.
    if learner.review and learner.columns_read & actor.extras.keys():
        learner.review.refuse_unsteady_policy(actor.greedy.fetches["action"], model.settings.algo)
    return learner


def finish_rollout(
    rollout: Rollout,
    collector: Collector,
    model: RolloutModel,
    actor: Actor,
    adder: RolloutAdder,
    source: RolloutSource | None = None,
) -> Arrays:
    """Empty the rollout into items, and count it for the normalizers. A `source` gets its observations."""
    s, whole = model.algorithm.settings, rollout.take()
    collector.pending_moments.add(whole.obs, whole.reward, whole.done)
    if s.normalize_reward:
        (std,) = model.read(f"{normalizer_scope('return')}/std").values()
        whole.reward = np.clip(whole.reward / float(std), -NORMALIZED_LIMIT, NORMALIZED_LIMIT)

    def value_of(inputs: Arrays) -> np.ndarray:
        return _in_pieces(source.value if source and SLOTS in inputs else actor.value, inputs)["value"]

    shown = None
    if source and source.resident:
        source.put_obs({name: rows.swapaxes(0, 1) for name, rows in whole.obs.items()})
        shown = {SLOTS: np.arange(whole.done.size).reshape(s.num_envs, -1).T} if source.resident else None

    if collector.leaves_extras and actor.extras_of:
        given = whole.obs | whole.extras | {"action": whole.action}
        rows = {name: given[name].reshape(-1, *given[name].shape[2:]) for name in actor.extras_of.feeds}
        found = _in_pieces(actor.extras_of, rows)
        whole.extras |= {name: x.reshape(*whole.done.shape, *x.shape[1:]) for name, x in found.items()}
    computed = adder.compute(whole, *values_of(whole, value_of, shown))
    if {name: np.shape(column) for name, column in computed.items()} != dict.fromkeys(adder.computed, whole.done.shape):
        raise InputError(f"The adder must compute {', '.join(adder.computed)} and no more, each of the shape [T, N].")
    more = {name: whole.extras[name] for name in actor.extras}
    more |= {name: np.asarray(column, np.float32) for name, column in computed.items()}
    return make_items(whole, more, s.sequence_length)


def _in_pieces(function: Callable[[Arrays], Arrays], inputs: Arrays) -> Arrays:
    starts = range(0, len(next(iter(inputs.values()))), ROWS_PER_CALL)
    pieces = [function({name: rows[i : i + ROWS_PER_CALL] for name, rows in inputs.items()}) for i in starts]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def standardize(batch: Arrays, moments: ColumnMoments) -> Arrays:
    return batch | {name: (batch[name] - mean) / std for name, (mean, std) in moments.items()}


def minibatch(items: Arrays, rows: np.ndarray, moments: ColumnMoments) -> Arrays:
    return standardize({name: column.take(rows, axis=0) for name, column in items.items()}, moments)


def one_of(moments: ColumnMoments, k: int) -> ColumnMoments:
    """Those of the kth minibatch."""
    return {name: (mean[k].item(), std[k].item()) for name, (mean, std) in moments.items()}


class RolloutLearning(Loop):
    """The learning half, wherever the rollouts come from."""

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
        learner, self._passes = make_learner(model, self.actor, self.adder), self.algorithm.epoch_passes()
        sequence_length = s.sequence_length if self.actor.state_size else None
        steps = s.all_envs * s.rollout_steps
        self._source = RolloutSource(model, learner.columns, self.adder.standardized, steps, sequence_length)
        self._build(model, learner)
        super().__init__(model, learner, Normalizer(self.actor.specs, obs=s.normalize_obs, reward=s.normalize_reward))
        self.items_per_rollout = steps // (sequence_length or 1)
        self._items_per_minibatch = s.minibatch_steps // (sequence_length or 1)
        self._rng = seeding.stream(s.seed, "minibatches")
        self._rollout_stats: dict[str, float | None] = {}
        self._algorithm_state = AutoState(self.algorithm, fixed=("settings", "specs", "nets"))
        self._adder_state = AutoState(self.adder)

    def _build(self, model: RolloutModel, learner: Learner) -> None:
        learner.source = self._source
        if not self.settings.workers:
            self._source.build_value(self.actor)
        for losses in dict.fromkeys(self._passes):
            learner.build_update(losses, wanted=["stats"] * self.algorithm.may_stop_early)
        if learner.constrained:
            learner.build_search()

    def learn(self, items: Arrays, pending_moments: list[State]) -> None:
        """One iteration. The normalizers stand still until its end, so that it starts with the policy that acted."""
        self._rollout_stats = self.adder.statistics({name: items[name] for name in self.adder.computed})
        self._source.put(items)
        if self.learner.constrained:
            self._search(items)
        self._before_epochs(items)
        done = 0
        for _ in range(self.settings.n_epochs):
            groups = self._draw_epoch(self._rng)
            firsts, done = (done, done + len(groups[0])), done + sum(map(len, groups))
            stats = [
                [self._update(items, rows, first, losses) for rows, first in zip(groups, firsts, strict=False)]
                for losses in self._passes
            ]
            if self.algorithm.may_stop_early and self.algorithm.stop_early(self.learner.means(np.sum(stats[0], 0))):
                break
        for moments in pending_moments:
            self.normalizer.merge(moments)
        self.model.write_normalizer(self.normalizer)

    def _before_epochs(self, items: Arrays) -> None:
        pass

    def _draw_epoch(self, rng: np.random.Generator) -> list[np.ndarray]:
        """The rows of its whole minibatches, [K, B], and of a smaller last one, [1, b], as far as there are any."""
        s, count = self.settings, self.items_per_rollout
        if s.workers > 1 and s.shares_evenly:
            orders = rng.permuted(np.arange(count).reshape(s.workers, -1), axis=1)
        else:
            orders = rng.permutation(count)[None]
        share = self._items_per_minibatch // len(orders)
        whole = orders.shape[1] // share
        groups = [
            orders[:, : whole * share]
            .reshape(len(orders), whole, share)
            .swapaxes(0, 1)
            .reshape(whole, self._items_per_minibatch),
            orders[:, whole * share :].reshape(1, -1),
        ]
        return [rows for rows in groups if rows.size]

    @property
    def scheduled_at(self) -> int:
        """The step at which the latest rollout's updates read their schedules."""
        s = self.settings
        return self.steps - s.all_envs * s.rollout_steps * s.schedule_before_rollout

    def _search(self, items: Arrays) -> None:
        """Take the algorithm's step for its constrained loss, on the whole rollout."""
        start, moved, rows = (
            self.model.get_weights(),
            self.learner.constrained_weights(),
            np.arange(self.items_per_rollout),
        )
        moments = one_of(self._moments({name: items[name][None] for name in self.adder.standardized}), 0)

        def stepped(step: np.ndarray) -> np.ndarray:
            weights = start.copy()
            weights[moved] += step
            return weights

        def curvature(vector: np.ndarray, stride: int) -> np.ndarray:
            found = self._measure("curvature", start, items, rows[::stride], moments, np.array(vector, np.float32))
            return found["product"].astype(np.float64)

        def after(step: np.ndarray) -> tuple[float, float]:
            found = self._measure("outcome", stepped(step), items, rows, moments, None)
            return float(found["loss"]), float(found["constraint"])

        slope = self._measure("slope", start, items, rows, moments, None)
        self.learner.record_search(loss := float(slope["loss"]))
        step = self.algorithm.search(ConstrainedProblem(loss, slope["gradient"].astype(np.float64), curvature, after))
        self.model.set_weights(stepped(step))

    def _measure(
        self,
        kind: Measure,
        weights: np.ndarray,
        items: Arrays,
        rows: np.ndarray,
        moments: ColumnMoments,
        vector: np.ndarray | None,
    ) -> Arrays:
        self.model.set_weights(weights)
        place = Place(self.learner.updates, np.arange(len(rows)), len(rows))
        batch = standardize(self._source.batches(items, np.ascontiguousarray(rows)), moments)
        return self.learner.measure(kind, batch, self.scheduled_at, place, vector)

    def _update(self, items: Arrays, rows: np.ndarray, first: int, losses: LossNames) -> Any:
        """An update for each of the K minibatches in `rows`, [K, B], which are the iteration's from the `first` on.
        Returns their summed statistics, at least if the algorithm may stop early."""
        batches = self._source.batches(items, rows)
        return self.learner.update(standardize(batches, self._moments(batches)), self.scheduled_at, losses).get("stats")

    def _moments(self, batches: Arrays) -> ColumnMoments:
        """The mean and deviation of each standardized column in each of K minibatches. One sample alone becomes 0."""
        moments = {}
        for name in self.adder.standardized:
            column, axes = batches[name], tuple(range(1, batches[name].ndim))
            ddof = int(self.settings.unbiased_advantage_std and column[0].size > 1)
            moments[name] = column.mean(axes, keepdims=True), column.std(axes, keepdims=True, ddof=ddof) + 1e-8
        return moments

    def report(self) -> dict[str, float | None]:
        return super().report() | {name: self._rollout_stats.get(name) for name in self.adder.logged}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.inexact += self._algorithm_state.warnings + self._adder_state.warnings


class RolloutLoop(CollectingLoop, RolloutLearning):
    """Acts and learns in turn, in one process. A boundary follows each step of the environments."""

    state_keys = {"collector": "collector", "rollout": "rollout"}

    def __init__(self, model: RolloutModel, source: EnvSource) -> None:
        super().__init__(model)
        self._model, self.collector = model, Collector(model, self.actor, source)
        self.rollout = Rollout()
        self.resources.callback(self.collector.close)

    def advance(self) -> list[Episode]:
        stride, room = self.settings.num_envs, self.settings.rollout_steps - self.rollout.count
        most = int(max(1, min(room, (self.horizon - self.steps) // stride)))
        try:
            self.rollout.add(self.collector.steps(self.steps, stride, most))
        finally:  # An error names the step at which it came.
            self.steps += stride * self.collector.begun
        if self.rollout.count == self.settings.rollout_steps:
            items = finish_rollout(self.rollout, self.collector, self._model, self.actor, self.adder, self._source)
            self.learn(items, [self.collector.pending_moments.flush()])
        return self.collector.take_episodes()

    def _take_up_restored(self) -> None:
        self.rollout.abandon(self.collector.restarted)
        self.inexact += self.collector.restore_warnings()
