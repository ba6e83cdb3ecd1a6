"""A policy as tensors that take raw observations and give the environment's actions."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from graphrl.algorithms.base import Agent
from graphrl.config import derived
from graphrl.core.backend import tf
from graphrl.core.specs import ActionSpec, input_name
from graphrl.graph.distributions import select
from graphrl.graph.frame_model import FrameModel
from graphrl.graph.objective import Tensors
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model
from graphrl.runtime.numpy_policy.program import needed_ops


class Signatures(NamedTuple):
    """The inputs of an export, and the outputs of its two signatures."""

    inputs: Tensors
    default: Tensors
    value: Tensors

    def outputs(self) -> Tensors:
        """Merge both signatures' outputs. `state` becomes `next_state`, as some formats forbid an input's name."""
        return {"next_state" if name == "state" else name: x for name, x in (self.default | self.value).items()}


def agent_signatures(model: Model[Agent[Any]], actor: Actor) -> Signatures:
    """Build the signatures. Beside the flat `action`, each part of a Dict or Tuple action is an output."""
    spec = actor.specs.action
    with model.building():
        action = _to_env(actor.greedy.fetches["action"], spec)
        parts = spec.split(action, lambda x, part: tf.cast(tf.reshape(x, [-1, *part.shape]), part.dtype))
        action = tf.cast(action, spec.dtype)
    actions = {"action": action} | dict(zip(action_part_names(spec), parts, strict=True))
    return Signatures(actor.greedy.feeds, actor.greedy.fetches | actions, actor.value.fetches)


def action_part_names(spec: ActionSpec) -> list[str]:
    return [input_name(".".join(["action", *map(str, part.path)])) for part in spec.parts]


def unread_parts(algorithm: Agent[Any], outputs: Tensors, inputs: Tensors) -> set[str]:
    """Return the observation's parts that the settings hide from the actor, and that these outputs never read."""
    hidden = {part.name for part in algorithm.specs.obs if part.name not in algorithm.nets.encoders}
    hidden.update(algorithm.nets.names(derived.critic_only(algorithm.settings)))
    ops = needed_ops([], outputs.values()) if hidden else []
    return {name for name in hidden if inputs[name].op not in ops}


def for_export(algorithm: Agent[Any], signatures: Signatures) -> Signatures:
    """Leave out the inputs that acting does without, and the values if they need one of those."""
    inputs, default, value = signatures
    unread = unread_parts(algorithm, default, inputs)
    has_value = unread <= unread_parts(algorithm, value, inputs)
    return Signatures(
        {name: x for name, x in inputs.items() if name not in unread}, default, value if has_value else {}
    )


def agent_internals(model: Model[Agent[Any]], inputs: Tensors) -> tuple[tf.Tensor, Tensors]:
    """Build a placeholder for environment actions, and the noise-free Q-values, log-probabilities and the like."""
    algorithm, spec = model.algorithm, model.algorithm.specs.action
    with model.building(), tf.name_scope("internals"):
        given = tf.placeholder(spec.column.dtype, [None, *spec.shape], "given_action")
        action, rows = _from_env(given, spec), tf.shape(next(iter(inputs.values())))[0]
        state = inputs.get("state", tf.zeros([rows, 0]))
        with model.forward_pass().active():
            obs = algorithm.prepare_obs(inputs)
            extras = algorithm.policy(obs, state).extras
        with model.forward_pass().active():
            internals = algorithm.internals(obs, state, action)
        if "q" in extras and spec.kind == "Discrete":
            internals = {"q_value": select(extras["q"], action), **internals}
        # The `log_prob` among the extras is that of the policy's own sample, not of the given action.
        return given, {name: x for name, x in extras.items() if name != "log_prob"} | internals


def frame_model_signatures(model: Model[FrameModel[Any]]) -> Signatures:
    """Build signatures like an agent's: the model's output is the `action`, and `value` is 0."""
    with model.building(), model.forward_pass().active():
        feeds = model.placeholders(model.algorithm.specs.obs_columns(), None)
        output = model.algorithm.output(model.algorithm.prepare_obs(feeds))
        return Signatures(feeds, {"action": output}, {"value": tf.zeros(tf.shape(output)[:1])})


def _to_env(action: tf.Tensor, spec: ActionSpec) -> tf.Tensor:
    """Build the graph version of `ActionSpec.to_env`. A Box stays in float32, which TFLite needs."""
    if spec.kind != "Box":
        action = tf.cast(action, spec.dtype) + spec.bounds[0]
    else:
        low, high = _float32_bounds(*spec.bounds)
        if spec.unit:
            action = (1 - action) * (low / 2) + (1 + action) * (high / 2)
        action = tf.clip_by_value(action, low, high)
    return tf.reshape(action, [-1, *spec.shape])


def _float32_bounds(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round bounds towards each other, so that an action within them is within the original ones."""
    with np.errstate(over="ignore"):
        lower, upper = low.astype(np.float32), high.astype(np.float32)
    lower = np.where(lower < low, np.nextafter(lower, upper), lower)
    return lower, np.where(upper > high, np.nextafter(upper, lower), upper)


def _from_env(action: tf.Tensor, spec: ActionSpec) -> tf.Tensor:
    action, low = tf.reshape(action, [-1, *spec.column.shape]), spec.bounds[0].astype(spec.column.dtype)
    if spec.kind != "Box":
        return action - low
    return (action - low) / spec.half_range - 1 if spec.unit else action
