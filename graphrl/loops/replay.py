"""Off-policy training: act, store the transitions in a replay buffer, and update at a fixed ratio.

Start reading at `ReplayLoop.advance`.
"""

from __future__ import annotations

import contextlib
import math

import numpy as np

from graphrl.algorithms.base import Algorithm
from graphrl.config.training import ReplaySettings
from graphrl.core import resources, seeding
from graphrl.core.errors import InputError, check_column_names
from graphrl.core.specs import Arrays, Column, Columns, info_columns
from graphrl.core.state import State
from graphrl.data.adder import Adder
from graphrl.data.frames import frame_count
from graphrl.data.moments import Normalizer
from graphrl.data.n_step import NStepAdder, transition_columns
from graphrl.data.replay import PrioritizedReplay, Replay, stored_bytes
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

# Limits for one call of `Learner.update`.
MAX_UPDATES_PER_CALL = 128
MAX_PRIORITIZED_UPDATES_PER_CALL = 16  # Priorities change only between calls.
MAX_BYTES_PER_CALL = 32_000_000
MAX_DEVICE_BYTES_PER_CALL = 512_000_000  # On a GPU.

MAX_OVERLAPPED_STEPS = 16  # The most steps that `_advance_overlapped` takes during one burst.


def collect_items(collector: Collector, adder: Adder, steps_before: int, steps_after: int) -> Arrays:
    """Step the environments once, and return the replay items that this step completes."""
    step = collector.step(steps_before, steps_after)
    if collector.pending_moments.moments:
        collector.pending_moments.add(step.obs, step.reward[None], step.done[None])
    if collector.hindsight:
        return collector.hindsight.add(adder.add(step), step.done, collector.compute_goal_rewards)
    return adder.add(step) or {name: np.empty((0, *c.shape), c.dtype) for name, c in adder.columns.items()}


def make_learner_and_adder(
    model: ReplayModel, actor: Actor, batch_size: int | None, more_columns: Columns | None = None
) -> tuple[Learner, Adder]:
    """Build the learner, and an adder that stores only those extras and values of `info` that the objective reads."""
    algorithm, s = model.algorithm, model.algorithm.settings
    required = algorithm.adder({}).columns
    check_column_names("The adder has a column", required, ("weight",))
    extras = actor.extras | info_columns(s.info_keys)
    columns = FrozenOutputs(actor, s).columns(algorithm.adder(extras).columns)
    learner = Learner(model, columns | (more_columns or {}), batch_size, extras.keys() - required.keys())
    adder = algorithm.adder({name: column for name, column in extras.items() if name in learner.columns})
    if s.hindsight and (type(adder) is not NStepAdder or adder.columns != transition_columns(actor.specs)):
        raise InputError(f"hindsight relabels plain transitions, and {s.algo} stores other items. Set hindsight to 0.")
    return learner, adder


class ReplayLearning(Loop):
    """The replay buffer and the updates. A subclass adds the items, from its own environments or from workers.

    A burst is the group of updates that falls due every `train_freq` steps.
    """

    state_keys = {"replay": "replay", "next_burst": "_next_burst", "updates_owed": "_updates_owed"}
    actor: Actor

    def __init__(self, model: ReplayModel, source: EnvSource) -> None:
        s = self.settings = model.algorithm.settings
        self.actor = Actor(model)
        importance_weights = {"weight": Column(())} if s.prioritized else {}
        learner, self.adder = make_learner_and_adder(model, self.actor, s.batch_size, importance_weights)
        if s.prioritized and "priority" not in learner.stat_names:
            raise InputError(f"{s.algo} gives no priorities. Turn prioritized off, or set its Objective's priority.")
        self._frozen_outputs = FrozenOutputs(self.actor, s)
        self.replay = self._make_replay(source)

        limit = MAX_PRIORITIZED_UPDATES_PER_CALL if s.prioritized else MAX_UPDATES_PER_CALL
        batch_bytes = s.batch_size * self.replay.item_bytes
        self._max_updates = min(limit, max(1, MAX_BYTES_PER_CALL // batch_bytes))
        if model.on_gpu and not (s.prioritized or s.train_after_episode):
            self._max_updates = max(1, MAX_DEVICE_BYTES_PER_CALL // batch_bytes)
        learner.batch_source = self._batch_source = ReplaySource(model, self.replay, self.adder.steps_per_item)
        learner.build_update(
            pad_to=self._max_updates if s.train_after_episode else 0, needed=["priority"] if s.prioritized else []
        )
        keys = s.normalize_obs_keys
        normalizer = Normalizer(self.actor.specs, obs=s.normalize_obs, reward=s.normalize_reward, keys=keys)
        super().__init__(model, learner, normalizer)

        self._next_burst, self._updates_owed = next_multiple(s.learning_starts, s.train_freq), 0.0
        self._updates_per_burst: float = s.gradient_steps
        if s.samples_per_insert:
            samples_per_burst = s.samples_per_insert * s.train_freq * (1 + s.hindsight)
            self._updates_per_burst = samples_per_burst / (s.batch_size * self.adder.steps_per_item)

    def _make_replay(self, source: EnvSource) -> Replay:
        s, steps_per_item = self.settings, self.adder.steps_per_item
        columns = self._frozen_outputs.columns(self.adder.columns)
        new_frames = {p.name: frame_count(p.column) for p in self.actor.specs.obs if p.name in source.unstacked_images}
        self._step_bytes = (1 + s.hindsight) * stored_bytes(columns, steps_per_item, new_frames) // steps_per_item
        size = s.buffer_size * self._step_bytes
        resources.require_memory(size, f"A replay of {s.buffer_size:,} steps", "Lower buffer_size.")
        rng, capacity = seeding.stream(s.seed, "replay"), math.ceil(s.buffer_size * (1 + s.hindsight) / steps_per_item)
        if s.prioritized:
            per_batch = s.priority_normalization == "batch"
            return PrioritizedReplay(
                columns, capacity, rng, alpha=s.priority_alpha, epsilon=s.priority_epsilon, per_batch=per_batch
            )
        return Replay(columns, capacity, rng)

    def updates_due(self, ahead: int = 0) -> int:
        """Return the number of updates that fell due since the last call, or will within `ahead` steps."""
        while self._next_burst <= self.steps + ahead:
            self._next_burst += self.settings.train_freq
            self._updates_owed += self._updates_per_burst
        updates = int(self._updates_owed)
        self._updates_owed -= updates  # A fraction carries over.
        return updates if len(self.replay) else 0

    def learn(self, updates: int) -> None:
        """Sample a minibatch for each update, and train on them."""
        s, batch_source = self.settings, self._batch_source
        self.model.write_normalizer(self.normalizer)
        while updates:
            count = min(updates, self._max_updates)
            batches, ids = self.replay.sample(count, s.batch_size, s.priority_beta(self.steps), batch_source.batches)
            outputs = self.learner.update(batches, self.steps)
            if isinstance(self.replay, PrioritizedReplay):
                self.replay.update_priorities(ids.ravel(), outputs["priority"].ravel())
            updates -= count

    def report(self) -> dict[str, float | None]:
        report = super().report() | {"replay_size": len(self.replay)}
        if isinstance(self.replay, PrioritizedReplay):
            report["priority_beta"] = self.settings.priority_beta(self.steps)
            report["top_priority"] = self.replay.top_priority
        return report

    def replay_bytes(self) -> int:
        s = self.settings
        return min(s.buffer_size, s.total_timesteps) * self._step_bytes if s.checkpoint_replay else 0

    def set_state(self, state: State) -> None:
        super().set_state({"replay": self.replay.get_state(), **state})
        self._batch_source.invalidate()
        if "replay" not in state:  # Refill the replay, with the trained policy, before learning from it.
            s = self.settings
            self._next_burst = next_multiple(self.steps + max(s.learning_starts, s.batch_size), s.train_freq)
            self.inexact.append("The replay starts empty, because the checkpoint does not hold it.")


class ReplayLoop(CollectingLoop, ReplayLearning):
    """Acts and learns in one process."""

    state_keys = {"collector": "collector", "adder": "_adder_state"}

    def __init__(self, model: ReplayModel, source: EnvSource) -> None:
        super().__init__(model, source)
        self.collector, self._adder_state = Collector(model, self.actor, source), AutoState(self.adder)
        self.resources.callback(self.collector.close)
        s = self.settings
        # Updates can overlap the steps before them if they depend on those only through the items that they sample.
        self._can_overlap = (
            type(self.adder) is NStepAdder
            and not (s.n_step > 1 or s.hindsight or s.prioritized or s.train_after_episode or self.normalizer.moments)
            # All the updates that fall due together must fit in one call of `Learner.update`.
            and 1 <= self._updates_per_burst <= self._max_updates // (2 + s.num_envs // s.train_freq)
            and self.collector.acts_in_numpy
            and s.inter_op_threads == s.intra_op_threads == 1  # An update on two threads leaves no core to spare.
        )

    def advance(self) -> list[Episode]:
        """Step the environments, store the transitions, and run the updates that are due."""
        s = self.settings
        if self._can_overlap and self.replay.added and not self.return_on_episode_end:
            count = math.ceil((self._next_burst - self.steps) / s.num_envs)
            if count <= MAX_OVERLAPPED_STEPS and self.steps + count * s.num_envs <= self.next_event_step:
                return self._advance_overlapped(count)
        self._step()
        waits_for_episode = s.train_after_episode and not self.collector.any_done
        if not waits_for_episode and (updates := self.updates_due()):
            if self.normalizer.moments:
                self.normalizer.merge(self.collector.pending_moments.flush())
            self.learn(updates)
        self.model.clock.lap("sampling")
        return self.collector.take_episodes()

    def _step(self) -> None:
        before, self.steps = self.steps, self.steps + self.settings.num_envs  # First, so that an error names this step.
        self.replay.add(self._frozen_outputs.items(collect_items(self.collector, self.adder, before, self.steps)))

    def _advance_overlapped(self, count: int) -> list[Episode]:
        """Take the `count` steps up to the next burst, and run that burst at the same time in another thread.

        The results are those of the plain order: the actor keeps its old weights, and a burst that samples one of the
        new steps, which is rare in a large replay, runs afterwards instead.
        """
        new_items = count * self.settings.num_envs
        end = self.steps + new_items
        slots = self.replay.sample_slots(self.updates_due(ahead=new_items), self.settings.batch_size, new_items)
        must_wait = self.replay.would_overwrite(slots, new_items)
        with contextlib.ExitStack() as stack:
            if not must_wait:
                self.collector.load_weights()
                stack.enter_context(self.learner.update_in_background(self._batch_source.batches(slots), end))
            for _ in range(count):
                self._step()
        if must_wait:
            self.learner.update(self._batch_source.batches(slots), end)
        return self.collector.take_episodes()

    def _handle_env_restarts(self) -> None:
        if self.collector.restarted.any():
            self.adder.abandon(self.collector.restarted)
        self.inexact += self.collector.restore_warnings() + self._adder_state.warnings
