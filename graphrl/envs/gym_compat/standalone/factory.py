"""Building one environment: the steps that are the same in this interpreter and under `env_python`."""

import contextlib
import functools
import importlib
import sys
import warnings
from typing import Any, Callable, Dict, Optional, Sequence, Tuple

from .adapter import RefusalError, close, inner_time_limit, is_a, takes, unwrap_time_limit

_GLOBALS_OFFSET = 0x9E3779B9


def globals_seed(seed: int) -> int:
    """The seed for the global generators, which must differ from a generator that the environment seeds itself."""
    return seed ^ _GLOBALS_OFFSET


def is_registered(gym: Any, env_id: str) -> bool:
    """`gym` is any release of gym or gymnasium."""
    registry = gym.envs.registry
    return env_id in getattr(registry, "env_specs", registry)


def find_function(module: Any, name: str) -> Any:
    """The class or function that `WHERE:NAME` stands for, or None if NAME is to be looked up as an id.

    In a file, an attribute goes before an id of the same name. In a module, the id does.
    """
    where, _, attribute = name.rpartition(":")
    packages = [sys.modules[package] for package in ("gym", "gymnasium") if package in sys.modules]
    is_id = not where.endswith(".py") and any(is_registered(gym, attribute) for gym in packages)
    return None if is_id else getattr(module, attribute, None)


def call(function: Any, kwargs: Dict[str, Any], renders: bool) -> Any:
    if renders and takes(function, "render_mode"):
        kwargs = {**kwargs, "render_mode": "rgb_array"}
    return function(**kwargs)


def make_registered(gym: Any, env_id: Any, kwargs: Dict[str, Any], renders: bool) -> Any:
    if renders and "mode" not in gym.Env.render.__code__.co_varnames:
        kwargs = {**kwargs, "render_mode": "rgb_array"}
    with warnings.catch_warnings():  # Old versions are used on purpose here.
        warnings.filterwarnings("ignore", message=".*(out of date|precision lowered|Overriding environment)")
        try:
            return gym.make(env_id, **kwargs)
        except gym.error.Error as error:
            raise RefusalError(f"{gym.__name__} {gym.__version__} says: {str(error).rstrip('.')}.") from error


def assemble(
    env: Any, wrappers: Sequence[Callable[[Any], Any]], limit: Optional[int], atari: bool, wrapped: bool
) -> Tuple[Any, Optional[int], Optional[int]]:
    """Check a new environment, and put the Atari preprocessing and the wrappers around it.

    Returns it with two time limits: the one that was taken off it, and one that it still keeps itself, which `limit`
    replaces. If it is to be `wrapped`, here or later, its limit stays on and counts its own steps.
    """
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(close, env)
        if is_a(env, "VectorEnv") or is_a(env, "VecEnv"):
            raise RefusalError(
                "It is a vector environment. Give a single one, or a function that takes num_envs and returns a "
                "gymnasium VectorEnv."
            )
        for attribute in ("observation_space", "action_space", "reset", "step"):
            if getattr(env, attribute, None) is None:
                raise RefusalError(f"It is not an environment: it has no {attribute}. Subclass gymnasium.Env.")
        env, own_limit = (env, None) if wrapped else unwrap_time_limit(env)
        inner_limit = inner_time_limit(env, limit)
        env = functools.reduce(lambda inner, wrap: wrap(inner), [*[_preprocess_atari] * atari, *wrappers], env)
        on_failure.pop_all()
    return env, own_limit, inner_limit or inner_time_limit(env, limit)


def _preprocess_atari(env: Any) -> Any:
    """Apply the wrapper of the package that the game came from."""
    package = "gymnasium" if any(cls.__module__.startswith("gymnasium.") for cls in type(env).__mro__) else "gym"
    try:
        wrapper = importlib.import_module(package + ".wrappers").AtariPreprocessing
        return wrapper(env, noop_max=30, frame_skip=4, screen_size=84)
    except (ValueError, AttributeError, AssertionError, ImportError) as error:
        raise RefusalError(f"Atari preprocessing does not fit {env}: {error}. Turn atari_preprocessing off.") from None
