"""Saving the parts that users write, such as an exploration, without their having to declare what changes."""

from __future__ import annotations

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


class AutoState(Stateful):
    """The state of `part`: what it declares, and every other attribute that has changed since it was handed over.

    Attributes that have not changed are left out, so that those made from the settings follow a resume's new settings.
    One that was changed in place is restored in place, because another part may hold it too. One that has changed but
    is not plain data is named in `warnings` after a restore. A part with its own `get_state` and `set_state` is trusted
    to give all that it adds to its base class.
    """

    def __init__(self, part: Stateful, rng: np.random.Generator | None = None, fixed: Collection[str] = ()) -> None:
        """`rng` is a generator that the part is lent, and that its owner saves. The attributes `fixed` never change."""
        self._part, self._rng, self._untracked = part, rng, {*fixed, *part.state_keys.values()}
        self._trusted = (
            type(part).get_state is not Stateful.get_state and type(part).set_state is not Stateful.set_state
        )
        self._first = {name: (value, self._fingerprint(value)) for name, value in self._attributes().items()}
        self.warnings: list[str] = []

    def get_state(self) -> State:
        attributes = self._attributes()
        saved, unsaved = {}, [name for name in self._first if name not in attributes]
        for name, value in attributes.items():
            first, fingerprint = self._first.get(name, (None, None))
            if fingerprint is None or fingerprint != self._fingerprint(value):
                try:
                    saved[name] = (
                        *self._encode(_own_attributes(self._part)[name]),
                        name in self._first and value is first,
                    )
                except (TypeError, KeyError):  # It is no plain data, or belongs to the class.
                    unsaved.append(name)
        own = self._part.get_state() if self._trusted else None
        keys = self._part.state_keys.items()
        declared = {key: capture(getattr(self._part, name)) for key, name in keys if hasattr(self._part, name)}
        return {"declared": declared, "own": own, "attributes": saved, "unsaved": unsaved}

    def set_state(self, state: State) -> None:
        for key, name in self._part.state_keys.items():
            if key in state["declared"]:  # Otherwise it had not yet been set.
                setattr(self._part, name, restore(getattr(self._part, name, None), state["declared"][key]))
        if self._trusted and state["own"] is not None:
            self._part.set_state(state["own"])
        for name, (tag, content, in_place) in state["attributes"].items():
            value = self._decode(tag, content)
            if not (in_place and name in self._first and _refill(self._first[name][0], value)):
                object.__setattr__(self._part, name, value)
        kind = type(self._part)
        if state["unsaved"]:
            self.warnings = [
                f"A checkpoint cannot hold {', '.join(state['unsaved'])} of {kind.__name__}, which started afresh. "
                "Keep arrays, numbers and text in the instance, or give it get_state and set_state."
            ]

    def _attributes(self) -> dict[str, Any]:
        """Those of the instance, and the data that a user's class holds for all its instances."""
        if self._trusted:
            return {}
        classes = [cls for cls in type(self._part).__mro__ if not cls.__module__.startswith("graphrl.")]
        shared = {name: value for cls in classes for name, value in vars(cls).items() if not name.startswith("__")}
        shared = {name: value for name, value in shared.items() if isinstance(value, _DATA)}
        return {
            name: value for name, value in (shared | _own_attributes(self._part)).items() if name not in self._untracked
        }

    def _fingerprint(self, value: Any) -> bytes | None:
        """Tells only whether a value has changed within this process; the pickle is never stored. None if it cannot."""

        def as_constant(item: Any) -> int | None:
            # The specs fill caches, and whatever TensorFlow holds is saved with the graph's variables.
            constant = isinstance(item, ActionSpec | ObsPart) or type(item).__module__.startswith("tensorflow.")
            return id(item) if constant or item is self._part else None

        pickler = cloudpickle.Pickler(buffer := io.BytesIO())
        pickler.persistent_id = as_constant
        try:
            pickler.dump(value)
        except Exception:  # Each kind of object refuses in its own way.
            return None
        return hashlib.sha256(buffer.getbuffer()).digest()

    def _encode(self, value: Any) -> tuple[str, Any]:
        """A kind, and a content that a checkpoint can hold. Raises a TypeError for anything else, subclasses too."""
        kind = type(value)
        if kind in _PLAIN or ((kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject):
            return "plain", value
        if kind in (list, tuple):
            return kind.__name__, [self._encode(item) for item in value]
        if kind is dict:
            return "dict", [self._encode(item) for item in value.items()]
        if kind is deque:
            return "deque", [value.maxlen, [self._encode(item) for item in value]]
        if value is self._rng:
            return "lent", None
        if kind in global_rngs.KINDS:
            return kind.__name__, global_rngs.state_of(value)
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
                bits = _BIT_GENERATORS[content["bit_generator"]]()
                bits.state = {key: value for key, value in content.items() if "gauss" not in key}
                if kind == "Generator":
                    return np.random.Generator(bits)
                (legacy := np.random.RandomState(bits)).set_state(content)
                return legacy
            case "Random":
                (generator := random.Random()).setstate(content)
                return generator
        return np.array(content) if isinstance(content, np.ndarray) else content


def _own_attributes(part: object) -> dict[str, Any]:
    """Those in its `__dict__` and in its `__slots__`."""
    state: Any = object.__getstate__(part)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}


def _refill(live: Any, value: Any) -> bool:
    """Give `live` the content of `value`, if it is of a kind that can change in place."""
    match live:
        case np.ndarray() if live.shape == value.shape:
            live[...] = value
        case list() | deque():
            live.clear()
            live.extend(value)
        case dict():
            live.clear()
            live.update(value)
        case _ if isinstance(live, global_rngs.KINDS):
            global_rngs.set_state_of(live, global_rngs.state_of(value))
        case _:
            return False
    return True


_PLAIN = (bool, int, float, str, bytes, type(None))
_DATA = (int, float, str, tuple, list, dict, set, deque, np.ndarray, *global_rngs.KINDS)
_BIT_GENERATORS = {cls.__name__: cls for cls in np.random.BitGenerator.__subclasses__()}
