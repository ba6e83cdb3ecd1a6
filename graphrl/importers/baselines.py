"""OpenAI Baselines' agents. Their files hold variables, and neither spaces nor settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphrl.importers.agent import ForeignAgent, Network, Statistics, activation_named
from graphrl.importers.named_arrays import Pool
from graphrl.importers.sb2 import fully_connected
from graphrl.importers.unpickling import names_in
from graphrl.store.limits import UnreadableError

LIBRARY = "OpenAI Baselines"


def read(variables: Mapping[Any, Any], act_params: Any = None) -> ForeignAgent:
    """deepq's `act_params` hold its network's code, which is looked at only for the name of an activation."""
    pool = Pool(variables)
    pool.leave_optimizers()
    if pool.has("deepq/"):
        agent = _deepq(pool, act_params)
    elif pool.has("(ppo2|a2c)_model/"):
        agent = _on_policy(pool, "ppo2" if pool.has("ppo2") else "a2c")
    else:
        raise UnreadableError("it has the variables of neither ppo2, a2c nor deepq")
    agent.left_behind += pool.finish()
    agent.scales_pixels = any(agent.cnns.values())
    return agent


def _body(pool: Pool, scope: str) -> Network:
    return Network(pool.layers(f"{scope}/mlp_fc{{}}".format, scope), pool.tf_cnn(scope))


def _on_policy(pool: Pool, algorithm: str) -> ForeignAgent:
    agent, scope = ForeignAgent(LIBRARY, algorithm), f"{algorithm}_model"
    shared, policy, value = Network([], {}), _body(pool, f"{scope}/pi"), _body(pool, f"{scope}/vf")
    if not (value.layers or value.cnns):
        shared, policy = policy, Network([], {})
    if shared.layers or policy.layers:
        agent.assumed.append("The file does not record its activation, so that is taken to be tanh.")
    policy.layers.append(pool.layer(f"{scope}/pi"))
    value.layers.append(pool.layer(f"{scope}/vf"))
    log_std = pool.take(f"{scope}/pi/logstd") if pool.has(f"{scope}/pi/logstd") else None
    agent.settings["activation"] = "tanh"
    agent.policy_gradient("ppo" if algorithm == "ppo2" else "a2c", shared, policy, value, log_std)
    if pool.has("ob_rms/"):
        agent.statistics[""] = _statistics(pool, "ob_rms")
    elif log_std is not None:
        agent.assumed.append("The file has no normalizer, so it is taken to have been trained without VecNormalize.")
    if pool.has("ret_rms/"):
        agent.return_statistics = _statistics(pool, "ret_rms")
    return agent


def _statistics(pool: Pool, scope: str) -> Statistics:
    mean, variance, count = (pool.take(f"{scope}/{name}") for name in ("mean", "std", "count"))  # Its name is wrong.
    return Statistics(mean, np.sqrt(variance + 1e-8), float(count))


def _deepq(pool: Pool, act_params: Any) -> ForeignAgent:
    agent, scope = ForeignAgent(LIBRARY, "deepq"), "deepq/q_func"
    if pool.has(f"{scope}/convnet/"):
        raise UnreadableError("its network is conv_only or cnn_to_mlp, and graphrl imports only the Nature CNN")
    body, agent.settings["activation"] = _body(pool, scope), "relu"
    if body.layers:
        named = {activation_named(path.rpartition(".")[2]) for path in names_in(act_params)} - {None}
        agent.settings |= {"activation": named.pop() if len(named) == 1 else "tanh", "stream_activation": "relu"}
        agent.assumed += ["The file does not record its first layers' activation, so that is taken to be tanh."] * (
            act_params is None
        )
    advantage = fully_connected(pool, f"{scope}/action_value") or fully_connected(pool, scope)  # The latter, of 2017.
    value = fully_connected(pool, f"{scope}/state_value")
    if len(advantage) == 1 and len(value) <= 1:
        agent.settings.pop("stream_activation", None)
    agent.q_network(body, advantage, value)
    pool.leave(r"deepq/(target|perturbed|adaptive)_q_func/", "the target network, and other copies")
    pool.leave(r"deepq/(eps|param_noise_\w+|cond(_\d+)?/Variable)$", "the state of its exploration")
    return agent
