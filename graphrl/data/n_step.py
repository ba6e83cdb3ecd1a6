"""Turning steps into n-step transitions."""

import numpy as np

from graphrl.core.specs import INFO, Arrays, Column, Columns, Specs, Step
from graphrl.data.adder import Adder


def transition_columns(specs: Specs) -> dict[str, Column]:
    scalars = {"reward": Column(()), "discount": Column(())}
    return {**specs.obs_columns(), "action": specs.action.column, **scalars, **specs.obs_columns("next_")}


class NStepAdder(Adder):
    """Makes one transition for every step of N environments.

    A transition spans m <= n steps of one episode. Its `reward` is their discounted sum, and its `discount` is
    gamma ** m, or 0 if the episode terminated. A time limit is not a termination. The values of
    `info_keys` are summed like the reward.
    """

    state_keys = {"starts": "_starts", "returns": "_returns", "lengths": "_lengths", "head": "_head"}

    def __init__(self, specs: Specs, num_envs: int, *, n: int, gamma: float, extras: Columns | None = None) -> None:
        """Store in each transition also these `extras` of the policy, from its first step."""
        extras = extras or {}
        self.columns, self._extras = transition_columns(specs) | extras, list(extras)
        self._summed = [name for name in extras if name.startswith(INFO)]
        self._n, self._powers = n, gamma ** np.arange(n + 1.0)
        self._discounts = np.array([gamma, 0], np.float32)  # One step's discount, indexed by `terminated`.
        starts = {**specs.obs_columns(), "action": specs.action.column, **extras} if n > 1 else {}
        # A ring of the last n steps. A length of 0 marks an entry whose transition has been returned.
        self._starts = {name: np.zeros((n, num_envs, *column.shape), column.dtype) for name, column in starts.items()}
        self._returns, self._lengths = np.zeros((n, num_envs)), np.zeros((n, num_envs), np.int64)
        self._head = 0

    def add(self, step: Step) -> Arrays:
        """Return the transitions that this step completes, oldest first."""
        items = {**step.obs, "action": step.action}
        for name in self._extras:
            items[name] = step.extras[name]
        if self._n == 1:
            items["reward"], items["discount"] = step.reward, self._discounts.take(step.terminated)
            for name, obs in step.next_obs.items():
                items["next_" + name] = obs
            return items

        head, self._head = self._head, (self._head + 1) % self._n
        for name, ring in self._starts.items():
            ring[head] = items[name]
        waiting = self._lengths > 0
        waiting[head], self._returns[head] = True, 0
        self._returns += waiting * self._powers[self._lengths] * step.reward
        for name in self._summed:
            self._starts[name][head] = 0
            self._starts[name] += waiting * self._powers[self._lengths] * step.extras[name]
        self._lengths += waiting

        by_age = (np.arange(self._n) + self._head) % self._n
        rows, envs = np.nonzero((waiting & ((self._lengths == self._n) | step.done))[by_age])
        rows = by_age[rows]
        items = {name: ring[rows, envs] for name, ring in self._starts.items()}
        items["reward"] = self._returns[rows, envs]
        items["discount"] = np.where(step.terminated[envs], 0, self._powers[self._lengths[rows, envs]])
        self._lengths[rows, envs] = 0
        return items | {"next_" + name: obs[envs] for name, obs in step.next_obs.items()}

    def abandon(self, envs: np.ndarray) -> None:
        self._lengths[:, envs] = 0
