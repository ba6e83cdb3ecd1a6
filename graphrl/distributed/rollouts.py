"""On-policy training with workers, which collect rollouts and may also compute the gradients."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphrl.data.rollout import Rollout
from graphrl.distributed.team import Args
from graphrl.distributed.team_loop import TeamLoop, episodes_of
from graphrl.distributed.worker import Blueprint, Worker
from graphrl.envs.source import EnvSource
from graphrl.runtime.collector import Episode
from graphrl.runtime.learner import Learner, Losses
from graphrl.runtime.model import Model
from graphrl.runtime.rollout_loop import RolloutLearning, columns_of, finish_rollout, loss_sets
from graphrl.specs import Arrays
from graphrl.state import State


class RolloutWorker(Worker):
    def build(self) -> None:
        self._learner = Learner(self.model, columns_of(self.model), None)
        self._keeps_items = self.model.settings.worker_mode == "gradients"
        for losses in loss_sets(self.model.settings) if self._keeps_items else ():
            self._learner.build_gradients(losses)

    def collect(self, weights: np.ndarray, steps: int) -> State:
        s, rollout = self.model.settings, Rollout()
        self.model.set_weights(weights)
        stride = s.workers * s.num_envs
        for before in range(steps, steps + stride * s.rollout_steps, stride):
            rollout.steps.append(self.collector.step(before, before + stride))
        self._items = finish_rollout(rollout, self.collector, self.model, self.actor)
        sent = {name: self._items[name] for name in ("advantage", "value")} if self._keeps_items else self._items
        return {"items": sent, "tally": self.collector.tally.hand_over(), "episodes": self.collector.take_episodes()}

    def gradients(
        self, weights: np.ndarray, rows: np.ndarray, mean: float, std: float, steps: int, losses: Losses
    ) -> Arrays:
        """Of this worker's `rows` of a minibatch, given the whole minibatch's advantage statistics."""
        self.model.set_weights(weights)
        batch = {name: column.take(rows, axis=0) for name, column in self._items.items()}
        batch["advantage"] = (batch["advantage"] - mean) / std
        return self._learner.gradients(batch, steps, losses)


class RolloutTeamLoop(RolloutLearning, TeamLoop):
    """`worker_mode: rollouts`. The learner joins the workers' rollouts and does every update itself."""

    state_fields = (*RolloutLearning.state_fields, "team")

    def __init__(self, model: Model, source: EnvSource, address: str | None) -> None:
        super().__init__(model)
        self.hire(Blueprint(RolloutWorker, model.algorithm, source), address)

    def advance(self) -> list[Episode]:
        s, weights = self.settings, self.team.share(self.model.get_weights())
        for index in range(s.workers):
            self.team.begin_turn(index, weights, self.steps)
        self.steps += s.workers * s.num_envs * s.rollout_steps
        results = [self.team.finish_turn(index) for index in range(s.workers)]
        self.model.clock.lap("waiting")
        items = {name: np.concatenate([result["items"][name] for result in results]) for name in results[0]["items"]}
        self.learn(items, [result["tally"] for result in results])
        return episodes_of(results)


class GradientAveragingLoop(RolloutTeamLoop):
    """`worker_mode: gradients`. Rollouts stay on the workers. For each minibatch, one round trip carries the weights
    out and the gradients back."""

    def _build(self, losses: Losses) -> None:
        self.learner.build_apply(losses)

    def _update(self, items: Arrays, rows: np.ndarray, losses: Losses) -> np.ndarray:
        means, stds = self._advantage_moments(items["advantage"][rows])
        per_worker, stats = len(items["advantage"]) // self.team.size, []
        for minibatch, mean, std in zip(rows, means.ravel().tolist(), stds.ravel().tolist(), strict=True):
            weights, (owners, own_rows) = self.team.share(self.model.get_weights()), np.divmod(minibatch, per_worker)
            shards = {int(index): own_rows[owners == index] for index in np.unique(owners)}
            args: dict[int, Args] = {i: (weights, shard, mean, std, self.steps, losses) for i, shard in shards.items()}
            answers = self.team.ask("gradients", args)
            self.model.clock.lap("waiting")
            gradients = average(answers, [len(shard) for shard in shards.values()])
            stats.append(self.learner.apply(gradients, self.steps, losses))
        return np.sum(stats, axis=0)


def average(results: Sequence[Arrays], counts: Sequence[int]) -> Arrays:
    """The mean over all samples. The sum runs in the workers' order, so it does not depend on who answers first."""
    total = {name: np.zeros_like(array) for name, array in results[0].items()}
    for result, count in zip(results, counts, strict=True):
        for name, array in result.items():
            total[name] += array * (count / sum(counts))
    return total
