"""Reading an entry of an RL Zoo's hyperparameters. The Zoos evaluate its texts; here they are only parsed."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.config.yaml_files import ZooLoader, read_file
from graphrl.core.errors import InputError, suggestion
from graphrl.envs import ids
from graphrl.importers.unpickling import Call, name_of

MAX_TEXT = 5000


def read_saved(path: Path) -> dict[str, Any]:
    return read_file(path, ZooLoader)


def read_entry(path: Path, env: str) -> tuple[str | None, dict[str, Any]]:
    """The entry's name, which a saved config.yml has not, and its content."""
    content, env_id = read_saved(path), env.rpartition(":")[2]
    if not content:
        raise InputError(f"{path} is empty. Name one of a Zoo's hyperparameter files, or a saved config.yml.")
    if not all(isinstance(entry, dict) for entry in content.values()) or content.keys() & {
        "policy_kwargs",
        "normalize",
    }:
        return None, content
    versions = sorted(name for name in content if name.rpartition("-v")[0] == env_id.rpartition("-v")[0] != "")
    for name in (env_id, *versions[::-1], *["atari"] * (ids.extra_of(env_id) == "atari"), "default"):
        if name in content:
            return name, content[name]
    raise InputError(f"{path} has no entry for {env_id}.{suggestion(env_id, content)} Name one that it has with --env.")


def literal(value: Any) -> Any:
    """A text such as `dict(net_arch=[64], activation_fn=nn.ReLU)` as plain values, in which a name is its own text."""
    if not isinstance(value, str):
        return value
    try:
        return _plain_node(ast.parse(value.strip()[:MAX_TEXT], mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        shown = " ".join(value.split())[:80]
        raise InputError(f"{shown} is code, and graphrl runs none from a file. Write it with plain values.") from None


def _plain_node(node: ast.expr) -> Any:
    match node:
        case ast.Call(ast.Name("dict"), [], keywords) if all(keyword.arg for keyword in keywords):
            return {keyword.arg: _plain_node(keyword.value) for keyword in keywords}
        case ast.Dict(keys, values):
            return {ast.literal_eval(key or node): _plain_node(value) for key, value in zip(keys, values, strict=True)}
        case ast.List(items) | ast.Tuple(items):
            return list(map(_plain_node, items))
        case ast.Name() | ast.Attribute(ast.Name() | ast.Attribute()):
            return ast.unparse(node)
    return ast.literal_eval(node)


def normalization(value: Any) -> dict[str, Any]:
    """The arguments of VecNormalize that a `normalize` entry stands for."""
    given = literal(value)
    is_on = isinstance(given, dict) or bool(given)
    return {"norm_obs": is_on, "norm_reward": is_on, **(given if isinstance(given, dict) else {})}


def plain(data: dict[str, Any]) -> dict[str, Any]:
    """Of an agent's saved attributes, those that an entry could have, as it would spell them."""
    found = {
        key: value.item() if isinstance(value, np.ndarray) and value.size == 1 else value for key, value in data.items()
    }
    match found.get("train_freq"):
        case Call(args=(int(count), Call(args=(str(unit),)))):
            found["train_freq"] = [count, unit]
    match found.get("action_noise"):
        case Call(state={"_sigma": np.ndarray() as sigma}) as noise if sigma.size:
            found |= {"noise_type": "normal" if noise.name.startswith("Normal") else "ornstein-uhlenbeck"}
            found["noise_std"] = float(sigma.mean())
    if name_of(found.get("replay_buffer_class")) == "HerReplayBuffer":
        found["n_sampled_goal"] = (found.get("replay_buffer_kwargs") or {}).get("n_sampled_goal", 4)
    return {key: value for key, value in found.items() if isinstance(value, int | float | str) or key == "train_freq"}
