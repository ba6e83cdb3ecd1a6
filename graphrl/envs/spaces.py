"""Converting gymnasium's spaces to `Specs`."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space

from graphrl.core import action_masks
from graphrl.core.errors import InputError
from graphrl.core.specs import ActionKind, ActionPart, ActionSpec, ObsPart, Specs, is_image
from graphrl.envs.construction import construction_context
from graphrl.envs.gym_compat.compat_env import mask_method
from graphrl.envs.gym_compat.standalone.adapter import reset_result, step_result
from graphrl.envs.source import EnvSource
from graphrl.envs.step_info import mask_in
from graphrl.envs.vector.backends import describe, resolve_backend, single_instance
from graphrl.envs.vector.batch import batch_mask_method


def read_specs(source: EnvSource) -> Specs:
    """Create one environment, and return the specs of its spaces after frame stacking, with any action mask."""
    with single_instance(source := resolve_backend(source)) as (env, (observation_space, action_space, _)):
        specs = specs_from_spaces(stacked_space(observation_space, source), action_space, masks=source.masks)
        needs_search = source.masks and action_masks.applies_to(specs.action) and not specs.mask
        if needs_search and _offers_masks(env, source, specs.action):
            return dataclasses.replace(specs, obs=(*specs.obs, ObsPart((), "mask", (specs.action.choice_count,))))
    return specs


def _offers_masks(env: Any, source: EnvSource, spec: ActionSpec) -> bool:
    """Return whether an environment has `action_masks()`, or a mask in its first `info`.

    The old gym's `reset` returns no `info`, so there the first step's counts.
    """
    if source.atari or source.backend == "envpool":
        return False
    is_python = source.backend == "python"
    if mask_method(env) if is_python else batch_mask_method(env):
        return True
    try:
        with construction_context(source, 0):
            info = reset_result(env.reset(seed=0), env.observation_space)[1] if is_python else env.reset(seed=0)[1]
            if is_python and not info and source.has_user_code and source.restorable:
                action = spec.nest(spec.to_env(np.zeros((1, *spec.column.shape), np.int32)), 0)
                info = step_result(env.step(action if spec.shape or spec.parts else int(action)))[4]
    except Exception:  # Training will hit the same error, and report it with more context.
        return False
    return mask_in(info[0] if isinstance(info, list) else info) is not None


def specs_from_spaces(observation_space: Space[Any], action_space: Space[Any], *, masks: bool = False) -> Specs:
    """Return the specs of two spaces. With `masks`, the key `action_mask` of a Dict observation becomes the mask."""
    parts, action = list(_obs_parts(observation_space, ())), _action_spec(action_space)
    key = next((part.path[0] for part in parts if part.path and part.path[0] in action_masks.KEYS), None)
    if key and masks and action_masks.applies_to(action):
        mask = ObsPart((key,), "mask", (action.choice_count,))
        parts = list(dict.fromkeys(mask if part.path[0] == key else part for part in parts))
    return Specs(tuple(parts), action)


def stacked_space(space: Space[Any], source: EnvSource) -> Space[Any]:
    """Return the observation space after frame stacking."""
    return batch_space(space, source.frame_stack) if source.frame_stack > 1 else space


def check_spaces(source: EnvSource, expected: Specs, *, allow_wider_bounds: bool = False) -> None:
    """Raise unless the environment has the spaces that an agent was built for, or a wider Box where that is allowed."""
    observation_space, action_space, _ = describe(source)
    obs = tuple(part for part in expected.obs if part.is_observed)  # An environment without masks allows everything.
    has_mask = bool(expected.mask and expected.mask.is_observed)
    actual = specs_from_spaces(stacked_space(observation_space, source), action_space, masks=has_mask)
    action = dataclasses.replace(actual.action, unit=expected.action.unit, dtype=expected.action.dtype)
    if allow_wider_bounds and (action.kind, action.shape) == ("Box", expected.action.shape):
        low, high = np.maximum(action.low, expected.action.low), np.minimum(action.high, expected.action.high)
        if np.allclose([low, high], [expected.action.low, expected.action.high], atol=1e-4):
            action = dataclasses.replace(action, low=expected.action.low, high=expected.action.high)
    if actual.obs != obs or action != expected.action:
        what = "observation" if actual.obs != obs else "action"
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
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return _joined_action_spec(space)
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
            "MultiDiscrete or MultiBinary, or a Dict or Tuple of them, if necessary through a gymnasium.ActionWrapper."
        )
    return ActionSpec(kind, tuple(space.shape or ()), str(space.dtype), _flat(low), _flat(high))


def _joined_action_spec(space: Space[Any]) -> ActionSpec:
    """Return the one Box, or the one MultiDiscrete, that holds all the parts of a Dict or Tuple."""
    leaves = dict(_action_parts(space, (), ()))
    specs = list(leaves.values())
    if len({spec.kind == "Box" for spec in specs}) != 1:
        raise InputError(
            f"The action space {space} is not supported. Its parts must be all Boxes or all discrete. Convert the "
            "others with a gymnasium.ActionWrapper."
        )
    low, high = (tuple(bound for spec in specs for bound in getattr(spec, side)) for side in ("low", "high"))
    if specs[0].kind == "Box":
        dtype = np.result_type(np.float32, *(spec.dtype for spec in specs)).name
        return ActionSpec("Box", (len(low),), dtype, low, high, parts=tuple(leaves))
    if [spec.kind for spec in specs] == ["Discrete"]:
        return ActionSpec("Discrete", (), "int64", low, high, parts=tuple(leaves))
    return ActionSpec("MultiDiscrete", (len(low),), "int64", low, high, parts=tuple(leaves))


def _action_parts(
    space: Space[Any], path: tuple[str | int, ...], containers: tuple[Any, ...]
) -> Iterator[tuple[ActionPart, ActionSpec]]:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from _action_parts(part, (*path, key), (*containers, "Dict"))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from _action_parts(part, (*path, index), (*containers, "Tuple"))
    else:
        spec = _action_spec(space)
        yield ActionPart(path, containers, spec.shape, spec.dtype), spec


def _flat(values: Any) -> tuple[Any, ...]:
    return tuple(np.ravel(values).tolist())
