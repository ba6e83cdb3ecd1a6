"""Acting in environments, with exploration."""

from __future__ import annotations

import copy
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from graphrl.algorithms.base import OnlineAgent
from graphrl.config.settings import AgentSettings, OnlineSettings
from graphrl.config.training import ReplaySettings, RolloutSettings
from graphrl.core import global_rngs, seeding
from graphrl.core.errors import InputError
from graphrl.core.specs import Arrays, Step
from graphrl.core.state import State, Stateful
from graphrl.data.exploration import Exploration, uniform_actions
from graphrl.data.hindsight import Hindsight
from graphrl.data.moments import PendingMoments
from graphrl.data.rollout import mapped
from graphrl.data.step_queue import StepQueue
from graphrl.envs.source import EnvSource
from graphrl.envs.vector import VectorEnv, make_vector_env
from graphrl.loops.segment_recorder import SegmentRecorder
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model
from graphrl.runtime.numpy_policy.program import Program
from graphrl.user_code.auto_state import AutoState

STEPS_PER_READING = 16  # How often a run of steps times its acting.
REPLAY_SPAN = 1000  # Steps after which a `StepQueue` that feeds a replay drops its surplus.

_CARRIES_OVER = (
    "The environment keeps something from one episode to the next, which a new instance lacks. Clear it in reset, or "
    "give all of it in get_state."
)
_LOST_COUNTERS = (
    "The environment counts in {} across episodes, and a new instance starts again. Give it get_state and set_state."
)


class Episode(NamedTuple):
    step: int  # The run's step count when it ended.
    score: float  # The raw return.
    length: int
    info: dict[str, Any]  # The last step's.


def training_reward(reward: np.ndarray, settings: AgentSettings) -> np.ndarray:
    if settings.reward_clip:
        reward = np.clip(reward, -settings.reward_clip, settings.reward_clip)
    return reward if settings.reward_scale == 1 else reward * settings.reward_scale


class Collector(Stateful):
    """Steps one set of environments. `worker` tells the sets of one run apart."""

    state_keys = {
        "envs": "envs",
        "recurrent_state": "recurrent_state",
        "pending_moments": "pending_moments",
        "exploration": "_exploration_state",
        "rng": "_rng",
        "noise_key": "_key",
        "held_action": "_held",
        "held_steps_left": "_hold_for",
        "global_generators": "_globals",
        "hindsight": "hindsight",
        "queue": "_queue",
    }

    def __init__(self, model: Model[OnlineAgent[Any]], actor: Actor, source: EnvSource, worker: int = 0) -> None:
        s: OnlineSettings = model.algorithm.settings
        specs, replay = actor.specs, s if isinstance(s, ReplaySettings) else None
        self._settings, self._actor, self._action_spec = s, actor, specs.action
        self._clock, self._lap = model.clock, model.clock.lap
        # For a user's exploration and adder.
        globals_seed, self._globals = seeding.graph_seed(s.seed, "global generators", worker), None
        if not type(model.algorithm).__module__.startswith("graphrl."):
            self._globals = global_rngs.GlobalGenerators(globals_seed, without_entropy=True)
        with global_rngs.seeded(globals_seed + 1, without_entropy=True):
            self.exploration = model.algorithm.exploration()
        self._rng = seeding.stream(s.seed, "exploration", worker)
        self.exploration.check_policy(specs.action, actor.extras)
        first = worker * s.num_envs
        self._source, self._first, self._restored = source, first, False
        self.envs = self._make_envs()
        self.segment_recorder = SegmentRecorder(s, source, first)
        self.recurrent_state = actor.first_state(s.num_envs)
        self.pending_moments = PendingMoments(
            specs, s.num_envs, obs=s.normalize_obs, reward=s.normalize_reward, gamma=s.gamma
        )
        self.episodes: list[Episode] = []
        self.any_done, self.begun = False, 0  # In the latest `step`, and in the latest `steps`.
        span = s.rollout_steps if isinstance(s, RolloutSettings) else REPLAY_SPAN
        self._queue = StepQueue(s.num_envs, span, cut=replay is not None) if self.envs.skips else None
        goals = seeding.stream(s.seed, "hindsight", worker)
        self.hindsight = Hindsight(s.num_envs, replay.hindsight, goals) if replay and replay.hindsight else None
        # Indices run through all workers' environments. The last ones only exploit.
        indices, exploring = first + np.arange(s.num_envs), s.all_envs - (replay.exploit_envs if replay else 0)
        self._exploits = indices >= exploring
        if replay and replay.exploration_ladder:
            self.exploration.rungs = indices / (exploring - 1)
        self._exploration_state = AutoState(self.exploration, self._rng)
        self._needs_greedy = self.exploration.rungs is not None or bool(self._exploits.any())
        self._key = [seeding.graph_seed(s.seed, "acting", worker), 0]  # The noise's seed, and its counter.
        self._random_steps, self._repeat = replay.warm_up_random_steps if replay else 0, actor.action_repeat
        self._held = np.zeros((s.num_envs, *specs.action.column.shape), specs.action.column.dtype)
        self._hold_for = np.zeros(s.num_envs, np.int64)
        self._takes_sample = type(self.exploration) is Exploration and not self._needs_greedy
        # A rollout's extras cost less all at once, from its actions, where those are the policy's own samples.
        is_on_policy = model.algorithm.learns_from == "rollouts" and self._takes_sample and self._repeat == 1
        is_cheap = s.acting_path == "auto" and not model.algorithm.has_convolutions
        self.leaves_extras = bool(is_on_policy and is_cheap and actor.extras_of)
        self._act = actor.for_consecutive_steps(actor.sample if self.leaves_extras else actor.explore, s.num_envs)

    @property
    def acts_in_numpy(self) -> bool:
        """Whether it reads the session only to take new weights."""
        return isinstance(self._act, Program) and not self._needs_greedy

    def take_weights(self) -> None:
        assert isinstance(self._act, Program)
        self._act.take_weights()

    def _make_envs(self) -> VectorEnv:
        s = self._settings
        seeds = [seeding.stream(s.seed, "env", self._first + i) for i in range(s.num_envs)]
        return make_vector_env(self._source, self._actor.specs, seeds, cores=1 if s.workers else None)

    def step(self, steps_before: int, steps_after: int) -> Step:
        """One step of every environment, which takes the run's count from `steps_before` to `steps_after`."""
        if self._queue is None:
            return self._act_and_step(steps_before, steps_after)[0]
        while not self._queue.is_ready:
            self._queue.put(*self._act_and_step(steps_before, steps_after))
        self.any_done = bool((step := self._queue.take()).done.any())
        return step

    def _act_and_step(self, steps_before: int, steps_after: int) -> tuple[Step, np.ndarray | None]:
        """Also returns the environments that skipped the step."""
        s, obs = self._settings, self.envs.obs
        self._key[1] += 1
        if self._globals:
            self._globals.take()
        at_random, extras = steps_before < self._random_steps, Arrays()
        if not at_random or self._actor.state_size or self._actor.extras:  # Random steps have a state and extras too.
            extras = self._act({**obs, "state": self.recurrent_state, "key": self._key})
        if at_random:
            action = uniform_actions(self._action_spec, s.num_envs, self._rng)
        elif self._needs_greedy:
            greedy = self._actor.greedy({**obs, "state": self.recurrent_state})["action"]
            action = self._explore(extras | {"greedy": greedy}, steps_before)
            action[self._exploits] = greedy[self._exploits]
        else:
            action = extras.pop("sample") if self.leaves_extras else self._explore(extras, steps_before)
        if self._repeat > 1:
            free = self._hold_for == 0
            self._held[free], self._hold_for[free] = action[free], self._repeat
            self._hold_for -= 1
            action = self._held.copy()

        self._lap("acting")
        is_audited = steps_before >= self.segment_recorder.start
        result = self.segment_recorder.step(self.envs, action, steps_before) if is_audited else self.envs.step(action)
        reward, terminated, done, next_obs, _, self.any_done, finished, skipped = result
        self._lap("environment")
        if self._globals:
            self._globals.take()
        if "state" in extras:
            next_state = self._actor.after_step(extras["state"], action, reward)
            extras |= {"state": self.recurrent_state, "next_state": next_state}
            self.recurrent_state = next_state
        if self.any_done:
            self.episodes += [Episode(steps_after, *outcome) for outcome in finished]
            self._begin_episodes(done)
        if skipped is not None:
            self._begin_episodes(skipped)
        terminated = done if s.terminal_on_time_limit else terminated
        return Step(obs, action, training_reward(reward, s), terminated, done, next_obs, extras), skipped

    def steps(self, first: int, stride: int, most: int) -> Step:
        """At least one step and at `most` this many, as arrays [T, N, ...]. Each adds `stride` to the run's count.

        `begun` counts them, also if one fails.
        """
        can_run = self.envs.can_run and first < self.segment_recorder.start
        if self.leaves_extras and can_run and not self._actor.state_size and self.acts_in_numpy:
            return self._run_policy(first, stride, most)
        self.begun = 1
        return mapped(lambda array: array[None], self.step(first, first + stride))

    def _run_policy(self, first: int, stride: int, most: int) -> Step:
        """What `step` does for a policy whose own samples are taken as they are, by way of `VectorEnv.run`."""
        act, key, counted, readings = self._act, self._key, self._key[1], []

        def policy(obs: Arrays) -> np.ndarray:
            key[1] += 1
            if (key[1] - counted) % STEPS_PER_READING != 1:
                return act({**obs, "key": key})["sample"]
            began = perf_counter()
            action = act({**obs, "key": key})["sample"]
            readings.append(perf_counter() - began)
            return action

        try:
            obs, action, reward, last = self.envs.run(policy, most)
        finally:
            self.begun = count = key[1] - counted
        self._clock.split_lap("environment", "acting", count * float(np.median(readings)))
        self.episodes += [Episode(first + count * stride, *outcome) for outcome in last.finished]
        ends = np.zeros((2, *reward.shape), bool)
        ends[:, -1] = last.done if self._settings.terminal_on_time_limit else last.terminated, last.done
        next_obs = {name: np.concatenate([rows[1:], last.next_obs[name][None]]) for name, rows in obs.items()}
        return Step(obs, action, training_reward(reward, self._settings), ends[0], ends[1], next_obs, {})

    def _explore(self, policy: Arrays, step: int) -> np.ndarray:
        """A copy in the actions' type: the exploration may go on writing into the array that it returns."""
        chosen, like = np.asarray(self.exploration.choose(policy, step, self._rng)), self._held
        try:
            return chosen.astype(like.dtype, casting="same_kind").reshape(like.shape)
        except (TypeError, ValueError):
            raise InputError(
                f"{type(self.exploration).__name__}.choose gave {chosen.dtype} of the shape {chosen.shape}. "
                f"Return {like.dtype} of the shape {like.shape}."
            ) from None

    def judge_goals(
        self, env: int, steps: np.ndarray, achieved: np.ndarray, desired: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        reward, terminated = self.envs.judge_goals(env, steps, achieved, desired)
        return training_reward(reward, self._settings), terminated

    def _begin_episodes(self, envs: np.ndarray) -> None:
        self.recurrent_state = np.where(envs[:, None], np.float32(0), self.recurrent_state)
        self._hold_for[envs] = 0
        self.exploration.reset(envs)

    def take_episodes(self) -> list[Episode]:
        episodes, self.episodes = self.episodes, []
        return episodes

    @property
    def restarted(self) -> np.ndarray:
        """The mask of environments that `set_state` had to give a new episode."""
        return np.array([reason is not None for reason in self.envs.restart_reasons])

    def restore_warnings(self) -> list[str]:
        """Why episodes restarted on resume, and what the exploration could not restore."""
        reasons = dict.fromkeys(filter(None, self.envs.restart_reasons))
        warnings = [f"A new episode was started, because {reason}." for reason in reasons]
        if self._restored and self._source.carries_over:
            warnings.append(_CARRIES_OVER)
        elif lost := sorted(set(self.envs.lost_counters)):
            warnings.append(_LOST_COUNTERS.format(", ".join(lost)))
        return warnings + self._exploration_state.warnings

    def release(self) -> None:
        """Close the environments until `reclaim`, so that another instance may live."""
        self._released = copy.deepcopy(self.envs.get_state())
        self.envs.close()

    def reclaim(self) -> None:
        self.envs = self._make_envs()
        self.envs.set_state(self._released)
        self._take_up_restored()

    def close(self) -> None:
        self.envs.close()
        global_rngs.give_back()

    def get_state(self) -> State:
        return super().get_state() | {"noise_key": np.array(self._key, np.int64)}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._key = [int(part) for part in self._key]
        self.segment_recorder.interrupt()
        self._take_up_restored()

    def _take_up_restored(self) -> None:
        self._restored = True
        if self.restarted.any():  # A user's reset may ignore its mask.
            self.segment_recorder.interrupt()
            self._begin_episodes(self.restarted)
            self.pending_moments.returns[self.restarted] = 0
            if self.hindsight:
                self.hindsight.abandon(self.restarted)
            if self._queue:
                self._queue.clear()
