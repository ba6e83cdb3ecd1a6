"""Reading pretrained weights, from another run or from a file that uses graphrl's variable names."""

import re
import zipfile
from pathlib import Path

import numpy as np

from graphrl.config.yaml_files import read_file
from graphrl.core.errors import InputError
from graphrl.core.specs import Arrays
from graphrl.core.state import State
from graphrl.store import archive, limits, tf_checkpoints
from graphrl.store.checkpoints import POLICY_BRANCHES
from graphrl.store.folder import RunFolder


def read_pretrained(name: str) -> State:
    """Return a state tree whose `model` holds the weights under `main/`.

    For a plain .npz file or a Saver's checkpoint, that is the only key. A run or one of its checkpoints also gives
    `normalizer`, and may give `settings`: the content of its config file, not yet upgraded.
    """
    path = Path(name).expanduser()
    if (prefix := _saver_prefix(path)) or _is_plain_npz(path):
        return {"model": _named_arrays(prefix or path, is_saver=bool(prefix))}
    if path.is_file():
        state = archive.read(path, (*POLICY_BRANCHES, "settings"))
    else:
        folder = RunFolder.open(path)
        state = folder.checkpoints.policy(best=False) | {"settings": read_file(folder.config)}
    return state | {"model": {name: value for name, value in state["model"].items() if name.startswith("main/")}}


def _saver_prefix(path: Path) -> Path | None:
    """Return the prefix of a Saver's checkpoint, given that prefix, one of its files, or a folder with only it."""
    if path.is_dir() and not (path / "config.yaml").exists():
        found = sorted(path.glob("*.index"))
        if len(found) > 1:
            raise InputError(f"{path} holds {len(found)} checkpoints. Name one, such as {found[-1].with_suffix('')}.")
        return found[0].with_suffix("") if found else None
    prefix = Path(re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", str(path)))
    return prefix if Path(f"{prefix}.index").is_file() else None


def _is_plain_npz(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as file:
            return all(name.endswith(".npy") for name in file.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


def _named_arrays(path: Path, *, is_saver: bool) -> Arrays:
    try:
        arrays = tf_checkpoints.read(path) if is_saver else limits.read_npz(limits.read_file(path))
    except Exception as error:  # The readers of zip files, arrays and checkpoints fail in many ways.
        raise InputError(f"Cannot read {path}: {str(error).splitlines()[0].rstrip('.')}. Save it again.") from None
    named = {name.removesuffix(":0"): value for name, value in arrays.items()}
    weights = {name: x for name, x in named.items() if re.match(f"(?!{tf_checkpoints.OPTIMIZER_STATE})main/", name)}
    if not weights:
        raise InputError(
            f"{path} has no weights under main/, only such as {next(iter(named), 'none')}. Use the names that "
            "get_weights shows, or use the import command for another library's agent."
        )
    for name, value in weights.items():
        if not np.isfinite(value).all():
            raise InputError(f"{name} in {path} holds a NaN or an infinity. Use weights from an earlier step.")
    return {name: value.astype(np.float32) for name, value in weights.items()}
