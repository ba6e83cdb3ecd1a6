"""Acting on a GPU: one compiled call for each step, which uploads only the newest frame of each stack."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from graphrl.algorithms.base import Agent
from graphrl.config.settings import OnlineSettings
from graphrl.core.backend import tf
from graphrl.core.specs import Arrays, Column, ObsPart
from graphrl.data.shared_frames import same_rows
from graphrl.graph.objective import Tensors
from graphrl.runtime.model import Model


class GPUPolicy:
    """`Actor.explore` for consecutive steps of the training environments."""

    def __init__(self, model: Model[Agent[Any]], s: OnlineSettings) -> None:
        algorithm, self._model = model.algorithm, model
        images = [part for part in algorithm.specs.obs if part.kind == "image" and s.frame_stack > 1]
        self._stacks = {part.name: DeviceStack(model, part, s.num_envs) for part in images}
        columns = {name: column for name, column in algorithm.specs.obs_columns().items() if name not in self._stacks}
        columns |= {"state": Column((algorithm.state_size,))} if algorithm.state_size else {}
        self._feeds = model.placeholders(columns, s.num_envs) | {"key": tf.placeholder(tf.int64, [2], "key")}
        for stack in self._stacks.values():
            self._feeds |= stack.feeds

        def act(feeds: Tensors) -> Tensors:
            stacks = {name: stack.push(*map(feeds.get, stack.feeds)) for name, stack in self._stacks.items()}
            with model.forward_pass().active():
                obs = algorithm.prepare_obs(feeds | stacks)
            with model.forward_pass(feeds["key"]).active():
                policy = algorithm.policy(obs, feeds.get("state", tf.zeros([s.num_envs, 0])))
            outputs = {"sample": policy.greedy if policy.sample is None else policy.sample, **policy.extras}
            outputs |= {"state": policy.state} if algorithm.state_size else {}
            with tf.control_dependencies(list(stacks.values())):  # A stack moves on even if the policy ignores it.
                return {name: tf.identity(x) for name, x in outputs.items()}

        if s.learner_path == "xla" and not algorithm.has_users_code:
            act = tf.function(act, jit_compile=True, autograph=False)
        self._outputs = act(self._feeds)

    def function(self, outputs: Collection[str]) -> Callable[[dict[str, Any]], Arrays]:
        """Return a function that takes what `Actor.explore` takes, and returns these of its outputs."""
        fetches = {name: self._outputs[name] for name in outputs}
        call = self._model.function(self._feeds, fetches, writes=self._model.algorithm.has_users_code)

        def act(inputs: dict[str, Any]) -> Arrays:
            for stack in self._stacks.values():
                inputs = inputs | stack.feed_dict(inputs)
            return call(inputs)

        return act


class DeviceStack:
    """The frame stacks of all environments, in a variable."""

    def __init__(self, model: Model[Any], part: ObsPart, num_envs: int) -> None:
        self._name, self._previous = part.name, np.zeros((num_envs, *part.shape), np.uint8)
        stacks = model.scratch_variable(tf.zeros(self._previous.shape, tf.uint8), self._previous.shape)
        fed = tf.placeholder(tf.uint8, self._previous.shape, "stacks")
        self._set = model.function({"stacks": fed}, {}, [stacks.assign(fed, read_value=False)], writes=False)
        frames, first = tf.placeholder(tf.uint8, [num_envs, 1, *part.shape[1:]]), tf.placeholder(tf.bool, [num_envs])
        self.feeds = {f"/{part.name}/frames": frames, f"/{part.name}/first": first}

        def push(frames: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
            pushed = tf.concat([stacks[:, 1:], frames], axis=1)
            first = tf.reshape(first, [-1] + [1] * len(part.shape))  # An episode's first frame fills its whole stack.
            return tf.identity(stacks.assign(tf.where_v2(first, frames, pushed)))

        self.push = tf.function(push, jit_compile=True, autograph=False)  # Takes the `feeds`, and returns the stacks.

    def feed_dict(self, obs: Arrays) -> Arrays:
        """Return the values of `feeds` with which `push` gives the stacks of `obs`. Feed each result exactly once."""
        stacks = obs[self._name]
        first = ~same_rows(stacks[:, :-1], self._previous[:, 1:])
        self._previous = stacks
        if first.any() and not (stacks[first] == stacks[first, -1:]).all():  # After a resume, or with zero padding.
            self._set({"stacks": np.roll(stacks, 1, axis=1)})
            first[:] = False
        return dict(zip(self.feeds, (np.ascontiguousarray(stacks[:, -1:]), first), strict=True))
