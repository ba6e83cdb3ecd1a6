"""`VectorEnv`: the interface that every back end offers to the rest of graphrl, and the bookkeeping that they share."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from graphrl.core import action_masks
from graphrl.core.errors import RunError
from graphrl.core.specs import MASK, Arrays, Specs
from graphrl.core.state import State, Stateful
from graphrl.envs.observations import all_finite
from graphrl.envs.source import EnvSource
from graphrl.envs.vector.records import ActionRecords
from graphrl.envs.vector.stacking import FrameStacker

_STEPS_PER_SUM, _SECONDS_PER_RUN = 256, 0.05
_BAD_ACTION = "The policy gave a NaN or infinite action. Lower learning_rate or set max_grad_norm."
NOT_DETERMINISTIC = "the same seed and actions gave another result, so the environment is not deterministic"


class EpisodeResult(NamedTuple):
    """A finished episode."""

    score: float  # The raw return.
    length: int
    info: dict[str, Any]  # The last step's. Objects that are not plain data are replaced by their repr.

    @classmethod
    def from_info(cls, score: float, length: int, info: dict[str, Any]) -> EpisodeResult:
        """Prefer a Monitor's `info["episode"]`, because a wrapper may have changed the rewards or the episode's end."""
        try:
            reported = info["episode"]
            return cls(float(np.asarray(reported["r"]).item()), int(np.asarray(reported.get("l", length)).item()), info)
        except (LookupError, TypeError, ValueError, AttributeError):
            return cls(score, length, info)


class EnvStep(NamedTuple):
    """One step of N environments. Its arrays are never modified afterwards."""

    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray  # Terminated or truncated.
    next_obs: Arrays  # What the actions led to, including an episode's final observation.
    obs: Arrays  # What the next step starts from. It differs from `next_obs` where a new episode has begun.
    any_done: bool = False
    finished: Sequence[EpisodeResult] = ()  # Whole games only, although a lost life is `done` too.
    skipped: np.ndarray | None = None  # The environments that spent this step on a reset, and made no transition.
    info: np.ndarray | None = None  # The values of `info_keys`, [N, K], if there are any.


# A back end's validated step: unstacked observations, float64 rewards, and the masks (terminated, needs_reset), which
# are None if no episode has ended. `terminated` is as the agent sees it, so a lost life can set it without a reset.
RawStep = tuple[Arrays, np.ndarray | list[float], tuple[np.ndarray, np.ndarray] | None]
Infos = Sequence[dict[str, Any] | None]  # None marks an episode end within a game that continues.


def sum_column(key: str) -> str:
    """Return the name under which an episode's last `info`, and the logs, have the sum of one of `info_keys`."""
    return f"sum_{key}"


def non_finite_reward(name: str) -> RunError:
    return RunError(f"The environment {name} gave a NaN or infinite reward. Fix the environment.")


class VectorEnv(Stateful, ABC):
    """N environments that step together. This class sums returns, enforces limits and masks, stacks and resets.

    `seeds` has an independent stream for each environment. With gymnasium's rule of seed + i, runs with consecutive
    seeds would share episodes.
    """

    resets_on_next_step = False  # Whether a reset uses up a step, as in gymnasium's NEXT_STEP mode.
    can_run = False  # Whether `run` may be used. It is safe and faster only for Python environments in this process.
    env: Any  # The first environment or the native batch, for checks and videos. It is unavailable with subprocesses.
    _records: ActionRecords

    def __init__(self, source: EnvSource, specs: Specs, seeds: Sequence[np.random.Generator]) -> None:
        self._source, self.specs, self._seeds, self.count = source, specs, seeds, len(seeds)
        self._all_envs, self._is_box = list(range(self.count)), specs.action.kind == "Box"
        self.limit: int | None = None  # The time limit that this class enforces.
        self.restart_reasons: list[str | None] = [None] * self.count  # Why `set_state` had to start a new episode.
        self.lost_counters: list[str] = []  # The integer attributes that `set_state` could not restore.
        self.obs = {part.name: np.zeros((self.count, *part.shape), part.dtype) for part in specs.obs}
        self._stacker = FrameStacker(source, specs)
        self._step_count, self._episode_starts = 0, np.zeros(self.count, np.int64)
        self._returns, self._pending_rewards = np.zeros(self.count), list[np.ndarray]()
        self._is_masked, self._info_sums = bool(specs.mask), np.zeros((self.count, len(source.info_keys)))
        self._next_check = 0  # The step count at the next time limit, or at which the pending rewards are summed.
        self._resetting: np.ndarray | None = None  # The environments that will spend the next step on a reset.
        self._all_false = np.zeros(self.count, bool)
        self._all_false.flags.writeable = False

    @abstractmethod
    def _step(self, actions: np.ndarray) -> RawStep:
        """Step every environment. The actions are already in the environment's format."""

    @abstractmethod
    def _info_values(self) -> np.ndarray:
        """Return the values of `info_keys` at the latest step, [N, K]."""

    @abstractmethod
    def _next_episodes(self, envs: list[int]) -> tuple[Infos, Arrays | None]:
        """Reset these environments. Return their last infos, and their first observations if they exist yet."""

    @abstractmethod
    def reset(self) -> None:
        """Start a new episode in each environment, from a new seed."""

    @abstractmethod
    def close(self) -> None:
        """Close the environments. Further calls do nothing."""

    def render(self) -> Any:
        """Return an image of the first environment."""
        return self.env.render()

    def goal_rewards(self, env: int, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Call `GoalTracker.goal_rewards` for one environment. Only the Python back end supports it."""
        raise NotImplementedError

    @property
    def _scores(self) -> np.ndarray:
        """The raw return of each running episode."""
        self._sum_rewards()
        return self._returns

    def _sum_rewards(self) -> None:
        """Add the pending rewards in one go. Between steps the CPU caches are cold, and each NumPy call is slow."""
        for reward in self._pending_rewards:
            self._returns += reward
        self._pending_rewards.clear()

    @property
    def lengths(self) -> np.ndarray:
        """The length of each running episode."""
        return self._step_count - self._episode_starts

    def step(self, action: np.ndarray) -> EnvStep:
        """Step with the agent's actions, [N, ...], and reset the environments whose episodes end."""
        if self._is_box and not all_finite(action):
            raise RunError(_BAD_ACTION)
        if self._is_masked:
            self._check_allowed(self.obs[MASK], action)
        self._records.add(action)
        return self._finish_step(*self._step(self.specs.action.to_env(action)))

    def allows(self, action: np.ndarray) -> bool:
        """Return whether any action mask allows the agent's actions, which a replay must ask before each step."""
        return not self._is_masked or bool(action_masks.allows(self.obs[MASK], action, self.specs.action).all())

    def _check_allowed(self, mask: np.ndarray, action: np.ndarray, uncounted_steps: int = 0) -> None:
        allowed = action_masks.allows(mask, action, self.specs.action)
        if allowed.all():
            return
        env = int(allowed.argmin())
        when = f"at step {self.lengths[env] + uncounted_steps + 1:,} of an episode"
        if action_masks.dead_ends(mask, self.specs.action)[env].any():
            raise RunError(
                f"The action mask of {self._source.name} allows nothing {when}, but the episode has not ended. End it "
                "there, or allow an action such as a pass."
            )
        raise RunError(
            f"The agent chose an action that the mask forbids, {when}. Pass your algorithm's logits or Q-values "
            'through masked(values, obs), make your exploration obey policy["action_mask"], or turn action_masks off.'
        )

    def run(
        self, policy: Callable[[Arrays], np.ndarray], max_steps: int
    ) -> tuple[Arrays, np.ndarray, np.ndarray, EnvStep]:
        """Take up to `max_steps` steps. Return early when an episode ends or after 50 ms, so that logging and signals
        are not delayed.

        The result equals repeated calls of `step`, but the bookkeeping is done once at the end: an environment's step
        leaves the CPU caches cold, which makes each line in this loop several times slower.

        Returns the observations, the actions and the rewards, all [T, N, ...], and the last step.
        """
        step, to_env, is_box, is_masked = self._step, self.specs.action.to_env, self._is_box, self._is_masked
        observations, actions, rewards = [], [], list[Any]()
        obs, deadline = self.obs, perf_counter() + _SECONDS_PER_RUN
        for _ in range(min(max_steps, self._next_check - self._step_count)):
            observations.append(obs)
            actions.append(action := policy(obs))
            if is_box and not all_finite(action):
                raise RunError(_BAD_ACTION)
            if is_masked:
                self._check_allowed(obs[MASK], action, len(rewards))
            obs, reward, ends = step(to_env(action))
            rewards.append(reward)
            if ends or perf_counter() > deadline:
                break
        for action in actions:
            self._records.add(action)
        all_rewards = np.array(rewards)
        self._pending_rewards.extend(all_rewards[:-1])  # `_finish_step` counts the last step.
        self._step_count += len(rewards) - 1
        all_obs = {name: np.array([each[name] for each in observations]) for name in obs}
        return all_obs, np.array(actions), all_rewards, self._finish_step(obs, reward, ends)

    def _finish_step(self, frames: Arrays, rewards: Any, ends: tuple[np.ndarray, np.ndarray] | None) -> EnvStep:
        """Turn a `RawStep` into an `EnvStep`: stack the frames, apply the time limit, and reset where needed."""
        self._pending_rewards.append(reward := np.asarray(rewards))
        self._step_count += 1
        values = None
        if self._source.info_keys:
            values = self._info_values()
            self._info_sums += values
        self.obs = frames if self._source.frame_stack == 1 else self._stacker.push(self.obs, frames)
        if (skipped := self._resetting) is not None:
            envs, self._resetting = np.flatnonzero(skipped).tolist(), None
            self._start_episodes(envs, {name: x[envs] for name, x in frames.items()})
        if ends is None and self._step_count < self._next_check:
            return EnvStep(reward, self._all_false, self._all_false, self.obs, self.obs, False, (), skipped, values)

        terminated, needs_reset = ends or (self._all_false, self._all_false)
        if self._step_count >= self._next_check:
            if self.limit:
                needs_reset = needs_reset | (self.lengths >= self.limit)
            self._schedule_check()
        if self._is_masked:  # A final mask may be empty, but a target still needs an action to bootstrap from.
            mask = self.obs[MASK]
            self.obs = self.obs | {MASK: mask | action_masks.dead_ends(mask, self.specs.action) & needs_reset[:, None]}
        next_obs, finished = self.obs, []
        if envs := np.flatnonzero(needs_reset).tolist():
            scores, lengths = self._scores[envs].tolist(), self.lengths[envs].tolist()
            infos, first_obs = self._next_episodes(envs)
            sums = self._info_sums[envs]
            for score, length, info, own_sums in zip(scores, lengths, infos, sums.tolist(), strict=True):
                if info is not None:
                    info |= zip(map(sum_column, self._source.info_keys), own_sums, strict=True)
                    finished.append(EpisodeResult.from_info(score, length, info))
            if first_obs is None:
                self._resetting = needs_reset
            else:
                self._start_episodes(envs, first_obs)
                if self._source.info_keys:  # The sums are per game, like the scores.
                    self._info_sums[envs] = sums * [[info is None] for info in infos]
        done = terminated | needs_reset
        any_done = bool(envs or done.any())
        return EnvStep(reward, terminated, done, next_obs, self.obs, any_done, finished, skipped, values)

    def _start_episodes(self, envs: list[int], frames: Arrays) -> None:
        """Record that these environments were reset."""
        if self._source.frame_stack > 1:
            frames = self._stacker.first(frames)
        self._set_episodes(envs, frames, 0.0, 0, 0.0)

    def _set_episodes(self, envs: list[int], obs: Arrays, scores: Any, lengths: Any, info_sums: Any) -> None:
        self.obs = {name: x.copy() for name, x in self.obs.items()}  # An earlier `EnvStep` still holds the old arrays.
        for name, rows in obs.items():
            self.obs[name][envs] = rows
        self._scores[envs], self._episode_starts[envs] = scores, self._step_count - lengths
        self._info_sums[envs] = info_sums
        self._schedule_check()

    def _schedule_check(self) -> None:
        self._sum_rewards()
        next_sum = self._step_count + _STEPS_PER_SUM
        self._next_check = min(next_sum, int(self._episode_starts.min()) + self.limit) if self.limit else next_sum

    def obs_digest(self, envs: int | slice) -> str:
        """Return a hash of these environments' current observations."""
        return hashlib.sha256(b"".join(self.obs[part.name][envs].tobytes() for part in self.specs.obs)).hexdigest()

    def _info_state(self, envs: int | slice) -> State:
        return {"info_sums": self._info_sums[envs].copy()} if self._source.info_keys else {}

    def _replay_state(self, index: int, envs: int | slice) -> State:
        """Return a record's actions, and a hash of the observations that replaying them must reach."""
        actions = self._records.get(index)
        return {} if actions is None else {"actions": actions, "obs_digest": self.obs_digest(envs)}
