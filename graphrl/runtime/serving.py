"""A policy as a SavedModel that plain TensorFlow loads."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from graphrl.algorithms.base import Algorithm
from graphrl.backend import tf
from graphrl.graph.variables import safe_name
from graphrl.runtime import devices
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model
from graphrl.specs import ActionSpec, Arrays

FORMAT = 1


def write_saved_model(algorithm: Algorithm[Any], weights: Arrays, path: Path) -> None:
    """The default signature takes raw observations and gives the environment's actions; `value` gives values."""
    model = Model(algorithm)
    actor = Actor(model, few_rows=False)
    model.start(finalize=False)
    model.set_state(weights)
    inputs = {input_name(name): tensor for name, tensor in actor.greedy.feeds.items()}
    with model.building():
        outputs = {"action": _to_env(actor.greedy.fetches["action"], model.specs.action)}
        if actor.state_size:
            outputs["state"] = actor.greedy.fetches["state"]
        signatures = {
            "serving_default": tf.saved_model.predict_signature_def(inputs, outputs),
            "value": tf.saved_model.predict_signature_def(inputs, actor.value.fetches),
        }
        builder = tf.saved_model.Builder(str(path))
        builder.add_meta_graph_and_variables(model.session, ["serve"], signatures, clear_devices=True)
        builder.save()
    model.close()


def run_saved_model(algorithm: Algorithm[Any], path: Path, inputs: Arrays) -> Arrays:
    """The outputs of both signatures, computed from the files alone."""
    config = devices.session_config(algorithm.settings, devices.CPU)
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        outputs: Arrays = {}
        for signature in tf.saved_model.load(session, ["serve"], str(path)).signature_def.values():
            feeds = {signature.inputs[input_name(name)].name: value for name, value in inputs.items()}
            outputs |= session.run({name: info.name for name, info in signature.outputs.items()}, feeds)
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
