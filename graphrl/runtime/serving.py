"""A policy as a SavedModel that plain TensorFlow loads."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from graphrl.algorithms.base import Agent
from graphrl.backend import tf
from graphrl.config.settings import Settings
from graphrl.graph.objective import Tensors
from graphrl.graph.variables import safe_name
from graphrl.keypoints.model import KeypointModel
from graphrl.runtime import devices
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model
from graphrl.specs import ActionSpec, Arrays


class Signatures(NamedTuple):
    """What a SavedModel takes, and what its two signatures give."""

    inputs: Tensors
    default: Tensors
    value: Tensors


def agent_signatures(model: Model[Agent[Any]]) -> Signatures:
    """The default one takes raw observations and gives the environment's actions."""
    actor = Actor(model, few_rows=False)
    with model.building():
        action = _to_env(actor.greedy.fetches["action"], actor.specs.action)
    value = actor.value.fetches if model.algorithm.has_critic else {}
    return Signatures(actor.greedy.feeds, actor.greedy.fetches | {"action": action}, value)


def keypoint_signatures(model: Model[KeypointModel[Any]]) -> Signatures:
    """The export format has the keypoints under the name `action`, and a `value` of 0."""
    with model.building(), model.forward_pass().active():
        feeds = model.placeholders(model.algorithm.specs.obs_columns(), None)
        pixels = model.algorithm.pixels(model.algorithm.prepare_obs(feeds))
        return Signatures(feeds, {"action": pixels}, {"value": tf.zeros(tf.shape(pixels)[:1])})


def write_saved_model(model: Model[Any], signatures: Signatures, weights: Arrays, path: Path) -> None:
    """Takes a model that has only those signatures and has not been started, and closes it."""
    model.start(finalize=False)
    model.set_state(weights)
    inputs = {input_name(name): tensor for name, tensor in signatures.inputs.items()}
    with model.building():
        outputs = {"serving_default": signatures.default, "value": signatures.value}
        definitions = {name: tf.saved_model.predict_signature_def(inputs, out) for name, out in outputs.items() if out}
        builder = tf.saved_model.Builder(str(path))
        builder.add_meta_graph_and_variables(model.session, ["serve"], definitions, clear_devices=True)
        builder.save()
    model.close()


def run_saved_model(settings: Settings, path: Path, inputs: Arrays) -> Arrays:
    """The outputs of both signatures, computed from the files alone."""
    config = devices.session_config(settings, devices.CPU)
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        outputs: Arrays = {}
        for signature in tf.saved_model.load(session, ["serve"], str(path)).signature_def.values():
            feed_dict = {signature.inputs[input_name(name)].name: value for name, value in inputs.items()}
            outputs |= session.run({name: info.name for name, info in signature.outputs.items()}, feed_dict)
        return outputs


def input_name(name: str) -> str:
    """Signatures are called with keyword arguments."""
    return safe_name(name).translate(str.maketrans("./-", "___"))


def _to_env(action: tf.Tensor, spec: ActionSpec) -> tf.Tensor:
    """`ActionSpec.to_env`, in the graph."""
    low, high = spec.bounds
    action = tf.cast(action, spec.dtype)
    if spec.kind != "Box":
        action += low
    else:
        if spec.unit:
            action = (1 - action) * (low / 2) + (1 + action) * (high / 2)
        action = tf.clip_by_value(action, low, high)
    return tf.reshape(action, [-1, *spec.shape])
