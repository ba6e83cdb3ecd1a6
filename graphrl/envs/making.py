"""From a recipe to one Python environment."""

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
from graphrl.envs.gym_compat.adapted import Adapted, modern
from graphrl.envs.gym_compat.remote import Remote
from graphrl.envs.gym_compat.standalone import adapter, factory, shared_generators
from graphrl.envs.gym_compat.standalone.adapter import RefusalError
from graphrl.envs.source import FUNCTION, Env, EnvSource
from graphrl.user_code import import_isolation, references


class Made(NamedTuple):
    env: Env
    limit: int | None  # The time limit that its user must keep.
    inner_limit: int | None  # One that it keeps itself, under its wrappers.


def make(source: EnvSource, seed: int = 0) -> Made:
    """What a constructor draws from the global generators follows from `seed`. The frames are not yet stacked."""
    source = source.pinned()
    wraps = [functools.partial(_wrap, *wrapper) for wrapper in source.wrappers[source.remote_wrappers :]]
    with constructing(source, seed):
        env = Adapted(_start_remote(source, source.python, seed)) if source.python else _construct(source)
        there = env.facts if source.python else {}
        try:
            atari = source.atari and not source.python
            env, own_limit, inner_limit = factory.assemble(env, wraps, source.limit, atari, bool(source.wrappers))
        except RefusalError as error:
            raise InputError(f"Cannot use {source.name}: {error}") from None
        env = modern(env)
    own_limit, inner_limit = own_limit or there.get("own_limit"), there.get("inner_limit") or inner_limit
    fallback = None if inner_limit or source.atari else source.fallback_limit  # The emulator has a limit of its own.
    return Made(env, source.limit or own_limit or fallback, inner_limit)


@contextlib.contextmanager
def constructing(source: EnvSource, seed: int) -> Iterator[None]:
    """Inside, a user's code finds the modules beside its file, and the global generators follow from `seed`."""
    with contextlib.ExitStack() as stack:
        if source.foreign:
            stack.enter_context(global_rngs.seeded(factory.globals_seed(seed)))
            stack.enter_context(import_isolation.inside(getattr(source.module, "__file__", None)))
        yield


def generators_of(source: EnvSource, env: Any = None) -> list[Any]:
    """Those that its instances share. An instance shows more of its code than the recipe does."""
    roots = [source.function, getattr(source.registration, "entry_point", None), *(one for one, _ in source.wrappers)]
    layers = adapter.layers(env) if env is not None else []
    layers += (
        adapter.layers(layers[-1].end.env) if layers and isinstance(layers[-1], Adapted) and not source.python else []
    )
    return shared_generators.find(roots, layers)


def _start_remote(source: EnvSource, python: str, seed: int) -> Remote:
    wrappers = [(references.located(name), arguments) for name, arguments in source.wrappers[: source.remote_wrappers]]
    options = {"renders": source.renders, "atari": source.atari, "wrapped": bool(source.wrappers)}
    recipe = references.located(source.name), source.kwargs, wrappers, source.limit, seed, options
    return Remote(python, source.name, *recipe)


def _construct(source: EnvSource) -> Any:
    name, kwargs = source.name, copy.deepcopy(source.kwargs)  # The environment may write into them.
    if name == FUNCTION and source.function is None:
        raise InputError("This run's environment was a Python function. Pass it again from Python, as env=.")
    env_id = name.rpartition(":")[2]
    if source.registration:
        gym.registry.setdefault(env_id, source.registration)
    is_old = not (source.function or source.registration) and ids.is_old_gyms(name)
    if not is_old and (source.atari or ids.extra_of(env_id) == "atari"):
        ids.import_ale(name)
        kwargs = {"frameskip": 1, **kwargs} if source.atari and not source.function else kwargs
    if source.atari:
        import_extra("cv2", "atari", "Atari preprocessing")
    try:
        if source.function:
            return factory.call(source.function, kwargs, source.renders)
        with references.under_its_own_name(source.module):  # An entry point may name the file so.
            if is_old:
                return factory.make_registered(sys.modules["gym"], env_id, kwargs, source.renders)
            with _quiet_mujoco(ids.extra_of(env_id) == "mujoco" and "xml_file" not in kwargs):
                kwargs["disable_env_checker"] = True
                return factory.make_registered(gym, source.registration or env_id, kwargs, source.renders)
    except Exception as error:
        if isinstance(error, RefusalError) and is_old:
            raise InputError(f"Cannot make {name}: {error} Check env.") from None
        cause: Any = error.__cause__ if isinstance(error, RefusalError) else error
        own = source.function or source.module or is_old
        raise ConstructionError(ids.construction_advice(name, cause) if own else ids.advice(env_id, cause)) from cause


@contextlib.contextmanager
def _quiet_mujoco(wanted: bool) -> Iterator[None]:
    """MuJoCo's remarks on gymnasium's own model files would be printed for each instance, and logged to a file."""
    with contextlib.ExitStack() as stack:
        if wanted:
            import mujoco

            stack.callback(mujoco.set_mju_user_warning, mujoco.get_mju_user_warning())
            mujoco.set_mju_user_warning(lambda message: None)
        yield


def _wrap(wrapper: Any, arguments: dict[str, Any], env: Any) -> Any:
    """An old gym's wrapper gets the environment as it is, and gymnasium's get it adapted."""
    name, bases = getattr(wrapper, "__name__", wrapper), getattr(wrapper, "__mro__", ())
    is_old = any(base.__module__.startswith("gym.") for base in bases)
    if is_old and isinstance(env, gym.Env):
        raise InputError(
            f"The wrapper {name} is of the old gym, but what it wraps is gymnasium's. Put the old wrappers first, "
            "or let it subclass gymnasium's Wrapper."
        )
    if gym.Env in bases:
        env = modern(env, for_wrappers=True)
    try:
        wrapped = wrapper(env, **copy.deepcopy(arguments))
    except Exception as error:
        raise InputError(ids.construction_advice(name, error, "its arguments in wrappers")) from error
    if not hasattr(wrapped, "step"):
        raise InputError(f"The wrapper {name} gave {wrapped!r}. It must return an environment.")
    return wrapped
