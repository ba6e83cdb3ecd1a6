"""Stacking frames on the device while acting, so that each is sent once."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrl.core.backend import tf
from graphrl.core.specs import Arrays, ObsPart
from graphrl.data.frames import same_rows
from graphrl.runtime.model import Model


class DeviceStack:
    """`tensor` is the latest stack of each of `count` environments. Computing it pushes the fed frames onto them."""

    def __init__(self, model: Model[Any], part: ObsPart, count: int) -> None:
        self._name, self._latest = part.name, np.zeros((count, *part.shape), np.uint8)
        stacks = model.scratch_variable(tf.zeros(self._latest.shape, tf.uint8), self._latest.shape)
        whole = tf.placeholder(tf.uint8, self._latest.shape, "stacks")
        self._set = model.function({"stacks": whole}, {}, [stacks.assign(whole, read_value=False)], writes=False)

        def push(frames: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
            pushed = tf.concat([stacks[:, 1:], frames], axis=1)
            return tf.identity(
                stacks.assign(tf.where_v2(tf.reshape(first, [-1] + [1] * len(part.shape)), frames, pushed))
            )

        frames, first = tf.placeholder(tf.uint8, [count, 1, *part.shape[1:]]), tf.placeholder(tf.bool, [count])
        self.feeds = {f"/{part.name}/frames": frames, f"/{part.name}/first": first}
        self.tensor = tf.function(push, jit_compile=True, autograph=False)(frames, first)

    def feed_dict(self, obs: Arrays) -> Arrays:
        """The values of `feeds` under which `tensor` is this observation. Each must be used, once."""
        before, stacks = self._latest, obs[self._name]
        self._latest, first = stacks, ~same_rows(stacks[:, :-1], before[:, 1:])
        if first.any() and not (stacks[first] == stacks[first, -1:]).all():  # Not an episode's start: a resume.
            self._set({"stacks": np.roll(stacks, 1, axis=1)})
            first[:] = False
        return dict(zip(self.feeds, (np.ascontiguousarray(stacks[:, -1:]), first), strict=True))
