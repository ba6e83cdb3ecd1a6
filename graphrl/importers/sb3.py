"""The agents of Stable-Baselines3 and its contrib package."""

from __future__ import annotations

import re
from typing import Any

from graphrl.importers import torch_files
from graphrl.importers.agent import Cnns, ForeignAgent, Network, activation_named, side_by_side
from graphrl.importers.named_arrays import Layer, Pool
from graphrl.importers.spaces import read_space
from graphrl.importers.unpickling import Name, name_of
from graphrl.store.limits import UnreadableError

LIBRARY = "Stable-Baselines3"

# Each algorithm by a key that only it saves.
_MARKS = {
    "n_epochs": "ppo", "cg_max_steps": "trpo", "gae_lambda": "a2c", "n_delta": "ars", "n_quantiles": "qrdqn",
    "exploration_fraction": "dqn", "top_quantiles_to_drop_per_net": "tqc", "target_entropy": "sac",
    "policy_delay": "td3",
}  # fmt: skip
_EXTRACTORS = ("FlattenExtractor", "NatureCNN", "CombinedExtractor")


def read(data: dict[str, Any], members: dict[str, bytes]) -> ForeignAgent:
    if (algorithm := next((name for key, name in _MARKS.items() if key in data), None)) is None:
        raise UnreadableError("it is from no algorithm of Stable-Baselines3 that graphrl knows")
    space, options, policy = (
        read_space(data["observation_space"]),
        data.get("policy_kwargs") or {},
        data["policy_class"],
    )
    agent = ForeignAgent(LIBRARY, algorithm, space, read_space(data["action_space"]), data, channels_first=True)
    agent.scales_pixels = bool(options.get("normalize_images", True))
    agent.keys = list(space.parts) or (("observation", "desired_goal") if "model_class" in data else None)
    if "gae_lambda" in data and "_last_original_obs" in data:  # The other algorithms always keep one.
        agent.was_normalized = data["_last_original_obs"] is not None
    if "Maskable" in name_of(policy):
        raise UnreadableError("it acts under action masks, which graphrl does not apply")
    if "features_extractor_class" in options and not _is_librarys(options["features_extractor_class"], _EXTRACTORS):
        raise UnreadableError("it has a features extractor of its own, whose code the file does not hold")
    if not _is_librarys(policy):
        agent.assumed.append("The file has a custom policy class, which is taken to compute what the library's does.")
    pool = Pool(torch_files.read_tensors(members["policy.pth"]))
    usual = "relu" if algorithm in _READERS else "tanh"
    name = name_of(options["activation_fn"]) if "activation_fn" in options else usual
    if not (activation := activation_named(name)):
        raise UnreadableError(f"its activation {name or 'function'} is none of graphrl's")
    agent.settings["activation"] = activation
    _READERS.get(algorithm, _on_policy)(agent, pool, options)
    if agent.settings["algo"] == "sac":
        others = torch_files.read_tensors(members.get("pytorch_variables.pth") or members["tensors.pth"])
        learned = others.get("log_ent_coef")
        agent.temperature(learned, 0 if learned is not None else float(data["ent_coef"]))
    pool.leave(r"\w+_target\.", "the target networks")
    agent.left_behind += pool.finish() + ["the optimizer's state"] * any("optimizer" in name for name in members)
    return agent


def _is_librarys(cls: Any, names: tuple[str, ...] = ()) -> bool:
    ours = isinstance(cls, Name) and cls.path.startswith(("stable_baselines3.", "sb3_contrib."))
    return ours and (not names or cls.name in names)


def _sequential(pool: Pool, scope: str) -> list[Layer]:
    """An activation stands between each two."""
    return pool.layers(lambda i: f"{scope}.{2 * i}")


def _cnns(agent: ForeignAgent, pool: Pool, scope: str) -> Cnns:
    assert agent.observation_space
    scopes = {key: f"{scope}.extractors.{key}" for key in agent.observation_space.parts} or {"": scope}
    found = {key: one for key, one in scopes.items() if pool.has(re.escape(one + ".cnn."))}
    return {key: [*_sequential(pool, f"{one}.cnn"), pool.layer(f"{one}.linear.0")] for key, one in found.items()}


def _on_policy(agent: ForeignAgent, pool: Pool, options: dict[str, Any]) -> None:
    shared, policy, value = (_sequential(pool, f"mlp_extractor.{name}_net") for name in ("shared", "policy", "value"))
    policy.append(pool.layer("action_net"))
    common, own, values = (_cnns(agent, pool, f"{prefix}features_extractor") for prefix in ("", "pi_", "vf_"))
    if options.get("share_features_extractor", True):  # The other two are then the same tensors.
        own = values = {}
    else:
        common = {}
    if agent.hyperparameters.get("use_sde"):
        pool.leave(r"log_std|sde_features_extractor\.", "the state-dependent noise of gSDE")
        pool.leave(r"value_net\.", "the critic")
        agent.policy_only(Network(shared + policy, common or own), "tanh" if options.get("squash_output") else "linear")
        return
    value.append(pool.layer("value_net"))
    log_std = pool.take("log_std") if pool.has("log_std") else None
    agent.policy_gradient(
        agent.algorithm, Network(shared, common), Network(policy, own), Network(value, values), log_std
    )


def _ars(agent: ForeignAgent, pool: Pool, options: dict[str, Any]) -> None:
    layers = _sequential(pool, "action_net") or [pool.layer("action_net")]
    assert agent.action_space
    squashes = options.get("squash_output", "Linear" not in name_of(agent.hyperparameters["policy_class"]))
    output = "argmax" if agent.action_space.kind != "Box" else "tanh" if squashes else "linear"
    agent.policy_only(Network(layers, {}), output)


def _dqn(agent: ForeignAgent, pool: Pool, options: dict[str, Any]) -> None:
    scope = "q_net" if agent.algorithm == "dqn" else "quantile_net"
    cnns, layers = _cnns(agent, pool, f"{scope}.features_extractor"), _sequential(pool, f"{scope}.{scope}")
    if agent.algorithm == "qrdqn":  # It acts on the mean of the quantiles, which is linear in the last hidden layer.
        (kernel, bias, _), count = layers[-1], int(agent.hyperparameters["n_quantiles"])
        layers[-1] = Layer(kernel.reshape(len(kernel), count, -1).mean(1), bias.reshape(count, -1).mean(0))
        agent.left_behind.append("the quantiles, of which the mean is kept")
    agent.q_network(Network([], cnns), layers, [])


def _actor_critic(agent: ForeignAgent, pool: Pool, options: dict[str, Any]) -> None:
    cnns, count = _cnns(agent, pool, "actor.features_extractor"), sum(pool.has(rf"critic\.qf{i}\.") for i in range(3))
    if agent.algorithm == "td3":
        agent.algorithm = "ddpg" if count == 1 else "td3"
        layers, output = _sequential(pool, "actor.mu"), "tanh"
    elif agent.hyperparameters.get("use_sde"):
        mean = _sequential(pool, "actor.mu") or [pool.layer("actor.mu")]
        layers, output = _sequential(pool, "actor.latent_pi") + mean, "tanh"
        agent.settings["output_clip"] = float(options.get("clip_mean", 2)) or None
        pool.leave(r"actor\.(log_std|sde_features_extractor)", "the state-dependent noise of gSDE")
    else:
        head = side_by_side(pool.layer("actor.mu"), pool.layer("actor.log_std"))
        layers, output = [*_sequential(pool, "actor.latent_pi"), head], "tanh_gaussian"
    if "output_clip" in agent.settings or count != {"sac": 2, "td3": 2, "ddpg": 1}.get(agent.algorithm):
        pool.leave(r"critic\.(qf\d+|features_extractor)\.", "the critics")
        agent.policy_only(Network(layers, cnns), output)
        return
    critics = [_sequential(pool, f"critic.qf{i}") for i in range(count)]
    agent.actor_critic(agent.algorithm, Network(layers, cnns), critics, _cnns(agent, pool, "critic.features_extractor"))


_READERS = {"ars": _ars, "dqn": _dqn, "qrdqn": _dqn, "sac": _actor_critic, "tqc": _actor_critic, "td3": _actor_critic}
