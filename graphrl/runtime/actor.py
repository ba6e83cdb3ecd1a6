"""The policy and the critic as functions of NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphrl.algorithms.base import Agent
from graphrl.config.settings import AgentSettings, OnlineSettings
from graphrl.config.training import ReplaySettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError, check_column_names
from graphrl.core.specs import Arrays, Column, Columns
from graphrl.graph.objective import Tensors
from graphrl.runtime import devices
from graphrl.runtime.frame_stacks import device_stacks
from graphrl.runtime.function import Function
from graphrl.runtime.model import Model
from graphrl.runtime.numpy_policy.function import MAX_NUMPY_ROWS, PolicyFunction
from graphrl.runtime.numpy_policy.program import needed_ops

# A policy's extras may not take the names that the exploration's inputs and the batch's columns have.
_RESERVED_NAMES = (
    "sample", "greedy", "state", "next_state", "obs", "next_obs", "action", "reward", "discount",
    "weight", "first", "mask", "bootstrap", "behaviour",
)  # fmt: skip


class Actor:
    """Builds the functions below. Each takes a dict with a batch of observations and, if recurrent, the `state`.

    greedy:            the noise-free `action`, and the next `state`.
    noisy:             the same with noisy layers on. It also takes the noise's `key`: a seed and a counter.
    explore:           like `noisy`, but returns the policy's `sample` and its extras, such as `log_prob`.
    sample:            like `explore`, without the extras.
    evaluate_actions:  the extras of a given `action`. It is None if they depend on the noise in any other way.
    value:             the critic's `value`.
    frozen:            for each image that a pretrained encoder reads, the `output` of its frozen layers.

    A `portable` actor uses only ops that every device and export converter supports. Functions that run a user's code
    count as writing the weights, because that code may assign to variables.
    """

    def __init__(self, model: Model[Agent[Any]], *, portable: bool = False) -> None:
        algorithm = model.algorithm
        settings: AgentSettings = algorithm.settings
        self._model, self.specs, self.settings = model, algorithm.specs, settings
        self.state_size, self.feedback_size = algorithm.state_size, algorithm.feedback_size
        # bfloat16 amplifies SparseMatMul's rounding, so exports would disagree with the live policy.
        small_batch = not portable and model.device == devices.CPU and settings.precision == "float32"
        # With many environments the value pass is a real cost, and oneDNN would fuse a slow tanh into its products.
        many_envs = isinstance(settings, OnlineSettings) and settings.num_envs > MAX_NUMPY_ROWS
        with model.building(), tf.name_scope("actor"):
            feeds = model.placeholders(self.specs.obs_columns() | {"state": Column((self.state_size,))}, None)
            state = feeds["state"] if self.state_size else feeds.pop("state")
            key = tf.placeholder(tf.int64, [2], "key")
            self._stacks = device_stacks(model)
            for name, stack in self._stacks.items():
                feeds[name] = tf.placeholder_with_default(stack.tensor, feeds[name].shape)
            with model.forward_pass(small_batch=small_batch and many_envs).active():
                obs = algorithm.prepare_obs(feeds)
                value = algorithm.value(obs, state)
            with model.forward_pass(small_batch=small_batch).active():
                noise_free = algorithm.policy(obs, state)
            with model.forward_pass(key, small_batch=small_batch).active():
                noisy = algorithm.policy(obs, state)
                extras = {name: tf.identity(x) for name, x in noisy.extras.items()}  # A feed cannot be fetched.
        self.extras = _extra_columns(extras, (*_RESERVED_NAMES, *algorithm.scheduled))
        self.is_stochastic = noisy.sample is not None or bool(algorithm.nets.noisy_layers)

        def function(feeds: Tensors, fetches: Tensors, next_state: tf.Tensor) -> PolicyFunction:
            fetches = fetches | {"state": next_state} if self.state_size else fetches
            return PolicyFunction(model, feeds, fetches, allow_numpy=settings.acting_path == "auto")

        sample, noisy_feeds = noisy.greedy if noisy.sample is None else noisy.sample, feeds | {"key": key}
        self.greedy = function(feeds, {"action": noise_free.greedy}, noise_free.state)
        self.noisy = function(noisy_feeds, {"action": noisy.greedy}, noisy.state)
        self.explore = function(noisy_feeds, {"sample": sample, **extras}, noisy.state)
        self.sample = function(noisy_feeds, {"sample": sample}, noisy.state)
        self.value = model.function(feeds, {"value": value}, writes=algorithm.has_users_code)
        self.frozen = {
            name: model.function({name: feeds[name]}, {"output": obs[name]}, writes=False)
            for name in algorithm.pretrained_parts
        }
        self.evaluate_actions: Function | None = None
        given = feeds | {"action": sample}
        if extras and not algorithm.has_users_code and key.op not in needed_ops(given.values(), extras.values()):
            self.evaluate_actions = model.function(given, extras, writes=False)

    @property
    def action_repeat(self) -> int:
        return self.settings.action_repeat if isinstance(self.settings, ReplaySettings) else 1

    def for_consecutive_steps(self, function: PolicyFunction, rows: int) -> Callable[[dict[str, Any]], Arrays]:
        """Specialize a policy function to consecutive steps of `rows` environments. A GPU then gets only new frames."""
        if not self._stacks or function.uses_numpy(rows):
            return function.for_rows(rows)
        feeds = {name: x for name, x in function.feeds.items() if name not in self._stacks}
        for stack in self._stacks.values():
            feeds |= stack.feeds
        pushes = [stack.tensor.op for stack in self._stacks.values()]
        call = self._model.function(feeds, function.fetches, pushes, writes=self._model.algorithm.has_users_code)

        def act(inputs: dict[str, Any]) -> Arrays:
            for stack in self._stacks.values():
                inputs = inputs | stack.feed_dict(inputs)
            return call(inputs)

        return act

    def values(self, inputs: Arrays) -> np.ndarray:
        return self.value(inputs)["value"]

    def initial_state(self, count: int) -> np.ndarray:
        return np.zeros((count, self.state_size), np.float32)

    def add_feedback(self, state: np.ndarray, action: np.ndarray, reward: np.ndarray) -> np.ndarray:
        """Put the action taken and its raw reward into the state's last columns, if the policy reads them."""
        if not self.feedback_size:
            return state
        one_hot = action[:, None] == np.arange(self.feedback_size - 1)
        return np.concatenate([state[:, : -self.feedback_size], one_hot, reward[:, None]], axis=1, dtype=np.float32)


def _extra_columns(extras: Tensors, reserved: tuple[str, ...]) -> Columns:
    check_column_names("The policy has an extra", extras, reserved)
    for name, tensor in extras.items():
        if not tensor.shape.rank or tensor.shape[0] is not None or not tensor.shape[1:].is_fully_defined():
            raise InputError(
                f"The policy's extra {name!r} has the shape {tensor.shape}. It must have a row for each observation, "
                "and a fixed shape within a row."
            )
    return {name: Column(tuple(tensor.shape[1:]), tensor.dtype.name) for name, tensor in extras.items()}
