"""An environment of any age of gym, behind gymnasium's `reset` and `step`."""

import contextlib
import inspect
from typing import Any, Dict, List, Optional, Tuple

import numpy as np

from . import spaces

Info = Dict[str, Any]
_MASK_METHODS = ("action_masks", "action_mask", "valid_action_mask")


class RefusalError(Exception):
    """Its message says all, so it needs no traceback."""


def is_a(thing: Any, name: str) -> bool:
    """By the class's name, which is the same in every package that gym has had."""
    return any(cls.__name__ == name for cls in type(thing).__mro__)


def layers(env: Any) -> List[Any]:
    """Its wrappers from the outside in, and last the environment itself."""
    inner = getattr(env, "__dict__", {}).get("env")
    hands_on = hasattr(inner, "reset") and not is_a(env, "Env") and not _names(env.reset, "seed")
    return [env, *layers(env.env)] if is_a(env, "Wrapper") or is_a(env, "VectorWrapper") or hands_on else [env]


def _names(function: Any, name: str) -> bool:
    return name in inspect.signature(function).parameters


def needs_seed_method(env: Any) -> bool:
    """Whether a seed would not reach it through `reset`. One of gymnasium's may take that in its **kwargs."""
    *_, inner = every = layers(env)
    if not all(takes(layer.reset, "seed") for layer in every):
        return True
    is_gymnasiums = any(cls.__module__.startswith("gymnasium.") for cls in type(inner).__mro__)
    return not (is_gymnasiums or _names(inner.reset, "seed")) and callable(getattr(inner, "seed", None))


def takes(function: Any, name: str) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(parameter.name == name or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def has_own_state(env: Any) -> bool:
    """MuJoCo's environments have a `set_state` for another purpose, which takes two arrays."""
    if not all(hasattr(type(env), name) for name in ("get_state", "set_state")):
        return False
    return (
        sum(
            p.default is p.empty and p.kind < p.VAR_POSITIONAL
            for p in inspect.signature(env.set_state).parameters.values()
        )
        < 2
    )


def counters(env: Any) -> Dict[str, int]:
    """The whole numbers among its attributes and its wrappers', but for those of gym's own classes."""
    own = [layer for layer in layers(env) if not _is_gyms(layer)]
    return {
        f"{type(one).__name__}.{name}": value
        for one in own
        for name, value in getattr(one, "__dict__", {}).items()
        if type(value) is int
    }


def method_of(env: Any, name: str) -> Any:
    """That of the outermost layer which has it, or None. gymnasium's wrappers do not hand attributes on."""
    return next((getattr(layer, name) for layer in layers(env) if callable(getattr(layer, name, None))), None)


def judge_goals(env: Any, achieved: Any, desired: Any, infos: List[Info]) -> Tuple[Any, Any]:
    """Each step's reward under its desired goal, and whether it would have ended the episode.

    Steps go one at a time, as in the environment's own `step`, unless the method takes only batches.
    """
    reward, terminated = method_of(env, "compute_reward"), method_of(env, "compute_terminated")
    ends = _for_each(terminated, bool, achieved, desired, infos) if terminated else np.zeros(len(infos), bool)
    return _for_each(reward, float, achieved, desired, infos), ends


def _for_each(method: Any, dtype: type, achieved: Any, desired: Any, infos: List[Info]) -> Any:
    try:
        return np.array([method(*step) for step in zip(achieved, desired, infos)], dtype).reshape(len(infos))
    except Exception:  # What a missing axis leads to depends on the code.
        batch = np.array(achieved), np.array(desired), np.array(infos, object)
        return np.array(method(*batch), dtype).reshape(len(infos))


def running_score(env: Any) -> Optional[Info]:
    """The return and the length that its innermost RecordEpisodeStatistics or Monitor has counted so far."""
    for layer in reversed(layers(env)):
        own = getattr(layer, "__dict__", {})
        if is_a(layer, "Monitor") and "rewards" in own:
            return {"r": float(sum(own["rewards"] or ())), "l": len(own["rewards"] or ())}
        if is_a(layer, "RecordEpisodeStatistics"):
            score, length = (own.get(name + "s", own.get(name)) for name in ("episode_return", "episode_length"))
            return {"r": float(np.sum(score or 0)), "l": int(np.sum(length or 0))}
    return None


def _normalizers(env: Any) -> List[str]:
    """The settings that do what its wrappers with running statistics do."""
    every = layers(env)
    every += layers(every[-1].envs[0]) if is_a(every[-1], "SyncVectorEnv") else []
    learning = [getattr(one, "__dict__", {}) for one in every]
    learning = [own for own in learning if own.get("_update_running_mean", True)]
    marks = {"obs_rms": "normalize_obs", "return_rms": "normalize_reward"}
    return [setting for mark, setting in marks.items() if any(mark in own for own in learning)]


def unwrap_time_limit(env: Any) -> Tuple[Any, Optional[int]]:
    """Take off the wrappers that `gym.make` adds, and return their time limit.

    They cost as much as a small environment's step, and the count inside `TimeLimit` would be state that nobody saves.
    """
    limit = None
    while type(env).__name__ in ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker") and _is_gyms(env):
        limit, env = limit or vars(env).get("_max_episode_steps"), env.env
    return env, limit


def _is_gyms(env: Any) -> bool:
    return type(env).__module__.startswith(("gym.", "gymnasium."))


def inner_time_limit(env: Any, replacement: Optional[int]) -> Optional[int]:
    """That of a `TimeLimit` which lies under other wrappers, and so cannot be taken off."""
    for layer in layers(env):
        if is_a(layer, "TimeLimit") and "_max_episode_steps" in vars(layer):
            layer._max_episode_steps = replacement or layer._max_episode_steps
            return layer._max_episode_steps
    return None


def outline(env: Any) -> Info:
    """What tells one environment from another, and what graphrl must know of it, without a step."""
    every = layers(env)
    numbers = {name: value for name, value in getattr(every[-1], "__dict__", {}).items() if type(value) in (int, float)}
    return {
        "classes": [type(layer).__name__ for layer in every],
        "numbers": numbers,
        "masks": any(callable(getattr(type(layer), name, None)) for layer in every for name in _MASK_METHODS),
        "goals": method_of(env, "compute_reward") is not None,
        "normalizers": _normalizers(env),
        "keeps_score": running_score(env) is not None,
        # BipedalWalker keeps its Box2D world across resets, so that earlier episodes show in later ones.
        "single_use": is_a(every[-1], "BipedalWalker"),
    }


def reset_result(result: Any, space: Any) -> Tuple[Any, Info]:
    """An old `reset` returns the observation alone, which may itself be a pair that ends in a dict."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], (dict, type(None)))):
        return result, {}
    last = space.spaces[1] if is_a(space, "Tuple") and len(space.spaces) == 2 else None
    if is_a(last, "Dict") and result[1] and set(result[1]) == set(vars(last)["spaces"]):
        return result, {}
    return result[0], result[1] or {}


def step_result(result: Any) -> Tuple[Any, Any, Any, Any, Info]:
    """An old `step` returns four values, and tells in `info` whether `done` was only a time limit."""
    count = len(result) if isinstance(result, (tuple, list)) else 1
    if count == 5:
        return result
    if count != 4:
        raise RefusalError(
            f"step returned {count} value{'s' * (count != 1)}. Return obs, reward, terminated, truncated and info."
        )
    obs, reward, done, info = result
    info = info if isinstance(info, dict) else {}
    if "ale.lives" in info:
        info.setdefault("lives", info["ale.lives"])
    truncated = bool(done and info.get("TimeLimit.truncated"))
    return obs, reward, bool(done) and not truncated, truncated, info


def close(env: Any) -> None:
    """An environment need not inherit from gymnasium's, and then may have nothing to close."""
    if hasattr(env, "close"):
        env.close()


class Adapter:
    def __init__(self, env: Any) -> None:
        self.env, self._layers = env, layers(env)
        self._has_seed = callable(getattr(env, "seed", None)) and bool(inspect.signature(env.seed).parameters)
        self._passes_seed = not needs_seed_method(env)
        self._timers = [layer for layer in self._layers if is_a(layer, "TimeLimit")]

    def describe(self) -> Info:
        metadata = getattr(self.env, "metadata", None) or {}
        return {
            **outline(self.env),
            "observation_space": spaces.describe(self.env.observation_space),
            "action_space": spaces.describe(self.env.action_space),
            "inner_limit": inner_time_limit(self.env, None),
            "has_state": has_own_state(self.env),
            "render_fps": metadata.get("render_fps") or metadata.get("video.frames_per_second"),
        }

    def reset(self, seed: Optional[int]) -> Tuple[Any, Info]:
        if seed is not None:
            self._seed(seed)
        result = self.env.reset(seed=seed) if self._passes_seed else self.env.reset()
        return reset_result(result, self.env.observation_space)

    def _seed(self, seed: int) -> None:
        if self._passes_seed:
            return
        inner = self._layers[-1]
        if isinstance(getattr(type(inner), "np_random", None), property):  # The base class's, since gym 0.22.
            inner.np_random = np.random.default_rng(seed)
        if self._has_seed:
            with contextlib.suppress(NotImplementedError):
                self.env.seed(seed)
        for offset, space in enumerate((inner.observation_space, inner.action_space), 1):  # Old code samples them.
            if hasattr(space, "seed"):
                space.seed((seed + offset) % 2**31)

    def step(self, action: Any) -> Tuple[Any, Any, Any, Any, Info]:
        obs, reward, terminated, truncated, info = step_result(self.env.step(action))
        for timer in self._timers if terminated and "TimeLimit.truncated" not in info else ():
            if _is_gyms(timer) and hasattr(type(timer), "_past_limit") and timer._past_limit():  # Before gym 0.13.
                terminated, truncated = False, True
        return obs, reward, terminated, truncated, info

    def counters(self) -> Dict[str, int]:
        return counters(self.env)

    def running_score(self) -> Optional[Info]:
        return running_score(self.env)

    def judge_goals(self, achieved: Any, desired: Any, infos: List[Info]) -> Tuple[Any, Any]:
        return judge_goals(self.env, achieved, desired, infos)

    def render(self) -> Any:
        render = self._layers[-1].render
        return (
            self.env.render(mode="rgb_array") if "mode" in inspect.signature(render).parameters else self.env.render()
        )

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
