"""Explicit state: whatever changes in a run gives and takes a tree of arrays and plain values."""

from collections.abc import Iterator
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
    """Gives and takes the attributes that `state_fields` names.

    They may be arrays, plain values, generators, other stateful parts, or lists and dicts of those. `get_state`
    shares memory with the live object, so that saving a replay copies nothing: use the tree before the next step.
    """

    state_fields: ClassVar[tuple[str, ...]] = ()

    def get_state(self) -> State:
        return {name: _capture(getattr(self, name)) for name in self.state_fields}

    def set_state(self, state: State) -> None:
        for name in self.state_fields:
            setattr(self, name, _restore(getattr(self, name), state[name]))


def _capture(value: Any) -> Any:
    if isinstance(value, Stateful):
        return value.get_state()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, dict):
        return {key: _capture(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_capture(item) for item in value]
    return value


def _restore(live: Any, saved: Any) -> Any:
    if isinstance(live, Stateful):
        live.set_state(saved)
        return live
    if isinstance(live, np.random.Generator):
        live.bit_generator.state = saved
        return live
    if isinstance(saved, dict):
        parts = live if isinstance(live, dict) else {}
        return {key: _restore(parts.get(key), item) for key, item in saved.items()}
    if isinstance(saved, list):
        items = live if isinstance(live, list) and len(live) == len(saved) else [None] * len(saved)
        return [_restore(*pair) for pair in zip(items, saved, strict=True)]
    return np.array(saved) if isinstance(saved, np.ndarray) else saved
