"""The gym spaces that a file records, and comparing them with an environment's."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from graphrl.core.specs import ActionSpec, ObsPart
from graphrl.importers.unpickling import Call, dtype_name
from graphrl.store.limits import UnreadableError

_UNBOUNDED = 1e30  # The old gym wrote the largest float32 for infinity.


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
    has_start: bool = False  # Some categories are not counted from 0.

    @property
    def leaves(self) -> dict[str, Space]:
        """The parts of a Dict, or else the space itself under the key ""."""
        return self.parts or {"": self}

    def __str__(self) -> str:
        if self.kind == "Dict":
            return f"Dict({', '.join(f'{key}: {part}' for key, part in self.parts.items())})"
        return f"{self.kind}({', '.join(map(str, self.sizes or self.shape))})"


def read_space(pickled: Any) -> Space:
    """Convert the inert record of a pickled gym space."""
    if not isinstance(pickled, Call) or not isinstance(pickled.state, dict):
        raise UnreadableError("its spaces are damaged")
    state = pickled.state
    has_start = bool(np.any(state.get("start", 0)))
    match pickled.name:
        case "Box":
            low, high = state["low"], state["high"]
            is_uint8 = dtype_name(state.get("dtype")) == "uint8"
            is_image = is_uint8 and low.ndim == 3 and low.max() == 0 and high.min() == 255
            return Space("Box", low.shape, low=low.ravel(), high=high.ravel(), is_image=bool(is_image))
        case "Discrete":
            return Space("Discrete", sizes=(int(state["n"]),), has_start=has_start)
        case "MultiDiscrete":
            sizes = tuple(state["nvec"].ravel().tolist())
            return Space("MultiDiscrete", state["nvec"].shape, sizes, has_start=has_start)
        case "MultiBinary":
            return Space("MultiBinary", tuple(np.ravel(state["n"]).tolist()))
        case "Dict" if all(getattr(part, "name", "") != "Dict" for part in state["spaces"].values()):
            parts = {str(key): read_space(part) for key, part in state["spaces"].items()}
            return Space("Dict", parts=parts, has_start=any(part.has_start for part in parts.values()))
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


def compare_bounds(saved: Space, actual: gym.Space[Any]) -> list[str]:
    """Return a warning for each bounded Box whose range has changed, or raise if it is an image.

    Only the sets of bounds are compared, so that the result is the same for any layout and frame stack.
    """
    warnings, boxes = [], actual.spaces if isinstance(actual, gym.spaces.Dict) else {"": actual}
    for key, recorded in saved.leaves.items():
        if recorded.kind != "Box" or not isinstance(box := boxes.get(key), gym.spaces.Box):
            continue
        theirs, ours = (np.unique(np.append(one.low, one.high).astype(np.float32)) for one in (recorded, box))
        if np.abs([*theirs, *ours]).max() > _UNBOUNDED or (len(theirs) == len(ours) and np.allclose(theirs, ours)):
            continue
        subject = f"the bounds of {key}" if key else "the observations' bounds"
        ranges = f"{theirs[0]:g} to {theirs[-1]:g}, and the environment's span {ours[0]:g} to {ours[-1]:g}"
        if len(recorded.shape) == 3 and (recorded.is_image or box.dtype == np.uint8):
            raise UnreadableError(f"it was made for pixels from {ranges}")
        warnings.append(f"In training, {subject} were others: they spanned {ranges}. The same units are assumed.")
    return warnings
