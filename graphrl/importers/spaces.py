"""The gym spaces that a file records, and comparing them with an environment's."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphrl.core.specs import ActionSpec, ObsPart
from graphrl.importers.unpickling import Call, dtype_name
from graphrl.store.limits import UnreadableError


@dataclass(frozen=True)
class Space:
    """A gym space as plain data. `kind` is the name of its class."""

    kind: str
    shape: tuple[int, ...] = ()
    sizes: tuple[int, ...] = ()  # The number of categories in each entry.
    low: Any = None
    high: Any = None
    is_image: bool = False
    parts: dict[str, Space] = field(default_factory=dict)

    def __str__(self) -> str:
        if self.kind == "Dict":
            return f"Dict({', '.join(f'{key}: {part}' for key, part in self.parts.items())})"
        return f"{self.kind}({', '.join(map(str, self.sizes or self.shape))})"


def read_space(pickled: Any) -> Space:
    """Convert the inert record of a pickled gym space."""
    if not isinstance(pickled, Call) or not isinstance(pickled.state, dict):
        raise UnreadableError("its spaces are damaged")
    state = pickled.state
    match pickled.name:
        case "Box":
            low, high = state["low"], state["high"]
            is_uint8 = dtype_name(state.get("dtype")) == "uint8"
            is_image = is_uint8 and low.ndim == 3 and low.max() == 0 and high.min() == 255
            return Space("Box", low.shape, low=low.ravel(), high=high.ravel(), is_image=bool(is_image))
        case "Discrete":
            return Space("Discrete", sizes=(int(state["n"]),))
        case "MultiDiscrete":
            return Space("MultiDiscrete", state["nvec"].shape, tuple(state["nvec"].ravel().tolist()))
        case "MultiBinary":
            return Space("MultiBinary", tuple(np.ravel(state["n"]).tolist()))
        case "Dict" if all(getattr(part, "name", "") != "Dict" for part in state["spaces"].values()):
            return Space("Dict", parts={str(key): read_space(part) for key, part in state["spaces"].items()})
    raise UnreadableError(f"it was made for a {pickled.name} space, which graphrl does not import")


def from_obs_part(part: ObsPart) -> Space:
    if part.kind == "category":
        return Space("MultiDiscrete" if part.shape else "Discrete", part.shape, part.sizes)
    return Space("MultiBinary" if part.kind == "binary" else "Box", part.shape)


def check_actions(saved: Space, action: ActionSpec) -> None:
    """Raise unless the environment has the action space that the agent was trained with."""
    is_categorical = action.kind in ("Discrete", "MultiDiscrete")
    actual = Space(action.kind, action.shape, action.choices if is_categorical else ())
    if (saved.kind, saved.shape, saved.sizes) != (actual.kind, actual.shape, actual.sizes):
        raise UnreadableError(f"it was made for the actions {saved}, and the environment has {actual}")
    if action.kind == "Box" and not np.allclose([saved.low, saved.high], action.bounds, rtol=1e-6, atol=0):
        low, high = (np.ravel(bound).tolist() for bound in action.bounds)
        raise UnreadableError(
            f"it was made for actions from {saved.low.tolist()} to {saved.high.tolist()}, and the environment's go "
            f"from {low} to {high}"
        )
