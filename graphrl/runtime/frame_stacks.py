"""Stacking frames on the device while acting, so that each frame is uploaded once."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrl.config.settings import OnlineSettings
from graphrl.core.backend import tf
from graphrl.core.specs import Arrays, ObsPart
from graphrl.data.frames import same_rows
from graphrl.runtime.model import Model


class DeviceStack:
    """The frame stacks of all environments, in a variable. Evaluating `tensor` pushes the fed frames onto them."""

    def __init__(self, model: Model[Any], part: ObsPart, num_envs: int) -> None:
        self._name, self._previous = part.name, np.zeros((num_envs, *part.shape), np.uint8)
        stacks = model.scratch_variable(tf.zeros(self._previous.shape, tf.uint8), self._previous.shape)
        fed = tf.placeholder(tf.uint8, self._previous.shape, "stacks")
        self._set = model.function({"stacks": fed}, {}, [stacks.assign(fed, read_value=False)], writes=False)

        def push(frames: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
            pushed = tf.concat([stacks[:, 1:], frames], axis=1)
            first = tf.reshape(first, [-1] + [1] * len(part.shape))  # An episode's first frame fills its whole stack.
            return tf.identity(stacks.assign(tf.where_v2(first, frames, pushed)))

        frames, first = tf.placeholder(tf.uint8, [num_envs, 1, *part.shape[1:]]), tf.placeholder(tf.bool, [num_envs])
        self.feeds = {f"/{part.name}/frames": frames, f"/{part.name}/first": first}
        self.tensor = tf.function(push, jit_compile=True, autograph=False)(frames, first)

    def feed_dict(self, obs: Arrays) -> Arrays:
        """Return the values of `feeds` that make `tensor` equal to `obs`. Feed each result exactly once."""
        stacks = obs[self._name]
        first = ~same_rows(stacks[:, :-1], self._previous[:, 1:])
        self._previous = stacks
        if first.any() and not (stacks[first] == stacks[first, -1:]).all():  # After a resume, or with zero padding.
            self._set({"stacks": np.roll(stacks, 1, axis=1)})
            first[:] = False
        return dict(zip(self.feeds, (np.ascontiguousarray(stacks[:, -1:]), first), strict=True))


def device_stacks(model: Model[Any]) -> dict[str, DeviceStack]:
    """Build a stack for each image, if the model acts on stacked frames on a GPU."""
    s = model.settings
    if not (model.data_on_device and isinstance(s, OnlineSettings) and s.frame_stack > 1) or s.workers:
        return {}
    images = [part for part in model.algorithm.specs.obs if part.kind == "image"]
    return {part.name: DeviceStack(model, part, s.num_envs) for part in images}
