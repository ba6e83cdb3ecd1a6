"""Reading an entry of an RL Zoo's hyperparameters. The Zoos pass its strings to `eval`; here they are only parsed."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.config.yaml_files import ZooLoader, read_file
from graphrl.core.errors import InputError, suggestion
from graphrl.envs import ids
from graphrl.envs.gym_compat.standalone.factory import shorten
from graphrl.importers.unpickling import Call, leaves, name_of

MAX_EXPRESSION_LENGTH = 5000
SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "cliprange", "cliprange_vf")  # These may be functions.


class _PythonName(str):
    """The name of a class or function that a saved config refers to."""


class _PythonObject(str):
    """The tag of an object that a saved config describes. The object is not built."""


class _SavedLoader(ZooLoader):
    """Reads any Python tag, because a config from a .py file may hold objects in keys that an import never uses."""

    def refuse_tag(self, node: Any) -> Any:
        kind = node.tag.partition(":python/")[2]
        if kind and kind not in ("tuple", "object/apply:collections.OrderedDict"):
            return (_PythonName if kind.startswith("name:") else _PythonObject)(kind.partition(":")[2])
        return super().refuse_tag(node)


def read_saved(path: Path) -> dict[str, Any]:
    """Read a config.yml or args.yml that a Zoo has saved."""
    return read_file(path, _SavedLoader)


def holds_object(value: Any, *, classes_too: bool) -> bool:
    """Return whether a value of `read_saved` stands for a Python object. A class counts inside a mapping's values."""
    if isinstance(value, dict):
        return any(holds_object(item, classes_too=True) for item in value.values())
    if isinstance(value, list):
        return any(holds_object(item, classes_too=classes_too) for item in value)
    return isinstance(value, _PythonObject) or (classes_too and isinstance(value, _PythonName))


def is_version_of(name: str, env_id: str) -> bool:
    """Return whether two names are ids that differ at most in their `-vN`."""
    return name.rpartition("-v")[0] == env_id.rpartition("-v")[0] != ""


def read_entry(path: Path, env: str) -> tuple[str | None, dict[str, Any]]:
    """Return the name and content of the entry for `env`. A saved config.yml is a single entry without a name."""
    content, env_id = read_file(path, ZooLoader), env.rpartition(":")[2]
    if not content:
        raise InputError(f"{path} is empty. Name one of a Zoo's hyperparameter files, or a saved config.yml.")
    has_named_entries = all(isinstance(entry, dict) for entry in content.values())
    if not has_named_entries or "policy_kwargs" in content or "normalize" in content:
        return None, content
    versions = sorted((name for name in content if is_version_of(name, env_id)), reverse=True)
    defaults = ["atari", "default"] if ids.required_extra(env_id) == "atari" else ["default"]
    for name in (env_id, *versions, *defaults):
        if name in content:
            return name, content[name]
    hint = suggestion(env_id, content)
    raise InputError(f"{path} has no entry for {shorten(env_id)}.{hint} Name one that it has with --env.")


def literal(value: Any) -> Any:
    """Parse a string such as `dict(net_arch=[64], activation_fn=nn.ReLU)`. Names such as `nn.ReLU` become strings."""
    if not isinstance(value, str):
        return value
    try:
        return _plain_node(ast.parse(value.strip()[:MAX_EXPRESSION_LENGTH], mode="eval").body)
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


def vec_normalize_kwargs(value: Any) -> dict[str, Any]:
    """Return the arguments of VecNormalize that the value of `normalize` stands for: a bool or a dict."""
    value = literal(value)
    if isinstance(value, dict):
        return {"norm_obs": True, "norm_reward": True, **value}
    return {"norm_obs": bool(value), "norm_reward": bool(value)}


def from_saved_attributes(data: dict[str, Any]) -> dict[str, Any]:
    """Convert a model's saved attributes to a Zoo entry, dropping those that an entry could not hold."""
    entry = {key: v.item() if isinstance(v, np.ndarray) and v.size == 1 else v for key, v in data.items()}
    entry |= {key: _schedule(entry[key]) for key in SCHEDULES if isinstance(entry.get(key), Call)}
    match entry.get("train_freq"):
        case Call(args=(int(count), Call(args=(str(unit),)))):
            entry["train_freq"] = [count, unit]
    match entry.get("action_noise"):
        case Call(state={"_sigma": np.ndarray() as sigma}) as noise if sigma.size:
            entry["noise_type"] = "normal" if noise.name.startswith("Normal") else "ornstein-uhlenbeck"
            entry["noise_std"] = float(sigma.mean())
    if name_of(entry.get("replay_buffer_class")) == "HerReplayBuffer":
        entry["n_sampled_goal"] = (entry.get("replay_buffer_kwargs") or {}).get("n_sampled_goal", 4)
        entry["goal_selection_strategy"] = (entry.get("replay_buffer_kwargs") or {}).get("goal_selection_strategy")
    return {
        key: value
        for key, value in entry.items()
        if isinstance(value, int | float | str) or (key in ("train_freq", *SCHEDULES) and isinstance(value, list))
    }


def _schedule(saved: Call) -> Any:
    """Convert one of the libraries' or the Zoos' schedules, or return None for any other function."""
    match saved.name, saved.state:
        case "FloatSchedule", {"value_schedule": Call() as inner}:
            return _schedule(inner)
        case "ConstantSchedule", {"val": int() | float() as value}:
            return value
        case "SimpleLinearSchedule", {"initial_value": float(value)}:
            return f"lin_{value}"
        case "LinearSchedule", {"start": start, "end": end, "end_fraction": float() | int() as fraction}:
            return [[0, start], [f"{100 * fraction:g}%", end]]
    # Older versions save closures. The name of a closure's only number tells which of the two usual ones it is.
    constants = list(leaves(saved))
    numbers, words = ({leaf for leaf in constants if isinstance(leaf, kind)} for kind in (float, str))
    if len(numbers) != 1 or not words & {"val", "initial_value"}:
        return None
    return f"lin_{numbers.pop()}" if "initial_value" in words else numbers.pop()
