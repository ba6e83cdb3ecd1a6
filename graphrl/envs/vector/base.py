"""The vector environment: what every back end shows to the rest of graphrl, and the bookkeeping that they share."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from graphrl.core.errors import RunError
from graphrl.core.specs import Arrays, Specs
from graphrl.core.state import State, Stateful
from graphrl.envs.observations import finite
from graphrl.envs.source import EnvSource
from graphrl.envs.vector.records import ActionRecords

_STEPS_PER_SUM, _SECONDS_PER_RUN = 256, 0.05
BAD_ACTION = "The policy gave a NaN or infinite action. Lower learning_rate or set max_grad_norm."
NOT_DETERMINISTIC = "the same seed and actions gave another result, so the environment is not deterministic"


class Outcome(NamedTuple):
    """How an episode ended."""

    score: float  # The raw return.
    length: int
    info: dict[str, Any]  # The last step's, in which objects that are no plain data have become their text.

    @classmethod
    def of(cls, score: float, length: int, info: dict[str, Any]) -> Outcome:
        """What the environment reports goes first: a wrapper may have changed the rewards or the episode's ends."""
        try:
            reported = info["episode"]
            return cls(float(np.asarray(reported["r"]).item()), int(np.asarray(reported.get("l", length)).item()), info)
        except (LookupError, TypeError, ValueError, AttributeError):
            return cls(score, length, info)


class EnvStep(NamedTuple):
    """One step of N environments. None of its arrays changes later."""

    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray  # Terminated, or cut off by a time limit.
    next_obs: Arrays  # What the actions led to.
    obs: Arrays  # What the next step starts from. It differs where a new episode has begun.
    any_done: bool = False
    finished: Sequence[Outcome] = ()  # Whole games, where a lost life is `done` too.
    # The environments that spent this step on a reset, so that their rows are no transitions. See `VectorEnv.skips`.
    skipped: np.ndarray | None = None


# What a back end's step gives, all of it checked: unstacked observations, float64 rewards, and two masks, or None if
# nothing has ended. The masks tell where the agent's episode terminated, and where the real one is over.
RawStep = tuple[Arrays, np.ndarray | list[float], tuple[np.ndarray, np.ndarray] | None]
Infos = Sequence[dict[str, Any] | None]  # None stands for an end within a game that goes on.


def non_finite_reward(name: str) -> RunError:
    return RunError(f"The environment {name} gave a NaN or infinite reward. Mend the environment.")


class VectorEnv(Stateful, ABC):
    """Takes the agent's actions, keeps the scores and the time limit, stacks frames, and begins new episodes.

    `seeds` has a stream for each environment. gymnasium's rule of seed + i would let neighbouring runs overlap.
    """

    skips = False  # An environment resets only by sitting out a step of the whole batch.
    can_run = False  # `run` pays, and is safe, only for Python environments in this process.
    _records: ActionRecords

    def __init__(self, source: EnvSource, specs: Specs, seeds: Sequence[np.random.Generator]) -> None:
        self._source, self._specs, self._seeds, self.count = source, specs, seeds, len(seeds)
        self._everyone, self._is_box = list(range(self.count)), specs.action.kind == "Box"
        self.limit: int | None = None  # The time limit that this class keeps.
        self.restart_reasons: list[str | None] = [None] * self.count  # Why `set_state` had to begin a new episode.
        self.lost_counters: list[str] = []  # The attributes that it could not bring back.
        self.obs = {part.name: np.zeros((self.count, *part.shape), part.dtype) for part in specs.obs}
        self._clock, self._starts = 0, np.zeros(self.count, np.int64)
        self._sums, self._rewards = np.zeros(self.count), list[np.ndarray]()  # The latest rewards are added up later.
        self._deadline = 0  # The clock at the next time limit, or when the rewards are next added up.
        self._resetting: np.ndarray | None = None  # The environments that will skip the next step.
        self._nowhere = np.zeros(self.count, bool)
        self._nowhere.flags.writeable = False

    @abstractmethod
    def _step(self, actions: np.ndarray) -> RawStep:
        """Step every environment with these actions, which are in its own format."""

    @abstractmethod
    def _next_episodes(self, envs: list[int]) -> tuple[Infos, Arrays | None]:
        """Return the last infos of these environments, and their next episodes' first observations. Those are None if
        the next step will bring them."""

    @abstractmethod
    def reset(self) -> None:
        """Begin a new episode in each environment, from a new seed."""

    @abstractmethod
    def close(self) -> None:
        """Only the first call reaches the environments."""

    @property
    @abstractmethod
    def env(self) -> Any:
        """The first environment or the native batch, for trials and videos. Subprocesses do not show theirs."""

    def render(self) -> Any:
        """An image of the first environment."""
        return self.env.render()

    def judge_goals(self, env: int, steps: np.ndarray, *goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`Goals.judge` for one environment."""
        raise NotImplementedError

    @property
    def _scores(self) -> np.ndarray:
        self._add_up_rewards()
        return self._sums

    def _add_up_rewards(self) -> None:
        """Between two steps of an environment the caches are cold, and each NumPy call costs several times its due."""
        for reward in self._rewards:
            self._sums += reward
        self._rewards.clear()

    @property
    def lengths(self) -> np.ndarray:
        """The steps that each environment's episode has had so far."""
        return self._clock - self._starts

    def step(self, action: np.ndarray) -> EnvStep:
        if self._is_box and not finite(action):
            raise RunError(BAD_ACTION)
        self._records.add(action)
        return self._settle(*self._step(self._specs.action.to_env(action)))

    def run(self, policy: Callable[[Arrays], np.ndarray], most: int) -> tuple[Arrays, np.ndarray, np.ndarray, EnvStep]:
        """Step with a policy up to `most` times. It returns early when an episode ends, or after a moment, so that
        logging and signals are not delayed.

        It equals calls of `step`, with the bookkeeping left to the end: an environment's step leaves the processor's
        caches cold, so that each line in this loop costs several times its due.

        Returns the observations, the actions and the rewards, all [T, N, ...], and the last step.
        """
        step, to_env, is_box = self._step, self._specs.action.to_env, self._is_box
        observations, actions, rewards, obs, until = [], [], [], self.obs, perf_counter() + _SECONDS_PER_RUN
        for _ in range(min(most, self._deadline - self._clock)):
            observations.append(obs)
            actions.append(action := policy(obs))
            if is_box and not finite(action):
                raise RunError(BAD_ACTION)
            obs, reward, ends = step(to_env(action))
            rewards.append(reward)
            if ends or perf_counter() > until:
                break
        for action in actions:
            self._records.add(action)
        all_rewards = np.array(rewards)
        self._rewards.extend(all_rewards[:-1])
        self._clock += len(rewards) - 1
        seen = {name: np.array([one[name] for one in observations]) for name in obs}
        return seen, np.array(actions), all_rewards, self._settle(obs, reward, ends)

    def _settle(self, frames: Arrays, rewards: Any, ends: tuple[np.ndarray, np.ndarray] | None) -> EnvStep:
        """Do a step's bookkeeping."""
        self._rewards.append(reward := np.asarray(rewards))
        self._clock += 1
        if self._source.frame_stack == 1:
            self.obs = frames
        else:
            self.obs = {name: np.concatenate([x[:, 1:], frames[name][:, None]], 1) for name, x in self.obs.items()}
        if (skipped := self._resetting) is not None:
            envs, self._resetting = np.flatnonzero(skipped).tolist(), None
            self._begin(envs, {name: x[envs] for name, x in frames.items()})
        if ends is None and self._clock < self._deadline:
            return EnvStep(reward, self._nowhere, self._nowhere, self.obs, self.obs, False, (), skipped)

        next_obs, (terminated, over) = self.obs, ends or (self._nowhere, self._nowhere)
        if self._clock >= self._deadline:
            over = over | (self.lengths >= self.limit) if self.limit else over
            self._set_deadline()
        finished = []
        if envs := np.flatnonzero(over).tolist():
            scores, lengths = self._scores[envs].tolist(), self.lengths[envs].tolist()
            infos, first = self._next_episodes(envs)
            ended = zip(scores, lengths, infos, strict=True)
            finished = [Outcome.of(score, length, info) for score, length, info in ended if info is not None]
            if first is None:
                self._resetting = over
            else:
                self._begin(envs, first)
        done = terminated | over
        return EnvStep(reward, terminated, done, next_obs, self.obs, bool(envs or done.any()), finished, skipped)

    def _begin(self, envs: list[int], frames: Arrays) -> None:
        """Start these environments' episodes. A first frame fills the whole stack."""
        stacked = self._source.frame_stack > 1
        self._place(envs, {name: x[:, None] for name, x in frames.items()} if stacked else frames, 0.0, 0)

    def _place(self, envs: list[int], obs: Arrays, scores: Any, lengths: Any) -> None:
        self.obs = {name: x.copy() for name, x in self.obs.items()}
        for name, rows in obs.items():
            self.obs[name][envs] = rows
        self._scores[envs], self._starts[envs] = scores, self._clock - lengths
        self._set_deadline()

    def _set_deadline(self) -> None:
        self._add_up_rewards()
        soon = self._clock + _STEPS_PER_SUM
        self._deadline = min(soon, int(self._starts.min()) + self.limit) if self.limit else soon

    def obs_digest(self, envs: int | slice) -> str:
        return hashlib.sha256(b"".join(self.obs[part.name][envs].tobytes() for part in self._specs.obs)).hexdigest()

    def _recorded(self, index: int, envs: int | slice) -> State:
        """A record's actions, with a digest of where they lead."""
        actions = self._records.get(index)
        return {} if actions is None else {"actions": actions, "obs_digest": self.obs_digest(envs)}
