"""Finding an agent's file, telling its format from its content, and reading what lies beside it."""

from __future__ import annotations

import base64
import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.core.errors import InputError
from graphrl.importers import baselines, sb2, sb3, sidecar_files, spinning_up, unpickling
from graphrl.importers.agent import ForeignAgent
from graphrl.store import limits, tf_checkpoints
from graphrl.store.limits import UnreadableError

_SAVED_MODEL = "saved_model.pb"
_FOREIGN = "it is no agent of Stable-Baselines 2 or 3, OpenAI Baselines or Spinning Up's TensorFlow 1 code"


@dataclass
class Found:
    agent: ForeignAgent
    files: list[Path]  # The agent's own first.
    config: dict[str, Any] = field(default_factory=dict)  # The Zoo's config.yml.

    def hashes(self) -> dict[str, str]:
        return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in self.files}


def locate(path: Path, env_id: str) -> Path:
    """The file that holds the agent; for Spinning Up, its saved_model.pb."""
    if path.is_file():
        in_saved_model = path.name == "model_info.pkl" and path.with_name(_SAVED_MODEL).is_file()
        return path.with_name(_SAVED_MODEL) if in_saved_model else path
    own = [twin for suffix in (".zip", ".pkl") if (twin := Path(f"{path.absolute()}{suffix}")).is_file()]
    if not path.is_dir():
        if own:  # The libraries' own `load` adds the suffix too.
            return own[0]
        raise InputError(f"There is no file or folder {path}. Check the path.")
    saves = [
        *path.glob(_SAVED_MODEL),
        *path.glob(f"tf1_save*/{_SAVED_MODEL}"),
        *path.glob(f"simple_save*/{_SAVED_MODEL}"),
    ]
    files = [p for p in path.iterdir() if p.is_file() and not sidecar_files.is_no_agent(p)]
    found = saves or [p for p in files if p.suffix in (".zip", ".pkl")] or own
    found = found or [p for p in (*files, *path.glob("checkpoints/*")) if not p.suffix and not p.name.startswith(".")]
    named = [p for p in found if p.stem.rpartition("-v")[0] == env_id.rpartition("-v")[0] != ""]
    for choice in (found, [p for p in named if p.stem == env_id], named):
        if len(choice) == 1:
            return choice[0]
    if not found and (path / "pyt_save").exists():
        raise InputError(
            f"{path} is from Spinning Up's PyTorch code, whose saves are whole pickled programs. Use its TF1 saves."
        )
    if not found:
        raise InputError(f"{path} holds no agent's file. Name a .zip or .pkl, or a folder of Spinning Up's.")
    names = ", ".join(str(p.relative_to(path)) for p in sorted(found)[:4] if p.is_relative_to(path))
    raise InputError(f"{path} holds {len(found)} agents, such as {names}. Name one of them.")


def read(file: Path, *, normalize: bool = True) -> Found:
    if file.name == _SAVED_MODEL:
        return Found(spinning_up.read(file.parent), [*sorted(file.parent.glob("variables/variables.*")), file])
    found = Found(_read_agent(limits.read_file(file)), [file])
    if found.agent.library != baselines.LIBRARY:
        paths, found.config = sidecar_files.read(found.agent, file, normalize=normalize)
        found.files += paths
    return found


def _read_agent(content: bytes) -> ForeignAgent:
    if content.startswith(b"PK"):
        members = limits.unzipped(content)
        if {"data", "policy.pth"} <= members.keys():
            return sb3.read(_data(members["data"]), members)
        if {"data", "parameters", "parameter_list"} <= members.keys():
            return sb2.read(_data(members["data"]), limits.read_npz(members["parameters"]))
        raise UnreadableError(_FOREIGN)
    if content.startswith(b"version https://git-lfs"):
        raise UnreadableError("it is only a pointer of Git LFS. Fetch the file itself with git lfs pull")
    if not content.startswith(b"\x80"):
        raise UnreadableError(_FOREIGN if content else "it is empty")
    match unpickling.loads(content):
        case (dict(data), list() | dict() as parameters):
            return sb2.read(data, parameters)
        case (bytes(packed), dict(act_params)):
            members = limits.unzipped(packed)
            variables = (
                unpickling.loads(members["model"]) if "model" in members else tf_checkpoints.from_members(members)
            )
            return baselines.read(variables, act_params)
        case dict(variables) if any(str(name).endswith(":0") for name in variables):
            return baselines.read(variables)
        case list(arrays) if arrays and isinstance(arrays[0], np.ndarray):
            raise UnreadableError("it is a bare list of arrays, which tells nothing of their network")
    raise UnreadableError(_FOREIGN)


def _data(content: bytes) -> dict[str, Any]:
    """JSON, in which whatever JSON could not hold is a pickle. Only those that say what the network is are read."""
    needed = (
        "observation_space",
        "action_space",
        "policy",
        "policy_class",
        "policy_kwargs",
        "train_freq",
        "action_noise",
        "replay_buffer_class",
    )
    data = dict(limits.read_json(content))
    for key, value in data.items():
        if isinstance(value, dict) and ":serialized:" in value:
            data[key] = (
                unpickling.loads(base64.b64decode(value[":serialized:"])) if key in needed else unpickling.Name("")
            )
    return data
