"""Reading Stable-Baselines 2 agents."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrl.importers import known_keys, sb2_names
from graphrl.importers.agent import (
    ForeignAgent,
    Network,
    Statistics,
    activation_named,
    concat_outputs,
    require_activation,
)
from graphrl.importers.named_arrays import Layer, NamedArrays
from graphrl.importers.spaces import read_space
from graphrl.importers.unpickling import Name, leaves, name_of
from graphrl.store.limits import UnreadableError

LIBRARY = "Stable-Baselines 2"
HER_KEYS = ("observation", "achieved_goal", "desired_goal")

# A file's algorithm is that of the first of these keys that it has.
_ALGORITHM_BY_KEY = {
    "noptepochs": "ppo2", "optim_epochs": "ppo1", "kfac_clip": "acktr", "replay_ratio": "acer", "max_kl": "trpo",
    "lr_schedule": "a2c", "prioritized_replay": "dqn", "nb_rollout_steps": "ddpg", "ent_coef": "sac", "tau": "td3",
}  # fmt: skip
_ZOO_POLICIES = ("CustomDQNPolicy", "CustomMlpPolicy", "CustomSACPolicy")  # They change only sizes and layer norm.


def read(data: dict[str, Any], parameters: Any) -> ForeignAgent:
    """Build an agent from a model's saved attributes and its parameters, which are a dict or a list."""
    algorithm = next((name for key, name in _ALGORITHM_BY_KEY.items() if key in data), None)
    if algorithm is None or "policy" not in data:
        raise UnreadableError("it is not from any algorithm of Stable-Baselines 2")
    spaces = read_space(data["observation_space"]), read_space(data["action_space"])
    agent = ForeignAgent(LIBRARY, algorithm, *spaces, data, keys=HER_KEYS if "n_sampled_goal" in data else None)
    policy_kwargs = data.get("policy_kwargs") or {}
    if unknown := known_keys.unknown(policy_kwargs, known_keys.SB2_POLICY_KWARGS):
        raise UnreadableError(f"its policy_kwargs have {unknown}, which graphrl does not support")
    agent.assumed += known_keys.warnings("The file", data, known_keys.ATTRIBUTES)
    if isinstance(parameters, list):
        parameters = sb2_names.infer_names(algorithm, parameters, data)
    arrays = NamedArrays(parameters)
    _OFF_POLICY_READERS.get(algorithm, _read_on_policy)(agent, arrays)
    arrays.skip(r"target/|deepq/target_q_func/", "the target networks")
    arrays.skip(r"oldpi/|copy/|noise|deepq/(perturbed|adaptive)_model/", "copies of the networks")
    agent.left_behind += arrays.finish()
    agent.scales_by_bounds = True
    agent.settings["activation"] = _activation(agent, data["policy"], policy_kwargs)
    return agent


def _activation(agent: ForeignAgent, policy: Any, policy_kwargs: dict[str, Any]) -> str:
    if "act_fun" in policy_kwargs:
        return require_activation(name_of(policy_kwargs["act_fun"]))
    default = "relu" if agent.algorithm in _OFF_POLICY_READERS else "tanh"
    if not (isinstance(policy, Name) and (policy.path.startswith("stable_baselines.") or policy.name in _ZOO_POLICIES)):
        # A class from the training script itself is saved with its code, in which any other activation is a name.
        words = {
            leaf.name if isinstance(leaf, Name) else leaf for leaf in leaves(policy) if isinstance(leaf, Name | str)
        }
        agent.needs_activation = bool({*map(activation_named, words)} - {None, default})
        agent.assumed.append(f"The file has a custom policy, whose activation is assumed to be {default}.")
    return default


def _read_on_policy(agent: ForeignAgent, arrays: NamedArrays) -> None:
    cnns = arrays.nature_cnn("model")
    shared, policy, value = (arrays.layers(f"model/{name}_fc{{}}".format) for name in ("shared", "pi", "vf"))
    policy.append(arrays.layer("model/pi"))
    if agent.algorithm == "acer":  # Its value is the mean of a Q-head under the policy, which graphrl cannot express.
        arrays.skip("model/(vf|q)/", "the critic's output layers")
        if value:
            agent.left_behind.append("the critic's hidden layers")
        agent.set_policy_only(Network(shared + policy, cnns), "softmax")
        return
    value.append(arrays.layer("model/vf"))
    arrays.skip("model/q/", "a Q-head that was never trained")
    log_std = arrays.take_optional("model/pi/logstd")
    algo = {"a2c": "a2c", "acktr": "a2c", "trpo": "trpo"}.get(agent.algorithm, "ppo")
    agent.set_policy_and_value(algo, Network(shared, cnns), Network(policy, {}), Network(value, {}), log_std)
    if algo == "trpo" and agent.settings["shared_network"]:  # Its value optimizer also trains the shared layers.
        agent.settings["separate_optimizers"] = True


def _read_dqn(agent: ForeignAgent, arrays: NamedArrays) -> None:
    cnns = arrays.nature_cnn("deepq/model/action_value")
    advantage, value = (arrays.fully_connected(f"deepq/model/{name}_value") for name in ("action", "state"))
    agent.set_q_network(Network([], cnns), advantage, value)
    arrays.skip(r"deepq/(eps|param_noise_\w+)$", "the state of its exploration")


def _mlp(arrays: NamedArrays, scope: str, *outputs: str) -> list[Layer]:
    """Take the hidden layers in a scope, and one output layer, or two that are merged."""
    heads = [arrays.layer(f"{scope}/{name}") for name in outputs]
    return [*arrays.layers(lambda i: f"{scope}/fc{i}", scope), concat_outputs(*heads) if len(heads) > 1 else heads[0]]


def _read_sac_or_td3(agent: ForeignAgent, arrays: NamedArrays) -> None:
    is_sac = agent.algorithm == "sac"
    cnns = arrays.nature_cnn("model/pi")  # Take it first: its last layer, fc1, has the same name as a hidden layer.
    outputs = ("dense", "dense_1") if is_sac else ("dense",)
    actor = Network(_mlp(arrays, "model/pi", *outputs), cnns)
    critics = [_mlp(arrays, f"model/values_fn/{name}", name) for name in ("qf1", "qf2")]
    agent.set_actor_and_critics(agent.algorithm, actor, critics, arrays.nature_cnn("model/values_fn"))
    if is_sac:
        agent.set_state_value(_mlp(arrays, "model/values_fn/vf", "vf"))
        agent.set_temperature(arrays.take_optional("model/log_ent_coef"), agent.hyperparameters["ent_coef"])


def _read_ddpg(agent: ForeignAgent, arrays: NamedArrays) -> None:
    data = agent.hyperparameters
    actor_cnns, critic_cnns = arrays.nature_cnn("model/pi"), arrays.nature_cnn("model/qf")
    actor, critic = Network(_mlp(arrays, "model/pi", "pi"), actor_cnns), _mlp(arrays, "model/qf", "qf_output")
    low, high = map(float, data["observation_range"])
    if low != -high:
        raise UnreadableError("its observation_range is not symmetric about 0")
    if np.isfinite(high):
        agent.settings["obs_clip"] = high
    if data.get("normalize_observations"):
        agent.statistics[""] = _statistics(arrays, "obs_rms")
        agent.settings.setdefault("obs_clip", 1e30)
    if data.get("normalize_returns") and arrays.has(".*ret_rms/"):  # Fold the denormalization into the output layer.
        mean, std, _ = _statistics(arrays, "ret_rms")
        critic[-1] = Layer(critic[-1].kernel * std, critic[-1].bias * std + mean)
    if len(critic) < 3:
        agent.left_behind.append("the critic, whose output layer reads the action")
        agent.set_policy_only(actor, "tanh")
        return
    agent.set_actor_and_critics("ddpg", actor, [critic], critic_cnns)
    agent.settings["critic_action_from"] = 2


def _statistics(arrays: NamedArrays, name: str) -> Statistics:
    scope = f"input/{name}" if arrays.has(f"input/{name}/") else name
    if not arrays.has(f"{scope}/"):
        raise UnreadableError("it normalizes its observations, but was saved without their statistics")
    total, squares, count = (arrays.take(f"{scope}/{part}") for part in sb2_names.RUNNING_SUMS)
    mean = (total / count).astype(np.float32)  # Round as the library does. It matters where the variance is small.
    return Statistics(mean, np.sqrt(np.maximum((squares / count).astype(np.float32) - mean**2, 0.01)), float(count))


_OFF_POLICY_READERS = {"dqn": _read_dqn, "sac": _read_sac_or_td3, "td3": _read_sac_or_td3, "ddpg": _read_ddpg}
