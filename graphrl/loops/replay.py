"""Training from a replay: act, store, and update at a fixed ratio."""

from __future__ import annotations

import contextlib

import numpy as np

from graphrl.algorithms.base import Algorithm
from graphrl.config.training import ReplaySettings
from graphrl.core import resources, seeding
from graphrl.core.errors import InputError, refuse_names
from graphrl.core.specs import Arrays, Column, Columns
from graphrl.core.state import State
from graphrl.data.adder import Adder
from graphrl.data.frames import frame_count
from graphrl.data.moments import Normalizer
from graphrl.data.n_step import NStepAdder, transition_columns
from graphrl.data.replay import PrioritizedReplay, Replay, item_bytes, stored_bytes
from graphrl.envs.source import EnvSource
from graphrl.loops.base import CollectingLoop, Loop, next_multiple
from graphrl.loops.collector import Collector, Episode
from graphrl.runtime.actor import Actor
from graphrl.runtime.batch_sources import ReplaySource
from graphrl.runtime.frozen_outputs import FrozenOutputs
from graphrl.runtime.learner import Learner
from graphrl.runtime.model import Model
from graphrl.user_code.auto_state import AutoState

ReplayModel = Model[Algorithm[ReplaySettings]]

MAX_UPDATES_PER_CALL = 128
MAX_PRIORITIZED_UPDATES_PER_CALL = 16  # Priorities change only between calls.
MAX_BYTES_PER_CALL = 32_000_000
MAX_STEPS_BESIDE_UPDATES = 16
MAX_RESIDENT_BYTES_PER_CALL = 512_000_000  # Of batches that are gathered on the device.


def gather(collector: Collector, adder: Adder, steps_before: int, steps_after: int) -> Arrays:
    """Take one step, count it for the normalizers, and return the items that it completes."""
    step = collector.step(steps_before, steps_after)
    if collector.pending_moments.moments:
        collector.pending_moments.add(step.obs, step.reward[None], step.done[None])
    if collector.hindsight:
        return collector.hindsight.add(adder.add(step), step.done, collector.judge_goals)
    return adder.add(step) or {name: np.empty((0, *c.shape), c.dtype) for name, c in adder.columns.items()}


def frozen_outputs(actor: Actor, settings: ReplaySettings) -> FrozenOutputs:
    return FrozenOutputs(actor.frozen if settings.stores_frozen_outputs else {})


def learner_and_adder(
    model: ReplayModel, actor: Actor, batch_size: int | None, more: Columns | None = None
) -> tuple[Learner, Adder]:
    """Of the policy's extras, the adder stores only those that the objective reads. The batch has `more` columns."""
    algorithm = model.algorithm
    own = algorithm.adder({}).columns
    refuse_names("The adder has a column", own, ("weight",))
    optional = actor.extras.keys() - own.keys()
    columns = frozen_outputs(actor, algorithm.settings).columns(algorithm.adder(actor.extras).columns)
    learner = Learner(model, columns | (more or {}), batch_size, optional)
    adder = algorithm.adder({name: column for name, column in actor.extras.items() if name in learner.columns})
    s = algorithm.settings
    if s.hindsight and (type(adder) is not NStepAdder or adder.columns != transition_columns(actor.specs)):
        raise InputError(f"hindsight relabels plain transitions, and {s.algo} stores other items. Set hindsight to 0.")
    return learner, adder


class ReplayLearning(Loop):
    """The learning half, wherever the items come from."""

    state_keys = {"replay": "replay", "next_burst": "_next_burst", "updates_owed": "_owed"}
    actor: Actor

    def __init__(self, model: ReplayModel, source: EnvSource) -> None:
        s = self.settings = model.algorithm.settings
        self.actor = Actor(model)
        learner, self.adder = learner_and_adder(
            model, self.actor, s.batch_size, {"weight": Column(())} if s.prioritized else {}
        )
        if s.prioritized and "priority" not in learner.stat_names:
            raise InputError(f"{s.algo} gives no priorities. Turn prioritized off, or give its Objective a priority.")
        self._frozen = frozen_outputs(self.actor, s)
        columns, steps_per_item = self._frozen.columns(self.adder.columns), self.adder.steps_per_item
        whole = {p.name: frame_count(p.column) for p in self.actor.specs.obs if p.name in source.whole_images}
        self._step_bytes = (1 + s.hindsight) * stored_bytes(columns, steps_per_item, whole) // steps_per_item
        resources.require(
            s.buffer_size * self._step_bytes, f"A replay of {s.buffer_size:,} steps", "Lower buffer_size."
        )
        batch_bytes = s.batch_size * item_bytes(columns)
        most = MAX_PRIORITIZED_UPDATES_PER_CALL if s.prioritized else MAX_UPDATES_PER_CALL
        self._per_call = self._per_resident_call = min(most, max(1, MAX_BYTES_PER_CALL // batch_bytes))
        if not (s.prioritized or s.train_after_episode):
            self._per_resident_call = max(1, MAX_RESIDENT_BYTES_PER_CALL // batch_bytes)

        rng, capacity = seeding.stream(s.seed, "replay"), -(-s.buffer_size * (1 + s.hindsight) // steps_per_item)
        self._prioritized = None
        if s.prioritized:
            self._prioritized = PrioritizedReplay(
                columns, capacity, rng, alpha=s.priority_alpha, epsilon=s.priority_epsilon
            )
        self.replay = Replay(columns, capacity, rng) if self._prioritized is None else self._prioritized
        learner.source = self._source = ReplaySource(model, self.replay, steps_per_item)
        learner.build_update(room=self._per_call * s.train_after_episode, wanted=["priority"] * s.prioritized)
        super().__init__(model, learner, Normalizer(self.actor.specs, obs=s.normalize_obs, reward=s.normalize_reward))
        self._next_burst, self._owed = next_multiple(s.learning_starts, s.train_freq), 0.0
        self._burst: float = s.gradient_steps
        if s.samples_per_insert:
            self._burst = s.samples_per_insert * s.train_freq * (1 + s.hindsight) / (s.batch_size * steps_per_item)

    def updates_due(self) -> int:
        """The updates that the steps so far have earned. Each burst is counted once."""
        while self._next_burst <= self.steps:
            self._next_burst += self.settings.train_freq
            self._owed += self._burst
        updates = int(self._owed)
        self._owed -= updates
        return updates if len(self.replay) else 0

    def learn(self, updates: int) -> None:
        s = self.settings
        self.model.write_normalizer(self.normalizer)
        while updates:
            updates -= (count := min(updates, self._per_resident_call if self._source.resident else self._per_call))
            batches, numbers = self.replay.sample(
                count, s.batch_size, s.priority_beta(self.steps), self._source.batches
            )
            outputs = self.learner.update(batches, self.steps)
            if self._prioritized is not None:
                self._prioritized.update_priorities(numbers.ravel(), outputs["priority"].ravel())

    def report(self) -> dict[str, float | None]:
        report = super().report() | {"replay_size": len(self.replay)}
        if self._prioritized is not None:
            report |= {
                "priority_beta": self.settings.priority_beta(self.steps),
                "top_priority": self._prioritized.top_priority,
            }
        return report

    def replay_bytes(self) -> int:
        s = self.settings
        return min(s.buffer_size, s.total_timesteps) * self._step_bytes if s.checkpoint_replay else 0

    def set_state(self, state: State) -> None:
        super().set_state({"replay": self.replay.get_state(), **state})
        self._source.forget()
        if "replay" not in state:  # Fill it again, with the trained policy, before learning from it.
            s = self.settings
            self._next_burst = next_multiple(self.steps + max(s.learning_starts, s.batch_size), s.train_freq)
            self.inexact.append("The replay starts empty, because the checkpoint does not hold it.")


class ReplayLoop(CollectingLoop, ReplayLearning):
    """Acts and learns in turn, in one process. A boundary follows each step of the environments."""

    state_keys = {"collector": "collector", "adder": "_adder_state"}

    def __init__(self, model: ReplayModel, source: EnvSource) -> None:
        super().__init__(model, source)
        self.collector, self._adder_state = Collector(model, self.actor, source), AutoState(self.adder)
        self.resources.callback(self.collector.close)
        s = self.settings
        # Whether an update depends on the steps before it only through the items that it happens to draw.
        self._can_look_ahead = (
            type(self.adder) is NStepAdder
            and not (s.n_step > 1 or s.hindsight or s.prioritized or s.train_after_episode or self.normalizer.moments)
            and 1 <= self._burst <= self._per_call // (2 + s.num_envs // s.train_freq)
            and self.collector.acts_in_numpy
            and not model.keeps_data
            and s.inter_op_threads == s.intra_op_threads == 1  # An update on two threads leaves no core to spare.
        )

    def advance(self) -> list[Episode]:
        if self._can_look_ahead and self.replay.added and not self.stops_at_episodes:
            count = -((self.steps - int(self._next_burst)) // self.settings.num_envs)
            if count <= MAX_STEPS_BESIDE_UPDATES and self.steps + count * self.settings.num_envs <= self.horizon:
                return self._advance_beside_updates(count)
        before, self.steps = self.steps, self.steps + self.settings.num_envs
        self._step(before)
        held_back = self.settings.train_after_episode and not self.collector.any_done
        if not held_back and (updates := self.updates_due()):
            if self.normalizer.moments:
                self.normalizer.merge(self.collector.pending_moments.flush())
            self.learn(updates)
        self.model.clock.lap("sampling")
        return self.collector.take_episodes()

    def _step(self, before: int) -> None:
        self.replay.add(self._frozen.items(gather(self.collector, self.adder, before, self.steps)))

    def _advance_beside_updates(self, count: int) -> list[Episode]:
        """Take the steps up to the next updates. Where their batches hold none of those steps, which in a large replay
        is the rule, they are made at the same time. That changes no number."""
        s, first = self.settings, self.steps
        self.steps += (coming := count * s.num_envs)
        slots = self.replay.draw(self.updates_due(), s.batch_size, coming)
        with contextlib.ExitStack() as beside:
            if at_once := self.replay.are_settled(slots, coming):
                self.collector.take_weights()
                beside.enter_context(self.learner.updating(self.replay.gather(slots), self.steps))
            for before in range(first, self.steps, s.num_envs):
                self.steps = before + s.num_envs  # An error names the step at which it came.
                self._step(before)
        if not at_once:
            self.learner.update(self.replay.gather(slots), self.steps)
        return self.collector.take_episodes()

    def _take_up_restored(self) -> None:
        if self.collector.restarted.any():
            self.adder.abandon(self.collector.restarted)
        self.inexact += self.collector.restore_warnings() + self._adder_state.warnings
