"""Checkpointing user-written objects, such as an exploration, without their having to declare their state."""

import hashlib
import io
import random
from collections import deque
from collections.abc import Collection
from typing import Any

import cloudpickle
import numpy as np

from graphrl.core import global_rngs
from graphrl.core.specs import ActionSpec, ObsPart
from graphrl.core.state import State, Stateful, capture, restore
from graphrl.user_code import references

_SCALAR_TYPES = (bool, int, float, str, bytes, type(None))
_DATA_TYPES = (int, float, str, tuple, list, dict, set, deque, np.ndarray, *global_rngs.GENERATOR_TYPES)
_BIT_GENERATORS = {cls.__name__: cls for cls in np.random.BitGenerator.__subclasses__()}


class AutoState(Stateful):
    """The state of `part`: its `state_keys`, and every other attribute that has changed since it was wrapped.

    Unchanged attributes are left out, so that those derived from the settings follow a resume's new settings. An
    attribute that was mutated in place is restored in place, because another object may share it. A changed attribute
    that is not plain data is named in `warnings` after a restore. If `part` defines both `get_state` and `set_state`,
    they are assumed to cover everything that it adds to its base class.

    Args:
        part: The object to track.
        rng: A generator that `part` may hold a reference to, but that its owner saves.
        fixed: The names of attributes that never change.
    """

    def __init__(self, part: Stateful, rng: np.random.Generator | None = None, fixed: Collection[str] = ()) -> None:
        self._part, self._rng, self._untracked = part, rng, {*fixed, *part.state_keys.values()}
        cls = type(part)
        self._saves_itself = cls.get_state is not Stateful.get_state and cls.set_state is not Stateful.set_state
        self._initial = {name: (value, self._fingerprint(value)) for name, value in self._attributes().items()}
        self.warnings: list[str] = []

    def get_state(self) -> State:
        attributes = self._attributes()
        saved, unsaved = {}, [name for name in self._initial if name not in attributes]
        for name, value in attributes.items():
            initial, fingerprint = self._initial.get(name, (None, None))
            if fingerprint is None or fingerprint != self._fingerprint(value):
                in_place = name in self._initial and value is initial
                try:
                    saved[name] = (*self._encode(_own_attributes(self._part)[name]), in_place)
                except (TypeError, KeyError):  # The value is not plain data, or it belongs to the class.
                    unsaved.append(name)
        own = self._part.get_state() if self._saves_itself else None
        keys = self._part.state_keys.items()
        declared = {key: capture(getattr(self._part, name)) for key, name in keys if hasattr(self._part, name)}
        return {"declared": declared, "own": own, "attributes": saved, "unsaved": unsaved}

    def set_state(self, state: State) -> None:
        for key, name in self._part.state_keys.items():
            if key in state["declared"]:  # A missing key had not been set when the checkpoint was written.
                setattr(self._part, name, restore(getattr(self._part, name, None), state["declared"][key]))
        if self._saves_itself and state["own"] is not None:
            self._part.set_state(state["own"])
        for name, (tag, content, in_place) in state["attributes"].items():
            value = self._decode(tag, content)
            if not (in_place and name in self._initial and _assign_in_place(self._initial[name][0], value)):
                object.__setattr__(self._part, name, value)
        if names := ", ".join(state["unsaved"]):
            self.warnings = [
                f"A checkpoint cannot hold {names} of {type(self._part).__name__}, so the resume did not restore it. "
                "Keep only arrays, numbers and text in the instance, or define `get_state` and `set_state`."
            ]

    def _attributes(self) -> dict[str, Any]:
        """Return the tracked attributes: the instance's own, and the data attributes of a user's classes."""
        if self._saves_itself:
            return {}
        classes = [cls for cls in type(self._part).__mro__ if not references.is_built_in(cls)]
        shared = {name: value for cls in classes for name, value in vars(cls).items() if not name.startswith("__")}
        shared = {name: value for name, value in shared.items() if isinstance(value, _DATA_TYPES)}
        attributes = shared | _own_attributes(self._part)
        return {name: value for name, value in attributes.items() if name not in self._untracked}

    def _fingerprint(self, value: Any) -> bytes | None:
        """Return a hash that detects changes, or None if the value cannot be pickled. The pickle is never stored."""

        def as_constant(item: Any) -> int | None:
            # Specs only fill their caches, and TensorFlow's objects are saved with the graph's variables.
            constant = isinstance(item, ActionSpec | ObsPart) or type(item).__module__.startswith("tensorflow.")
            return id(item) if constant or item is self._part else None

        pickler = cloudpickle.Pickler(buffer := io.BytesIO())
        pickler.persistent_id = as_constant
        try:
            pickler.dump(value)
        except Exception:  # Pickling can fail with any type of error.
            return None
        return hashlib.sha256(buffer.getbuffer()).digest()

    def _encode(self, value: Any) -> tuple[str, Any]:
        """Return a type tag and content that a checkpoint can hold. Raise TypeError for other types and subclasses."""
        kind = type(value)
        is_numpy = kind is np.ndarray or isinstance(value, np.generic)
        if kind in _SCALAR_TYPES or (is_numpy and not value.dtype.hasobject):
            return "plain", value
        if kind in (list, tuple):
            return kind.__name__, [self._encode(item) for item in value]
        if kind is dict:
            return "dict", [self._encode(item) for item in value.items()]
        if kind is deque:
            return "deque", [value.maxlen, [self._encode(item) for item in value]]
        if value is self._rng:
            return "lent", None  # The stored tag for the owner's generator.
        if kind in global_rngs.GENERATOR_TYPES:
            return kind.__name__, global_rngs.generator_state(value)
        raise TypeError(kind)

    def _decode(self, kind: str, content: Any) -> Any:
        match kind:
            case "list" | "tuple" | "dict":
                return {"list": list, "tuple": tuple, "dict": dict}[kind](self._decode(*item) for item in content)
            case "deque":
                return deque((self._decode(*item) for item in content[1]), content[0])
            case "lent":
                return self._rng
            case "Generator" | "RandomState":
                generator = getattr(np.random, kind)(_BIT_GENERATORS[content["bit_generator"]]())
            case "Random":
                generator = random.Random()
            case _:
                return np.array(content) if isinstance(content, np.ndarray) else content
        global_rngs.set_generator_state(generator, content)
        return generator


def _own_attributes(part: object) -> dict[str, Any]:
    """Return the attributes in an object's `__dict__` and `__slots__`."""
    state: Any = object.__getstate__(part)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}


def _assign_in_place(live: Any, value: Any) -> bool:
    """Copy `value` into `live` in place, and return whether its type allowed that."""
    match live:
        case np.ndarray() if live.shape == value.shape:
            live[...] = value
        case list() | deque():
            live.clear()
            live.extend(value)
        case dict():
            live.clear()
            live.update(value)
        case _ if isinstance(live, global_rngs.GENERATOR_TYPES):
            global_rngs.set_generator_state(live, global_rngs.generator_state(value))
        case _:
            return False
    return True
