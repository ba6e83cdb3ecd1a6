"""Warnings about environment behaviour that is legal but usually a mistake. Training and `check` both give them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from graphrl.core import action_masks
from graphrl.core.errors import InputError
from graphrl.core.obs_checks import MIN_FLOAT32_LEVELS, clashing_names, lost_in_float32
from graphrl.core.specs import MASK, SMALLEST_IMAGE_SIDE, Arrays, ObsPart, Specs, image_layout
from graphrl.envs.observations import ObsReader, WarnFn, warning_once
from graphrl.envs.source import EnvSource
from graphrl.envs.step_info import mask_in

CHECKED_STEPS = 256  # How many steps of a user's environment are checked.
# After this many steps, the observed range of a value must span this many distinct float32 values.
_FLOAT32_LEVELS = {32: 1, CHECKED_STEPS: MIN_FLOAT32_LEVELS}

_MASKS_IGNORED = (
    "The environment seems to offer action masks, but this agent does not obey them, and may pick any action. Masks "
    'need the setting action_masks, Discrete or MultiDiscrete actions, and one of obs["action_mask"], '
    'info["action_mask"] and action_masks().'
)
_MASKS_TOO_LATE = (
    "The environment's info has an action mask, but had none when the run began. Return one from reset too, or set "
    "action_masks to false."
)


class CheckingObsReader(ObsReader):
    """An `ObsReader` that also checks the environment and its first observations for likely mistakes.

    `space` is the observation space before frame stacking, and `properties` comes from `inspect_env`. Without `warn`,
    each warning is logged once for each source.
    """

    def __init__(
        self, source: EnvSource, specs: Specs, space: Any, properties: dict[str, Any], warn: WarnFn | None
    ) -> None:
        parts = [part for part in specs.frames(source.frame_stack) if part.kind != "mask"]
        super().__init__(parts, source.name, self._warn_or_raise)
        self._specs, self._seeks_masks = specs, source.masks and action_masks.applies_to(specs.action)
        self._report, self._strict = warn or warning_once(source.warned), source.strict
        self._space, self._checks_done = space, 0
        self._ranges: dict[ObsPart, tuple[np.ndarray, np.ndarray]] = {}
        self.on_raw_values = self._update_range if source.has_user_code else None
        self.checks_left = source.checked_steps or (CHECKED_STEPS if source.has_user_code else 1)
        if source.backend == "envpool":  # Its Box2D spaces have wrong bounds, which the user cannot fix.
            self.checks_left = 0
        self._check_env(properties)

    def _warn_or_raise(self, topic: str, text: str) -> None:
        if self._strict and topic.startswith("misread"):  # These would give a wrong result.
            raise InputError(text)
        self._report(topic, text)

    def read_with_masks(self, observations: Any, masks: Sequence[Any], *, rows: int | None = None) -> Arrays:
        """Like `read`, with the action mask as a further part. `masks` has each environment's, if it is not observed.

        A mask of None allows every action.
        """
        arrays, part, spec = self.read(observations, rows=rows), self._specs.mask, self._specs.action
        if part is None:
            return arrays
        if part.is_observed:
            try:
                masks = part.pick(observations) if rows else [part.pick(obs) for obs in observations]
            except (LookupError, TypeError):
                raise InputError(f"{self._subject} gave an observation without its {part.key}. Add it.") from None
            if rows:
                return arrays | {MASK: action_masks.read(masks, rows, spec, self._subject)}
        arrays[MASK] = np.ones((len(masks), *part.shape), bool)
        for i, mask in enumerate(masks):
            if mask is not None:
                is_ready = type(mask) is np.ndarray and mask.dtype == bool and mask.shape == part.shape
                arrays[MASK][i] = mask if is_ready else action_masks.read(mask, 1, spec, self._subject)
        return arrays

    def check(self, obs: Arrays, info: Any) -> Arrays:
        """Check one step's observations while `checks_left` lasts, and return them unchanged."""
        if not self.checks_left:
            return obs
        self.checks_left -= 1
        self._checks_done += 1
        if not self._specs.mask and mask_in(info) is not None:
            self.warn(*(("misread masks", _MASKS_TOO_LATE) if self._seeks_masks else ("masks", _MASKS_IGNORED)))
        for part in self._parts:
            if part.dtype == "float32":
                self._check_values(part.name, obs[part.name], part.pick(self._space))
        if levels := _FLOAT32_LEVELS.get(self._checks_done):
            for part, (low, high) in self._ranges.items():
                if text := lost_in_float32(part, low, high, observed=True, levels=levels):
                    self.warn(f"misread float32 {part.name}", text)
        if not self.checks_left:
            self.on_raw_values = None
        return obs

    def _update_range(self, part: ObsPart, raw: Any) -> None:
        """Track the minimum and maximum of values whose dtype is more precise than float32."""
        values = np.asarray(raw)
        if values.dtype.itemsize >= 4 and values.dtype != np.float32:
            rows = np.vstack([values.astype(float).reshape(len(values), -1), *self._ranges.get(part, ())])
            self._ranges[part] = rows.min(axis=0), rows.max(axis=0)

    def _check_env(self, properties: dict[str, Any]) -> None:
        """Check what the wrappers and the observation space reveal without a step."""
        for setting in properties["normalizers"]:
            self.warn(
                f"misread {setting}",
                "The environment has a Normalize wrapper, whose running statistics would be missing from evaluations, "
                f"checkpoints and exports. Remove the wrapper, and set {setting}=true.",
            )
        if clash := clashing_names(self._parts):
            self.warn("misread names", clash)
        has_leaf = any(key in action_masks.KEYS for part in self._parts for key in part.path)
        if not self._specs.mask and (properties["masks"] or properties["other_masks"] or has_leaf):
            self.warn("masks", _MASKS_IGNORED)
        for part in self._parts:
            space, layout = part.pick(self._space), image_layout(part.shape)
            if isinstance(space, spaces.Box) and (text := lost_in_float32(part, space.low, space.high)):
                self.warn(f"misread float32 {part.name}", text)
            if part.kind == "real" and layout and len(layout) > 2 and space.dtype == np.uint8:
                height, width = (part.shape[layout.index(axis)] for axis in "HW")
                if min(height, width) < SMALLEST_IMAGE_SIDE and space.high.min() == 255:
                    self.warn(
                        f"small {part.name}",
                        f"{part.name} is {height}x{width}, and an image needs {SMALLEST_IMAGE_SIDE} pixels a side. "
                        "It is flattened, and its values are not scaled. If they are large, set normalize_obs=true.",
                    )

    def _check_values(self, name: str, values: np.ndarray, space: Any) -> None:
        """Warn if float32 observations are out of bounds, or are fractional in an integer space."""
        low, high = (space.low, space.high) if isinstance(space, spaces.Box) else (np.zeros(()), np.ones(()))
        with np.errstate(over="ignore"):  # The bounds are rounded like the values, so a value on a bound stays inside.
            outside = (values < low.astype(np.float32)) | (values > high.astype(np.float32))
        if outside.any():
            i = np.unravel_index(outside.argmax(), values.shape)
            low, high = (np.broadcast_to(bound, values.shape)[i] for bound in (low, high))
            self.warn(
                f"outside {name}",
                f"An observation is outside its space: {name} holds {values[i]:g} where the bounds are {low:g} and "
                f"{high:g}. It is used unchanged. Fix observation_space or the observation.",
            )
        if space.dtype.kind != "f" and (values % 1).any():
            self.warn(
                f"fractions {name}",
                f"{name} holds fractions, and its space has {space.dtype}. They are kept. Declare a float32 Box.",
            )
