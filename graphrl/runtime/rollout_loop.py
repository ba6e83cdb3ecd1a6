"""On-policy training: collect a rollout, then go over it in minibatches for some epochs."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from graphrl import seeding
from graphrl.config.settings import RolloutSettings
from graphrl.data.rollout import Rollout, make_items, rollout_columns, stack
from graphrl.envs.source import EnvSource
from graphrl.graph.observations import normalizer_scope
from graphrl.runtime.actor import Actor
from graphrl.runtime.collector import Collector, Episode
from graphrl.runtime.learner import Losses
from graphrl.runtime.loop import Loop
from graphrl.runtime.model import Model
from graphrl.specs import Arrays, Column
from graphrl.state import State

VALUE_ONLY = ("value",)
VALUE_ROWS_PER_CALL = 4096


def columns_of(model: Model) -> dict[str, Column]:
    return rollout_columns(model.specs, model.algorithm.state_size, model.settings.sequence_length)


def loss_sets(settings: RolloutSettings) -> list[Losses]:
    return [(), VALUE_ONLY] if settings.value_updates > 1 else [()]


def finish_rollout(rollout: Rollout, collector: Collector, model: Model, actor: Actor) -> Arrays:
    """Empty the rollout into items, and count it in the collector's tally."""
    s, whole = model.settings, stack(rollout.steps)
    rollout.steps = []
    collector.tally.add(whole.obs, whole.reward, whole.done)

    def value_of(inputs: Arrays) -> np.ndarray:
        starts = range(0, len(next(iter(inputs.values()))), VALUE_ROWS_PER_CALL)
        pieces = ({name: rows[i : i + VALUE_ROWS_PER_CALL] for name, rows in inputs.items()} for i in starts)
        return np.concatenate([actor.value(piece)["value"] for piece in pieces])

    std = f"{normalizer_scope('return')}/std"
    return make_items(
        whole,
        value_of,
        gamma=s.gamma,
        gae_lambda=s.gae_lambda,
        reward_std=float(model.read(std)[std]) if s.normalize_reward else None,
        sequence_length=s.sequence_length,
    )


class RolloutLearning(Loop):
    """The learning half, wherever the rollouts come from."""

    state_fields: ClassVar[tuple[str, ...]] = (*Loop.state_fields, "_rng", "_explained_variance")
    settings: RolloutSettings

    def __init__(self, model: Model) -> None:
        super().__init__(model, columns_of(model), None)  # The last minibatch may be smaller.
        for losses in loss_sets(self.settings):
            self._build(losses)
        model.start()
        self._rng = seeding.stream(self.settings.seed, "minibatches")
        self._explained_variance: float | None = None

    def _build(self, losses: Losses) -> None:
        self.learner.build_update(losses)

    def learn(self, items: Arrays, tallies: list[State]) -> None:
        """One iteration. The normalizers have stood still since its rollout began, so that the first ratio is 1."""
        s, count = self.settings, len(items["advantage"])
        spread = float(np.var(items["advantage"] + items["value"]))
        self._explained_variance = 1 - float(np.var(items["advantage"])) / spread if spread else None
        size = s.batch_size // (s.sequence_length if self.actor.state_size else 1)
        for _ in range(s.n_epochs):
            order, whole = self._rng.permutation(count), count // size * size
            groups = [rows for rows in (order[:whole].reshape(-1, size), order[None, whole:]) if rows.size]
            stats = np.sum([self._update(items, rows, ()) for rows in groups], axis=0)
            for rows in groups * (s.value_updates - 1):
                self._update(items, rows, VALUE_ONLY)
            if s.target_kl:
                total, updates = stats[:, self.learner.stat_names.index("approx_kl")]
                if total / updates > s.target_kl:
                    break
        for tally in tallies:
            self.normalizer.merge(tally)
        self.model.write_normalizer(self.normalizer)

    def _update(self, items: Arrays, rows: np.ndarray, losses: Losses) -> np.ndarray:
        """An update for each of the K minibatches in `rows`, [K, B]. Returns their summed statistics."""
        batches = {name: column.take(rows, axis=0) for name, column in items.items()}
        mean, std = self._advantage_moments(batches["advantage"])
        batches["advantage"] = (batches["advantage"] - mean) / std
        return self.learner.update(batches, self.steps, losses)["stats"]

    def _advantage_moments(self, advantage: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What standardizes each of K minibatches. That of one sample becomes 0."""
        axes = tuple(range(1, advantage.ndim))
        mean, std = advantage.mean(axes, keepdims=True), advantage.std(axes, keepdims=True) + 1e-8
        return (mean, std) if self.settings.normalize_advantage else (np.zeros_like(mean), np.ones_like(std))

    def report(self) -> dict[str, float | None]:
        return super().report() | {"explained_variance": self._explained_variance}


class RolloutLoop(RolloutLearning):
    """Acts and learns in turn, in one process. A boundary follows each step of the environments."""

    state_fields = (*RolloutLearning.state_fields, "collector", "rollout")

    def __init__(self, model: Model, source: EnvSource) -> None:
        super().__init__(model)
        self.collector, self.rollout = Collector(model, self.actor, source), Rollout()

    def advance(self) -> list[Episode]:
        before, self.steps = self.steps, self.steps + self.settings.num_envs
        self.rollout.steps.append(self.collector.step(before, self.steps))
        if len(self.rollout.steps) == self.settings.rollout_steps:
            items = finish_rollout(self.rollout, self.collector, self.model, self.actor)
            self.learn(items, [self.collector.tally.hand_over()])
        return self.collector.take_episodes()

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.rollout.abandon(self.collector.lost)
        self.inexact += self.collector.losses()

    def close(self) -> None:
        self.collector.envs.close()
        super().close()
