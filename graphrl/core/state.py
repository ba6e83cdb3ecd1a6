"""Explicit state: everything that changes in a run is saved and restored as a tree of arrays and plain values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

State = dict[str, Any]


@dataclass(frozen=True)
class Rows:
    """A uint8 array of shape [len(rows), width] that is saved row by row, without a copy, and loaded as an array."""

    rows: list[bytes]
    width: int

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.rows)


class Stateful:
    """A base class that saves and restores the attributes listed in `state_keys`, including inherited ones.

    `state_keys` maps each checkpoint key to an attribute's name. The keys are part of the checkpoint format, so
    changing one needs a step in `store/migrations.py`. The attributes can be renamed freely.

    An attribute may hold arrays, plain values, generators, other Stateful objects, or lists and dicts of those. The
    result of `get_state` shares memory with the object, so that saving a replay buffer copies nothing. Use it before
    the next step.
    """

    state_keys: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        declared = (vars(base).get("state_keys", {}) for base in reversed(cls.__mro__))
        cls.state_keys = {key: attribute for keys in declared for key, attribute in keys.items()}

    def get_state(self) -> State:
        return {key: capture(getattr(self, attribute)) for key, attribute in self.state_keys.items()}

    def set_state(self, state: State) -> None:
        for key, attribute in self.state_keys.items():
            setattr(self, attribute, restore(getattr(self, attribute), state[key]))


def capture(value: Any) -> Any:
    """Return the state tree of an attribute's value."""
    if isinstance(value, Stateful):
        return value.get_state()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, dict):
        return {key: capture(item) for key, item in value.items()}
    if isinstance(value, list):
        return [capture(item) for item in value]
    return value


def restore(live: Any, saved: Any) -> Any:
    """Return an attribute's restored value. Stateful objects and generators in `live` are restored in place."""
    if isinstance(live, Stateful):
        if saved is not None:  # None leaves the part in its initial state.
            live.set_state(saved)
        return live
    if isinstance(live, np.random.Generator):
        live.bit_generator.state = saved
        return live
    if isinstance(saved, dict):
        parts = live if isinstance(live, dict) else {}
        return {key: restore(parts.get(key), item) for key, item in saved.items()}
    if isinstance(saved, list):
        items = live if isinstance(live, list) and len(live) == len(saved) else [None] * len(saved)
        return [restore(*pair) for pair in zip(items, saved, strict=True)]
    return np.array(saved) if isinstance(saved, np.ndarray) else saved
