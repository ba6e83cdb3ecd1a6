"""Rollouts for on-policy learning, and the items that they become."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrl.core.specs import Arrays, Column, Columns, Specs, Step
from graphrl.core.state import State, Stateful
from graphrl.data.shared_frames import FrameRecorder, SharedFrames


class RolloutAdder(Stateful, ABC):
    """Computes further columns for a finished rollout, such as advantages."""

    computed: tuple[str, ...]  # The columns that `compute` returns, each with one number for each step.
    standardized: tuple[str, ...] = ()  # The computed columns that are standardized within each minibatch.
    logged: tuple[str, ...] = ()  # The keys that `statistics` returns.
    needs_values = True  # If false, `value` is 0, and so is `next_value` except at a time limit. That saves time.

    @abstractmethod
    def compute(self, rollout: Step, value: np.ndarray, next_value: np.ndarray) -> Arrays:
        """Return the `computed` columns, [T, N]. `next_value` is the value of `next_obs`, or 0 after termination."""

    def statistics(self, computed: Arrays) -> dict[str, float | None]:
        """Return columns for progress.csv, from the computed columns of all workers' rollouts."""
        return {}


def rollout_columns(
    specs: Specs, adder: RolloutAdder, extras: Columns, state_size: int, sequence_length: int | None
) -> Columns:
    """Return an item's columns. An item is a step, or a sequence with any recurrent policy's initial state."""
    columns = specs.obs_columns() | {"action": specs.action.column} | extras | dict.fromkeys(adder.computed, Column(()))
    if not sequence_length:
        return columns
    sequences = {name: column.over(sequence_length) for name, column in columns.items()}
    return sequences | ({"first": Column((sequence_length,)), "state": Column((state_size,))} if state_size else {})


def stack(steps: list[Step], combine: Callable[[list[np.ndarray]], np.ndarray] = np.array) -> Step:
    """Combine the steps' corresponding arrays. By default, that makes T steps into one with arrays [T, N, ...]."""

    def join(parts: list[Any]) -> Any:
        if isinstance(parts[0], dict):
            return {name: combine([part[name] for part in parts]) for name in parts[0]}
        return combine(parts)

    return Step(*(join([getattr(step, name) for step in steps]) for name in Step.__slots__))


def map_arrays(function: Callable[[np.ndarray], np.ndarray], step: Step) -> Step:
    def apply(part: Any) -> Any:
        return {name: function(array) for name, array in part.items()} if isinstance(part, dict) else function(part)

    return Step(*(apply(getattr(step, name)) for name in Step.__slots__))


def with_whole_images(rollout: Step) -> Step:
    """Return the rollout with arrays in place of its `SharedFrames`."""
    return map_arrays(np.asarray, rollout)


class Rollout(Stateful):
    """The steps of N environments since the last update, `steps` in all. Their images are kept as `SharedFrames`."""

    def __init__(self, obs_columns: Columns, steps: int) -> None:
        self._images, self._steps = {name: column for name, column in obs_columns.items() if column.frame}, steps
        self._clear()

    def _clear(self) -> None:
        self.count, self._chunks = 0, list[Step]()
        self._recorders = {name: FrameRecorder(column, self._steps) for name, column in self._images.items()}

    def add(self, steps: Step) -> None:
        """Append steps whose arrays are [T, N, ...]."""
        for name, recorder in self._recorders.items():
            pairs = zip(steps.obs[name], steps.next_obs[name], strict=True)
            indices = np.array([(recorder.add(obs, shift=0), recorder.add(after, shift=1)) for obs, after in pairs])
            steps.obs, steps.next_obs = steps.obs | {name: indices[:, 0]}, steps.next_obs | {name: indices[:, 1]}
        self._chunks.append(steps)
        self.count += len(steps.done)

    def _joined(self) -> Step:
        steps: Any = stack(self._chunks, np.concatenate)
        for obs in (steps.obs, steps.next_obs):
            obs |= {name: SharedFrames(recorder.frames, obs[name]) for name, recorder in self._recorders.items()}
        return steps

    def take(self) -> Step:
        """Remove all steps, and return them with arrays [T, N, ...]."""
        steps = self._joined()
        self._clear()
        return steps

    def abandon(self, envs: np.ndarray) -> None:
        """Cut off the episodes of environments that could not be restored, as a time limit would."""
        if self._chunks:
            last = self._chunks[-1]
            last.done = np.concatenate([last.done[:-1], last.done[-1:] | envs])

    def get_state(self) -> State:
        if not self._chunks:
            return {}
        steps = with_whole_images(self._joined())
        return {name: getattr(steps, name) for name in Step.__slots__}

    def set_state(self, state: State) -> None:
        self._clear()
        if state:
            self.add(map_arrays(np.array, Step(**state)))


def compute_values(
    rollout: Step, critic: Callable[[Arrays], np.ndarray], slots: Arrays | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return a rollout's `value` and `next_value`, [T, N, ...], from two calls of the critic, not one for each step.

    If `slots` are given, the critic gets them in place of `rollout.obs`.
    """
    extras, shape = rollout.extras, rollout.reward.shape
    recurrent = "state" in extras
    inputs = (slots or rollout.obs) | ({"state": extras["state"]} if recurrent else {})
    value = critic({name: array.reshape(-1, *array.shape[2:]) for name, array in inputs.items()})
    value = value.reshape(*shape, *value.shape[1:])

    # Where an episode or the rollout ends, the next row's observation is not `next_obs`.
    next_value, ends = np.roll(value, -1, axis=0), rollout.done.copy()
    ends[-1] = True
    next_value[ends] = critic(_next_inputs(rollout, ends))
    next_value[rollout.terminated] = 0
    return value, next_value


def final_values(rollout: Step, critic: Callable[[Arrays], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return what `compute_values` does, but with 0 for everything except the `next_value` at a time limit."""
    value, next_value = np.zeros((2, *rollout.done.shape, 1), np.float32)
    if (truncated := rollout.done & ~rollout.terminated).any():
        next_value[truncated] = critic(_next_inputs(rollout, truncated))
    return value, next_value


def _next_inputs(rollout: Step, chosen: np.ndarray) -> Arrays:
    """Return the critic's inputs after the steps that the mask `chosen`, [T, N], selects."""
    inputs = rollout.next_obs | ({"state": rollout.extras["next_state"]} if "state" in rollout.extras else {})
    return {name: array[chosen] for name, array in inputs.items()}


def make_items(rollout: Step, more_columns: Arrays, sequence_length: int | None) -> Arrays:
    """Flatten a rollout and its `more_columns` into `rollout_columns`, ordered by environment and then by time."""
    columns, recurrent = rollout.obs | {"action": rollout.action} | more_columns, "state" in rollout.extras
    if recurrent:  # An episode that begins a rollout has a stored state of zeros, and needs no flag.
        first = np.concatenate([np.zeros_like(rollout.done[:1]), rollout.done[:-1]]).astype(np.float32)
        columns |= {"first": first, "state": rollout.extras["state"]}

    time_axis = (sequence_length,) if sequence_length else ()
    items = {name: array.swapaxes(0, 1).reshape(-1, *time_axis, *array.shape[2:]) for name, array in columns.items()}
    return items | ({"state": items["state"][:, 0]} if recurrent else {})
