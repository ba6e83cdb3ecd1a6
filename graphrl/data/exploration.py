"""Exploration strategies, which turn the policy's outputs into training actions in NumPy."""

from collections.abc import Callable, Collection

import numpy as np

from graphrl.core import action_masks
from graphrl.core.errors import InputError
from graphrl.core.schedules import Schedule
from graphrl.core.specs import MASK, ActionSpec, Arrays
from graphrl.core.state import Stateful

LADDER_SPAN = 10.0  # With `exploration_ladder`, the ratio of the largest noise scale or temperature to the smallest.


def _as_schedule(value: Schedule | float) -> Callable[[int], float]:
    return value if callable(value) else Schedule(((0, value),))


def uniform_actions(
    spec: ActionSpec, count: int, rng: np.random.Generator, mask: np.ndarray | None = None
) -> np.ndarray:
    if mask is not None:
        return action_masks.best_allowed(rng.random(mask.shape), mask, spec)
    shape, dtype = spec.column.shape, spec.column.dtype
    if spec.kind == "Box" and not spec.bounded:  # An unbounded space has no uniform distribution.
        return rng.standard_normal((count, *shape)).astype(dtype)
    if spec.kind == "Box":
        low, high = (np.array(-1), np.array(1)) if spec.unit else spec.bounds
        return rng.uniform(low, high, (count, *shape)).astype(dtype)
    return rng.integers(spec.choices, size=(count, *shape)).astype(dtype)


class Exploration(Stateful):
    """Takes the policy's own sample. Subclasses add noise to it.

    With `exploration_ladder`, `rungs` has a number for each environment, from 0 for the most exploration to 1 for the
    least. Attributes that change are saved in checkpoints: see `user_code.auto_state.AutoState`.
    """

    rungs: np.ndarray | None = None

    def check_policy(self, action: ActionSpec, extras: Collection[str]) -> None:
        """Raise if this exploration cannot be used with the policy's actions and extras."""

    @property
    def scale(self) -> np.ndarray | float:
        """Each environment's factor on the noise scale or temperature: [N, 1] with a ladder, and otherwise 1."""
        return 1.0 if self.rungs is None else LADDER_SPAN ** -self.rungs[:, None]

    def choose(self, policy: Arrays, step: int, rng: np.random.Generator) -> np.ndarray:
        """Return N actions, given the policy's `sample` and extras, any `action_mask`, and with a ladder `greedy`."""
        if self.rungs is None or policy["sample"].dtype.kind != "f":
            return policy["sample"]
        return (policy["greedy"] + self.scale * (policy["sample"] - policy["greedy"])).astype(np.float32)

    def reset(self, envs: np.ndarray) -> None:
        """Reset the state of the environments in this mask, which start a new episode."""


class GaussianNoise(Exploration):
    """Independent noise on actions in [-1, 1]."""

    def __init__(self, std: Schedule | float) -> None:
        self._std = _as_schedule(std)

    def check_policy(self, action: ActionSpec, extras: Collection[str]) -> None:
        if not action.unit:
            raise InputError(
                f"{type(self).__name__} needs Box actions in [-1, 1], and these are not. Use another exploration."
            )

    def choose(self, policy: Arrays, step: int, rng: np.random.Generator) -> np.ndarray:
        action = policy["sample"]
        noise = self._noise(self._std(step) * self.scale * rng.standard_normal(action.shape))
        return np.minimum(np.maximum(action + noise, -1), 1).astype(np.float32)  # Faster than np.clip.

    def _noise(self, shock: np.ndarray) -> np.ndarray:
        return shock


class OrnsteinUhlenbeckNoise(GaussianNoise):
    """Correlated noise, which each episode starts at 0:  x += -theta x dt + std sqrt(dt) N(0, 1)."""

    state_keys = {"level": "_level"}

    def __init__(self, std: Schedule | float, *, theta: float = 0.15, dt: float = 1.0) -> None:
        super().__init__(std)
        self._theta, self._dt = theta, dt
        self._level = np.zeros((1, 1))  # Takes the actions' shape with the first draw.

    def _noise(self, shock: np.ndarray) -> np.ndarray:
        self._level = (1 - self._theta * self._dt) * self._level + self._dt**0.5 * shock
        return self._level

    def reset(self, envs: np.ndarray) -> None:
        self._level = np.where(envs[:, None], 0, self._level)


class _NeedsQValues(Exploration):
    def check_policy(self, action: ActionSpec, extras: Collection[str]) -> None:
        if "q" not in extras:
            raise InputError(f"{type(self).__name__} needs Q-values. Return them as the extra 'q', [B, A].")


class EpsilonGreedy(_NeedsQValues):
    """Takes a random allowed action with probability epsilon. A ladder has Ape-X's epsilons.

    It takes the number of actions from the policy's extra `q`, [N, A].
    """

    def __init__(self, epsilon: Schedule | float) -> None:
        self._epsilon = _as_schedule(epsilon)

    def choose(self, policy: Arrays, step: int, rng: np.random.Generator) -> np.ndarray:
        count, actions = policy["q"].shape
        draws = rng.random((2, count))
        epsilon = self._epsilon(step) if self.rungs is None else 0.4 ** (1 + 7 * self.rungs)
        if count == 1 and self.rungs is None and draws.item(0) >= epsilon:  # A fast path for the most common case.
            return policy["sample"]
        if MASK in policy:  # The kth allowed action, for a uniform k.
            allowed = policy[MASK].cumsum(axis=1)
            random = (allowed > draws[1, :, None] * allowed[:, -1:]).argmax(axis=1)
        else:
            random = draws[1] * actions
        return np.where(draws[0] < epsilon, random.astype(np.int32), policy["sample"])


class Boltzmann(_NeedsQValues):
    """Draws from softmax(Q / temperature), where Q is the policy's extra `q`, [N, A]."""

    def __init__(self, temperature: Schedule | float) -> None:
        self._temperature = _as_schedule(temperature)

    def choose(self, policy: Arrays, step: int, rng: np.random.Generator) -> np.ndarray:
        noise = self._temperature(step) * self.scale * rng.gumbel(size=policy["q"].shape)
        return np.where(policy.get(MASK, True), policy["q"] + noise, -np.inf).argmax(axis=1).astype(np.int32)
