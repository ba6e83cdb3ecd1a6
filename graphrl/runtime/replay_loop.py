"""Training from a replay: act, store, and update at a fixed ratio."""

from __future__ import annotations

from typing import ClassVar

from graphrl import seeding
from graphrl.config.settings import ReplaySettings, SequenceSettings
from graphrl.data.n_step import NStepAdder
from graphrl.data.replay import PrioritizedReplay, Replay, item_bytes, stored_bytes
from graphrl.data.sequences import SequenceAdder
from graphrl.envs.source import EnvSource
from graphrl.errors import InputError, byte_size
from graphrl.runtime import memory
from graphrl.runtime.collector import Collector, Episode
from graphrl.runtime.loop import Loop, next_multiple
from graphrl.runtime.model import Model
from graphrl.specs import Arrays, Column
from graphrl.state import State

MAX_UPDATES_PER_CALL = 128
MAX_PRIORITIZED_UPDATES_PER_CALL = 16  # Priorities change only between calls.
MAX_BYTES_PER_CALL = 32_000_000


def make_adder(model: Model) -> NStepAdder | SequenceAdder:
    s = model.settings
    if not isinstance(s, SequenceSettings):
        return NStepAdder(model.specs, s.num_envs, n=s.n_step, gamma=s.gamma)
    return SequenceAdder(
        model.specs, s.num_envs, n=s.n_step, gamma=s.gamma, length=s.sequence_length, burn_in=s.burn_in,
        period=s.sequence_period or s.sequence_length, state_size=model.algorithm.state_size,
    )  # fmt: skip


def gather(collector: Collector, adder: NStepAdder | SequenceAdder, steps_before: int, steps_after: int) -> Arrays:
    """Take one step, count it for the normalizers, and return the items that it completes."""
    step = collector.step(steps_before, steps_after)
    if collector.tally.moments:
        collector.tally.add(step.obs, step.reward[None], step.done[None])
    return adder.add(step)


class ReplayLearning(Loop):
    """The learning half, wherever the items come from."""

    state_fields: ClassVar[tuple[str, ...]] = (*Loop.state_fields, "replay", "_next_burst", "_owed")
    settings: ReplaySettings

    def __init__(self, model: Model) -> None:
        s, adder = model.settings, make_adder(model)
        columns, capacity = adder.columns, -(-s.buffer_size // adder.steps_per_item)
        self._step_bytes = stored_bytes(columns, adder.steps_per_item) // adder.steps_per_item
        needed, available = s.buffer_size * self._step_bytes, memory.available_bytes()
        if needed > available:
            raise InputError(
                f"A replay of {s.buffer_size:,} steps needs {byte_size(needed)}, and {byte_size(available)} of memory "
                "is free. Lower buffer_size."
            )
        super().__init__(model, columns | ({"weight": Column(())} if s.prioritized else {}), s.batch_size)
        if s.prioritized and "priority" not in self.learner.stat_names:
            raise InputError(f"{s.algo} gives no priorities. Turn prioritized off, or give its Objective a priority.")
        self._per_call = min(
            MAX_PRIORITIZED_UPDATES_PER_CALL if s.prioritized else MAX_UPDATES_PER_CALL,
            max(1, MAX_BYTES_PER_CALL // (s.batch_size * item_bytes(columns))),
        )
        self.learner.build_update(room=self._per_call if s.train_after_episode else 0)
        model.start()

        rng = seeding.stream(s.seed, "replay")
        self.replay = (
            PrioritizedReplay(columns, capacity, rng, alpha=s.priority_alpha, epsilon=s.priority_epsilon)
            if s.prioritized
            else Replay(columns, capacity, rng)
        )
        self._next_burst, self._owed = next_multiple(s.learning_starts, s.train_freq), 0.0
        self._burst = s.gradient_steps
        if s.samples_per_insert:
            self._burst = s.samples_per_insert * s.train_freq / (s.batch_size * adder.steps_per_item)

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
        for done in range(0, updates, self._per_call):
            count = min(self._per_call, updates - done)
            batches, numbers = self.replay.sample(count, s.batch_size, s.priority_beta(self.steps))
            outputs = self.learner.update(batches, self.steps)
            if isinstance(self.replay, PrioritizedReplay):
                self.replay.update_priorities(numbers.ravel(), outputs["priority"].ravel())

    def report(self) -> dict[str, float | None]:
        report = super().report() | {"replay_size": len(self.replay)}
        if isinstance(self.replay, PrioritizedReplay):
            report |= {
                "priority_beta": self.settings.priority_beta(self.steps),
                "top_priority": self.replay.top_priority,
            }
        return report

    def replay_bytes(self) -> int:
        s = self.settings
        return min(s.buffer_size, s.total_timesteps) * self._step_bytes if s.checkpoint_replay else 0

    def set_state(self, state: State) -> None:
        super().set_state({"replay": self.replay.get_state(), **state})
        if "replay" not in state:  # Fill it again, with the trained policy, before learning from it.
            s = self.settings
            self._next_burst = next_multiple(self.steps + max(s.learning_starts, s.batch_size), s.train_freq)
            self.inexact.append("The replay starts empty, because the checkpoint does not hold it.")


class ReplayLoop(ReplayLearning):
    """Acts and learns in turn, in one process. A boundary follows each step of the environments."""

    state_fields = (*ReplayLearning.state_fields, "collector", "adder")

    def __init__(self, model: Model, source: EnvSource) -> None:
        super().__init__(model)
        self.collector, self.adder = Collector(model, self.actor, source), make_adder(model)

    def advance(self) -> list[Episode]:
        before, self.steps = self.steps, self.steps + self.settings.num_envs
        self.replay.add(gather(self.collector, self.adder, before, self.steps))
        held_back = self.settings.train_after_episode and not self.collector.envs.any_done
        if not held_back and (updates := self.updates_due()):
            if self.normalizer.moments:
                self.normalizer.merge(self.collector.tally.hand_over())
            self.learn(updates)
        self.model.clock.lap("sampling")
        return self.collector.take_episodes()

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.adder.abandon(self.collector.lost)
        self.inexact += self.collector.losses()

    def close(self) -> None:
        self.collector.envs.close()
        super().close()
