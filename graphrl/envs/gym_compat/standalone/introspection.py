"""Inspecting an environment and its wrappers, from any version of gym or gymnasium."""

import inspect
from typing import Any, Dict, List, Optional, Tuple

import numpy as np

Info = Dict[str, Any]

_OTHER_MASK_METHODS = ("action_mask", "valid_action_mask")
_NORMALIZER_SETTINGS = {"obs_rms": "normalize_obs", "return_rms": "normalize_reward"}  # By the wrapper's attribute.
_STORED_NAMES = {"GymCompatEnv": "Adapted"}  # The fingerprints in stored manifests were computed with these names.


def is_a(value: Any, class_name: str) -> bool:
    """Like `isinstance`, but by the class's name, which is the same in gym and gymnasium."""
    return any(cls.__name__ == class_name for cls in type(value).__mro__)


def inherits_from_gymnasium(env: Any) -> bool:
    return any(cls.__module__.startswith("gymnasium.") for cls in type(env).__mro__)


def is_library_class(env: Any) -> bool:
    """Return whether the class of `env` is defined in gym or gymnasium."""
    return type(env).__module__.startswith(("gym.", "gymnasium."))


def has_parameter(function: Any, name: str) -> bool:
    return name in inspect.signature(function).parameters


def accepts(function: Any, keyword: str) -> bool:
    """Return whether `function` accepts a keyword argument, by name or through **kwargs."""
    parameters = inspect.signature(function).parameters.values()
    return any(parameter.name == keyword or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def _attributes(value: Any) -> Info:
    """Like `vars`, which fails on an object without `__dict__`. Unlike `getattr`, it ignores forwarded attributes."""
    return getattr(value, "__dict__", {})


def wrapper_chain(env: Any) -> List[Any]:
    """Return the wrappers from the outside in, followed by the innermost environment."""
    inner = _attributes(env).get("env")
    is_duck_typed_wrapper = hasattr(inner, "reset") and not is_a(env, "Env") and not has_parameter(env.reset, "seed")
    if is_a(env, "Wrapper") or is_a(env, "VectorWrapper") or is_duck_typed_wrapper:
        return [env, *wrapper_chain(env.env)]
    return [env]


def needs_seed_method(env: Any) -> bool:
    """Return whether `reset(seed=...)` would fail to seed the environment, so that `seed()` must be called."""
    chain = wrapper_chain(env)
    if not all(accepts(layer.reset, "seed") for layer in chain):
        return True
    inner = chain[-1]
    if inherits_from_gymnasium(inner) or has_parameter(inner.reset, "seed"):
        return False
    return callable(getattr(inner, "seed", None))  # Its `reset` takes **kwargs, and may ignore them.


def has_own_state(env: Any) -> bool:
    """Return whether `env` defines `get_state()` and `set_state(state)`. MuJoCo's `set_state(qpos, qvel)` is not it."""
    if not (hasattr(type(env), "get_state") and hasattr(type(env), "set_state")):
        return False
    parameters = inspect.signature(env.set_state).parameters.values()
    required = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    return len(required) < 2


def counters(env: Any) -> Dict[str, int]:
    """Return the integer attributes of the environment and its wrappers, except those of gym's own classes."""
    return {
        f"{type(layer).__name__}.{name}": value
        for layer in wrapper_chain(env)
        for name, value in _attributes(layer).items()
        if type(value) is int and not is_library_class(layer)
    }


def find_method(env: Any, name: str) -> Any:
    """Return the outermost method of this name, or None. gymnasium's wrappers do not forward attributes."""
    return next((getattr(layer, name) for layer in wrapper_chain(env) if callable(getattr(layer, name, None))), None)


def _defines(env: Any, name: str) -> bool:
    """Return whether the environment or a wrapper has this method itself. No property is evaluated."""
    layers = wrapper_chain(env)
    return any(callable(_attributes(layer).get(name, getattr(type(layer), name, None))) for layer in layers)


def action_masks(env: Any) -> Any:
    return find_method(env, "action_masks")()


def action_meanings(env: Any) -> List[str]:
    """Return the names of an Atari game's actions, or nothing for another environment."""
    return list((find_method(env, "get_action_meanings") or list)())


def goal_rewards(env: Any, achieved: Any, desired: Any, infos: List[Info]) -> Tuple[Any, Any]:
    """Return each step's reward under its desired goal, and whether the step would have terminated the episode."""
    reward, terminated = find_method(env, "compute_reward"), find_method(env, "compute_terminated")
    ends = _call_per_step(terminated, bool, achieved, desired, infos) if terminated else np.zeros(len(infos), bool)
    return _call_per_step(reward, float, achieved, desired, infos), ends


def _call_per_step(method: Any, dtype: type, achieved: Any, desired: Any, infos: List[Info]) -> Any:
    """Call `method` on one step at a time, as the environment's `step` does, or on the whole batch if that fails."""
    try:
        return np.array([method(*step) for step in zip(achieved, desired, infos)], dtype).reshape(len(infos))
    except Exception:  # Code that expects a batch axis can fail with any exception.
        batch = np.array(achieved), np.array(desired), np.array(infos, object)
        return np.array(method(*batch), dtype).reshape(len(infos))


def running_score(env: Any) -> Optional[Info]:
    """Return the return "r" and length "l" that the innermost Monitor or RecordEpisodeStatistics has counted so far."""
    for layer in reversed(wrapper_chain(env)):
        attributes = _attributes(layer)
        if is_a(layer, "Monitor") and "rewards" in attributes:
            rewards = attributes["rewards"] or ()
            return {"r": float(sum(rewards)), "l": len(rewards)}
        if is_a(layer, "RecordEpisodeStatistics"):
            score = attributes.get("episode_returns", attributes.get("episode_return"))
            length = attributes.get("episode_lengths", attributes.get("episode_length"))
            return {"r": float(np.sum(score or 0)), "l": int(np.sum(length or 0))}
    return None


def _normalizers(env: Any) -> List[str]:
    """Return the graphrl settings that can replace those Normalize wrappers whose statistics still update."""
    chain = wrapper_chain(env)
    if is_a(chain[-1], "SyncVectorEnv"):
        chain += wrapper_chain(chain[-1].envs[0])
    updating = [attributes for attributes in map(_attributes, chain) if attributes.get("_update_running_mean", True)]
    return [setting for name, setting in _NORMALIZER_SETTINGS.items() if any(name in each for each in updating)]


def inner_time_limit(env: Any, replacement: Optional[int]) -> Optional[int]:
    """Return the limit of the outermost `TimeLimit` wrapper, after setting it to `replacement` if there is one."""
    for layer in wrapper_chain(env):
        if is_a(layer, "TimeLimit") and "_max_episode_steps" in vars(layer):
            layer._max_episode_steps = replacement or layer._max_episode_steps
            return layer._max_episode_steps
    return None


def inspect_env(env: Any) -> Info:
    """Return the properties that can be read without a step. `classes` and `numbers` enter the run's fingerprint."""
    chain = wrapper_chain(env)
    return {
        "classes": [_STORED_NAMES.get(type(layer).__name__, type(layer).__name__) for layer in chain],
        "numbers": {name: value for name, value in _attributes(chain[-1]).items() if type(value) in (int, float)},
        "masks": _defines(env, "action_masks"),
        "other_masks": any(_defines(env, name) for name in _OTHER_MASK_METHODS),
        "goals": find_method(env, "compute_reward") is not None,
        "normalizers": _normalizers(env),
        "has_monitor": running_score(env) is not None,
        # BipedalWalker keeps its Box2D world across resets, so earlier episodes would affect later ones.
        "single_use": is_a(chain[-1], "BipedalWalker"),
    }


def describe_space(space: Any) -> Tuple[Any, ...]:
    """Return the name of the matching gymnasium space and its arguments, or (None, text) for an unsupported space."""
    if is_a(space, "Box"):
        low, high = np.asarray(space.low), np.asarray(space.high)
        dtype = getattr(space, "dtype", None)
        if dtype is None:  # Before gym 0.9.6, when bounds of 0 and 255 meant pixels.
            dtype = np.uint8 if low.ndim > 1 and (low == 0).all() and (high == 255).all() else np.float32
        return "Box", low, high, np.dtype(dtype).name
    if is_a(space, "Discrete"):
        return "Discrete", int(space.n), int(getattr(space, "start", 0))
    if is_a(space, "MultiDiscrete") and hasattr(space, "nvec"):
        return "MultiDiscrete", np.asarray(space.nvec), getattr(space, "start", None)
    if is_a(space, "MultiBinary"):
        return "MultiBinary", space.n
    if is_a(space, "Dict"):
        return "Dict", [(key, describe_space(part)) for key, part in space.spaces.items()]
    if is_a(space, "Tuple"):
        return "Tuple", [describe_space(part) for part in space.spaces]
    return None, str(space)
