"""Running statistics for normalizing observations and rewards."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from graphrl.core.specs import Arrays, ObsSpecs
from graphrl.core.state import State, Stateful
from graphrl.data.value_heads import return_name

PIECE = 1 << 20  # How many numbers are converted to float64 at a time.
VARIANCE_EPSILON = 1e-8


class Moments(Stateful):
    """Count, mean and sum of squared deviations, merged by the formula of Chan, Golub and LeVeque."""

    state_keys = {"count": "count", "mean": "mean", "squares": "squares"}

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self.mean, self.squares = 0, np.zeros(shape), np.zeros(shape)

    @classmethod
    def from_mean_std(cls, mean: np.ndarray, std: np.ndarray, count: float) -> Moments:
        """Create moments from another library's statistics."""
        moments = cls(mean.shape)
        moments.count, moments.mean = max(round(count), 2), np.asarray(mean, np.float64)
        moments.squares = np.asarray(np.maximum(np.square(std, dtype=np.float64) - VARIANCE_EPSILON, 0) * moments.count)
        return moments

    @property
    def std(self) -> np.ndarray:
        # One sample says nothing about spread.
        return np.sqrt(self.squares / self.count + VARIANCE_EPSILON) if self.count > 1 else np.ones_like(self.mean)

    def add(self, samples: np.ndarray) -> None:
        samples = samples.reshape(-1, *self.mean.shape)
        if self.mean.size == 1:  # NumPy sums a single column pairwise, and `_sum` would round differently.
            samples = samples.astype(np.float64)
            mean = samples.mean(axis=0)
            self.merge(len(samples), mean, np.square(samples - mean).sum(axis=0))
        else:
            mean = _sum(samples, lambda piece: piece) / len(samples)
            self.merge(len(samples), mean, _sum(samples, lambda piece: np.square(piece - mean)))

    def merge(self, count: int, mean: np.ndarray, squares: np.ndarray) -> None:
        if count:
            shift, share = mean - self.mean, count / (self.count + count)
            self.squares = np.asarray(self.squares + squares + np.square(shift) * self.count * share)
            self.mean = np.asarray(self.mean + shift * share)
            self.count += count


def _sum(samples: np.ndarray, term: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Sum `term` over the rows in float64, in NumPy's order but in pieces, so that a dataset is never copied whole."""
    total, rows = np.zeros((0, *samples.shape[1:])), max(1, PIECE // samples[0].size)
    for start in range(0, len(samples), rows):
        piece = term(samples[start : start + rows].astype(np.float64))
        total = np.concatenate([total, piece]).sum(axis=0, keepdims=True)
    return total[0]


class Normalizer(Stateful):
    """The moments of each real observation part, under "return" those of the discounted return, and of the `heads`'.

    `keys`, if there are any, select among the parts.
    """

    state_keys = {"moments": "moments"}

    def __init__(
        self, specs: ObsSpecs, *, obs: bool, reward: bool, heads: Collection[str] = (), keys: Collection[str] = ()
    ) -> None:
        parts = [part for part in specs.obs if obs and part.kind == "real" and (part.key in keys or not keys)]
        self.moments = {part.name: Moments(part.shape) for part in parts}
        if reward:
            self.moments["return"] = Moments(())
        self.moments |= {return_name(head): Moments(()) for head in heads}

    def merge(self, pending: State) -> None:
        for name, moments in self.moments.items():
            moments.merge(**pending[name])


class PendingMoments(Normalizer):
    """The moments that one collector has seen since they were last merged into the run's normalizer."""

    state_keys = {"returns": "returns"}

    def __init__(
        self,
        specs: ObsSpecs,
        num_envs: int,
        *,
        obs: bool,
        reward: bool,
        gamma: float,
        heads: Collection[str] = (),
        keys: Collection[str] = (),
    ) -> None:
        super().__init__(specs, obs=obs, reward=reward, heads=heads, keys=keys)
        self._gamma, self.returns = gamma, np.zeros(num_envs)
        self._head_returns = {head: np.zeros(num_envs) for head in heads}

    def add(self, obs: Arrays, reward: np.ndarray, done: np.ndarray) -> None:
        """Add T steps of N environments: `reward` and `done` are [T, N]."""
        for name, moments in self.moments.items():
            if name in obs:
                moments.add(obs[name])
        if "return" in self.moments:
            self.moments["return"].add(_discounted(self.returns, reward, done, self._gamma))

    def add_head_rewards(self, head: str, reward: np.ndarray, done: np.ndarray, gamma: float) -> None:
        self.moments[return_name(head)].add(_discounted(self._head_returns[head], reward, done, gamma))

    def get_state(self) -> State:
        return super().get_state() | {f"{head}_returns": running for head, running in self._head_returns.items()}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._head_returns = {head: np.array(state[f"{head}_returns"]) for head in self._head_returns}

    def flush(self) -> State:
        """Return the moments for `Normalizer.merge`, and reset them."""
        pending = {name: moments.get_state() for name, moments in self.moments.items()}
        self.moments = {name: Moments(moments.mean.shape) for name, moments in self.moments.items()}
        return pending


def _discounted(running: np.ndarray, reward: np.ndarray, done: np.ndarray, gamma: float) -> np.ndarray:
    """Return each step's discounted sum of the rewards so far, [T, N]. `running` carries it on, and is updated."""
    returns = np.empty(reward.shape)
    for t in range(len(reward)):
        returns[t] = gamma * running + reward[t]
        running[:] = returns[t] * ~done[t]
    return returns
