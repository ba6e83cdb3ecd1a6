"""Translating the `reset` and `step` of any version of gym to gymnasium's."""

import contextlib
import inspect
from typing import Any, Optional, Tuple

import numpy as np

from . import introspection
from .introspection import Info, inner_time_limit, is_a, is_library_class, wrapper_chain


class UnusableEnvError(Exception):
    """An error whose message needs no traceback. It stands in for `InputError`, which this package cannot import."""


def reset_result(result: Any, space: Any) -> Tuple[Any, Info]:
    """Return (obs, info). An old `reset` returns only the observation, which may itself be a (value, dict) pair."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], (dict, type(None)))):
        return result, {}
    second_space = space.spaces[1] if is_a(space, "Tuple") and len(space.spaces) == 2 else None
    if is_a(second_space, "Dict") and result[1] and set(result[1]) == set(vars(second_space)["spaces"]):
        return result, {}
    return result[0], result[1] or {}


def step_result(result: Any) -> Tuple[Any, Any, Any, Any, Info]:
    """Return gymnasium's five values. An old `step` returns four, and marks a time limit in `info`."""
    count = len(result) if isinstance(result, (tuple, list)) else 1
    if count == 5:
        return result
    if count != 4:
        values = "1 value" if count == 1 else f"{count} values"
        raise UnusableEnvError(f"step returned {values}. Return obs, reward, terminated, truncated and info.")
    obs, reward, done, info = result
    info = info if isinstance(info, dict) else {}
    if "ale.lives" in info:
        info.setdefault("lives", info["ale.lives"])
    truncated = bool(done and info.get("TimeLimit.truncated"))
    return obs, reward, bool(done) and not truncated, truncated, info


def close(env: Any) -> None:
    """Close `env` if it has a `close` method. It need not inherit from `gymnasium.Env`."""
    if hasattr(env, "close"):
        env.close()


class GymAdapter:
    """Gives an environment of any gym version one interface, which `RemoteEnv` can also offer across processes."""

    def __init__(self, env: Any) -> None:
        self.env, self._inner = env, wrapper_chain(env)[-1]
        self._has_seed_method = callable(getattr(env, "seed", None)) and bool(inspect.signature(env.seed).parameters)
        self._needs_seed_method = introspection.needs_seed_method(env)
        # Before gym 0.13, TimeLimit did not mark truncation in `info`, but it had a `_past_limit` method.
        limits = [layer for layer in wrapper_chain(env) if is_a(layer, "TimeLimit") and is_library_class(layer)]
        self._old_time_limits = [limit for limit in limits if hasattr(type(limit), "_past_limit")]

    def describe(self) -> Info:
        metadata = getattr(self.env, "metadata", None) or {}
        return {
            **introspection.inspect_env(self.env),
            "observation_space": introspection.describe_space(self.env.observation_space),
            "action_space": introspection.describe_space(self.env.action_space),
            "inner_limit": inner_time_limit(self.env, None),
            "has_state": introspection.has_own_state(self.env),
            "render_fps": metadata.get("render_fps") or metadata.get("video.frames_per_second"),
        }

    def reset(self, seed: Optional[int]) -> Tuple[Any, Info]:
        if self._needs_seed_method and seed is not None:
            self._seed(seed)
        result = self.env.reset() if self._needs_seed_method else self.env.reset(seed=seed)
        return reset_result(result, self.env.observation_space)

    def _seed(self, seed: int) -> None:
        inner = self._inner
        if isinstance(getattr(type(inner), "np_random", None), property):  # `gym.Env` has it since gym 0.22.
            inner.np_random = np.random.default_rng(seed)
        if self._has_seed_method:
            with contextlib.suppress(NotImplementedError):
                self.env.seed(seed)
        for offset, space in enumerate((inner.observation_space, inner.action_space), 1):  # Old code samples them.
            if hasattr(space, "seed"):
                space.seed((seed + offset) % 2**31)

    def step(self, action: Any) -> Tuple[Any, Any, Any, Any, Info]:
        obs, reward, terminated, truncated, info = step_result(self.env.step(action))
        if terminated and "TimeLimit.truncated" not in info and any(t._past_limit() for t in self._old_time_limits):
            terminated, truncated = False, True
        return obs, reward, terminated, truncated, info

    def introspect(self, function: str, *arguments: Any) -> Any:
        """Call a function of `introspection` on the environment."""
        return getattr(introspection, function)(self.env, *arguments)

    def render(self) -> Any:
        if introspection.has_parameter(self._inner.render, "mode"):
            return self.env.render(mode="rgb_array")
        return self.env.render()

    def get_state(self) -> Info:
        generator: Any = getattr(self.env, "np_random", None)
        if isinstance(generator, np.random.RandomState):
            return {"own": self.env.get_state(), "np_random": generator.get_state()}
        return {"own": self.env.get_state(), "np_random": generator and generator.bit_generator.state}

    def set_state(self, state: Info) -> None:
        generator: Any = getattr(self.env, "np_random", None)
        if isinstance(generator, np.random.RandomState):
            generator.set_state(state["np_random"])
        elif generator:
            generator.bit_generator.state = state["np_random"]
        self.env.set_state(state["own"])

    def close(self) -> None:
        close(self.env)
