"""Finding the random generators that all instances of an environment share through a module, a class or a closure.

Every process starts with an identical copy of these, so they are seeded for each episode, like the global generators.
"""

import contextlib
import functools
import random
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any, Dict, Iterator, List, Sequence

import numpy as np

_RNG_TYPES = (random.Random, np.random.RandomState, getattr(np.random, "Generator", random.Random))
_GLOBAL_RNGS = (random.random.__self__, np.random.mtrand._rand)  # type: ignore[attr-defined]
_LIBRARIES = ("gym", "gymnasium", "graphrl", "graphrl_standalone", "numpy", "ale_py", "builtins", "abc", "typing")
_MAX_ITEMS = 64  # A larger container is taken to hold data, and is not searched.


def find(factories: Sequence[Any], instances: Sequence[Any]) -> List[Any]:
    """Return the generators that the code of these classes, functions and instances refers to, directly or not.

    The order is the same in every process. A class that is defined inside a function belongs to one instance, and so
    shares nothing.
    """
    roots = [*factories, *(type(env) for env in instances if "<locals>" not in type(env).__qualname__)]
    packages = {_package(root) for root in roots} - set(_LIBRARIES)
    seen: Dict[int, Any] = {}
    queue = list(roots)
    for value in queue:  # A breadth-first search: the list grows during the loop.
        if id(value) not in seen:
            seen[id(value)] = value
            if not isinstance(value, _RNG_TYPES):
                queue += _referents(value, packages)
    rngs = [rng for rng in seen.values() if isinstance(rng, _RNG_TYPES) and not isinstance(rng, random.SystemRandom)]
    return [rng for rng in rngs if not any(rng is global_rng for global_rng in _GLOBAL_RNGS)]


def seed(generators: Sequence[Any], number: int) -> None:
    """Seed each generator with a different stream derived from `number`."""
    for index, generator in enumerate(generators, 1):
        if isinstance(generator, random.Random):
            generator.seed(f"{number} {index}")
        elif isinstance(generator, np.random.RandomState):
            generator.seed([number, index])
        else:
            generator.bit_generator.state = type(generator.bit_generator)([number, index]).state


def _referents(value: Any, packages: Any) -> List[Any]:
    """Return the objects that `value` refers to. Only containers and user code are searched."""
    kind = type(value)
    if kind in (list, tuple, dict):
        return list(value.values() if kind is dict else value) if len(value) <= _MAX_ITEMS else []
    if kind is functools.partial:
        return [value.func, value.args, value.keywords]
    if kind in (staticmethod, classmethod, property) or "method" in kind.__name__ or "cython" in kind.__name__:
        return [getattr(value, name, None) for name in ("__func__", "__self__", "fget")]
    if kind is ModuleType or not _is_user_code(value if isinstance(value, (type, FunctionType)) else kind, packages):
        return []
    if not isinstance(value, FunctionType):
        return [*getattr(value, "__dict__", {}).values(), *(value.__bases__ if isinstance(value, type) else [kind])]
    names = sorted(set(_names_used(value.__code__)))
    referents = [value.__defaults__, value.__kwdefaults__, *_closure_values(value)]
    referents += [value.__globals__[name] for name in names if name in value.__globals__]
    modules = [referent for referent in referents if isinstance(referent, ModuleType)]
    for module in modules:  # Follow dotted names such as helpers.noise.RNG.
        members = [vars(module)[name] for name in names if name in vars(module) and _is_user_code(module, packages)]
        referents += members
        modules += [member for member in members if isinstance(member, ModuleType) and member not in modules]
    return referents


def _closure_values(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The cell is still empty.
            yield cell.cell_contents


def _names_used(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in a function's code, including its nested functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_used(constant)


def _package(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(name).partition(".")[0]


def _is_user_code(value: Any, packages: Any) -> bool:
    """Return whether `value` is defined in one of `packages`, or outside site-packages and the standard library."""
    package = _package(value)
    if package in packages or package in _LIBRARIES:
        return package in packages
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    installed = "-packages" in file or file.startswith(random.__file__.rpartition("random")[0])
    return not installed and package not in sys.builtin_module_names
