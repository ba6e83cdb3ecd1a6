"""The child's side of an environment under `env_python`."""

import functools
import importlib
import importlib.util
import platform
import random
import sys
from pathlib import Path
from typing import Any, Dict, List, Optional, Tuple

import numpy as np

from . import factory, shared_rngs, wire
from .adapter import GymAdapter, UnusableEnvError
from .introspection import Info, wrapper_chain


def _import(name: str) -> Any:
    """Import a module, or a .py file. The file is registered under its stem, unless another module has that name."""
    if not name.endswith(".py"):
        return importlib.import_module(name)
    file = Path(name)
    loaded = sys.modules.get(file.stem)
    if loaded and getattr(loaded, "__file__", None) == name:
        return loaded
    sys.path.insert(0, str(file.parent))
    spec: Any = importlib.util.spec_from_file_location("graphrl_user" if loaded else file.stem, name)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _construct(name: str, kwargs: Dict[str, Any], renders: bool) -> Any:
    where, _, env_id = name.rpartition(":")
    module = _import(where or ("gym" if importlib.util.find_spec("gym") else "gymnasium"))
    function = factory.find_function(module, name)
    if function:
        return factory.call(function, kwargs, renders)
    gyms = factory.imported_gyms()
    if not gyms:
        raise UnusableEnvError(f"There is no {factory.shorten(env_id)!r} in {where}.")
    # If no registry has the id, the first package's `make` explains why.
    gym = next((gym for gym in gyms if factory.is_registered(gym, env_id)), gyms[0])
    return factory.make_registered(gym, env_id, kwargs, renders)


def _wrap(reference: str, kwargs: Dict[str, Any], env: Any) -> Any:
    where, _, name = reference.rpartition(":")
    module = _import(where)
    if not hasattr(module, name):
        raise UnusableEnvError(f"There is no {name!r} in {where}.")
    return getattr(module, name)(env, **kwargs)


def _reject_state(value: Any) -> None:
    raise UnusableEnvError(
        f"get_state returned a {type(value).__name__}. Return only arrays, numbers, strings, lists and dicts."
    )


class ServedEnv(GymAdapter):
    """The environment that a `RemoteEnv` calls. It is alone in its process, so it owns the global generators."""

    def __init__(
        self,
        name: str,
        kwargs: Dict[str, Any],
        wrappers: List[Tuple[str, Dict[str, Any]]],
        limit: Optional[int],
        seed: int,
        renders: bool,
        atari_noops: Optional[int],
        keep_time_limit: bool,
    ) -> None:
        _seed_global_rngs(0)  # What a module draws on import must be the same for every instance.
        if ":" in name:
            _import(name.rpartition(":")[0])
        _seed_global_rngs(seed)
        wraps = [functools.partial(_wrap, *wrapper) for wrapper in wrappers]
        env = _construct(name, kwargs, renders)
        env, self._removed_limit, _ = factory.apply_wrappers(env, wraps, limit, atari_noops, keep_time_limit)
        super().__init__(env)
        self._shared_rngs = shared_rngs.find([], wrapper_chain(env))

    def call(self, method: str, arguments: Any) -> Any:
        """Call another method. The arguments and the result are packed by `wire`."""
        return wire.pack(getattr(self, method)(*wire.unpack(arguments)))

    def describe(self) -> Info:
        versions = {"python": platform.python_version()}
        versions.update((module.__name__, module.__version__) for module in (np, *factory.imported_gyms()))
        return {**super().describe(), "removed_limit": self._removed_limit, "versions": versions}

    def reset(self, seed: Optional[int]) -> Tuple[Any, Info]:
        if seed is not None:
            _seed_global_rngs(seed)
            shared_rngs.seed(self._shared_rngs, factory.global_rng_seed(seed))
        return super().reset(seed)

    def get_state(self) -> Info:
        state = {**super().get_state(), "random": random.getstate(), "numpy": np.random.get_state()}
        return wire.plain_copy(state, _reject_state)

    def set_state(self, state: Info) -> None:
        random.setstate(state["random"])
        np.random.set_state(state["numpy"])
        super().set_state(state)


def _seed_global_rngs(seed: int) -> None:
    random.seed(factory.global_rng_seed(seed))
    np.random.seed(factory.global_rng_seed(seed))
