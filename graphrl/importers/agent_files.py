"""Finding an agent's file, detecting its format from its content, and passing it to that library's reader."""

from __future__ import annotations

import base64
import contextlib
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.core.errors import InputError
from graphrl.importers import baselines, sb2, sb3, sidecar_files, spinning_up, unpickling
from graphrl.importers.agent import ForeignAgent
from graphrl.importers.zoo_entries import is_version_of
from graphrl.store import limits, tf_checkpoints
from graphrl.store.limits import UnreadableError

_SAVED_MODEL = "saved_model.pb"
_UNKNOWN_FORMAT = "it is not an agent of Stable-Baselines 2 or 3, OpenAI Baselines or Spinning Up's TensorFlow 1 code"
# The pickled entries of a Stable-Baselines `data` file that describe the network or its training.
_NEEDED_PICKLES = (
    "observation_space", "action_space", "policy", "policy_class", "policy_kwargs", "train_freq", "action_noise",
    "replay_buffer_class", "rollout_buffer_class",
)  # fmt: skip
# These are schedules, or show how the training went. An import can do without one that is past a limit.
_USEFUL_PICKLES = (
    "learning_rate", "clip_range", "clip_range_vf", "cliprange", "cliprange_vf", "_last_obs", "_last_original_obs",
    "ep_info_buffer",
)  # fmt: skip


def locate(path: Path, env_id: str) -> Path:
    """Return the agent's file, given that file or its folder. For Spinning Up, this is saved_model.pb.

    Among several agents, the one named after `env_id` is chosen.
    """
    if path.is_file():
        _refuse_saver_checkpoint(path)
        in_saved_model = path.name == "model_info.pkl" and path.with_name(_SAVED_MODEL).is_file()
        return path.with_name(_SAVED_MODEL) if in_saved_model else path
    # The libraries' own `load` also adds a missing suffix.
    with_suffix = [file for suffix in (".zip", ".pkl") if (file := Path(f"{path.absolute()}{suffix}")).is_file()]
    if not path.is_dir():
        if with_suffix:
            return with_suffix[0]
        _refuse_saver_checkpoint(path)
        raise InputError(f"There is no file or folder {path}. Check the path.")
    saved_models = [p for folder in ("", "tf1_save*/", "simple_save*/") for p in path.glob(folder + _SAVED_MODEL)]
    files = [p for p in path.iterdir() if p.is_file() and not sidecar_files.is_sidecar(p)]
    found = saved_models or [p for p in files if p.suffix in (".zip", ".pkl")] or with_suffix
    if not found:  # OpenAI Baselines saves files without a suffix.
        _refuse_saver_checkpoint(path)
        found = [p for p in (*files, *path.glob("checkpoints/*")) if not p.suffix and not p.name.startswith(".")]
    any_version = [p for p in found if is_version_of(p.stem, env_id)]
    for candidates in (found, [p for p in any_version if p.stem == env_id], any_version):
        if len(candidates) == 1:
            return candidates[0]
    if not found and (path / "pyt_save").exists():
        raise InputError(
            f"{path} is from Spinning Up's PyTorch code, which pickles whole Python objects. Use its TF1 saves."
        )
    if not found:
        raise InputError(f"{path} holds no agent's file. Name a .zip or .pkl file, or a Spinning Up folder.")
    names = ", ".join(str(p.relative_to(path)) for p in sorted(found)[:4] if p.is_relative_to(path))
    raise InputError(f"{path} holds {len(found)} agents, such as {names}. Name one of them.")


def _refuse_saver_checkpoint(path: Path) -> None:
    if tf_checkpoints.is_named_by(path):
        raise InputError(
            f"{path} is a tf.train.Saver checkpoint, which does not describe its agent. Load its weights with "
            f"--algo NAME --env ID --init-from {shlex.quote(str(path))} --stop-at 0. See docs/porting.md."
        )


def read(file: Path, *, normalize: bool = True) -> ForeignAgent:
    """Read an agent and its sidecar files. Without `normalize`, VecNormalize's statistics are ignored."""
    if file.name == _SAVED_MODEL:
        return spinning_up.read(file)
    agent = _read_agent(limits.read_file(file))
    agent.files.append(file)
    if agent.library != baselines.LIBRARY:
        sidecar_files.read(agent, file, normalize=normalize)
    return agent


def _read_agent(content: bytes) -> ForeignAgent:
    if content.startswith(b"PK"):
        members = limits.unzipped(content)
        if {"data", "policy.pth"} <= members.keys():
            return sb3.read(_parse_data(members["data"]), members)
        if {"data", "parameters", "parameter_list"} <= members.keys():
            return sb2.read(_parse_data(members["data"]), limits.read_npz(members["parameters"]))
        raise UnreadableError(_UNKNOWN_FORMAT)
    if content.startswith(b"version https://git-lfs"):
        raise UnreadableError("it is only a Git LFS pointer. Fetch the file itself with git lfs pull")
    if not content.startswith(b"\x80"):
        raise UnreadableError(_UNKNOWN_FORMAT if content else "it is empty")
    match unpickling.loads(content):
        case (dict(data), list() | dict() as parameters):  # Stable-Baselines 2, before it saved zip files.
            return sb2.read(data, parameters)
        case (bytes(packed), dict(act_params)):  # `save_act` of OpenAI Baselines' deepq.
            members = limits.unzipped(packed)
            if "model" in members:
                return baselines.read(unpickling.loads(members["model"]), act_params)
            return baselines.read(tf_checkpoints.from_members(members), act_params)
        case dict(variables) if any(str(name).endswith(":0") for name in variables):
            return baselines.read(variables)
        case list(arrays) if arrays and isinstance(arrays[0], np.ndarray):
            raise UnreadableError("it is a bare list of arrays, which does not describe their network")
    raise UnreadableError(_UNKNOWN_FORMAT)


def _parse_data(content: bytes) -> dict[str, Any]:
    """Parse a Stable-Baselines `data` file: JSON with embedded pickles, of which only the needed ones are read."""
    data = dict(limits.read_json(content))
    for key, value in data.items():
        if isinstance(value, dict) and ":serialized:" in value:
            data[key] = unpickling.Name("")
            if key in _NEEDED_PICKLES + _USEFUL_PICKLES:
                with contextlib.suppress(UnreadableError) if key in _USEFUL_PICKLES else contextlib.nullcontext():
                    data[key] = unpickling.loads(base64.b64decode(value[":serialized:"]))
    return data
