"""What an environment may mean, but what is more often a mistake. Training and `check` both tell of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from graphrl.core.obs_checks import LEAST_LEVELS, clashing_names, lost_in_float32
from graphrl.core.specs import SMALLEST_IMAGE_SIDE, Arrays, ObsPart, Specs, image_layout
from graphrl.envs.observations import ObsReader, Tell, refusing_misreads, warning_once
from graphrl.envs.source import EnvSource

Suspicion = tuple[str, str]  # A topic, and a text.

WATCHED_STEPS = 256  # Of a user's environment.
LEVELS_AFTER = {32: 1, WATCHED_STEPS: LEAST_LEVELS}  # By steps, how many values of float32 a range must have reached.

_MASK_KEYS = ("action_mask", "action_masks")


class WatchingReader(ObsReader):
    """Reads the observations of a source's environments, and can look the first ones over.

    `space` is that of one frame, and `outline` is the environment's. Unless there is a `tell`, it logs each warning
    that has not been given for this source.
    """

    def __init__(self, source: EnvSource, specs: Specs, space: Any, outline: dict[str, Any], tell: Tell | None) -> None:
        tell = tell or warning_once(source.warned)
        super().__init__(
            specs.frames(source.frame_stack), source.name, refusing_misreads(tell) if source.strict else tell
        )
        self._ranges: dict[ObsPart, tuple[np.ndarray, np.ndarray]] = {}
        self.watch, self._looks = self._note_range if source.foreign else None, 0
        self._space, self.looks_left = space, source.watched_steps or (WATCHED_STEPS if source.foreign else 1)
        if source.backend == "envpool":  # Its Box2D spaces have wrong bounds, which are not the user's to mend.
            self.looks_left = 0
        for suspicion in _of_environment(outline, self._parts, space):
            self.tell(*suspicion)

    def look_over(self, obs: Arrays, info: Any) -> Arrays:
        if self.looks_left:
            self.looks_left -= 1
            for suspicion in _of_step(info or {}, self._parts, self._space, obs):
                self.tell(*suspicion)
            self._looks += 1
            levels = LEVELS_AFTER.get(self._looks)
            for part, (low, high) in self._ranges.items():
                if levels and (loss := lost_in_float32(part, low, high, observed=True, levels=levels)):
                    self.tell(f"misread float32 {part.name}", loss)
            self.watch = self.watch if self.looks_left else None
        return obs

    def _note_range(self, part: ObsPart, given: Any) -> None:
        if (values := np.asarray(given)).dtype.itemsize >= 4 and values.dtype != np.float32:
            rows = values.astype(float).reshape(len(values), -1)
            rows = np.vstack([rows, *self._ranges.get(part, ())])
            self._ranges[part] = rows.min(axis=0), rows.max(axis=0)


def _of_environment(found: dict[str, Any], parts: Sequence[ObsPart], whole: Any) -> Iterator[Suspicion]:
    for setting in found["normalizers"]:
        yield (
            f"misread {setting}",
            "The environment has a Normalize wrapper, whose running statistics would reach no evaluation, checkpoint "
            f"or export. Take the wrapper off, and set {setting}=true.",
        )
    if clash := clashing_names(parts):
        yield "misread names", clash
    for part in parts:
        if isinstance(space := part.pick(whole), spaces.Box) and (loss := lost_in_float32(part, space.low, space.high)):
            yield f"misread float32 {part.name}", loss
    if found["masks"] or any(part.path and part.path[-1] in _MASK_KEYS for part in parts):
        yield _masks()
    for part in parts:
        space, layout = part.pick(whole), image_layout(part.shape)
        if part.kind == "real" and layout and len(layout) > 2 and space.dtype == np.uint8:
            height, width = (part.shape[layout.index(axis)] for axis in "HW")
            if min(height, width) < SMALLEST_IMAGE_SIDE and space.high.min() == 255:
                yield (
                    f"small {part.name}",
                    f"{part.name} is {height}x{width}, and an image needs {SMALLEST_IMAGE_SIDE} pixels a side. "
                    "It is flattened, and its values are not scaled. If they are large, set normalize_obs=true.",
                )


def _of_step(info: Any, parts: Sequence[ObsPart], whole: Any, obs: Arrays) -> Iterator[Suspicion]:
    if any(key in info for key in _MASK_KEYS):
        yield _masks()
    for part in parts:
        if part.dtype == "float32":
            yield from _of_values(part.name, obs[part.name], part.pick(whole))


def _of_values(name: str, values: np.ndarray, space: Any) -> Iterator[Suspicion]:
    low, high = (space.low, space.high) if isinstance(space, spaces.Box) else (np.zeros(()), np.ones(()))
    with np.errstate(over="ignore"):  # As the values are, so that one on a bound is not rounded past it.
        outside = (values < low.astype(np.float32)) | (values > high.astype(np.float32))
    if outside.any():
        i = np.unravel_index(outside.argmax(), values.shape)
        low, high = (np.broadcast_to(bound, values.shape)[i] for bound in (low, high))
        yield (
            f"outside {name}",
            f"An observation is outside its space: {name} holds {values[i]:g} where the bounds are {low:g} and "
            f"{high:g}. It is used as it is. Mend one or the other.",
        )
    if space.dtype.kind != "f" and (values % 1).any():
        yield (
            f"fractions {name}",
            f"{name} holds fractions, and its space has {space.dtype}. They are kept. Declare a float32 Box.",
        )


def _masks() -> Suspicion:
    return (
        "masks",
        "The environment offers action masks, which graphrl does not apply: the agent may pick any action. Make sure "
        "that step copes with a masked one.",
    )
