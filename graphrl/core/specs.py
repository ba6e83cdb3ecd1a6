"""The shapes and types of observations, actions and batch columns, independent of gymnasium and TensorFlow."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

Arrays = dict[str, np.ndarray]
ActionKind = Literal["Box", "Discrete", "MultiDiscrete", "MultiBinary"]
SMALLEST_IMAGE_SIDE = 8
NORMALIZED_LIMIT = 10.0  # Normalized observations and rewards are clipped to plus or minus this.
MASK = "action_mask"  # The name of the observation's part that holds the action mask.
INFO = "info."  # The prefix of the columns that hold the values of `info_keys`.


def safe_name(name: str) -> str:
    """Escape the characters that a key of a Dict observation may contain but a TensorFlow name may not."""
    return re.sub(r"[^A-Za-z0-9_./-]", lambda match: f"_{ord(match[0]):x}", name)


def input_name(name: str) -> str:
    """Return the name of an export's input. It must be an identifier, because signatures take keyword arguments."""
    return re.sub("[./-]", "_", safe_name(name))


def image_layout(shape: tuple[int, ...]) -> str | None:
    """Guess the axes of an image of this shape, as letters: Height, Width, Channels and frame Stack."""
    if len(shape) not in (2, 3, 4):
        return None
    if len(shape) == 2:
        return "HW"
    frame = "CHW" if shape[-3] < shape[-1] else "HWC"
    return "S" + frame if len(shape) == 4 else frame


def image_axes(shape: tuple[int, ...]) -> list[int]:
    """Return the permutation that moves height and width before stack and channels in a batch of such images."""
    layout = f"B{image_layout(shape)}"
    return [layout.index(axis) for axis in "BHWSC" if axis in layout]


def is_image(shape: tuple[int, ...], dtype: Any) -> bool:
    layout = image_layout(shape)
    return bool(dtype == np.uint8 and layout and all(shape[layout.index(axis)] >= SMALLEST_IMAGE_SIDE for axis in "HW"))


class Column(NamedTuple):
    """The shape and type of one item's entry in a batch."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    frame: tuple[int, ...] = ()  # For images, the shape of one frame. An entry may hold several frames.
    frames_last: bool = False  # Whether the frames are stacked along the last axis.

    def over(self, steps: int) -> Column:
        """Return the column for a sequence of `steps` such entries."""
        return self._replace(shape=(steps, *self.shape))


Columns = dict[str, Column]


def info_columns(keys: Iterable[str]) -> Columns:
    return {INFO + key: Column(()) for key in keys}


def info_values(columns: Mapping[str, T]) -> dict[str, T]:
    """Return those of the columns that hold the values of `info_keys`, by key."""
    return {name.removeprefix(INFO): column for name, column in columns.items() if name.startswith(INFO)}


@dataclass(frozen=True)
class Leaf:
    """One array in a Dict or Tuple. `path` holds its keys, and is empty for an array that stands alone."""

    path: tuple[str | int, ...]

    def pick(self, nested: Any) -> Any:
        """Return this leaf of a nested value or space."""
        for key in self.path:
            nested = nested[key]
        return nested


@dataclass(frozen=True)
class ObsPart(Leaf):
    """One array of an observation.

    An action mask is a part too, so that it reaches every replay buffer, worker and export with its observation. It is
    flat, and is never stacked or normalized. It has no path if it comes from `info` or from `action_masks()`.
    """

    kind: Literal["real", "image", "binary", "category", "mask"]
    shape: tuple[int, ...]
    sizes: tuple[int, ...] = ()  # For categories: the number of values of each entry.
    starts: tuple[int, ...] = ()  # For categories: the first value of each entry.

    @functools.cached_property
    def name(self) -> str:
        return MASK if self.kind == "mask" else ".".join(["obs", *map(str, self.path)])

    @functools.cached_property
    def dtype(self) -> str:
        return {"category": "int64", "image": "uint8", "mask": "bool"}.get(self.kind, "float32")

    @functools.cached_property
    def category_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """The half-open range of each categorical entry, as (starts, stops)."""
        return np.array(self.starts), np.add(self.starts, self.sizes)

    @property
    def key(self) -> str:
        """The name by which settings refer to the part."""
        return ".".join(map(str, self.path)) or self.name

    @property
    def is_observed(self) -> bool:
        """Whether the part lies in the environment's own observation."""
        return self.kind != "mask" or bool(self.path)

    @property
    def column(self) -> Column:
        layout = image_layout(self.shape) if self.kind == "image" else None
        if layout is None:
            return Column(self.shape, self.dtype)
        if "S" in layout:
            return Column(self.shape, self.dtype, self.shape[1:])
        if layout == "HW" or self.shape[layout.index("C")] == 3:
            return Column(self.shape, self.dtype, self.shape)
        # Unless there are three (RGB), the channels are treated as stacked grayscale frames.
        return Column(self.shape, self.dtype, self.shape[:2] if layout == "HWC" else self.shape[1:], layout == "HWC")


@dataclass(frozen=True)
class ActionPart(Leaf):
    """One array of a Dict or Tuple action."""

    containers: tuple[Literal["Dict", "Tuple"], ...]  # What each key of the path is a key of.
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class ActionSpec:
    """An action space. Agents act in flat vectors, or a scalar for Discrete, with categories counted from 0.

    A Dict or Tuple is described as the one Box or MultiDiscrete that joins its `parts`.
    """

    kind: ActionKind
    shape: tuple[int, ...]
    dtype: str
    low: tuple[float, ...]  # Per entry, both inclusive.
    high: tuple[float, ...]
    unit: bool = False  # The agent acts in [-1, 1], which is rescaled to the bounds.
    parts: tuple[ActionPart, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bounded(self) -> bool:
        return all(map(math.isfinite, self.low + self.high))

    @functools.cached_property
    def choices(self) -> tuple[int, ...]:
        """The number of values of each categorical entry."""
        return tuple(int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True))

    @functools.cached_property
    def choice_count(self) -> int:
        """The number of choices over all entries, which is the width of the logits and of an action mask."""
        return sum(self.choices)

    @functools.cached_property
    def choice_offsets(self) -> np.ndarray:
        """The column of each entry's first choice."""
        return np.cumsum((0, *self.choices[:-1]))

    @property
    def column(self) -> Column:
        return Column(() if self.kind == "Discrete" else (self.size,), "float32" if self.kind == "Box" else "int32")

    @functools.cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.low, self.dtype), np.array(self.high, self.dtype)

    @property
    def half_range(self) -> np.ndarray:
        """Half of each entry's range, or 1 where low equals high."""
        low, high = self.bounds
        return np.where(high > low, high / 2 - low / 2, 1).astype(np.float32)

    @functools.cached_property
    def _batched_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds as [1, D], because NumPy is faster when a batch of one action needs no broadcasting."""
        return self.bounds[0][None], self.bounds[1][None]

    @functools.cached_property
    def _half_bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Half of each bound, or None if the agent's actions need no rescaling."""
        low, high = self.bounds
        return (low / 2, high / 2) if self.unit and (set(self.low), set(self.high)) != ({-1}, {1}) else None

    def to_env(self, action: np.ndarray) -> np.ndarray:
        """Convert a batch of the agent's actions to the environment's range, shape and dtype. See also `nest`."""
        low, high = self._batched_bounds
        if self.kind != "Box":
            action = action + low[0] if any(self.low) else action.astype(low.dtype)
        else:
            if self._half_bounds:  # In this form -1 and 1 give the bounds exactly.
                action = (1 - action) * self._half_bounds[0] + (1 + action) * self._half_bounds[1]
            action = np.minimum(np.maximum(action, low), high)
        if action.dtype != low.dtype or action.shape[1:] != self.shape:
            action = action.astype(self.dtype, copy=False).reshape(len(action), *self.shape)
        return action

    def split(self, actions: Any, reshape: Callable[[Any, ActionPart], Any] | None = None) -> list[Any]:
        """Split a batch from `to_env` into one for each part. `reshape` gives columns their part's shape and type."""
        reshape = reshape or (lambda columns, part: columns.astype(part.dtype).reshape(-1, *part.shape))
        flat = actions if self.shape else actions[:, None]
        bounds = itertools.pairwise(itertools.accumulate((math.prod(part.shape) for part in self.parts), initial=0))
        return [reshape(flat[:, start:stop], part) for part, (start, stop) in zip(self.parts, bounds, strict=True)]

    def nest(self, actions: np.ndarray, row: int | slice = slice(None)) -> Any:
        """Return a batch from `to_env`, or one row of it, in the structure of the action space."""
        if not self.parts:
            return actions[row]
        index = (row, ...) if self.kind == "Box" else row  # A Box holds arrays, even without axes.
        return _nest([(part, batch[index]) for part, batch in zip(self.parts, self.split(actions), strict=True)], 0)

    def for_agent(self, *, unit: bool) -> ActionSpec:
        """Return the spec for an agent that does or does not act in [-1, 1]. `unit` applies only to a Box."""
        return dataclasses.replace(self, unit=unit and self.kind == "Box")


def _nest(leaves: list[tuple[ActionPart, Any]], depth: int) -> Any:
    """Build the container at this depth from its leaves, which are in the space's order."""
    first, value = leaves[0]
    if len(first.path) == depth:
        return value
    groups = itertools.groupby(leaves, lambda leaf: leaf[0].path[depth])
    items = {key: _nest(list(group), depth + 1) for key, group in groups}
    return items if first.containers[depth] == "Dict" else tuple(items.values())


@dataclass(frozen=True)
class ObsSpecs:
    """The specs of an observation, which is all that a model without actions needs."""

    obs: tuple[ObsPart, ...]

    @functools.cached_property
    def mask(self) -> ObsPart | None:
        """The part that holds the action mask, if there is one."""
        return next((part for part in self.obs if part.kind == "mask"), None)

    def obs_columns(self, prefix: str = "") -> Columns:
        return {prefix + part.name: part.column for part in self.obs}

    def frames(self, stack: int) -> tuple[ObsPart, ...]:
        """Return the parts of a single frame, given that each observation is a stack of `stack` frames."""
        if stack == 1:
            return self.obs

        def unstacked(part: ObsPart) -> ObsPart:
            count = len(part.sizes) // stack
            return dataclasses.replace(part, shape=part.shape[1:], sizes=part.sizes[:count], starts=part.starts[:count])

        return tuple(part if part.kind == "mask" else unstacked(part) for part in self.obs)

    def plain(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> ObsSpecs:
        return ObsSpecs(tuple(ObsPart(**_with_tuples(part)) for part in plain["obs"]))


@dataclass(frozen=True)
class Specs(ObsSpecs):
    """The specs of an environment's observations and actions."""

    action: ActionSpec

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Specs:
        parts = tuple(ActionPart(**_with_tuples(part)) for part in plain["action"].get("parts", ()))
        action = dataclasses.replace(ActionSpec(**_with_tuples(plain["action"])), parts=parts)
        return cls(ObsSpecs.from_plain(plain).obs, action)


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}


@dataclass(slots=True)
class Step:
    """One step of N environments. `next_obs` is what the action led to, even if the environment was then reset."""

    obs: Arrays
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray  # Terminated, or cut off by a time limit.
    next_obs: Arrays
    extras: Arrays  # The policy's other outputs, including "state" and "next_state" if it is recurrent.

    @property
    def info(self) -> Arrays:
        """The value of each of `info_keys`. They are kept among the extras, so that every adder can store them."""
        return info_values(self.extras)
