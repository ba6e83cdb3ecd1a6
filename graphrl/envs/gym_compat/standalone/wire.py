"""The wire format for `env_python`: values as built-in types only, because NumPy 1 cannot unpickle NumPy 2's arrays."""

from collections.abc import Mapping
from typing import Any, Callable, Tuple

import numpy as np

_ARRAY = "\0array"
_PLAIN = (type(None), bool, int, float, str, bytes)


def pack(value: Any, fallback: Callable[[Any], Any] = repr, parents: Tuple[int, ...] = ()) -> Any:
    """Convert a value to built-in types. `fallback` replaces unknown objects, and containers that hold themselves."""
    if type(value) in _PLAIN:
        return value
    if hasattr(value, "__array__"):  # This includes the LazyFrames of Atari wrappers.
        try:
            array = np.asarray(value)
        except Exception:  # For example, a tensor that requires a gradient.
            return fallback(value)
        if array.dtype.hasobject:
            return pack(array.tolist(), fallback, parents)
        return {_ARRAY: (array.dtype.str, array.shape, array.tobytes(), isinstance(value, np.generic))}
    if id(value) in parents:
        return fallback(value)
    parents += (id(value),)
    if isinstance(value, (list, tuple)):
        items = [pack(item, fallback, parents) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, Mapping):
        return {key if type(key) in _PLAIN else _key(key): pack(item, fallback, parents) for key, item in value.items()}
    for kind in (int, float):  # Subclasses, such as an IntEnum.
        if isinstance(value, kind):
            return kind(value)
    return fallback(value)


def _key(key: Any) -> Any:
    return key.item() if isinstance(key, np.generic) else str(key)


def unpack(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        if _ARRAY not in value:
            return {key: unpack(item) for key, item in value.items()}
        dtype, shape, content, is_scalar = value[_ARRAY]
        array = np.ndarray(shape, dtype, bytearray(content))
        return array[()] if is_scalar else array
    return kind([unpack(item) for item in value]) if kind is tuple or kind is list else value


def plain_copy(value: Any, fallback: Callable[[Any], Any] = repr) -> Any:
    """Return a deep copy of the value as it would arrive in another process."""
    return unpack(pack(value, fallback))
