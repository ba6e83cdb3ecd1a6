"""Rollouts for on-policy learning, and the items that they become."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrl.core.specs import Arrays, Column, Columns, Specs, Step
from graphrl.core.state import State, Stateful


class RolloutAdder(Stateful, ABC):
    """Computes what each step of a finished rollout needs beside its observation, action and the policy's extras."""

    computed: tuple[str, ...]  # The columns that `compute` returns, each with one number for each step.
    standardized: tuple[str, ...] = ()  # Those of them that each minibatch gets with mean 0 and deviation 1.
    logged: tuple[str, ...] = ()  # What `statistics` returns.

    @abstractmethod
    def compute(self, rollout: Step, value: np.ndarray, next_value: np.ndarray) -> Arrays:
        """All arrays are [T, N, ...]. `next_value` is of the observation that a step led to, or 0 after termination."""

    def statistics(self, computed: Arrays) -> dict[str, float | None]:
        """Columns for progress.csv, from the computed columns of all workers' rollouts."""
        return {}


def rollout_columns(
    specs: Specs, adder: RolloutAdder, extras: Columns, state_size: int, sequence_length: int
) -> Columns:
    """An item is a step, or for a recurrent policy a sequence of steps with the state before it."""
    columns = specs.obs_columns() | {"action": specs.action.column} | extras | dict.fromkeys(adder.computed, Column(()))
    if not state_size:
        return columns
    sequences = {name: column.over(sequence_length) for name, column in columns.items()}
    return sequences | {"first": Column((sequence_length,)), "state": Column((state_size,))}


def stack(steps: list[Step], joined: Callable[[list[np.ndarray]], np.ndarray] = np.array) -> Step:
    """T steps as one, whose arrays are [T, N, ...]."""

    def join(parts: list[Any]) -> Any:
        if isinstance(parts[0], dict):
            return {name: joined([part[name] for part in parts]) for name in parts[0]}
        return joined(parts)

    return Step(*(join([getattr(step, name) for step in steps]) for name in Step.__slots__))


class Rollout(Stateful):
    """The steps of N environments since the last update."""

    def __init__(self) -> None:
        self.count, self._spans = 0, list[Step]()

    def add(self, steps: Step) -> None:
        """Their arrays are [T, N, ...]."""
        self._spans.append(steps)
        self.count += len(steps.done)

    def take(self) -> Step:
        """Empty it into one step, whose arrays are [T, N, ...]."""
        spans, self._spans, self.count = self._spans, [], 0
        return stack(spans, np.concatenate)

    def abandon(self, envs: np.ndarray) -> None:
        """Cut off the episodes of environments that could not be restored, as a time limit would."""
        if self._spans:
            last = self._spans[-1]
            last.done = np.concatenate([last.done[:-1], last.done[-1:] | envs])

    def get_state(self) -> State:
        whole = stack(self._spans, np.concatenate) if self._spans else None
        return {name: getattr(whole, name) for name in Step.__slots__} if whole else {}

    def set_state(self, state: State) -> None:
        self.count, self._spans = 0, []
        if state:
            self.add(mapped(np.array, Step(**state)))


def mapped(change: Callable[[np.ndarray], np.ndarray], step: Step) -> Step:
    def changed(part: Any) -> Any:
        return {name: change(array) for name, array in part.items()} if isinstance(part, dict) else change(part)

    return Step(*(changed(getattr(step, name)) for name in Step.__slots__))


def values_of(
    rollout: Step, value_of: Callable[[Arrays], np.ndarray], shown: Arrays | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The `value` and `next_value` of a stacked rollout. Computing all at once is cheaper than a call for each step.

    `value_of` gets what is `shown`, if anything, in place of the steps' own observations.
    """
    extras, shape = rollout.extras, rollout.reward.shape
    recurrent = "state" in extras
    inputs = (shown or rollout.obs) | ({"state": extras["state"]} if recurrent else {})
    value = value_of({name: array.reshape(-1, *array.shape[2:]) for name, array in inputs.items()}).reshape(shape)

    # Where an episode or the rollout ends, the next row does not show the observation that the step led to.
    next_value, ends = np.roll(value, -1, axis=0), rollout.done.copy()
    ends[-1] = True
    inputs = rollout.next_obs | ({"state": extras["next_state"]} if recurrent else {})
    next_value[ends] = value_of({name: array[ends] for name, array in inputs.items()})
    next_value[rollout.terminated] = 0
    return value, next_value


def make_items(rollout: Step, more: Arrays, sequence_length: int) -> Arrays:
    """A stacked rollout and `more` columns for it as `rollout_columns`, ordered by environment and then by time."""
    columns, recurrent = rollout.obs | {"action": rollout.action} | more, "state" in rollout.extras
    if recurrent:  # An episode that begins a rollout has a stored state of zeros, and needs no flag.
        first = np.concatenate([np.zeros_like(rollout.done[:1]), rollout.done[:-1]]).astype(np.float32)
        columns |= {"first": first, "state": rollout.extras["state"]}

    time_axis = (sequence_length,) if recurrent else ()
    items = {name: array.swapaxes(0, 1).reshape(-1, *time_axis, *array.shape[2:]) for name, array in columns.items()}
    return items | ({"state": items["state"][:, 0]} if recurrent else {})
