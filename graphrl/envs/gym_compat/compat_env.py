"""Presenting old-gym environments, and those under another interpreter, as gymnasium environments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from graphrl.core.errors import InputError, RunError
from graphrl.envs.gym_compat.standalone import introspection, wire
from graphrl.envs.gym_compat.standalone.adapter import GymAdapter
from graphrl.envs.process import EnvProcess

Env = gym.Env[Any, Any]


class RemoteEnv:
    """A proxy for a `GymAdapter` under `env_python`. `arguments` go to the constructor of `ServedEnv` there."""

    def __init__(self, python: str, name: str, arguments: tuple[Any, ...]) -> None:
        self._process = EnvProcess(name, python)
        try:
            self._process.call(".served_env:ServedEnv", *arguments)
        except BaseException as error:
            self.close()
            if isinstance(error, InputError | RunError):
                raise InputError(f"{error}\nIt could not be created. Check env, env_kwargs and env_python.") from None
            raise

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments: wire.unpack(self._process.call("call", method, wire.pack(arguments)))

    def close(self) -> None:
        self._process.close()


class GymCompatEnv(Env):
    """A `gymnasium.Env` around a `GymAdapter` or a `RemoteEnv`.

    If the environment is in this process, other attributes are read from it and written to it, as its wrappers expect.
    shimmy would cover only that case, and only for environments with a `seed` method.
    """

    def __init__(self, gym_adapter: GymAdapter | RemoteEnv) -> None:
        inner = None if isinstance(gym_adapter, RemoteEnv) else gym_adapter.env
        description, own = gym_adapter.describe(), vars(self)  # Writing to `own` bypasses `__setattr__`.
        own.update(
            gym_adapter=gym_adapter, env_description=description, _inner=inner, _np_random=None, _np_random_seed=None
        )
        for name in ("observation_space", "action_space"):
            space = getattr(inner, name, None)
            own[name] = space if _is_gymnasium_space(space) else _build_space(description[name])
        own["metadata"] = {"render_modes": ["rgb_array"], "render_fps": description["render_fps"]}
        own["render_mode"] = "rgb_array"
        if isinstance(inner, gym.Env):
            own.update(metadata=inner.metadata, render_mode=inner.render_mode, spec=inner.spec)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_inner"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or self._inner is None:
            vars(self)[name] = value
        else:
            setattr(self._inner, name, value)

    @property
    def unwrapped(self) -> Any:
        return self if self._inner is None else getattr(self._inner, "unwrapped", self._inner)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        result = self.gym_adapter.reset(seed)
        if isinstance(self._inner, gym.Env):
            self._np_random = self._inner.np_random
        elif seed is not None:  # Outer wrappers may draw from `np_random`.
            self._np_random = np.random.default_rng([seed, 1])
        return result

    def step(self, action: Any) -> Any:
        return self.gym_adapter.step(action)

    def render(self) -> Any:
        return self.gym_adapter.render()

    def get_state(self) -> Any:
        return self.gym_adapter.get_state()

    def set_state(self, state: Any) -> None:
        self.gym_adapter.set_state(state)

    def close(self) -> None:
        self.gym_adapter.close()


def to_gymnasium(env: Any, *, always: bool = False) -> Env:
    """Return `env`, with an adapter inserted below its gymnasium wrappers if the inner environment needs one.

    A `step` that returns four values cannot be detected in advance. `ManagedEnv` accepts it but gymnasium's wrappers do
    not, so pass `always` before adding one: any user-defined environment then gets an adapter.
    """
    if isinstance(env, gym.Wrapper):
        inner = to_gymnasium(env.env, always=always or not introspection.accepts(env.env.reset, "options"))
        if inner is not env.env:
            env.env = inner
        return env
    if type(env).__module__.startswith(("gymnasium.", "ale_py.", "graphrl.")):
        return env
    has_new_spaces = _is_gymnasium_space(env.observation_space) and _is_gymnasium_space(env.action_space)
    if always or introspection.needs_seed_method(env) or not has_new_spaces:
        return GymCompatEnv(GymAdapter(env))
    return env


# The next seven functions extend their namesakes in `introspection`, which cannot see behind an adapter.


def inspect_env(env: Any) -> dict[str, Any]:
    outer, inner = introspection.inspect_env(env), introspection.wrapper_chain(env)[-1]
    if not isinstance(inner, GymCompatEnv):
        return outer
    keys = ("masks", "other_masks", "goals", "normalizers", "has_monitor")
    merged = {key: outer[key] or inner.env_description[key] for key in keys}
    return inner.env_description | merged | {"classes": outer["classes"][:-1] + inner.env_description["classes"]}


def running_score(env: Any) -> dict[str, Any] | None:
    inner = introspection.wrapper_chain(env)[-1]
    behind_adapter = inner.gym_adapter.introspect("running_score") if isinstance(inner, GymCompatEnv) else None
    return behind_adapter or introspection.running_score(env)


def goal_rewards(env: Any, *arguments: Any) -> tuple[np.ndarray, np.ndarray]:
    if introspection.find_method(env, "compute_reward"):
        return introspection.goal_rewards(env, *arguments)
    return introspection.wrapper_chain(env)[-1].gym_adapter.introspect("goal_rewards", *arguments)


def mask_method(env: Any) -> Callable[[], Any] | None:
    if not inspect_env(env)["masks"]:
        return None
    inner = introspection.wrapper_chain(env)[-1]
    return introspection.find_method(env, "action_masks") or (lambda: inner.gym_adapter.introspect("action_masks"))


def action_meanings(env: Any) -> list[str]:
    inner = introspection.wrapper_chain(env)[-1]
    behind_adapter = inner.gym_adapter.introspect("action_meanings") if isinstance(inner, GymCompatEnv) else []
    return list(behind_adapter) or introspection.action_meanings(env)


def counters(env: Any) -> dict[str, int]:
    inner = introspection.wrapper_chain(env)[-1]
    behind_adapter = inner.gym_adapter.introspect("counters") if isinstance(inner, GymCompatEnv) else {}
    return introspection.counters(env) | behind_adapter


def has_own_state(env: Any) -> bool:
    return env.env_description["has_state"] if isinstance(env, GymCompatEnv) else introspection.has_own_state(env)


def _is_gymnasium_space(space: Any) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return all(map(_is_gymnasium_space, space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces))
    return isinstance(space, gym.Space)


def _build_space(description: tuple[Any, ...]) -> gym.Space[Any]:
    """Build a gymnasium space from the result of `describe_space`."""
    match description:
        case ("Box", low, high, dtype):
            return spaces.Box(_cast_bound(low, dtype), _cast_bound(high, dtype), dtype=dtype)
        case ("Discrete", n, start):
            return spaces.Discrete(n, start=start)
        case ("MultiDiscrete", sizes, starts):
            return spaces.MultiDiscrete(sizes, start=starts)
        case ("MultiBinary", n):
            return spaces.MultiBinary(n)
        case ("Dict", parts):
            return spaces.Dict([(key, _build_space(part)) for key, part in parts])
        case ("Tuple", parts):
            return spaces.Tuple(map(_build_space, parts))
    raise InputError(
        f"The space {description[1]} is not supported. Use gym's or gymnasium's Box, Discrete, MultiDiscrete or "
        "MultiBinary, or a Dict or Tuple of them."
    )


def _cast_bound(bound: np.ndarray, dtype: str) -> np.ndarray:
    """Cast a bound to the space's dtype. The old gym's Box kept its bounds in whichever dtype they were passed."""
    if np.issubdtype(dtype, np.integer):
        bound = np.clip(bound, np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(over="ignore"):
        return bound.astype(dtype)
