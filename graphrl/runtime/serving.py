"""A policy as tensors that take raw observations and give the environment's actions."""

from __future__ import annotations

from typing import Any, NamedTuple

from graphrl.algorithms.base import Agent
from graphrl.core.backend import tf
from graphrl.core.specs import ActionSpec
from graphrl.graph.distributions import select
from graphrl.graph.frame_model import FrameModel
from graphrl.graph.objective import Tensors
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model


class Signatures(NamedTuple):
    """The inputs of an export, and the outputs of its two signatures."""

    inputs: Tensors
    default: Tensors
    value: Tensors

    def outputs(self) -> Tensors:
        """Merge both signatures' outputs. `state` becomes `next_state`, as some formats forbid an input's name."""
        return {"next_state" if name == "state" else name: x for name, x in (self.default | self.value).items()}


def agent_signatures(model: Model[Agent[Any]], actor: Actor) -> Signatures:
    with model.building():
        action = _to_env(actor.greedy.fetches["action"], actor.specs.action)
    value = actor.value.fetches if model.algorithm.has_critic else {}
    return Signatures(actor.greedy.feeds, actor.greedy.fetches | {"action": action}, value)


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
    """Build the graph version of `ActionSpec.to_env`."""
    low, high = spec.bounds
    action = tf.cast(action, spec.dtype)
    if spec.kind != "Box":
        action += low
    else:
        if spec.unit:
            action = (1 - action) * (low / 2) + (1 + action) * (high / 2)
        action = tf.clip_by_value(action, low, high)
    return tf.reshape(action, [-1, *spec.shape])


def _from_env(action: tf.Tensor, spec: ActionSpec) -> tf.Tensor:
    action, low = tf.reshape(action, [-1, *spec.column.shape]), spec.bounds[0].astype(spec.column.dtype)
    if spec.kind != "Box":
        return action - low
    return (action - low) / spec.half_range - 1 if spec.unit else action
