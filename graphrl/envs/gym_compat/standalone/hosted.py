"""One environment under `env_python`."""

import functools
import importlib
import importlib.util
import platform
import random
import sys
from pathlib import Path
from typing import Any, Dict, List, Optional, Tuple

import numpy as np

from . import factory, shared_generators, wire
from .adapter import Adapter, Info, RefusalError, layers


def _import(name: str) -> Any:
    """A module, or a file under its own name."""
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
    function = factory.find_function(
        _import(where or ("gym" if importlib.util.find_spec("gym") else "gymnasium")), name
    )
    if function:
        return factory.call(function, kwargs, renders)
    packages = [sys.modules[package] for package in ("gym", "gymnasium") if package in sys.modules]
    for gym in [gym for gym in packages if factory.is_registered(gym, env_id)] or packages:
        return factory.make_registered(gym, env_id, kwargs, renders)
    raise RefusalError(f"There is no {env_id!r} in {where}.")


def _wrap(reference: str, arguments: Dict[str, Any], env: Any) -> Any:
    where, _, name = reference.rpartition(":")
    if not hasattr(_import(where), name):
        raise RefusalError(f"There is no {name!r} in {where}.")
    return getattr(_import(where), name)(env, **arguments)


def _refuse(value: Any) -> None:
    raise RefusalError(f"get_state gave a {type(value).__name__}. Give only arrays, numbers, text, lists and dicts.")


class Hosted(Adapter):
    """It has the process to itself, and so the global generators too."""

    def __init__(
        self,
        name: str,
        kwargs: Dict[str, Any],
        wrappers: List[Tuple[str, Dict[str, Any]]],
        limit: Optional[int],
        seed: int,
        options: Dict[str, bool],
    ) -> None:
        _seed_globals(0)  # For what the modules draw when they are imported.
        if ":" in name:
            _import(name.rpartition(":")[0])
        _seed_globals(seed)
        wraps = [functools.partial(_wrap, *wrapper) for wrapper in wrappers]
        env = _construct(name, kwargs, options["renders"])
        env, self._own_limit, _ = factory.assemble(env, wraps, limit, options["atari"], options["wrapped"])
        super().__init__(env)
        self._shared = shared_generators.find([], layers(env))

    def call(self, method: str, arguments: Any) -> Any:
        """Call another method, with its arguments and its result as `wire` packs them."""
        return wire.pack(getattr(self, method)(*wire.unpack(arguments)))

    def describe(self) -> Info:
        versions = {"python": platform.python_version()}
        for name in ("numpy", "gym", "gymnasium"):
            if name in sys.modules:
                versions[name] = sys.modules[name].__version__
        return {**super().describe(), "own_limit": self._own_limit, "versions": versions}

    def reset(self, seed: Optional[int]) -> Tuple[Any, Info]:
        if seed is not None:
            _seed_globals(seed)
            shared_generators.seed(self._shared, factory.globals_seed(seed))
        return super().reset(seed)

    def get_state(self) -> Info:
        state = {**super().get_state(), "random": random.getstate(), "numpy": np.random.get_state()}
        return wire.plain_copy(state, _refuse)

    def set_state(self, state: Info) -> None:
        random.setstate(state["random"])
        np.random.set_state(state["numpy"])
        super().set_state(state)


def _seed_globals(seed: int) -> None:
    random.seed(factory.globals_seed(seed))
    np.random.seed(factory.globals_seed(seed))
