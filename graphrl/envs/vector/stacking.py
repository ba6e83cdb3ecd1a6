"""Stacking the latest frames of each environment's observation."""

from __future__ import annotations

import numpy as np

from graphrl.core.specs import MASK, Arrays, Specs
from graphrl.envs.source import EnvSource

STEPS_PER_WINDOW = 13


class FrameStacker:
    """Builds the stacks of N environments. An action mask is not stacked. No array that it returns ever changes."""

    def __init__(self, source: EnvSource, specs: Specs) -> None:
        self._source = source
        self._windows = {part.name: _SlidingWindow() for part in specs.obs if part.kind == "image"}

    def first(self, frames: Arrays) -> Arrays:
        """Return the stacks at the start of an episode."""
        depth = self._source.frame_stack
        stacks = {name: np.repeat(x[:, None], depth, 1) for name, x in frames.items() if name != MASK}
        if self._source.pads_with_zeros:
            for stack in stacks.values():
                stack[:, :-1] = 0
        return frames | stacks

    def push(self, stacks: Arrays, frames: Arrays) -> Arrays:
        """Return the stacks after a further frame."""
        return {name: self._push(name, stack, frames[name]) for name, stack in stacks.items()}

    def _push(self, name: str, stack: np.ndarray, frame: np.ndarray) -> np.ndarray:
        if name in self._windows:
            return self._windows[name].push(stack, frame)
        return frame if name == MASK else np.concatenate([stack[:, 1:], frame[:, None]], 1)


class _SlidingWindow:
    """Consecutive stacks of an image are overlapping views of one longer array, so a step copies only its new frame."""

    def __init__(self) -> None:
        self._frames = self._latest = np.empty(0)
        self._start = 0

    def push(self, stack: np.ndarray, frame: np.ndarray) -> np.ndarray:
        kept, self._start = stack.shape[1] - 1, self._start + 1
        if stack is not self._latest or self._start == STEPS_PER_WINDOW:
            self._frames, self._start = np.empty((len(stack), kept + STEPS_PER_WINDOW, *frame.shape[1:]), np.uint8), 0
            self._frames[:, :kept] = stack[:, 1:]
        self._latest = self._frames[:, self._start : self._start + kept + 1]
        self._latest[:, -1] = frame
        return self._latest
