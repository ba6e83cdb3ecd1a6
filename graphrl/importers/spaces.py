"""The spaces that a file records, and whether an environment has them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphrl.core.specs import ActionSpec, ObsPart
from graphrl.importers.unpickling import Call, dtype_name
from graphrl.store.limits import UnreadableError


@dataclass(frozen=True)
class Space:
    kind: str
    shape: tuple[int, ...] = ()
    sizes: tuple[int, ...] = ()  # Of categories.
    low: Any = None
    high: Any = None
    is_image: bool = False
    parts: dict[str, Space] = field(default_factory=dict)

    def __str__(self) -> str:
        if self.kind == "Dict":
            return f"Dict({', '.join(f'{key}: {part}' for key, part in self.parts.items())})"
        return f"{self.kind}({', '.join(map(str, self.sizes or self.shape))})"


def read_space(pickled: Any) -> Space:
    if not isinstance(pickled, Call) or not isinstance(pickled.state, dict):
        raise UnreadableError("its spaces are damaged")
    state = pickled.state
    match pickled.name:
        case "Box":
            low, high = state["low"], state["high"]
            is_image = (
                dtype_name(state.get("dtype")) == "uint8" and low.ndim == 3 and low.max() == 0 and high.min() == 255
            )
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


def of_part(part: ObsPart) -> Space:
    if part.kind == "category":
        return Space("MultiDiscrete" if part.shape else "Discrete", part.shape, part.sizes)
    return Space("MultiBinary" if part.kind == "binary" else "Box", part.shape)


def check_actions(saved: Space, action: ActionSpec) -> None:
    is_categorical = action.kind in ("Discrete", "MultiDiscrete")
    here = Space(action.kind, action.shape, action.choices if is_categorical else ())
    if (saved.kind, saved.shape, saved.sizes) != (here.kind, here.shape, here.sizes):
        raise UnreadableError(f"it was made for the actions {saved}, and the environment has {here}")
    if action.kind == "Box" and not np.allclose([saved.low, saved.high], action.bounds, rtol=1e-6, atol=0):
        theirs, ours = (
            " to ".join(str(np.ravel(x).tolist()) for x in pair) for pair in ((saved.low, saved.high), action.bounds)
        )
        raise UnreadableError(f"it was made for actions from {theirs}, and the environment's go from {ours}")
