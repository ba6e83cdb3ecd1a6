"""Exporting a run's policy."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.errors import InputError, RunError
from graphrl.inference.restored import restore
from graphrl.runtime import serving
from graphrl.specs import Arrays, ObsPart
from graphrl.store import files
from graphrl.store.folder import PathLike
from graphrl.store.migrations import EXPORT
from graphrl.version import __version__

CHECKED_OBSERVATIONS = 64


def export(path: PathLike, to: PathLike, *, best: bool = False) -> Path:
    """Write a run's policy as a SavedModel that plain TensorFlow loads."""
    write_export(path, to, best=best)
    return Path(to)


def write_export(path: PathLike, to: PathLike, *, best: bool = False) -> dict[str, Any]:
    """Write a SavedModel, which appears at `to` only once it has given the live policy's outputs.

    Returns its description, which is also in its graphrl.json.
    """
    target = Path(to).expanduser()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} exists already. Pick another --to, or remove it.")
    restored = restore(path, best=best)
    rng = np.random.default_rng(0)
    inputs: Arrays = {part.name: _made_up(part, rng) for part in restored.specs.obs}
    if restored.state_size:
        inputs["state"] = rng.uniform(-1, 1, (CHECKED_OBSERVATIONS, restored.state_size)).astype(np.float32)
    live, settings = restored.act(inputs), restored.model.settings
    live |= {"value": restored.values(inputs)} if restored.has_values else {}
    description = {
        "format": EXPORT.version,
        "graphrl": __version__,
        "algo": settings.algo,
        "env": settings.env,
        "step": restored.step,
        "action_repeat": restored.action_repeat,
        "inputs": {
            serving.input_name(name): {"shape": [None, *array.shape[1:]], "dtype": array.dtype.name}
            for name, array in inputs.items()
        },
    }
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(restored), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            draft = Path(scratch, "model")
            restored.write_saved_model(draft)
            for name, output in serving.run_saved_model(settings, draft, inputs).items():
                if not np.allclose(output, live[name], rtol=1e-4, atol=1e-5):
                    raise RunError(f"The export's {name} differs from the live policy's, so it was not written.")
            files.write_json(draft / "graphrl.json", description)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Pick another --to.") from None
    return description


def _made_up(part: ObsPart, rng: np.random.Generator) -> np.ndarray:
    shape = (CHECKED_OBSERVATIONS, *part.shape)
    if part.kind == "category":
        return (rng.integers(part.sizes, size=(shape[0], len(part.sizes))) + part.starts).reshape(shape)
    if part.kind == "real":
        return rng.standard_normal(shape, np.float32)
    return rng.integers(256 if part.kind == "image" else 2, size=shape).astype(part.dtype)
