"""The policy as functions of arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrl.algorithms.base import Agent
from graphrl.config.settings import AgentSettings, OnlineSettings
from graphrl.config.training import ReplaySettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError, refuse_names
from graphrl.core.specs import Arrays, Column, Columns
from graphrl.graph.objective import Tensors
from graphrl.runtime import devices
from graphrl.runtime.frame_stacks import DeviceStack
from graphrl.runtime.function import Function
from graphrl.runtime.model import Model
from graphrl.runtime.numpy_policy.function import MAX_ROWS, PolicyFunction
from graphrl.runtime.numpy_policy.program import needed_ops

# What the exploration and the batches already have under these names.
_TAKEN = (
    "sample", "greedy", "state", "next_state", "obs", "next_obs", "action", "reward", "discount",
    "weight", "first", "mask", "bootstrap", "behaviour",
)  # fmt: skip


class Actor:
    """Functions of a batch of observation parts and, for a recurrent policy, its `state`.

    greedy:  `action`, free of all noise, and the next `state`.
    noisy:   the same with noisy layers on. It takes a `key`: a seed and a counter.
    explore: as `noisy`, with the policy's `sample` in place of the action, and its extras.
    value:   `value`.
    sample:  as `explore`, without the extras.
    extras_of: those, given the sample as `action`. It is None unless they follow from that.
    frozen:  for each image that a pretrained encoder reads, the `output` of its frozen stage.
    """

    def __init__(self, model: Model[Agent[Any]], *, few_rows: bool = True) -> None:
        """Without `few_rows` it uses only the ops that every device and converter knows."""
        algorithm = model.algorithm
        settings: AgentSettings = algorithm.settings
        self.specs, self.state_size, self.settings = algorithm.specs, algorithm.state_size, settings
        self.feedback_size = algorithm.feedback_size
        # bfloat16 amplifies SparseMatMul's rounding, so exports would disagree with the live policy.
        few_rows = few_rows and model.device == devices.CPU and settings.precision == "float32"
        with model.building(), tf.name_scope("actor"):
            feeds = model.placeholders(self.specs.obs_columns() | {"state": Column((self.state_size,))}, None)
            state = feeds["state"] if self.state_size else feeds.pop("state")
            key = tf.placeholder(tf.int64, [2], "key")
            self._model, self._stacks = model, {}
            if model.keeps_data and isinstance(settings, OnlineSettings) and settings.frame_stack > 1:
                images = [part for part in self.specs.obs if part.kind == "image" and not settings.workers]
                self._stacks = {part.name: DeviceStack(model, part, settings.num_envs) for part in images}
            for name, stack in self._stacks.items():
                feeds[name] = tf.placeholder_with_default(stack.tensor, feeds[name].shape)
            # With many environments the values' pass counts, and oneDNN would fuse a slow tanh into its products.
            is_wide = isinstance(settings, OnlineSettings) and settings.num_envs > MAX_ROWS
            with model.forward_pass(few_rows=few_rows and is_wide).active():
                obs = algorithm.prepare_obs(feeds)
                value = algorithm.value(obs, state)
            with model.forward_pass(few_rows=few_rows).active():
                noise_free = algorithm.policy(obs, state)
            with model.forward_pass(key, few_rows=few_rows).active():
                noisy = algorithm.policy(obs, state)
                extras = {name: tf.identity(x) for name, x in noisy.extras.items()}  # A feed cannot be fetched.
            self.extras = _extra_columns(extras, (*_TAKEN, *algorithm.scheduled))

        self.is_stochastic = noisy.sample is not None or bool(algorithm.nets.noisy_layers)
        greedy, noisy_greedy = {"action": noise_free.greedy}, {"action": noisy.greedy}
        explore = {"sample": noisy.greedy if noisy.sample is None else noisy.sample, **extras}
        if self.state_size:
            greedy["state"], noisy_greedy["state"], explore["state"] = noise_free.state, noisy.state, noisy.state
        lean = functools.partial(PolicyFunction, model, allowed=settings.acting_path == "auto")
        self.greedy = lean(feeds, greedy)
        self.noisy = lean(feeds | {"key": key}, noisy_greedy)
        self.explore = lean(feeds | {"key": key}, explore)
        self.value = model.function(feeds, {"value": value}, writes=algorithm.has_users_code)
        self.sample = lean(feeds | {"key": key}, {name: explore[name] for name in explore if name not in extras})
        self.frozen = {
            name: model.function({name: feeds[name]}, {"output": obs[name]}, writes=False)
            for name in algorithm.pretrained_parts
        }
        self.extras_of: Function | None = None
        given = feeds | {"action": explore["sample"]}
        if extras and not algorithm.has_users_code and key.op not in needed_ops(given.values(), extras.values()):
            self.extras_of = model.function(given, extras, writes=False)

    @property
    def action_repeat(self) -> int:
        return self.settings.action_repeat if isinstance(self.settings, ReplaySettings) else 1

    def for_consecutive_steps(self, function: PolicyFunction, rows: int) -> Callable[[dict[str, Any]], Arrays]:
        """One of its functions, for a caller whose observations follow each other. Only new frames are then sent."""
        if not self._stacks or function.uses_numpy(rows):
            return function.for_rows(rows)
        stacks, feeds = self._stacks, {name: x for name, x in function.feeds.items() if name not in self._stacks}
        feeds |= {name: x for stack in stacks.values() for name, x in stack.feeds.items()}
        pushes = [stack.tensor.op for stack in stacks.values()]
        call = self._model.function(feeds, function.fetches, pushes, writes=self._model.algorithm.has_users_code)
        return lambda inputs: call(inputs | {k: v for s in stacks.values() for k, v in s.feed_dict(inputs).items()})

    def build_value(self, feeds: Tensors) -> Tensors:
        """The outputs of `value`, for other tensors than its own."""
        with self._model.forward_pass().active():
            algorithm = self._model.algorithm
            return {"value": algorithm.value(algorithm.prepare_obs(feeds), feeds["state"])}

    def values(self, inputs: Arrays) -> np.ndarray:
        return self.value(inputs)["value"]

    def first_state(self, count: int) -> np.ndarray:
        return np.zeros((count, self.state_size), np.float32)

    def after_step(self, state: np.ndarray, action: np.ndarray, reward: np.ndarray) -> np.ndarray:
        """The policy's next state, with the action that was really taken and its raw reward, if it reads those."""
        if not self.feedback_size:
            return state
        taken = action[:, None] == np.arange(self.feedback_size - 1)
        return np.concatenate([state[:, : -self.feedback_size], taken, reward[:, None]], axis=1, dtype=np.float32)


def _extra_columns(extras: Tensors, taken: tuple[str, ...]) -> Columns:
    refuse_names("The policy has an extra", extras, taken)
    for name, tensor in extras.items():
        if not tensor.shape.rank or tensor.shape[0] is not None or not tensor.shape[1:].is_fully_defined():
            raise InputError(
                f"The policy's extra {name!r} has the shape {tensor.shape}. Give it a row for each observation, and a "
                "fixed shape within a row."
            )
    return {name: Column(tuple(tensor.shape[1:]), tensor.dtype.name) for name, tensor in extras.items()}
