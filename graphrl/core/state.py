"""Explicit state: whatever changes in a run gives and takes a tree of arrays and plain values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

State = dict[str, Any]


@dataclass(frozen=True)
class Rows:
    """A uint8 array of shape [len(rows), width] that is never put together in memory. It is read back as one."""

    rows: list[bytes]
    width: int

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.rows)


class Stateful:
    """Saves and restores the attributes that `state_keys` names, along with those of its base classes.

    `state_keys` maps each key in a checkpoint to an attribute. The keys are part of the checkpoint's format, so a
    change to them needs a step in `store/migrations.py`; the attributes can be renamed freely.

    They may hold arrays, plain values, generators, other stateful parts, or lists and dicts of those. `get_state`
    shares memory with the live object, so that saving a replay copies nothing: use the tree before the next step.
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
