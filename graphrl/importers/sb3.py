"""Reading the agents of Stable-Baselines3 and sb3-contrib."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from graphrl.importers import known_keys, normalizers, torch_files
from graphrl.importers.agent import Cnns, ForeignAgent, Network, concat_outputs, require_activation
from graphrl.importers.named_arrays import Layer, NamedArrays
from graphrl.importers.spaces import read_space
from graphrl.importers.unpickling import Call, Name, name_of
from graphrl.store.limits import UnreadableError

LIBRARY = "Stable-Baselines3"

# A file's algorithm is that of the first of these keys that it has.
_ALGORITHM_BY_KEY = {
    "n_epochs": "ppo", "cg_max_steps": "trpo", "gae_lambda": "a2c", "n_delta": "ars", "n_quantiles": "qrdqn",
    "exploration_fraction": "dqn", "top_quantiles_to_drop_per_net": "tqc", "target_entropy": "sac",
    "policy_delay": "td3",
}  # fmt: skip
_KNOWN_EXTRACTORS = ("FlattenExtractor", "NatureCNN", "CombinedExtractor")


def read(data: dict[str, Any], members: dict[str, bytes]) -> ForeignAgent:
    """Build an agent from a model's saved attributes and the members of its zip file."""
    algorithm = next((name for key, name in _ALGORITHM_BY_KEY.items() if key in data), None)
    if algorithm is None:
        raise UnreadableError("it is not from an algorithm of Stable-Baselines3 that graphrl knows")
    space = read_space(data["observation_space"])
    policy, policy_kwargs = data["policy_class"], data.get("policy_kwargs") or {}
    agent = ForeignAgent(LIBRARY, algorithm, space, read_space(data["action_space"]), data, channels_first=True)
    agent.scales_pixels = bool(policy_kwargs.get("normalize_images", True))
    # Only the old HER class saves `model_class`.
    agent.keys = list(space.parts) or (("observation", "desired_goal") if "model_class" in data else None)
    _read_training_record(agent, data)
    # A custom policy's name says nothing, but MaskablePPO also records the class of its rollout buffer.
    agent.needs_masks = any("Maskable" in name_of(data.get(key)) for key in ("policy_class", "rollout_buffer_class"))
    if "features_extractor_class" in policy_kwargs:
        extractor = policy_kwargs["features_extractor_class"]
        if not (_is_sb3_class(extractor) and extractor.name in _KNOWN_EXTRACTORS):
            raise UnreadableError("it has a custom features extractor, whose code is not in the file")
    if not _is_sb3_class(policy):
        agent.assumed.append("The file has a custom policy class, which is assumed to compute what the library's does.")
        agent.needs_activation = "activation_fn" not in policy_kwargs
    arrays = NamedArrays(torch_files.read_tensors(members["policy.pth"]))
    if unknown := known_keys.unknown(policy_kwargs, known_keys.SB3_POLICY_KWARGS):
        raise UnreadableError(f"its policy_kwargs have {unknown}, which graphrl does not support")
    agent.assumed += known_keys.warnings("The file", data, known_keys.ATTRIBUTES)
    agent.settings["activation"] = "relu" if algorithm in _READERS else "tanh"
    if "activation_fn" in policy_kwargs:
        agent.settings["activation"] = require_activation(name_of(policy_kwargs["activation_fn"]))
    _READERS.get(algorithm, _read_on_policy)(agent, arrays, policy_kwargs)
    if agent.settings["algo"] == "sac":
        others = torch_files.read_tensors(members.get("pytorch_variables.pth") or members["tensors.pth"])
        agent.set_temperature(others.get("log_ent_coef"), data.get("ent_coef"))
    arrays.skip(r"\w+_target\.", "the target networks")
    agent.left_behind += arrays.finish()
    if any("optimizer" in name for name in members):
        agent.left_behind.append("the optimizer's state")
    return agent


def _read_training_record(agent: ForeignAgent, data: dict[str, Any]) -> None:
    """Read the last episodes' returns, and what the last observations show about a normalizer."""
    match data.get("ep_info_buffer"):
        case Call(args=(list(episodes), *_)) | Call(items=episodes):
            agent.training_returns = [float(episode["r"]) for episode in episodes]
    if "buffer_size" in data:
        normalizers.judge_last_observations(agent, data.get("_last_obs"), data.get("_last_original_obs"))
    elif "_last_original_obs" in data and data.get("num_timesteps"):  # Here only VecNormalize makes `learn` set it.
        agent.was_normalized = data["_last_original_obs"] is not None


def _is_sb3_class(cls: Any) -> bool:
    return isinstance(cls, Name) and cls.path.startswith(("stable_baselines3.", "sb3_contrib."))


def _sequential(arrays: NamedArrays, scope: str) -> list[Layer]:
    """Take the layers of an `nn.Sequential`, in which the odd indices are activations."""
    return arrays.layers(lambda i: f"{scope}.{2 * i}")


def _cnns(agent: ForeignAgent, arrays: NamedArrays, extractor: str) -> Cnns:
    """Take the Nature CNNs of a features extractor."""
    assert agent.observation_space
    scopes = {key: f"{extractor}.extractors.{key}" for key in agent.observation_space.parts} or {"": extractor}
    return {
        key: [*_sequential(arrays, f"{scope}.cnn"), arrays.layer(f"{scope}.linear.0")]
        for key, scope in scopes.items()
        if arrays.has(re.escape(f"{scope}.cnn."))
    }


def _read_on_policy(agent: ForeignAgent, arrays: NamedArrays, policy_kwargs: dict[str, Any]) -> None:
    shared, policy, value = (
        Network(_sequential(arrays, f"mlp_extractor.{name}_net"), _cnns(agent, arrays, f"{prefix}features_extractor"))
        for name, prefix in (("shared", ""), ("policy", "pi_"), ("value", "vf_"))
    )
    policy.layers.append(arrays.layer("action_net"))
    # The file has all three extractors, of which those that are not used are copies.
    for network in (policy, value) if policy_kwargs.get("share_features_extractor", True) else (shared,):
        network.cnns.clear()
    uses_sde = agent.hyperparameters.get("use_sde")
    if uses_sde and (policy_kwargs.get("squash_output") or arrays.has(r"sde_features_extractor\.")):
        arrays.skip(r"log_std|sde_features_extractor\.", "the state-dependent noise of gSDE")
        arrays.skip(r"value_net\.", "the critic")
        output = "tanh" if policy_kwargs.get("squash_output") else "linear"
        agent.set_policy_only(Network(shared.layers + policy.layers, shared.cnns or policy.cnns), output)
        return
    value.layers.append(arrays.layer("value_net"))
    log_std = None if uses_sde else arrays.take_optional("log_std")
    agent.set_policy_and_value(agent.algorithm, shared, policy, value, log_std)
    if uses_sde:
        _read_sde(agent, "main/policy", arrays.take("log_std"), policy_kwargs)


def _read_sde(agent: ForeignAgent, scope: str, log_std: np.ndarray, policy_kwargs: dict[str, Any]) -> None:
    """Convert gSDE's parameter to the full matrix of log standard deviations that gives the same noise."""
    if policy_kwargs.get("use_expln"):  # Above 0, the standard deviation is log(1 + x) + 1 instead of exp(x).
        log_std = np.where(log_std > 0, np.log1p(np.log1p(np.abs(log_std))), log_std)
        agent.left_behind.append("use_expln, whose standard deviations are kept")
    if not policy_kwargs.get("full_std", True):
        log_std = np.tile(log_std, agent.layers[f"{scope}/output"].size)
        agent.left_behind.append("full_std=False, whose standard deviations are kept")
    agent.set_sde(scope, log_std)


def _read_ars(agent: ForeignAgent, arrays: NamedArrays, policy_kwargs: dict[str, Any]) -> None:
    layers = _sequential(arrays, "action_net") or [arrays.layer("action_net")]
    assert agent.action_space
    squashes = policy_kwargs.get("squash_output", "Linear" not in name_of(agent.hyperparameters["policy_class"]))
    output = "argmax" if agent.action_space.kind != "Box" else "tanh" if squashes else "linear"
    agent.set_policy_only(Network(layers, {}), output)


def _read_dqn(agent: ForeignAgent, arrays: NamedArrays, policy_kwargs: dict[str, Any]) -> None:
    scope = "q_net" if agent.algorithm == "dqn" else "quantile_net"
    cnns, layers = _cnns(agent, arrays, f"{scope}.features_extractor"), _sequential(arrays, f"{scope}.{scope}")
    if agent.algorithm == "qrdqn":  # It acts on the mean of the quantiles, which is linear in the last hidden layer.
        (kernel, bias, _), count = layers[-1], int(agent.hyperparameters["n_quantiles"])
        layers[-1] = Layer(kernel.reshape(len(kernel), count, -1).mean(1), bias.reshape(count, -1).mean(0))
        agent.left_behind.append("the quantiles, of which the mean is kept")
    agent.set_q_network(Network([], cnns), layers, [])


def _read_actor_critic(agent: ForeignAgent, arrays: NamedArrays, policy_kwargs: dict[str, Any]) -> None:
    cnns = _cnns(agent, arrays, "actor.features_extractor")
    critic_count = sum(arrays.has(rf"critic\.qf{i}\.") for i in range(3))
    uses_sde, clip_mean = agent.hyperparameters.get("use_sde"), max(float(policy_kwargs.get("clip_mean", 2)), 0)
    if agent.algorithm == "td3":  # The library's DDPG is its TD3 with one critic.
        agent.algorithm = "ddpg" if critic_count == 1 else "td3"
        layers, output = _sequential(arrays, "actor.mu"), "tanh"
    elif uses_sde:
        mean = _sequential(arrays, "actor.mu") or [arrays.layer("actor.mu")]
        layers, output = _sequential(arrays, "actor.latent_pi") + mean, "tanh"
    else:
        head = concat_outputs(arrays.layer("actor.mu"), arrays.layer("actor.log_std"))
        layers, output = [*_sequential(arrays, "actor.latent_pi"), head], "tanh_gaussian"
    usual_count = {"sac": 2, "td3": 2, "ddpg": 1}.get(agent.algorithm)
    if critic_count != usual_count or arrays.has(r"actor\.sde_features_extractor\."):
        if uses_sde:
            agent.settings["output_clip"] = clip_mean or None
            arrays.skip(r"actor\.(log_std|sde_features_extractor)", "the state-dependent noise of gSDE")
        arrays.skip(r"critic\.(qf\d+|features_extractor)\.", "the critics")
        agent.set_policy_only(Network(layers, cnns), output)
        return
    critics = [_sequential(arrays, f"critic.qf{i}") for i in range(critic_count)]
    critic_cnns = _cnns(agent, arrays, "critic.features_extractor")
    agent.set_actor_and_critics(agent.algorithm, Network(layers, cnns), critics, critic_cnns)
    if uses_sde:
        agent.settings["clip_mean"] = clip_mean
        _read_sde(agent, "main/actor", arrays.take("actor.log_std"), policy_kwargs)


_READERS = {
    "ars": _read_ars, "dqn": _read_dqn, "qrdqn": _read_dqn,
    "sac": _read_actor_critic, "tqc": _read_actor_critic, "td3": _read_actor_critic,
}  # fmt: skip
