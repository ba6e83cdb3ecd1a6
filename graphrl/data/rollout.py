"""Rollouts for on-policy learning, and their advantages."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphrl.specs import NORMALIZED_LIMIT, Arrays, Column, Specs, Step
from graphrl.state import State, Stateful


def rollout_columns(specs: Specs, state_size: int, sequence_length: int) -> dict[str, Column]:
    """An item is a step, or for a recurrent policy a sequence of steps with the state before it."""
    columns = specs.obs_columns() | {"action": specs.action.column}
    columns |= dict.fromkeys(("log_prob", "value", "value_target", "advantage"), Column(()))
    if not state_size:
        return columns
    sequences = {name: column.over(sequence_length) for name, column in columns.items()}
    return sequences | {"first": Column((sequence_length,)), "state": Column((state_size,))}


def advantages(
    reward: np.ndarray, value: np.ndarray, next_value: np.ndarray, done: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """Generalized advantage estimates (Schulman et al., 2016, arXiv:1506.02438). All arrays are [T, N].

    `next_value` is that of the observation that each step led to, or 0 after termination.
    """
    result, carry = reward + gamma * next_value - value, gamma * gae_lambda * ~done
    for t in range(len(result) - 2, -1, -1):
        result[t] += carry[t] * result[t + 1]
    return result


def stack(steps: list[Step]) -> Step:
    """T steps as one, whose arrays are [T, N, ...]."""

    def join(parts: list[Any]) -> Any:
        if isinstance(parts[0], dict):
            return {name: np.array([part[name] for part in parts]) for name in parts[0]}
        return np.array(parts)

    return Step(*(join([getattr(step, name) for step in steps]) for name in Step.__slots__))


class Rollout(Stateful):
    """The steps of N environments since the last update."""

    def __init__(self) -> None:
        self.steps: list[Step] = []

    def abandon(self, envs: np.ndarray) -> None:
        """Cut off the episodes of environments that could not be restored, as a time limit would."""
        if self.steps:
            self.steps[-1].done = self.steps[-1].done | envs

    def get_state(self) -> State:
        whole = stack(self.steps) if self.steps else None
        return {name: getattr(whole, name) for name in Step.__slots__} if whole else {}

    def set_state(self, state: State) -> None:
        def row(part: Any, t: int) -> Any:
            return (
                {name: row(array, t) for name, array in part.items()} if isinstance(part, dict) else np.array(part[t])
            )

        length = len(state.get("reward", ()))
        self.steps = [Step(*(row(state[name], t) for name in Step.__slots__)) for t in range(length)]


def make_items(
    rollout: Step,
    value_of: Callable[[Arrays], np.ndarray],
    *,
    gamma: float,
    gae_lambda: float,
    reward_std: float | None,
    sequence_length: int,
) -> Arrays:
    """A stacked rollout as `rollout_columns`, ordered by environment and then by time.

    Values are computed here for all steps at once, which is cheaper than one call for each.
    """
    extras, shape = rollout.extras, rollout.reward.shape
    recurrent = "state" in extras
    inputs = rollout.obs | ({"state": extras["state"]} if recurrent else {})
    value = value_of({name: array.reshape(-1, *array.shape[2:]) for name, array in inputs.items()}).reshape(shape)

    # Where an episode or the rollout ends, the next row does not show the observation that the step led to.
    next_value, ends = np.roll(value, -1, axis=0), rollout.done.copy()
    ends[-1] = True
    inputs = rollout.next_obs | ({"state": extras["next_state"]} if recurrent else {})
    next_value[ends] = value_of({name: array[ends] for name, array in inputs.items()})
    next_value[rollout.terminated] = 0

    reward = rollout.reward
    if reward_std is not None:
        reward = np.clip(reward / reward_std, -NORMALIZED_LIMIT, NORMALIZED_LIMIT)
    advantage = advantages(reward, value, next_value, rollout.done, gamma, gae_lambda).astype(np.float32)
    columns = rollout.obs | {"action": rollout.action, "log_prob": extras["log_prob"], "value": value}
    columns |= {"advantage": advantage, "value_target": advantage + value}
    if recurrent:  # An episode that begins a rollout has a stored state of zeros, and needs no flag.
        first = np.concatenate([np.zeros((1, shape[1])), rollout.done[:-1]]).astype(np.float32)
        columns |= {"first": first, "state": extras["state"]}

    time_axis = (sequence_length,) if recurrent else ()
    items = {name: array.swapaxes(0, 1).reshape(-1, *time_axis, *array.shape[2:]) for name, array in columns.items()}
    return items | ({"state": items["state"][:, 0]} if recurrent else {})
