"""Creating one Python environment, with its wrappers, from an `EnvSource`."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym

from graphrl.core import global_rngs
from graphrl.core.errors import ConstructionError, InputError, import_extra
from graphrl.envs import ids
from graphrl.envs.gym_compat.compat_env import Env, GymCompatEnv, RemoteEnv, to_gymnasium
from graphrl.envs.gym_compat.standalone import factory, shared_rngs
from graphrl.envs.gym_compat.standalone.adapter import UnusableEnvError
from graphrl.envs.gym_compat.standalone.introspection import is_a, wrapper_chain
from graphrl.envs.source import FUNCTION, EnvSource
from graphrl.user_code import import_isolation, references


class EnvWithLimits(NamedTuple):
    env: Env
    limit: int | None  # The time limit that the caller must enforce.
    inner_limit: int | None  # The limit of a TimeLimit wrapper that is still inside `env`.


def make(source: EnvSource, seed: int = 0) -> EnvWithLimits:
    """Create the environment, without frame stacking. `seed` seeds the global generators for its constructor."""
    source = source.import_names()
    wrappers = [functools.partial(_wrap, *wrapper) for wrapper in source.wrappers[source.remote_wrapper_count :]]
    with construction_context(source, seed):
        env = GymCompatEnv(_start_remote(source, source.python, seed)) if source.python else _construct(source)
        remote = env.env_description if source.python else {}
        noops, keep_time_limit = source.noop_max if source.atari and not source.python else None, bool(source.wrappers)
        try:
            env, removed, inner = factory.apply_wrappers(env, wrappers, source.limit, noops, keep_time_limit)
        except UnusableEnvError as error:
            raise InputError(f"Cannot use {source.name}: {error}") from None
        env = to_gymnasium(env)
    removed_limit = removed or remote.get("removed_limit")
    inner_limit = remote.get("inner_limit") or inner
    is_game = source.atari or any(is_a(layer, "AtariWrapper") for layer in wrapper_chain(env))
    fallback = None if inner_limit or is_game else source.fallback_limit  # The emulator has its own limit.
    return EnvWithLimits(env, source.limit or removed_limit or fallback, inner_limit)


@contextlib.contextmanager
def construction_context(source: EnvSource, seed: int) -> Iterator[None]:
    """Seed the global generators, and let user code import the modules beside its file."""
    with contextlib.ExitStack() as stack:
        if source.has_user_code:
            stack.enter_context(global_rngs.seeded(factory.global_rng_seed(seed)))
            stack.enter_context(import_isolation.local_imports(getattr(source.module, "__file__", None)))
        yield


def find_shared_rngs(source: EnvSource, env: Any = None) -> list[Any]:
    """Return the random generators that a source's environments share. Passing an `env` reveals more of its code."""
    wrappers = [wrapper for wrapper, _ in source.wrappers]
    chain = wrapper_chain(env) if env is not None else []
    if chain and isinstance(chain[-1], GymCompatEnv) and not source.python:
        chain += wrapper_chain(chain[-1].gym_adapter.env)
    return shared_rngs.find([source.function, getattr(source.registration, "entry_point", None), *wrappers], chain)


def _start_remote(source: EnvSource, python: str, seed: int) -> RemoteEnv:
    remote_wrappers = source.wrappers[: source.remote_wrapper_count]
    wrappers = [(references.to_absolute(name), kwargs) for name, kwargs in remote_wrappers]
    flags = source.renders, source.noop_max if source.atari else None, bool(source.wrappers)
    arguments = references.to_absolute(source.name), source.kwargs, wrappers, source.limit, seed, *flags
    return RemoteEnv(python, source.name, arguments)


def _construct(source: EnvSource) -> Any:
    """Call the source's function, or `make` of gymnasium or the old gym, in this interpreter."""
    name, kwargs = source.name, copy.deepcopy(source.kwargs)  # The environment may modify its arguments.
    if name == FUNCTION and source.function is None:
        raise InputError("This run's environment was a Python function. Pass it again from Python, as env=.")
    env_id = name.rpartition(":")[2]
    is_old_gym = not (source.function or source.registration) and ids.is_old_gym_id(name)
    if not is_old_gym and (source.atari or ids.required_extra(env_id) == "atari"):
        ids.import_ale(name)
        if source.atari and not source.function:
            kwargs.setdefault("frameskip", 1)  # The preprocessing wrapper skips the frames.
    if source.registration:  # After ale_py's import, which would warn about an id that exists already.
        gym.registry.setdefault(env_id, source.registration)
    if source.atari:
        import_extra("cv2", "atari", "Atari preprocessing")
    try:
        if source.function:
            return factory.call(source.function, kwargs, source.renders)
        with references.importable_by_stem(source.module):  # An entry point may refer to the file by that name.
            if is_old_gym:
                return factory.make_registered(sys.modules["gym"], env_id, kwargs, source.renders)
            is_stock_mujoco = ids.required_extra(env_id) == "mujoco" and "xml_file" not in kwargs
            with _silence_mujoco() if is_stock_mujoco else contextlib.nullcontext():
                kwargs["disable_env_checker"] = True
                return factory.make_registered(gym, source.registration or env_id, kwargs, source.renders)
    except Exception as error:
        if isinstance(error, UnusableEnvError) and is_old_gym:
            raise InputError(f"Cannot make {factory.shorten(name)}: {error} Check env.") from None
        cause: Any = error.__cause__ if isinstance(error, UnusableEnvError) else error
        if source.function or source.module or is_old_gym:
            raise ConstructionError(ids.construction_error_message(name, cause)) from cause
        raise ConstructionError(ids.make_error_message(env_id, cause)) from cause


@contextlib.contextmanager
def _silence_mujoco() -> Iterator[None]:
    """Drop MuJoCo's warnings about gymnasium's model files, which each instance would print and log to a file."""
    import mujoco

    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)


def _wrap(wrapper: Any, kwargs: dict[str, Any], env: Any) -> Any:
    """Apply one wrapper. A gymnasium wrapper gets `env` adapted to gymnasium's API, and any other gets it unchanged."""
    name, bases = getattr(wrapper, "__name__", wrapper), getattr(wrapper, "__mro__", ())
    is_old_gym = any(base.__module__.startswith("gym.") for base in bases)
    if is_old_gym and isinstance(env, gym.Env):
        raise InputError(
            f"The wrapper {name} belongs to the old gym, but it would wrap a gymnasium environment. List the old "
            "wrappers first, or subclass gymnasium's Wrapper."
        )
    if gym.Env in bases:
        env = to_gymnasium(env, always=True)
    try:
        wrapped = wrapper(env, **copy.deepcopy(kwargs))
    except Exception as error:
        raise InputError(ids.construction_error_message(name, error, "its arguments in wrappers")) from error
    if not hasattr(wrapped, "step"):
        raise InputError(f"The wrapper {name} returned {wrapped!r}. It must return an environment.")
    return wrapped
