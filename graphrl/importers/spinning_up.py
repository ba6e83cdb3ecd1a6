"""Reading Spinning Up's TensorFlow 1 saves. Their graph is only inspected, and never loaded into a session."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from graphrl.core.backend import tf
from graphrl.importers import known_keys
from graphrl.importers.agent import ForeignAgent, Network, concat_outputs, require_activation
from graphrl.importers.named_arrays import Layer, NamedArrays, numbered
from graphrl.store import limits, tf_checkpoints
from graphrl.store.limits import UnreadableError

LIBRARY = "Spinning Up"

_ON_POLICY_NAMES = {
    "pi_lr": "policy_learning_rate", "vf_lr": "value_learning_rate", "lam": "gae_lambda", "clip_ratio": "clip_range",
}  # fmt: skip
_TRPO_NAMES = {
    "vf_lr": "learning_rate", "lam": "gae_lambda", "delta": "max_kl", "damping_coeff": "cg_damping",
    "cg_iters": "cg_steps", "backtrack_iters": "line_search_steps", "backtrack_coeff": "line_search_shrink",
}  # fmt: skip
_OFF_POLICY_NAMES = {
    "lr": "learning_rate", "pi_lr": "actor_learning_rate", "q_lr": "critic_learning_rate", "batch_size": "batch_size",
    "replay_size": "buffer_size", "policy_delay": "policy_delay",
}  # fmt: skip


def read(saved_model: Path) -> ForeignAgent:
    folder, graph = saved_model.parent, _Graph(limits.read_file(saved_model))
    arrays = NamedArrays(tf_checkpoints.read(folder / "variables/variables"))
    config_file = folder.with_name("config.json")
    config = limits.read_json(limits.read_file(config_file)) if config_file.is_file() else {}
    arrays.skip_optimizer_state()
    agent = _read_off_policy(graph, arrays, config) if arrays.has("main/") else _read_on_policy(graph, arrays, config)
    agent.files = [*sorted(folder.glob("variables/variables.*")), saved_model]
    arrays.skip("target/", "the target networks")
    agent.left_behind += arrays.finish()
    if len(graph.activations) > 1:
        raise UnreadableError("its layers have several activations, and graphrl uses one for all")
    agent.settings["activation"] = next(iter(graph.activations), "relu")
    if "gamma" in config:
        agent.settings["gamma"] = config["gamma"]
    agent.files += [config_file] if config else []
    agent.assumed += known_keys.warnings("Its config.json", config, known_keys.SPINNING_UP)
    agent.time_limit = int(config["max_ep_len"]) if "max_ep_len" in config else None
    agent.training_settings = _training_settings(config, is_off_policy=agent.algorithm in ("sac", "td3", "ddpg"))
    return agent


def _training_settings(config: dict[str, Any], *, is_off_policy: bool) -> dict[str, Any]:
    """Convert those hyperparameters that mean the same in graphrl."""
    names = _OFF_POLICY_NAMES if is_off_policy else _TRPO_NAMES if "cg_iters" in config else _ON_POLICY_NAMES
    values = {ours: config[theirs] for theirs, ours in names.items() if theirs in config}
    return values | ({"tau": round(1 - config["polyak"], 12)} if "polyak" in config else {})


def _dense_layers(arrays: NamedArrays, scope: str) -> list[Layer]:
    """Take the dense layers in a scope. If there are none, `layer` raises the error."""
    return arrays.layers(lambda i: f"{scope}/{numbered('dense', i)}") or [arrays.layer(f"{scope}/dense")]


def _read_on_policy(graph: _Graph, arrays: NamedArrays, config: dict[str, Any]) -> ForeignAgent:
    algo = "trpo" if "cg_iters" in config else "ppo" if "clip_ratio" in config or not config else "vpg"
    agent = ForeignAgent(LIBRARY, algo if config else "on-policy")
    policy, value = _dense_layers(arrays, "pi"), _dense_layers(arrays, "v")
    if graph.check_mlp("pi", len(policy)) or graph.check_mlp("v", len(value)):
        raise UnreadableError("its output layer has an activation, which graphrl does not support")
    log_std = arrays.take_optional("pi/log_std")
    agent.set_policy_and_value(algo, Network([], {}), Network(policy, {}), Network(value, {}), log_std)
    return agent


def _read_off_policy(graph: _Graph, arrays: NamedArrays, config: dict[str, Any]) -> ForeignAgent:
    scopes = ["main/q"] if arrays.has("main/q/") else ["main/q1", "main/q2"]
    actor, critics = _dense_layers(arrays, "main/pi"), {scope: _dense_layers(arrays, scope) for scope in scopes}
    is_sac = "main/pi/random_normal" in graph.nodes
    agent = ForeignAgent(LIBRARY, "sac" if is_sac else "td3" if len(critics) == 2 else "ddpg")
    # SAC's last layer, for the log standard deviation, lies beside the mean's layer instead of after it.
    depth, expected_op = (len(actor) - 1, None) if is_sac else (len(actor), "Tanh")
    actor_op = graph.check_mlp("main/pi", depth)
    if actor_op != expected_op or any(graph.check_mlp(scope, len(layers)) for scope, layers in critics.items()):
        raise UnreadableError("its output layers have other activations than Spinning Up's own")
    action_size = actor[-1].size
    if is_sac:
        squashed = f"main/pi/{numbered('dense', depth)}/Tanh" in graph.nodes
        agent.settings["log_std_bound"] = "tanh" if squashed else "clip"
        actor[-2:] = [concat_outputs(*actor[-2:])]
        agent.set_temperature(None, config.get("alpha", 0.2))
    agent.action_scale = graph.scalar("main/mul/y" if is_sac else "main/pi/mul/x")
    for critic in critics.values():  # They read the environment's actions, and graphrl's critics read [-1, 1].
        scale = np.append(np.ones(len(critic[0].kernel) - action_size), np.full(action_size, agent.action_scale))
        critic[0] = critic[0]._replace(kernel=critic[0].kernel * scale[:, None])
    agent.set_actor_and_critics(agent.algorithm, Network(actor, {}), list(critics.values()), {})
    if is_sac and arrays.has("main/v/"):  # Until Spinning Up 0.2, SAC had a state-value network.
        value = _dense_layers(arrays, "main/v")
        agent.set_state_value(value)
        graph.check_mlp("main/v", len(value))
        agent.settings["actor_climbs"] = "first"
    return agent


class _Graph:
    """The nodes of a SavedModel. `activations` collects those that `check_mlp` finds between layers."""

    def __init__(self, saved_model: bytes) -> None:
        self.nodes, self.activations = tf_checkpoints.graph_nodes(saved_model), set[str]()

    def check_mlp(self, scope: str, depth: int) -> str | None:
        """Raise unless `depth` dense layers follow each other with only an activation in between.

        Return the op of the last layer's activation, or None if it has none.
        """
        output, op = None, None
        for i in range(depth):
            layer = f"{scope}/{numbered('dense', i)}"
            input_ = self.nodes[self.nodes[f"{layer}/MatMul"].input[0]]
            first_input = self.nodes[input_.input[0]] if input_.op == "ConcatV2" else input_
            is_connected = input_.name == output if i else first_input.op == "Placeholder"
            if not is_connected:
                raise UnreadableError(f"its layer {layer} reads {input_.name[:80]}, so it is not a plain MLP")
            if i:
                self.activations.add(require_activation(op or f"(none) in front of {layer}"))
            bias_add = f"{layer}/BiasAdd"
            after = [n for n in self.nodes.values() if n.name.startswith(f"{layer}/") and bias_add in n.input]
            output, op = (after[0].name, after[0].op) if after else (bias_add, None)
        return op

    def scalar(self, name: str) -> float:
        """Return the value of the constant by which the actions are scaled."""
        node = self.nodes.get(name)
        if node is None or node.op != "Const" or node.attr["value"].tensor.tensor_shape.dim:
            raise UnreadableError("it does not scale its actions as Spinning Up's own networks do")
        return float(tf.make_ndarray(node.attr["value"].tensor))
