"""Spinning Up's TensorFlow 1 saves. Their graph is only looked at, never loaded into a session."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from graphrl.core.backend import tf
from graphrl.importers.agent import ForeignAgent, Network, activation_named, side_by_side
from graphrl.importers.named_arrays import Layer, Pool, numbered
from graphrl.store import limits, tf_checkpoints
from graphrl.store.limits import UnreadableError

LIBRARY = "Spinning Up"


def read(folder: Path) -> ForeignAgent:
    """`folder` is the one with saved_model.pb."""
    graph, pool = (
        _Graph(limits.read_file(folder / "saved_model.pb")),
        Pool(tf_checkpoints.read(folder / "variables/variables")),
    )
    config = limits.read_json(limits.read_file(path)) if (path := folder.with_name("config.json")).is_file() else {}
    pool.leave_optimizers()
    agent = _off_policy(graph, pool, config) if pool.has("main/") else _on_policy(graph, pool, config)
    pool.leave("target/", "the target networks")
    agent.left_behind += pool.finish()
    if len(graph.activations) > 1:
        raise UnreadableError("its layers have several activations, and graphrl's have one")
    agent.settings["activation"] = next(iter(graph.activations), "relu")
    agent.settings |= {"gamma": config["gamma"]} if "gamma" in config else {}
    return agent


def _dense(pool: Pool, scope: str) -> list[Layer]:
    return pool.layers(lambda i: f"{scope}/{numbered('dense', i)}") or [pool.layer(f"{scope}/dense")]  # That refuses.


def _on_policy(graph: _Graph, pool: Pool, config: dict[str, Any]) -> ForeignAgent:
    algorithm = (
        "trpo" if "cg_iters" in config else "ppo" if "clip_ratio" in config else "vpg" if config else "on-policy"
    )
    agent, policy, value = ForeignAgent(LIBRARY, algorithm), _dense(pool, "pi"), _dense(pool, "v")
    if graph.after("pi", len(policy)) or graph.after("v", len(value)):
        raise UnreadableError("its output layer has an activation, which graphrl's have not")
    log_std = pool.take("pi/log_std") if pool.has("pi/log_std") else None
    agent.policy_gradient(
        algorithm if config else "ppo", Network([], {}), Network(policy, {}), Network(value, {}), log_std
    )
    return agent


def _off_policy(graph: _Graph, pool: Pool, config: dict[str, Any]) -> ForeignAgent:
    scopes = ["main/q"] if pool.has("main/q/") else ["main/q1", "main/q2"]
    actor, critics = _dense(pool, "main/pi"), [_dense(pool, scope) for scope in scopes]
    is_sac = graph.has("main/pi/random_normal")
    agent = ForeignAgent(LIBRARY, "sac" if is_sac else "td3" if scopes[1:] else "ddpg")
    last = graph.after("main/pi", len(actor) - is_sac)
    if last != (None if is_sac else "Tanh") or any(
        graph.after(s, len(c)) for s, c in zip(scopes, critics, strict=True)
    ):
        raise UnreadableError("its output layers have other activations than Spinning Up's own")
    if is_sac:
        squashed = graph.has(f"main/pi/{numbered('dense', len(actor) - 1)}/Tanh")
        agent.settings["log_std_bound"] = "tanh" if squashed else "clip"
        actor[-2:] = [side_by_side(*actor[-2:])]
        agent.temperature(None, float(config.get("alpha", 0.2)))
    agent.reach = graph.constant("main/mul/y" if is_sac else "main/pi/mul/x")
    # Its critics read the environment's actions, and graphrl's those in [-1, 1].
    count = actor[-1].size // (1 + is_sac)
    for critic in critics:
        scale = np.append(np.ones(len(critic[0].kernel) - count), np.full(count, agent.reach))
        critic[0] = critic[0]._replace(kernel=critic[0].kernel * scale[:, None])
    agent.actor_critic(agent.algorithm, Network(actor, {}), critics, {})
    if is_sac and pool.has("main/v/"):  # Until its version 0.2.
        agent.state_value(value := _dense(pool, "main/v"))
        graph.after("main/v", len(value))
        agent.settings["actor_climbs"] = "first"
    return agent


class _Graph:
    def __init__(self, saved_model: bytes) -> None:
        self._nodes, self.activations = tf_checkpoints.graph_nodes(saved_model), set[str]()

    def has(self, name: str) -> bool:
        return name in self._nodes

    def after(self, scope: str, count: int) -> str | None:
        """Checks that `count` dense layers follow each other with nothing but an activation in between.

        Returns the op that follows the last one within its scope, if any does.
        """
        output, op = None, None
        for i in range(count):
            layer = f"{scope}/{numbered('dense', i)}"
            source = self._nodes[self._nodes[f"{layer}/MatMul"].input[0]]
            sources = [self._nodes[name] for name in source.input[:2]] if source.op == "ConcatV2" else [source]
            if source.name != output if i else sources[0].op != "Placeholder":
                raise UnreadableError(f"its layer {layer} reads {source.name[:80]}, so it is no plain MLP")
            if i:
                if not (name := activation_named(op or "")):
                    raise UnreadableError(f"its activation {op or 'in ' + layer} is none of graphrl's")
                self.activations.add(name)
            inside = [
                node
                for node in self._nodes.values()
                if node.name.startswith(f"{layer}/") and f"{layer}/BiasAdd" in node.input
            ]
            output, op = (inside[0].name, inside[0].op) if inside else (f"{layer}/BiasAdd", None)
        return op

    def constant(self, name: str) -> float:
        node = self._nodes.get(name)
        if node is None or node.op != "Const" or node.attr["value"].tensor.tensor_shape.dim:
            raise UnreadableError("it does not scale its actions as Spinning Up's own networks do")
        return float(tf.make_ndarray(node.attr["value"].tensor))
