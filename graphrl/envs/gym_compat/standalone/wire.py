"""Values in plain types. Pickled arrays would not do: NumPy 1 cannot read those of NumPy 2."""

from collections.abc import Mapping
from typing import Any, Callable, Tuple

import numpy as np

_ARRAY = "\0array"
_PLAIN = (type(None), bool, int, float, str, bytes)


def pack(value: Any, other: Callable[[Any], Any] = repr, within: Tuple[int, ...] = ()) -> Any:
    """`other` gives what stands for an object that is no number, text, array or container, or that holds itself."""
    if type(value) in _PLAIN:
        return value
    if hasattr(value, "__array__"):  # Also the LazyFrames of Atari wrappers.
        try:
            array = np.asarray(value)
        except Exception:  # Such as a tensor with a gradient.
            return other(value)
        if array.dtype.hasobject:
            return pack(array.tolist(), other, within)
        return {_ARRAY: (array.dtype.str, array.shape, array.tobytes(), isinstance(value, np.generic))}
    if id(value) in within:
        return other(value)
    within += (id(value),)
    if isinstance(value, (list, tuple)):
        items = [pack(item, other, within) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, Mapping):
        return {key if type(key) in _PLAIN else _key(key): pack(item, other, within) for key, item in value.items()}
    for kind in (int, float):  # Subclasses, such as an IntEnum.
        if isinstance(value, kind):
            return kind(value)
    return other(value)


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


def plain_copy(value: Any, other: Callable[[Any], Any] = repr) -> Any:
    """The value as it would arrive in another process."""
    return unpack(pack(value, other))
