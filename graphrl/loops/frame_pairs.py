"""The frames that a `FrameModel` learns from."""

from __future__ import annotations

import contextlib
import hashlib
from dataclasses import dataclass

import numpy as np

from graphrl.core import resources
from graphrl.core.errors import InputError, format_bytes
from graphrl.core.specs import MASK, Specs, is_image
from graphrl.data import dataset_files
from graphrl.data.exploration import uniform_actions
from graphrl.envs.source import EnvSource
from graphrl.envs.vector import make_vector_env
from graphrl.store.migrations import CURRENT_RULES, InputRules


@dataclass(frozen=True)
class Frames:
    images: np.ndarray
    episode: np.ndarray  # The index of each frame's episode, in rising order.

    @classmethod
    def from_play(cls, source: EnvSource, specs: Specs, count: int, rng: np.random.Generator) -> Frames:
        """Collect frames with random actions."""
        parts = [part for part in specs.obs if part.kind == "image"]
        if len(parts) != 1:
            raise InputError(
                f"This model learns from one image, but {source.name} shows {len(parts)}. Use an environment whose "
                "observation is, or holds, one Box of uint8 pixels."
            )
        part = parts[0]
        if (size := count * int(np.prod(part.shape))) > resources.available_bytes():
            raise InputError(
                f"{count:,} frames need {format_bytes(size)}, which is more than the free memory. Lower frames."
            )
        images, ends = np.empty((count, *part.shape), np.uint8), np.empty(count, bool)
        with contextlib.closing(make_vector_env(source, specs, rng.spawn(1))) as envs:
            for i in range(count):
                images[i] = envs.obs[part.name][0]
                ends[i] = envs.step(uniform_actions(specs.action, 1, rng, envs.obs.get(MASK))).done[0]
        return cls(images, np.cumsum(ends) - ends)

    @classmethod
    def from_dataset(cls, name: str, rules: InputRules = CURRENT_RULES) -> Frames:
        arrays = dataset_files.read(name, rules)
        found = [x for key, x in arrays.items() if key.startswith("observations") and is_image(x.shape[1:], x.dtype)]
        if len(found) != 1 or not len(found[0]):
            raise InputError(
                f"The observations of {name} must hold one array of uint8 images. Use a dataset of images."
            )
        terminals = np.ravel(arrays.get("terminals", arrays.get("dones", ())))
        flags = [terminals, np.ravel(arrays.get("timeouts", terminals))]
        if any(len(flag) != len(found[0]) for flag in flags):
            raise InputError(f"{name} must have terminals, and any timeouts, with a row for each frame. Add them.")
        ends = np.logical_or(*flags)
        return cls(found[0], np.cumsum(ends) - ends)

    def pairs(self, count: int, max_gap: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Sample indices of frames, and for each another within `max_gap` steps of its episode, or else itself."""
        rows = rng.integers(len(self.images), size=count)
        first = np.maximum(np.searchsorted(self.episode, self.episode[rows]), rows - max_gap)
        last = np.minimum(np.searchsorted(self.episode, self.episode[rows], side="right") - 1, rows + max_gap)
        others = rng.integers(first, np.maximum(last, first + 1))
        return rows, np.minimum(others + (others >= rows), last)

    def sha256(self) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(self.images).data)
        digest.update(self.episode.data)
        return digest.hexdigest()
