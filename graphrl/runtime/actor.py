"""The policy and the critic as functions of NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphrl.algorithms.base import Agent, OnPolicyAlgorithm
from graphrl.config.settings import AgentSettings, OnlineSettings
from graphrl.config.training import ReplaySettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError, check_column_names
from graphrl.core.specs import Arrays, Column, Columns, info_columns
from graphrl.data.n_step import transition_columns
from graphrl.graph.objective import Tensors, Trainable
from graphrl.graph.observations import Obs
from graphrl.runtime import devices
from graphrl.runtime.function import Function
from graphrl.runtime.gpu_policy import GPUPolicy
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
    value:             the critic's `value`, and each further head's `NAME_value`. Without a critic it is empty.
    rollout_outputs:   an on-policy algorithm's outputs of that name, for a batch of steps. It is None if it has none.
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
            with model.forward_pass(small_batch=small_batch and many_envs).active():
                obs = algorithm.prepare_obs(feeds)
                values = critic_values(algorithm, obs, state)
            with model.forward_pass(small_batch=small_batch).active():
                noise_free = algorithm.policy(obs, state)
            with model.forward_pass(key, small_batch=small_batch).active():
                noisy = algorithm.policy(obs, state)
                extras = {name: tf.identity(x) for name, x in noisy.extras.items()}  # A feed cannot be fetched.
        reserved = (*_RESERVED_NAMES, *algorithm.scheduled, *self.specs.obs_columns(), *self.specs.obs_columns("next_"))
        reserved += ("info",) if settings.info_keys else ()
        self.extras = _extra_columns(extras, reserved)
        self.rollout_outputs = _build_rollout_outputs(model, self.extras)
        outputs = self.rollout_outputs.fetches if self.rollout_outputs else {}
        self.rollout_columns = _extra_columns(outputs, (*reserved, *self.extras), "rollout_outputs has an output")
        self.is_stochastic = noisy.sample is not None or bool(algorithm.nets.noisy_layers)

        def function(feeds: Tensors, fetches: Tensors, next_state: tf.Tensor) -> PolicyFunction:
            fetches = fetches | {"state": next_state} if self.state_size else fetches
            return PolicyFunction(model, feeds, fetches, allow_numpy=settings.acting_path == "auto")

        sample, noisy_feeds = noisy.greedy if noisy.sample is None else noisy.sample, feeds | {"key": key}
        self.greedy = function(feeds, {"action": noise_free.greedy}, noise_free.state)
        self.noisy = function(noisy_feeds, {"action": noisy.greedy}, noisy.state)
        self.explore = function(noisy_feeds, {"sample": sample, **extras}, noisy.state)
        self.sample = function(noisy_feeds, {"sample": sample}, noisy.state)
        self.value = model.function(feeds, values, writes=algorithm.has_users_code)
        self.frozen = {
            name: model.function({name: feeds[name]}, {"output": obs[name]}, writes=False)
            for name in algorithm.pretrained_parts
        }
        self._on_gpu = None
        if model.on_gpu and isinstance(settings, OnlineSettings):
            with model.building(), tf.name_scope("gpu_policy"):
                self._on_gpu = GPUPolicy(model, settings)
        self.evaluate_actions: Function | None = None
        given = feeds | {"action": sample}
        if extras and not algorithm.has_users_code and key.op not in needed_ops(given.values(), extras.values()):
            self.evaluate_actions = model.function(given, extras, writes=False)

    @property
    def action_repeat(self) -> int:
        return self.settings.action_repeat if isinstance(self.settings, ReplaySettings) else 1

    def for_consecutive_steps(self, function: PolicyFunction, rows: int) -> Callable[[dict[str, Any]], Arrays]:
        """Specialize `explore` or `sample` to consecutive steps of the `rows` training environments."""
        if self._on_gpu and not function.uses_numpy(rows):
            return self._on_gpu.function(function.fetches)
        return function.for_rows(rows)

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


def critic_values(algorithm: Agent[Any], obs: Obs, state: tf.Tensor) -> Tensors:
    """Build the outputs of `Actor.value`."""
    heads = algorithm.value_heads() if isinstance(algorithm, OnPolicyAlgorithm) else {}
    value = algorithm.value(obs, state) if algorithm.has_critic else None
    if not heads:
        return {} if value is None else {"value": value}
    if value is None or value.shape.rank != 2 or value.shape[1] != 1 + len(heads):
        raise InputError(
            f"With the value heads {', '.join(heads)}, value must return [B, {1 + len(heads)}]. Put the main value in "
            "the first column, and each head's in a further one."
        )
    return dict(zip(["value", *(f"{name}_value" for name in heads)], tf.unstack(value, axis=1), strict=True))


def _build_rollout_outputs(model: Model[Agent[Any]], extras: Columns) -> Function | None:
    algorithm, specs = model.algorithm, model.algorithm.specs
    if (
        not isinstance(algorithm, OnPolicyAlgorithm)
        or type(algorithm).rollout_outputs is OnPolicyAlgorithm.rollout_outputs
    ):
        return None
    columns = transition_columns(specs) | extras | info_columns(algorithm.settings.info_keys)
    del columns["discount"]
    columns |= {"state": Column((algorithm.state_size,))} if algorithm.state_size else {}
    with model.building(), tf.name_scope("rollout_outputs"):
        feeds = model.placeholders(columns, None)
        with model.forward_pass().active():
            batch = Trainable.prepare_batch(algorithm, {"state": None} | feeds)
            outputs = {name: tf.identity(x) for name, x in algorithm.rollout_outputs(batch).items()}
    return model.function(feeds, outputs) if outputs else None


def _extra_columns(extras: Tensors, reserved: tuple[str, ...], subject: str = "The policy has an extra") -> Columns:
    check_column_names(subject, extras, reserved)
    for name, tensor in extras.items():
        if not tensor.shape.rank or tensor.shape[0] is not None or not tensor.shape[1:].is_fully_defined():
            raise InputError(
                f"{subject} {name!r} with the shape {tensor.shape}. It must have a row for each observation, "
                "and a fixed shape within a row."
            )
    return {name: Column(tuple(tensor.shape[1:]), tensor.dtype.name) for name, tensor in extras.items()}
