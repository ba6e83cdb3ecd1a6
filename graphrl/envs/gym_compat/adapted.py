"""Old and remote environments as gymnasium's."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from graphrl.core.errors import InputError
from graphrl.envs.gym_compat.remote import Remote
from graphrl.envs.gym_compat.standalone import adapter

Env = gym.Env[Any, Any]


class Adapted(Env):
    """Other attributes are read from and written to an environment in this process, as its wrappers expect.

    shimmy would serve only the part of this that is in one process, and only for environments with a `seed` method.
    """

    def __init__(self, end: adapter.Adapter | Remote) -> None:
        inner, facts = None if isinstance(end, Remote) else end.env, end.describe()
        own = {"end": end, "facts": facts, "_inner": inner, "_np_random": None, "_np_random_seed": None}
        for name in ("observation_space", "action_space"):
            space = getattr(inner, name, None)
            own[name] = space if _is_modern(space) else _space(facts[name])
        own["metadata"] = {"render_modes": ["rgb_array"], "render_fps": facts["render_fps"]}
        own["render_mode"] = "rgb_array"
        if isinstance(inner, gym.Env):
            own |= {name: getattr(inner, name) for name in ("metadata", "render_mode", "spec")}
        vars(self).update(own)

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
        result = self.end.reset(seed)
        if isinstance(self._inner, gym.Env):
            self._np_random = self._inner.np_random
        elif seed is not None:  # For the wrappers above it.
            self._np_random = np.random.default_rng([seed, 1])
        return result

    def step(self, action: Any) -> Any:
        return self.end.step(action)

    def render(self) -> Any:
        return self.end.render()

    def get_state(self) -> Any:
        return self.end.get_state()

    def set_state(self, state: Any) -> None:
        self.end.set_state(state)

    def close(self) -> None:
        self.end.close()


def modern(env: Any, *, for_wrappers: bool = False) -> Env:
    """The environment, with an adapter under gymnasium's wrappers if what they hold needs one.

    A `step` with four values shows only when it is called. The runner copes with that, but wrappers do not, so
    `for_wrappers` any environment of a user's gets an adapter.
    """
    if isinstance(env, gym.Wrapper):
        inner = modern(env.env, for_wrappers=for_wrappers or not _fits_wrappers(env.env))
        if inner is not env.env:
            env.env = inner
        return env
    if isinstance(env, Adapted) or type(env).__module__.startswith(("gymnasium.", "ale_py.", "graphrl.")):
        return env
    current = not adapter.needs_seed_method(env) and all(map(_is_modern, (env.observation_space, env.action_space)))
    return env if current and not for_wrappers else Adapted(adapter.Adapter(env))


def _fits_wrappers(env: Any) -> bool:
    return adapter.takes(env.reset, "options")


def outline(env: Any) -> dict[str, Any]:
    """`adapter.outline`, seen through an adapter."""
    found, inner = adapter.outline(env), adapter.layers(env)[-1]
    if not isinstance(inner, Adapted):
        return found
    either = {key: found[key] or inner.facts[key] for key in ("masks", "goals", "normalizers", "keeps_score")}
    return inner.facts | either | {"classes": found["classes"][:-1] + inner.facts["classes"]}


def running_score(env: Any) -> dict[str, Any] | None:
    """`adapter.running_score`, seen through an adapter."""
    inner = adapter.layers(env)[-1]
    return (inner.end.running_score() if isinstance(inner, Adapted) else None) or adapter.running_score(env)


def judge_goals(env: Any, *arguments: Any) -> tuple[np.ndarray, np.ndarray]:
    """`adapter.judge_goals`, seen through an adapter."""
    if adapter.method_of(env, "compute_reward"):
        return adapter.judge_goals(env, *arguments)
    return adapter.layers(env)[-1].end.judge_goals(*arguments)


def counters(env: Any) -> dict[str, int]:
    inner = adapter.layers(env)[-1]
    return adapter.counters(env) | (inner.end.counters() if isinstance(inner, Adapted) else {})


def has_own_state(env: Any) -> bool:
    return env.facts["has_state"] if isinstance(env, Adapted) else adapter.has_own_state(env)


def _is_modern(space: Any) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return all(map(_is_modern, space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces))
    return isinstance(space, gym.Space)


def _space(description: tuple[Any, ...]) -> gym.Space[Any]:
    match description:
        case ("Box", low, high, dtype):
            return spaces.Box(_within(low, dtype), _within(high, dtype), dtype=dtype)
        case ("Discrete", n, start):
            return spaces.Discrete(n, start=start)
        case ("MultiDiscrete", sizes, starts):
            return spaces.MultiDiscrete(sizes, start=starts)
        case ("MultiBinary", n):
            return spaces.MultiBinary(n)
        case ("Dict", parts):
            return spaces.Dict([(key, _space(part)) for key, part in parts])
        case ("Tuple", parts):
            return spaces.Tuple(map(_space, parts))
    raise InputError(
        f"The space {description[1]} is not supported. Use gym's or gymnasium's Box, Discrete, MultiDiscrete or "
        "MultiBinary, or for observations a Dict or Tuple of them."
    )


def _within(bound: np.ndarray, dtype: str) -> np.ndarray:
    """An old Box kept its bounds in whichever type they were given in."""
    if np.issubdtype(dtype, np.integer):
        bound = np.clip(bound, np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(over="ignore"):
        return bound.astype(dtype)
