"""Acting in environments, with exploration."""

from __future__ import annotations

import copy
import math
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from graphrl.algorithms.base import OnlineAgent, normalized_heads
from graphrl.config import derived
from graphrl.config.settings import AgentSettings, OnlineSettings
from graphrl.config.training import ReplaySettings, RolloutSettings, SDESettings, collection_phase
from graphrl.core import action_masks, global_rngs, seeding
from graphrl.core.errors import InputError
from graphrl.core.specs import MASK, Arrays, Step, info_columns
from graphrl.core.state import State, Stateful
from graphrl.data.exploration import Exploration, uniform_actions
from graphrl.data.hindsight import Hindsight
from graphrl.data.moments import PendingMoments
from graphrl.data.rollout import map_arrays
from graphrl.data.step_queue import StepQueue
from graphrl.envs.source import EnvSource
from graphrl.envs.vector import VectorEnv, make_vector_env
from graphrl.loops.segment_recorder import SegmentRecorder
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model
from graphrl.runtime.numpy_policy.program import Program
from graphrl.user_code import references
from graphrl.user_code.auto_state import AutoState

STEPS_PER_TIMING = 16  # `_fast_steps` times one policy call in this many, because reading the clock is not free.
REPLAY_SPAN = 1000  # The `span` of a `StepQueue` that feeds a replay buffer.

_CARRIES_OVER = (
    "The environment keeps state from one episode to the next, which a new instance lacks. Clear it in reset, or "
    "return all of it from get_state."
)
_LOST_COUNTERS = (
    "The environment counts in {} across episodes, and a new instance starts again. Define get_state and set_state."
)


class Episode(NamedTuple):
    step: int  # The run's step count when the episode ended.
    score: float  # The raw return.
    length: int
    info: dict[str, Any]  # The last step's info.


def training_reward(reward: np.ndarray, settings: AgentSettings) -> np.ndarray:
    """Apply `reward_clip`, and then `reward_scale`."""
    if settings.reward_clip:
        reward = np.clip(reward, -settings.reward_clip, settings.reward_clip)
    return reward if settings.reward_scale == 1 else reward * settings.reward_scale


class Collector(Stateful):
    """Steps the N environments of one process with the exploring policy. Each `worker` index has its own seeds.

    A replay loop calls `step`, and a rollout loop calls `steps`.
    """

    state_keys = {
        "envs": "envs",
        "recurrent_state": "recurrent_state",
        "pending_moments": "pending_moments",
        "exploration": "_exploration_state",
        "rng": "_rng",
        "noise_key": "_noise_key",
        "held_action": "_last_action",
        "held_steps_left": "_repeats_left",
        "global_generators": "_global_rngs",
        "hindsight": "hindsight",
        "queue": "_queue",
    }

    def __init__(self, model: Model[OnlineAgent[Any]], actor: Actor, source: EnvSource, worker: int = 0) -> None:
        s: OnlineSettings = model.algorithm.settings
        specs, replay = actor.specs, s if isinstance(s, ReplaySettings) else None
        self.model, self.actor, self._settings, self._source, self._clock = model, actor, s, source, model.clock
        self._first_env = worker * s.num_envs  # Environments are numbered across all workers.

        # A user's exploration or adder may draw from Python's or NumPy's global generator.
        global_seed, self._global_rngs = seeding.graph_seed(s.seed, "global generators", worker), None
        if not references.is_built_in(type(model.algorithm)):
            self._global_rngs = global_rngs.GlobalGenerators(global_seed, without_entropy=True)
        with global_rngs.seeded(global_seed + 1, without_entropy=True):
            self.exploration = model.algorithm.exploration()
        self.exploration.check_policy(specs.action, actor.extras)
        indices = self._first_env + np.arange(s.num_envs)
        exploring_envs = s.all_envs - (replay.exploit_envs if replay else 0)
        self._is_greedy_env = indices >= exploring_envs
        if replay and replay.exploration_ladder:
            self.exploration.rungs = indices / (exploring_envs - 1)
        self._needs_greedy = self.exploration.rungs is not None or bool(self._is_greedy_env.any())
        self._rng = seeding.stream(s.seed, "exploration", worker)
        self._exploration_state = AutoState(self.exploration, self._rng)
        self._noise_key = [seeding.graph_seed(s.seed, "acting", worker), 0]  # A seed, and a count of steps.
        self._sde = s if isinstance(s, SDESettings) and s.use_sde else None
        self._random_steps = 0 if getattr(self._sde, "use_sde_at_warmup", False) else derived.random_steps(s)
        self._action_repeat, self._repeats_left = actor.action_repeat, np.zeros(s.num_envs, np.int64)
        self._last_action = np.zeros((s.num_envs, *specs.action.column.shape), specs.action.column.dtype)

        self.envs, self._was_restored = self._make_envs(), False
        span = s.rollout_steps if isinstance(s, RolloutSettings) else REPLAY_SPAN
        self._queue = StepQueue(s.num_envs, span, cut=replay is not None) if self.envs.resets_on_next_step else None
        self.segment_recorder = SegmentRecorder(s, source, self._first_env)
        self.recurrent_state = actor.initial_state(s.num_envs)
        heads, self._info_columns = normalized_heads(model.algorithm), list(info_columns(s.info_keys))
        gamma, keys = s.gamma if s.normalize_reward_gamma is None else s.normalize_reward_gamma, s.normalize_obs_keys
        self.pending_moments = PendingMoments(
            specs, s.num_envs, obs=s.normalize_obs, reward=s.normalize_reward, gamma=gamma, heads=heads, keys=keys
        )
        self.hindsight = None
        if replay and replay.hindsight:
            self.hindsight = Hindsight(s.num_envs, replay.hindsight, seeding.stream(s.seed, "hindsight", worker))
        self.episodes: list[Episode] = []
        self.any_done = False  # Whether an episode ended in the latest `step`.
        self.steps_started = 0  # How many steps the latest `steps` started, even if one of them raised.

        # If the actions are the policy's own samples, `finish_rollout` can compute their log-probabilities and other
        # extras for the whole rollout at once, which is cheaper than at each step.
        self.defers_extras = (
            model.algorithm.learns_from == "rollouts"
            and type(self.exploration) is Exploration
            and not self._needs_greedy
            and s.acting_path == "auto"
            and not model.algorithm.has_convolutions
            and actor.evaluate_actions is not None
        )
        self._policy = actor.for_consecutive_steps(actor.sample if self.defers_extras else actor.explore, s.num_envs)

    def _make_envs(self) -> VectorEnv:
        s = self._settings
        seeds = [seeding.stream(s.seed, "env", self._first_env + i) for i in range(s.num_envs)]
        cores = max(1, math.ceil(s.worker_resources.get("CPU", 1))) if s.workers else None
        return make_vector_env(self._source, self.actor.specs, seeds, cores=cores)

    def step(self, steps_before: int, steps_after: int) -> Step:
        """Step every environment once. That takes the run's step count from `steps_before` to `steps_after`."""
        if self._queue is None:
            return self._act_and_step(steps_before, steps_after)[0]
        while not self._queue.is_ready:
            self._queue.put(*self._act_and_step(steps_before, steps_after))
        step = self._queue.take()
        self.any_done = bool(step.done.any())
        return step

    def _act_and_step(self, steps_before: int, steps_after: int) -> tuple[Step, np.ndarray | None]:
        """Return the step, and the mask of the environments that skipped it to reset."""
        s, obs = self._settings, self.envs.obs
        if self._global_rngs:
            self._global_rngs.take()
        action, extras = self._choose_action(obs, steps_before, steps_after - steps_before)
        self._clock.lap("acting")

        is_recorded = steps_before >= self.segment_recorder.start
        result = self.segment_recorder.step(self.envs, action, steps_before) if is_recorded else self.envs.step(action)
        reward, terminated, done, next_obs, _, self.any_done, finished, skipped, info = result
        self._clock.lap("environment")
        if self._global_rngs:  # The environments may have swapped in their own.
            self._global_rngs.take()

        if "state" in extras:
            next_state = self.actor.add_feedback(extras["state"], action, reward)
            extras |= {"state": self.recurrent_state, "next_state": next_state}
            self.recurrent_state = next_state
        if info is not None:
            extras |= zip(self._info_columns, info.T.astype(np.float32), strict=True)
        if self.any_done:
            self.episodes += [Episode(steps_after, *outcome) for outcome in finished]
            self._begin_episodes(done)
        if skipped is not None:
            self._begin_episodes(skipped)
        terminated = done if s.terminal_on_time_limit else terminated
        return Step(obs, action, training_reward(reward, s), terminated, done, next_obs, extras), skipped

    def _choose_action(self, obs: Arrays, step: int, stride: int) -> tuple[np.ndarray, Arrays]:
        """Return the environments' actions, and the policy's outputs."""
        self._noise_key[1] += 1
        is_warm_up, outputs = step < self._random_steps, {}
        if not is_warm_up or self.actor.state_size or self.actor.extras:  # Warm-up steps store a state and extras.
            key = self._held_key(step, stride) if self._sde else self._noise_key
            outputs = self._policy({**obs, "state": self.recurrent_state, "key": key})
        if is_warm_up:
            action = uniform_actions(self.actor.specs.action, self._settings.num_envs, self._rng, obs.get(MASK))
        elif self._needs_greedy:
            greedy = self.actor.greedy({**obs, "state": self.recurrent_state})["action"]
            action = self._explore(outputs | {"greedy": greedy}, obs, step)
            action[self._is_greedy_env] = greedy[self._is_greedy_env]
        elif self.defers_extras:
            action = outputs.pop("sample")
        else:
            action = self._explore(outputs, obs, step)
        if self._action_repeat > 1:
            is_due = self._repeats_left == 0
            if MASK in obs:
                is_due |= ~action_masks.allows(obs[MASK], self._last_action, self.actor.specs.action)
            self._last_action[is_due], self._repeats_left[is_due] = action[is_due], self._action_repeat
            self._repeats_left -= 1
            action = self._last_action.copy()
        return action, outputs

    def _held_key(self, step: int, stride: int) -> list[int]:
        """Return a noise key that changes only when gSDE's matrices are due, which holds them without any state.

        As in Stable-Baselines3, they are due at the start of each phase of collecting, and every `sde_sample_freq`
        steps from there. `step` is the run's step count, to which a step of the environments adds `stride`.
        """
        s, (seed, count) = self._sde, self._noise_key
        assert s
        phase_steps = collection_phase(s)[1]
        if phase_steps is None:  # The phase began when the latest episode ended.
            age = int(self.envs.lengths.min())
            return [seed, count - (age % s.sde_sample_freq if s.sde_sample_freq > 0 else age)]
        # A burst is due at each multiple of train_freq, which need not be one of the stride.
        period = max(s.train_freq, stride) if isinstance(s, ReplaySettings) and not s.workers else phase_steps * stride
        phase, offset = divmod(step, period)
        hold = s.sde_sample_freq if s.sde_sample_freq > 0 else phase_steps
        return [seed, phase * math.ceil(phase_steps / hold) + offset // stride // hold]

    def _explore(self, policy: Arrays, obs: Arrays, step: int) -> np.ndarray:
        """Return the exploration's actions as a copy, because it may reuse its array."""
        if MASK in obs:
            policy = policy | {MASK: obs[MASK]}
        chosen, like = np.asarray(self.exploration.choose(policy, step, self._rng)), self._last_action
        try:
            return chosen.astype(like.dtype, casting="same_kind").reshape(like.shape)
        except (TypeError, ValueError):
            raise InputError(
                f"{type(self.exploration).__name__}.choose gave {chosen.dtype} of the shape {chosen.shape}. "
                f"Return {like.dtype} of the shape {like.shape}."
            ) from None

    def _begin_episodes(self, envs: np.ndarray) -> None:
        self.recurrent_state = np.where(envs[:, None], np.float32(0), self.recurrent_state)
        self._repeats_left[envs] = 0
        self.exploration.reset(envs)

    def steps(self, steps_before: int, stride: int, max_steps: int) -> Step:
        """Take from 1 to `max_steps` steps, as arrays [T, N, ...]. Each adds `stride` to the run's step count."""
        can_run = self.envs.can_run and steps_before < self.segment_recorder.start
        if self.defers_extras and can_run and not self.actor.state_size and self.acts_in_numpy:
            return self._fast_steps(steps_before, stride, max_steps)
        self.steps_started = 1
        return map_arrays(lambda array: array[None], self.step(steps_before, steps_before + stride))

    def _fast_steps(self, steps_before: int, stride: int, max_steps: int) -> Step:
        """Take the steps that `step` would, but through `VectorEnv.run`, which does its bookkeeping once at the end."""
        act, key, first_counter, timings = self._policy, self._noise_key, self._noise_key[1], []

        def policy(obs: Arrays) -> np.ndarray:
            key[1] += 1
            started = key[1] - first_counter
            inputs = {**obs, "key": self._held_key(steps_before + (started - 1) * stride, stride) if self._sde else key}
            if started % STEPS_PER_TIMING != 1:
                return act(inputs)["sample"]
            began = perf_counter()
            action = act(inputs)["sample"]
            timings.append(perf_counter() - began)
            return action

        try:
            obs, action, reward, last = self.envs.run(policy, max_steps)
        finally:
            self.steps_started = count = key[1] - first_counter
        self._clock.credit("acting", count * float(np.median(timings)))
        self._clock.lap("environment")
        self.episodes += [Episode(steps_before + count * stride, *outcome) for outcome in last.finished]
        terminated, done = np.zeros((2, *reward.shape), bool)  # Only the last step can have ended an episode.
        terminated[-1] = last.done if self._settings.terminal_on_time_limit else last.terminated
        done[-1] = last.done
        next_obs = {name: np.concatenate([rows[1:], last.next_obs[name][None]]) for name, rows in obs.items()}
        return Step(obs, action, training_reward(reward, self._settings), terminated, done, next_obs, {})

    def next_inputs(self) -> Arrays | None:
        """Return the policy's inputs for the next step, or None if the environments are ahead of the returned steps."""
        return None if self._queue else self.envs.obs | {"state": self.recurrent_state}

    @property
    def acts_in_numpy(self) -> bool:
        """Whether acting needs the session only for `load_weights`."""
        return isinstance(self._policy, Program) and not self._needs_greedy

    def load_weights(self) -> None:
        assert isinstance(self._policy, Program)
        self._policy.load_weights()

    def compute_goal_rewards(self, env: int, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Serve as the `hindsight.RewardFn` of these environments."""
        reward, terminated = self.envs.goal_rewards(env, steps, *goals)
        return training_reward(reward, self._settings), terminated

    def take_episodes(self) -> list[Episode]:
        episodes, self.episodes = self.episodes, []
        return episodes

    @property
    def restarted(self) -> np.ndarray:
        """The mask of the environments that could not be restored, and have started a new episode."""
        return np.array([reason is not None for reason in self.envs.restart_reasons])

    def restore_warnings(self) -> list[str]:
        """Return a sentence for each thing that a restore lost, in the environments or the exploration."""
        reasons = dict.fromkeys(filter(None, self.envs.restart_reasons))
        warnings = [f"A new episode was started, because {reason}." for reason in reasons]
        if self._was_restored and self._source.has_cross_episode_state:
            warnings.append(_CARRIES_OVER)
        elif lost := sorted(set(self.envs.lost_counters)):
            warnings.append(_LOST_COUNTERS.format(", ".join(lost)))
        return warnings + self._exploration_state.warnings

    def release(self) -> None:
        """Close the environments until `reclaim`, so that another instance of the simulator can run."""
        self._released_state = copy.deepcopy(self.envs.get_state())
        self.envs.close()

    def reclaim(self) -> None:
        self.envs = self._make_envs()
        self.envs.set_state(self._released_state)
        self._handle_env_restarts()

    def close(self) -> None:
        self.envs.close()
        global_rngs.release()

    def get_state(self) -> State:
        return super().get_state() | {"noise_key": np.array(self._noise_key, np.int64)}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._noise_key = [int(part) for part in self._noise_key]
        self.segment_recorder.interrupt()
        self._handle_env_restarts()

    def _handle_env_restarts(self) -> None:
        self._was_restored = True
        if self.restarted.any():  # Not called with an empty mask, because a user's `Exploration.reset` may ignore it.
            self.segment_recorder.interrupt()
            self._begin_episodes(self.restarted)
            self.pending_moments.returns[self.restarted] = 0
            if self.hindsight:
                self.hindsight.abandon(self.restarted)
            if self._queue:
                self._queue.clear()
