"""Stable-Baselines 2's agents."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from graphrl.importers import sb2_names
from graphrl.importers.agent import ForeignAgent, Network, Statistics, activation_named, side_by_side
from graphrl.importers.named_arrays import Layer, Pool, numbered
from graphrl.importers.spaces import read_space
from graphrl.importers.unpickling import Name, name_of
from graphrl.store.limits import UnreadableError

LIBRARY = "Stable-Baselines 2"
HER_KEYS = ("observation", "achieved_goal", "desired_goal")

# Each algorithm by the first of these keys that it saves.
_MARKS = {
    "noptepochs": "ppo2", "optim_epochs": "ppo1", "kfac_clip": "acktr", "replay_ratio": "acer", "max_kl": "trpo",
    "lr_schedule": "a2c", "prioritized_replay": "dqn", "nb_rollout_steps": "ddpg", "ent_coef": "sac", "tau": "td3",
}  # fmt: skip
_SHAPE_ONLY = ("net_arch", "layers", "layer_norm", "dueling", "feature_extraction", "act_fun", "reg_weight")
_ZOO_POLICIES = ("CustomDQNPolicy", "CustomMlpPolicy", "CustomSACPolicy")  # They change only sizes and layer norm.


def read(data: dict[str, Any], parameters: Any) -> ForeignAgent:
    algorithm = next((name for key, name in _MARKS.items() if key in data), None)
    if algorithm is None or "policy" not in data:
        raise UnreadableError("it is from no algorithm of Stable-Baselines 2")
    agent = ForeignAgent(
        LIBRARY, algorithm, read_space(data["observation_space"]), read_space(data["action_space"]), data
    )
    agent.keys = HER_KEYS if "n_sampled_goal" in data else None
    options = data.get("policy_kwargs") or {}
    if unknown := [key for key in options if key not in _SHAPE_ONLY]:
        raise UnreadableError(f"its network has the option {unknown[0]}, which graphrl cannot follow")
    pool = Pool(sb2_names.named(algorithm, parameters, data) if isinstance(parameters, list) else parameters)
    on_policy = algorithm not in _READERS
    _READERS.get(algorithm, _on_policy)(agent, pool, data)
    pool.leave(r"target/|deepq/target_q_func/", "the target networks")
    pool.leave(r"oldpi/|copy/|noise|deepq/(perturbed|adaptive)_model/", "copies of the networks")
    agent.left_behind += pool.finish()
    agent.scales_pixels = any(agent.cnns.values())
    agent.settings["activation"] = _activation(agent, data["policy"], options, "tanh" if on_policy else "relu")
    return agent


def _activation(agent: ForeignAgent, policy: Any, options: dict[str, Any], usual: str) -> str:
    if "act_fun" in options:
        if not (found := activation_named(name := name_of(options["act_fun"]))):
            raise UnreadableError(f"its activation {name or 'function'} is none of graphrl's")
        return found
    if not (isinstance(policy, Name) and (policy.path.startswith("stable_baselines.") or policy.name in _ZOO_POLICIES)):
        agent.assumed.append(f"The file only names its custom policy, so the activation is taken to be {usual}.")
    return usual


def _on_policy(agent: ForeignAgent, pool: Pool, data: dict[str, Any]) -> None:
    cnns = pool.tf_cnn("model")
    shared, policy, value = (pool.layers(f"model/{name}_fc{{}}".format) for name in ("shared", "pi", "vf"))
    policy.append(pool.layer("model/pi"))
    if agent.algorithm == "acer":  # Its value is the mean of a Q-head under the policy.
        pool.leave("model/(vf|q)/", "the critic's output layers")
        agent.left_behind += ["the critic's hidden layers"] * bool(value)
        agent.policy_only(Network(shared + policy, cnns), "softmax")
        return
    value.append(pool.layer("model/vf"))
    pool.leave("model/q/", "a Q-head that was never trained")
    log_std = pool.take("model/pi/logstd") if pool.has("model/pi/logstd") else None
    algo = {"a2c": "a2c", "acktr": "a2c", "trpo": "trpo"}.get(agent.algorithm, "ppo")
    agent.policy_gradient(algo, Network(shared, cnns), Network(policy, {}), Network(value, {}), log_std)
    if algo == "trpo" and agent.settings["shared_network"]:  # Fitting the value moves the shared layers too.
        agent.settings["separate_optimizers"] = True


def _dqn(agent: ForeignAgent, pool: Pool, data: dict[str, Any]) -> None:
    scopes = [f"deepq/model/{name}_value" for name in ("action", "state")]
    cnns = pool.tf_cnn(scopes[0])
    agent.q_network(Network([], cnns), *(fully_connected(pool, scope) for scope in scopes))
    pool.leave(r"deepq/(eps|param_noise_\w+)$", "the state of its exploration")


def fully_connected(pool: Pool, scope: str) -> list[Layer]:
    return pool.layers(lambda i: f"{scope}/{numbered('fully_connected', i)}", scope)


def _mlp(pool: Pool, scope: str, *outputs: str) -> list[Layer]:
    heads = [pool.layer(f"{scope}/{name}") for name in outputs]
    return [*pool.layers(f"{scope}/fc{{}}".format, scope), side_by_side(*heads) if heads[1:] else heads[0]]


def _twin_critics(agent: ForeignAgent, pool: Pool, data: dict[str, Any]) -> None:
    is_sac = agent.algorithm == "sac"
    cnns = pool.tf_cnn("model/pi")  # First, because its last layer has the name of a hidden one.
    actor = Network(_mlp(pool, "model/pi", *("dense", "dense_1")[: 1 + is_sac]), cnns)
    critics = [_mlp(pool, f"model/values_fn/{name}", name) for name in ("qf1", "qf2")]
    agent.actor_critic(agent.algorithm, actor, critics, pool.tf_cnn("model/values_fn"))
    if is_sac:
        agent.state_value(_mlp(pool, "model/values_fn/vf", "vf"))
        learned = pool.take("model/log_ent_coef") if pool.has("model/log_ent_coef") else None
        agent.temperature(learned, 0 if learned is not None else float(data["ent_coef"]))


def _ddpg(agent: ForeignAgent, pool: Pool, data: dict[str, Any]) -> None:
    actors, cnns = pool.tf_cnn("model/pi"), pool.tf_cnn("model/qf")
    actor, critic = Network(_mlp(pool, "model/pi", "pi"), actors), _mlp(pool, "model/qf", "qf_output")
    low, high = map(float, data["observation_range"])
    if low != -high:
        raise UnreadableError("its observation_range is not symmetric about 0")
    agent.settings |= {"obs_clip": high} if np.isfinite(high) else {}
    if data.get("normalize_observations"):
        agent.statistics[""] = _statistics(pool, "obs_rms")
        agent.settings.setdefault("obs_clip", 1e30)
    if data.get("normalize_returns") and pool.has(".*ret_rms/"):
        mean, std, _ = _statistics(pool, "ret_rms")
        critic[-1] = Layer(critic[-1].kernel * std, critic[-1].bias * std + mean)
    if len(critic) < 3:
        agent.left_behind.append("the critic, whose output layer reads the action")
        agent.policy_only(actor, "tanh")
        return
    agent.actor_critic("ddpg", actor, [critic], cnns)
    agent.settings["critic_action_from"] = 2


def _statistics(pool: Pool, name: str) -> Statistics:
    scope = f"input/{name}" if pool.has(re.escape(f"input/{name}/")) else name
    if not pool.has(f"{scope}/"):
        raise UnreadableError("it normalizes its observations, but was saved without their statistics")
    total, squares, count = (pool.take(f"{scope}/{part}") for part in ("runningsum", "runningsumsq", "count"))
    mean = (total / count).astype(np.float32)  # Its own arithmetic, whose rounding shows where the spread is small.
    return Statistics(mean, np.sqrt(np.maximum((squares / count).astype(np.float32) - mean**2, 0.01)), float(count))


_READERS = {"dqn": _dqn, "sac": _twin_critics, "td3": _twin_critics, "ddpg": _ddpg}
