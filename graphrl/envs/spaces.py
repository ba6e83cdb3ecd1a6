"""Converting gymnasium's spaces to `Specs`."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space

from graphrl.core.errors import InputError
from graphrl.core.specs import ActionKind, ActionSpec, ObsPart, Specs, is_image
from graphrl.envs.source import EnvSource
from graphrl.envs.vector.backends import describe


def read_specs(source: EnvSource) -> Specs:
    """Create one environment, and return the specs of its spaces after frame stacking."""
    observation_space, action_space, _ = describe(source)
    return specs_from_spaces(stacked_space(observation_space, source), action_space)


def specs_from_spaces(observation_space: Space[Any], action_space: Space[Any]) -> Specs:
    return Specs(tuple(_obs_parts(observation_space, ())), _action_spec(action_space))


def stacked_space(space: Space[Any], source: EnvSource) -> Space[Any]:
    """Return the observation space after frame stacking."""
    return batch_space(space, source.frame_stack) if source.frame_stack > 1 else space


def check_spaces(source: EnvSource, expected: Specs) -> None:
    """Raise unless the environment has the spaces that an agent was built for."""
    actual = read_specs(source)
    action = dataclasses.replace(actual.action, unit=expected.action.unit, dtype=expected.action.dtype)
    if actual.obs != expected.obs or action != expected.action:
        what = "observation" if actual.obs != expected.obs else "action"
        raise InputError(
            f"{source.name} has another {what} space than the agent was made for. Use an environment with that space."
        )


def _obs_parts(space: Space[Any], path: tuple[str | int, ...]) -> Iterator[ObsPart]:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from _obs_parts(part, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from _obs_parts(part, (*path, index))
    elif isinstance(space, spaces.Box):
        image = is_image(space.shape, space.dtype) and space.high.min() == 255
        yield ObsPart(path, "image" if image else "real", space.shape)
    elif isinstance(space, spaces.MultiBinary):
        yield ObsPart(path, "binary", space.shape)
    elif isinstance(space, spaces.Discrete):
        yield ObsPart(path, "category", (), _flat(space.n), _flat(space.start))
    elif isinstance(space, spaces.MultiDiscrete):
        yield ObsPart(path, "category", space.shape, _flat(space.nvec), _flat(space.start))
    else:
        raise InputError(
            f"The observation space {space} is not supported. Use gymnasium's Box, Discrete, MultiDiscrete "
            "or MultiBinary, or a Dict or Tuple of them."
        )


def _action_spec(space: Space[Any]) -> ActionSpec:
    kind: ActionKind
    low: Any
    high: Any
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        kind, low, high = "Box", space.low, space.high
    elif isinstance(space, spaces.Discrete):
        kind, low, high = "Discrete", space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        kind, low, high = "MultiDiscrete", space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        kind, low, high = "MultiBinary", np.zeros(space.shape, int), np.ones(space.shape, int)
    else:
        raise InputError(
            f"The action space {space} is not supported. Use gymnasium's Box of floats, Discrete, "
            "MultiDiscrete or MultiBinary, if necessary through a gymnasium.ActionWrapper."
        )
    return ActionSpec(kind, tuple(space.shape or ()), str(space.dtype), _flat(low), _flat(high))


def _flat(values: Any) -> tuple[Any, ...]:
    return tuple(np.ravel(values).tolist())
