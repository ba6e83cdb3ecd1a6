"""Finding the generators that all instances of an environment share, because a module, a class or a closure holds them.

Each process has its own copy of those, in the same state. So they are seeded for each episode, as the global ones are.
"""

import functools
import random
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any, Dict, Iterator, List, Sequence

import numpy as np

_KINDS = (random.Random, np.random.RandomState, getattr(np.random, "Generator", random.Random))
_GLOBAL = (random.random.__self__, np.random.mtrand._rand)  # type: ignore[attr-defined]
_LIBRARIES = ("gym", "gymnasium", "graphrl", "graphrl_standalone", "numpy", "ale_py", "builtins", "abc", "typing")
_MOST_ITEMS = 64  # A larger container holds data.


def find(makers: Sequence[Any], instances: Sequence[Any]) -> List[Any]:
    """Those that the code of these classes, functions and instances leads to, in the same order in every process.

    A class that a function has made for one instance shares nothing.
    """
    roots = [*makers, *(type(one) for one in instances if "<locals>" not in type(one).__qualname__)]
    packages = {_package(root) for root in roots} - set(_LIBRARIES)
    seen: Dict[int, Any] = {}
    waiting = list(roots)
    for value in waiting:
        if id(value) not in seen:
            seen[id(value)] = value
            waiting += [] if isinstance(value, _KINDS) else _leads(value, packages)
    found = [one for one in seen.values() if isinstance(one, _KINDS) and not isinstance(one, random.SystemRandom)]
    return [one for one in found if not any(one is shared for shared in _GLOBAL)]


def seed(generators: Sequence[Any], number: int) -> None:
    for index, generator in enumerate(generators, 1):
        if isinstance(generator, random.Random):
            generator.seed(f"{number} {index}")
        elif isinstance(generator, np.random.RandomState):
            generator.seed([number, index])
        else:
            generator.bit_generator.state = type(generator.bit_generator)([number, index]).state


def _leads(value: Any, packages: Any) -> List[Any]:
    kind = type(value)
    if kind in (list, tuple, dict):
        return list(value.values() if kind is dict else value) if len(value) <= _MOST_ITEMS else []
    if kind is functools.partial:
        return [value.func, value.args, value.keywords]
    if kind in (staticmethod, classmethod, property) or "method" in kind.__name__ or "cython" in kind.__name__:
        return [getattr(value, name, None) for name in ("__func__", "__self__", "fget")]
    if kind is ModuleType or not _is_users(value if isinstance(value, (type, FunctionType)) else kind, packages):
        return []
    if not isinstance(value, FunctionType):
        return [*getattr(value, "__dict__", {}).values(), *(value.__bases__ if isinstance(value, type) else [kind])]
    names, found = sorted(set(_names(value.__code__))), [value.__defaults__, value.__kwdefaults__, *_held(value)]
    found += [value.__globals__[name] for name in names if name in value.__globals__]
    modules = [one for one in found if isinstance(one, ModuleType)]
    for module in modules:  # As in helpers.noise.RNG.
        members = [vars(module)[name] for name in names if name in vars(module) and _is_users(module, packages)]
        found += members
        modules += [one for one in members if isinstance(one, ModuleType) and one not in modules]
    return found


def _held(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # It is still empty.
            continue


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names(inner) if isinstance(inner, CodeType) else ()


def _package(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", "")
    return str(name).partition(".")[0]


def _is_users(thing: Any, packages: Any) -> bool:
    """Whether it is of one of these packages, or of one that is not installed."""
    if _package(thing) in packages or _package(thing) in _LIBRARIES:
        return _package(thing) in packages
    file = getattr(sys.modules.get(_package(thing)), "__file__", None) or ""
    installed = "-packages" in file or file.startswith(random.__file__.rpartition("random")[0])
    return not installed and _package(thing) not in sys.builtin_module_names
