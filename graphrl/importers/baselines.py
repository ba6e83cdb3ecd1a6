"""Reading OpenAI Baselines agents. Their files hold only variables, without spaces or settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphrl.importers.agent import ForeignAgent, Network, Statistics, activation_named
from graphrl.importers.named_arrays import NamedArrays
from graphrl.importers.unpickling import names_in
from graphrl.store.limits import UnreadableError

LIBRARY = "OpenAI Baselines"


def read(variables: Mapping[Any, Any], act_params: Any = None) -> ForeignAgent:
    """Build an agent from its variables. deepq's `act_params` are searched only for the name of an activation."""
    arrays = NamedArrays(variables)
    arrays.skip_optimizer_state()
    if arrays.has("deepq/"):
        agent = _read_deepq(arrays, act_params)
    elif arrays.has("(ppo2|a2c)_model/"):
        agent = _read_on_policy(arrays, "ppo2" if arrays.has("ppo2") else "a2c")
    else:
        raise UnreadableError("its variables are not those of ppo2, a2c or deepq")
    agent.left_behind += arrays.finish()
    agent.scales_pixels = any(agent.cnns.values())
    return agent


def _torso(arrays: NamedArrays, scope: str) -> Network:
    return Network(arrays.layers(lambda i: f"{scope}/mlp_fc{i}", scope), arrays.nature_cnn(scope))


def _read_on_policy(arrays: NamedArrays, algorithm: str) -> ForeignAgent:
    agent, scope = ForeignAgent(LIBRARY, algorithm), f"{algorithm}_model"
    shared, policy, value = Network([], {}), _torso(arrays, f"{scope}/pi"), _torso(arrays, f"{scope}/vf")
    if not (value.layers or value.cnns):
        shared, policy = policy, Network([], {})
    if shared.layers or policy.layers:
        agent.assumed.append("The file does not record its activation, so tanh is assumed.")
    policy.layers.append(arrays.layer(f"{scope}/pi"))
    value.layers.append(arrays.layer(f"{scope}/vf"))
    log_std = arrays.take_optional(f"{scope}/pi/logstd")
    agent.settings["activation"] = "tanh"
    agent.set_policy_and_value("ppo" if algorithm == "ppo2" else "a2c", shared, policy, value, log_std)
    if arrays.has("ob_rms/"):
        agent.statistics[""] = _statistics(arrays, "ob_rms")
    else:  # Only with use_tf are the statistics of VecNormalize among the variables.
        agent.may_lack_normalizer = True
    if arrays.has("ret_rms/"):
        agent.return_statistics, agent.return_gamma = _statistics(arrays, "ret_rms"), 0.99
    return agent


def _statistics(arrays: NamedArrays, scope: str) -> Statistics:
    # The variable that Baselines calls `std` holds the variance.
    mean, variance, count = (arrays.take(f"{scope}/{name}") for name in ("mean", "std", "count"))
    return Statistics(mean, np.sqrt(variance + 1e-8), float(count))


def _read_deepq(arrays: NamedArrays, act_params: Any) -> ForeignAgent:
    agent, scope = ForeignAgent(LIBRARY, "deepq"), "deepq/q_func"
    if arrays.has(f"{scope}/convnet/"):
        raise UnreadableError("its network is conv_only or cnn_to_mlp, and graphrl imports only the Nature CNN")
    torso = _torso(arrays, scope)
    # Files from 2017 have no `action_value` scope.
    advantage = arrays.fully_connected(f"{scope}/action_value") or arrays.fully_connected(scope)
    value = arrays.fully_connected(f"{scope}/state_value")
    agent.settings["activation"] = "relu"
    agent.training_settings["epsilon"] = 0.02  # Where the library's schedule ends by default.
    if torso.layers:
        mentioned = {activation_named(path.rpartition(".")[2]) for path in names_in(act_params)} - {None}
        agent.settings["activation"] = mentioned.pop() if len(mentioned) == 1 else "tanh"
        if len(advantage) != 1 or len(value) > 1:
            agent.settings["stream_activation"] = "relu"
        if act_params is None:
            agent.assumed.append("The file does not record its first layers' activation, so tanh is assumed.")
    agent.set_q_network(torso, advantage, value)
    arrays.skip(r"deepq/(target|perturbed|adaptive)_q_func/", "the target network, and other copies")
    arrays.skip(r"deepq/(eps|param_noise_\w+|cond(_\d+)?/Variable)$", "the state of its exploration")
    return agent
