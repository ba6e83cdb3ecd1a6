"""The steps of creating an environment that are the same in this interpreter and under `env_python`."""

import contextlib
import importlib
import sys
import warnings
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

from .adapter import UnusableEnvError, close
from .introspection import accepts, inherits_from_gymnasium, inner_time_limit, is_a, is_library_class

_GLOBAL_SEED_MASK = 0x9E3779B9
_ATARI_FRAME_SKIP = 4


def global_rng_seed(seed: int) -> int:
    """Derive a seed for the global generators, so that they differ from any that the environment seeds with `seed`."""
    return seed ^ _GLOBAL_SEED_MASK


def shorten(text: str, limit: int = 120) -> str:
    """Cut the middle out of a text that is too long to quote in an error message."""
    return text if len(text) <= limit else f"{text[: limit // 2]}...{text[-limit // 2 :]}"


def imported_gyms() -> List[Any]:
    return [sys.modules[name] for name in ("gym", "gymnasium") if name in sys.modules]


def is_registered(gym: Any, env_id: str) -> bool:
    """Return whether an id is in the registry of `gym`, which is any release of gym or gymnasium."""
    registry = gym.envs.registry
    return env_id in getattr(registry, "env_specs", registry)


def find_function(module: Any, name: str) -> Any:
    """Return the class or function that `WHERE:NAME` refers to, or None if NAME should be looked up as an id.

    If NAME is both, the attribute wins for a file, and the id wins for a module.
    """
    where, _, attribute = name.rpartition(":")
    is_id = not where.endswith(".py") and any(is_registered(gym, attribute) for gym in imported_gyms())
    return None if is_id else getattr(module, attribute, None)


def call(function: Any, kwargs: Dict[str, Any], renders: bool) -> Any:
    """Call an environment's class or function, with `render_mode` if frames are needed and it accepts that."""
    if renders and accepts(function, "render_mode"):
        kwargs = {**kwargs, "render_mode": "rgb_array"}
    return function(**kwargs)


def make_registered(gym: Any, env_id: Any, kwargs: Dict[str, Any], renders: bool) -> Any:
    """Call `gym.make`, where `gym` is any release of gym or gymnasium."""
    if renders and "mode" not in gym.Env.render.__code__.co_varnames:
        kwargs = {**kwargs, "render_mode": "rgb_array"}
    with warnings.catch_warnings():  # Old versions of environments are used on purpose here.
        warnings.filterwarnings("ignore", message=".*(out of date|precision lowered|Overriding environment)")
        try:
            return gym.make(env_id, **kwargs)
        except gym.error.Error as error:
            reason = shorten(str(error).rstrip("."), 400)
            raise UnusableEnvError(f"{gym.__name__} {gym.__version__} says: {reason}.") from error


def apply_wrappers(
    env: Any,
    wrappers: Sequence[Callable[[Any], Any]],
    limit: Optional[int],
    atari_noops: Optional[int],
    keep_time_limit: bool,
) -> Tuple[Any, Optional[int], Optional[int]]:
    """Validate a new environment, and apply the Atari preprocessing unless `atari_noops` is None, and the wrappers.

    Pass `keep_time_limit` if any wrapper is applied, here or later, so that the limit still counts the inner steps.

    Returns:
        The environment, the limit of a `TimeLimit` that was removed, and the limit of one that remains. `limit`
        overrides the latter.
    """
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(close, env)
        if is_a(env, "VectorEnv") or is_a(env, "VecEnv"):
            raise UnusableEnvError(
                "It is a vector environment. Pass a single environment, or a function that takes num_envs and returns "
                "a gymnasium VectorEnv."
            )
        for attribute in ("observation_space", "action_space", "reset", "step"):
            if getattr(env, attribute, None) is None:
                raise UnusableEnvError(f"It is not an environment: it has no {attribute}. Subclass gymnasium.Env.")
        env, removed_limit = (env, None) if keep_time_limit else _remove_default_wrappers(env)
        inner_limit = inner_time_limit(env, limit)
        if atari_noops is not None:
            env = _preprocess_atari(env, atari_noops)
            removed_limit = removed_limit and removed_limit // _ATARI_FRAME_SKIP  # The old gym's limit counts frames.
        for wrap in wrappers:
            env = wrap(env)
        on_failure.pop_all()
    return env, removed_limit, inner_limit or inner_time_limit(env, limit)


def _remove_default_wrappers(env: Any) -> Tuple[Any, Optional[int]]:
    """Return the environment without the wrappers that `gym.make` adds, and their time limit.

    They cost as much as a small environment's step, and checkpoints would miss the step count inside `TimeLimit`.
    """
    limit = None
    while type(env).__name__ in ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker") and is_library_class(env):
        limit, env = limit or vars(env).get("_max_episode_steps"), env.env
    return env, limit


def _preprocess_atari(env: Any, noop_max: int) -> Any:
    """Apply the `AtariPreprocessing` wrapper of the package that the game came from."""
    package = "gymnasium" if inherits_from_gymnasium(env) else "gym"
    try:
        wrapper = importlib.import_module(package + ".wrappers").AtariPreprocessing
        return wrapper(env, noop_max=noop_max, frame_skip=_ATARI_FRAME_SKIP, screen_size=84)
    except (ValueError, AttributeError, AssertionError, ImportError) as error:
        message = f"Atari preprocessing does not fit {env}: {error}. Turn atari_preprocessing off."
        raise UnusableEnvError(message) from None
