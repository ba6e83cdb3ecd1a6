"""On-policy training with workers, which collect rollouts and may also compute the gradients."""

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
from graphrl.distributed.worker import Worker, WorkerSpec, episodes_of
from graphrl.distributed.worker_loop import WorkerLoop
from graphrl.distributed.worker_pool import Args
from graphrl.envs.source import EnvSource
from graphrl.loops.collector import Episode
from graphrl.loops.rollout import (
    ColumnMoments,
    RolloutLearning,
    RolloutModel,
    finish_rollout,
    make_learner,
    minibatch,
    one_of,
)
from graphrl.runtime.learner import Learner, Measure, Place

ADVICE_AFTER_SECONDS = 30  # A shorter run is mostly its start.


class RolloutWorker(Worker[OnPolicyAlgorithm[RolloutSettings]]):
    def build(self) -> RolloutAdder:
        algorithm = self.model.algorithm
        self.adder, self._keeps_items = algorithm.adder(), algorithm.settings.averages_gradients
        self._learner = make_learner(self.model, self.actor, self.adder)
        for losses in dict.fromkeys(algorithm.epoch_passes()) if self._keeps_items else ():
            self._learner.build_gradients(losses)
        if self._keeps_items and self._learner.constrained:
            self._learner.build_search()
        return self.adder

    def collect(self, weights: np.ndarray, steps: int) -> State:
        s = self.model.algorithm.settings
        rollout = Rollout()
        self.model.set_weights(weights)
        while room := s.rollout_steps - rollout.count:
            rollout.add(self.collector.steps(steps + rollout.count * s.all_envs, s.all_envs, room))
        self._items = finish_rollout(rollout, self.collector, self.model, self.actor, self.adder)
        return {
            "items": {name: self._items[name] for name in self.adder.computed} if self._keeps_items else self._items,
            "moments": self.collector.pending_moments.flush(),
            "episodes": self.collector.take_episodes(),
        }

    def brief(self, plan: Arrays, moments: ColumnMoments, steps: int) -> None:
        """The iteration's minibatches. Its `rows` of the kth, with their `places` in it, lie from `bounds[k]` on."""
        self._plan, self._bounds, self._moments, self._steps = plan, plan["bounds"].tolist(), moments, steps

    def gradients(self, weights: np.ndarray, k: int, updates: int, losses: LossNames) -> Arrays:
        """Of this worker's share of the kth minibatch."""
        share, plan = slice(self._bounds[k], self._bounds[k + 1]), self._plan
        batch = minibatch(self._items, plan["rows"][share], one_of(self._moments, k))
        place = Place(updates, plan["places"][share], plan["sizes"][k])
        return self._learner.gradients(weights, batch, self._steps, place, losses)

    def measure(
        self,
        weights: np.ndarray,
        rows: np.ndarray,
        moments: ColumnMoments,
        steps: int,
        place: Place,
        kind: Measure,
        vector: np.ndarray | None,
    ) -> Arrays:
        """For a loss with a constraint, on this worker's `rows`, given the whole batch's `moments`."""
        self.model.set_weights(weights)
        return self._learner.measure(kind, minibatch(self._items, rows, moments), steps, Place(*place), vector)


class RolloutWorkersLoop(WorkerLoop, RolloutLearning):
    """`worker_mode: rollouts`. The learner joins the workers' rollouts and does every update itself."""

    def __init__(self, model: RolloutModel, source: EnvSource, address: str | None) -> None:
        super().__init__(model)
        self._boundary: State | None = None  # The learner's state before an iteration that has not ended.
        self.start_team(WorkerSpec(RolloutWorker, model.algorithm, source), address)

    def advance(self) -> list[Episode]:
        s, weights = self.settings, self.model.get_weights()
        for index in range(s.workers):
            self.team.begin_turn(index, weights, self.steps)
        self._boundary = copy.deepcopy(self.get_state() | {"team": None})
        results = self.team.finish_turns(range(s.workers))
        self.steps += s.workers * s.num_envs * s.rollout_steps
        self.model.clock.lap("waiting")
        items = {name: np.concatenate([result["items"][name] for result in results]) for name in results[0]["items"]}
        self.learn(items, [result["moments"] for result in results])
        self._boundary = None
        return episodes_of(results)

    def rewind(self) -> bool:
        if self._boundary:
            self.team.rewind()
            self.set_state(self._boundary)
            self._boundary = None
        return True


class GradientAveragingLoop(RolloutWorkersLoop):
    """`worker_mode: gradients`. Rollouts stay on the workers. They are told the iteration's minibatches, and for each
    of those, one round trip carries the weights out and the gradients back."""

    seconds_in_epochs = 0.0

    def _build(self, model: RolloutModel, learner: Learner) -> None:
        for losses in dict.fromkeys(self._passes):
            learner.build_apply(losses)

    def _before_epochs(self, items: Arrays) -> None:
        ahead = copy.deepcopy(self._rng)  # It draws what the epochs will, if none is skipped.
        epochs = [self._draw_epoch(ahead) for _ in range(self.settings.n_epochs)]
        kinds = [np.concatenate(groups) for groups in zip(*epochs, strict=True)]
        found = [self._moments({name: items[name][rows] for name in self.adder.standardized}) for rows in kinds]

        def in_order(parts: Sequence[np.ndarray]) -> np.ndarray:
            return np.concatenate([part.reshape(len(epochs), -1) for part in parts], axis=1).ravel()

        moments = {name: tuple(in_order([one[name][i] for one in found]) for i in (0, 1)) for name in found[0]}
        sizes = in_order([np.full(len(rows), rows.shape[1]) for rows in kinds])
        places = in_order([np.indices(rows.shape, np.int32)[1] for rows in kinds])
        owners, rows = np.divmod(in_order(kinds), self.items_per_rollout // self.team.size)
        minibatches, briefings, counts = np.arange(len(sizes)).repeat(sizes), [], []
        for own in np.split(np.argsort(owners, kind="stable"), self.team.size):
            counts.append(np.bincount(minibatches[own], minlength=len(sizes)))
            plan = {"rows": rows[own], "places": places[own], "sizes": sizes, "bounds": np.cumsum([0, *counts[-1]])}
            briefings.append((plan, moments, self.scheduled_at))
        self._counts, self._weights = np.transpose(counts).tolist(), self.model.get_weights()
        self.team.brief(briefings)

    def _update(self, items: Arrays, rows: np.ndarray, first: int, losses: LossNames) -> np.ndarray:
        stats, began = [], time.perf_counter()
        for k in range(first, first + len(rows)):
            counts = {index: count for index, count in enumerate(self._counts[k]) if count}
            answers = self.team.ask(
                "gradients", dict.fromkeys(counts, (self._weights, k, self.learner.updates, losses))
            )
            self.model.clock.lap("waiting")
            applied = self.learner.apply(average(answers, list(counts.values())), self.scheduled_at, losses)
            self._weights = applied["weights"]
            stats.append(applied["stats"])
        self.seconds_in_epochs += time.perf_counter() - began
        return sum(stats[1:], stats[0])

    def advice(self, seconds: float) -> str | None:
        if seconds < ADVICE_AFTER_SECONDS or self.seconds_in_epochs < seconds / 2:
            return None
        return (
            f"The round trips for gradients took {self.seconds_in_epochs / seconds:.0%} of this run. For fewer, raise "
            "batch_size or lower n_epochs. With a small network, set worker_mode to rollouts."
        )

    def _measure(
        self,
        kind: Measure,
        weights: np.ndarray,
        items: Arrays,
        rows: np.ndarray,
        moments: ColumnMoments,
        vector: np.ndarray | None,
    ) -> Arrays:
        owners, own_rows = np.divmod(rows, self.items_per_rollout // self.team.size)
        shards = {int(index): np.flatnonzero(owners == index) for index in np.unique(owners)}
        args: dict[int, Args] = {}
        for index, shard in shards.items():
            place = Place(self.learner.updates, shard, len(rows))
            args[index] = weights, own_rows[shard], moments, self.scheduled_at, place, kind, vector
        answers = self.team.ask("measure", args)
        self.model.clock.lap("waiting")
        return average(answers, [len(shard) for shard in shards.values()])


def average(results: Sequence[Arrays], counts: Sequence[int]) -> Arrays:
    """The mean over all samples. The sum runs in the workers' order, so it does not depend on who answers first."""
    whole = sum(counts)
    total = {name: array * (counts[0] / whole) for name, array in results[0].items()}
    for result, count in zip(results[1:], counts[1:], strict=True):
        for name, array in result.items():
            total[name] += array * (count / whole)
    return total
