"""Exporting a run's policy."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.core.errors import InputError, RunError
from graphrl.core.obs_checks import clashing_names
from graphrl.core.specs import Arrays, ObsPart, input_name
from graphrl.core.version import __version__
from graphrl.graph.variables import variable
from graphrl.inference.restored import RestoredModel, restore
from graphrl.runtime.export_formats import FORMATS, Format
from graphrl.runtime.model import Model
from graphrl.runtime.serving import Signatures
from graphrl.store.folder import PathLike
from graphrl.store.migrations import EXPORT
from graphrl.user_code import trust

CHECKED_OBSERVATIONS = 64


def export(
    path: PathLike, to: PathLike, *, best: bool = False, format: str | None = None, trust_code: bool = False
) -> Path:
    """Write a run's greedy policy in a format that runs without graphrl.

    The export is loaded back and compared with the live policy before it is moved to `to`.

    Args:
        path: A run, its folder, or one of its checkpoints.
        to: A new folder for `savedmodel` and `saver`, or a new file for `onnx` and `tflite`.
        best: Use the checkpoint with the best evaluation instead of the newest.
        format: `savedmodel`, `saver`, `onnx` or `tflite`. The last two need the extra of the same name. The default
            follows the suffix of `to`, and is otherwise `savedmodel`.
        trust_code: Run the Python files that the run names, even if you did not train with them yourself.

    Returns:
        The export's path.
    """
    with trust.granted(trust_code):
        write_export(path, to, best=best, format=format)
    return Path(to)


def write_export(path: PathLike, to: PathLike, *, best: bool, format: str | None) -> tuple[int, str]:
    """Write the export. Return the step of its weights, and a line of Python that runs it."""
    suffix = Path(to).suffix[1:].lower()
    format = format or (suffix if suffix in FORMATS else "savedmodel")
    if suffix in FORMATS and suffix != format:
        raise InputError(f"{to} is named as {suffix}, and --format is {format}. Change one of the two.")
    if format not in FORMATS:
        raise InputError(f"There is no format {format!r}. Use one of {', '.join(FORMATS)}.")
    kind, target = FORMATS[format], Path(to).expanduser()
    if target.exists() and not (kind.is_folder and target.is_dir() and not any(target.iterdir())):
        raise InputError(f"{target} exists already. Choose another --to, or remove it.")
    kind.check_installed()
    with contextlib.closing(restore(path, best=best)) as restored, contextlib.ExitStack() as stack:
        if clash := clashing_names(restored.specs.obs):
            raise InputError(f"{clash} Then continue training with --init-from.")
        writer = _writer(kind, restored)
        stack.callback(writer.model.close)
        inputs, live = _example(restored, writer.signatures)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            # TensorFlow reads brackets and stars in a path as a pattern, so it never sees the user's path.
            draft = Path(stack.enter_context(tempfile.TemporaryDirectory()), "model")
            with _conversion_errors(format):
                writer.write(draft, _description(restored, inputs))
                outputs = writer.run(draft, inputs)
            for name, expected in live.items():
                if outputs[name].shape != expected.shape or not np.allclose(outputs[name], expected, 1e-4, 1e-5):
                    raise RunError(f"The export's {name} differs from the live policy's, so it was not written.")
            staged = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=target.parent)), "model")
            shutil.move(draft, staged)  # Onto the target's file system, so that the rename is atomic.
            staged.replace(target)
        except OSError as error:
            raise InputError(
                f"Cannot write {target}: {error.strerror or 'the copy failed'}. Free some space, or change --to."
            ) from None
    return restored.step, kind.usage.format(path=os.fspath(to), inputs=", ".join(f"{name}=..." for name in inputs))


def _example(restored: RestoredModel, signatures: Signatures) -> tuple[Arrays, Arrays]:
    """Return random inputs and the live policy's outputs for them, by their exported names."""
    rng = np.random.default_rng(0)
    inputs = {part.name: _random_obs(part, rng) for part in restored.specs.obs}
    if restored.state_size:
        inputs["state"] = rng.uniform(-1, 1, (CHECKED_OBSERVATIONS, restored.state_size)).astype(np.float32)
    live = {"next_state" if name == "state" else name: output for name, output in restored.act(inputs).items()}
    live |= {"value": restored.values(inputs)} if signatures.value else {}
    return {input_name(name): inputs[name] for name in signatures.inputs}, live


def _description(restored: RestoredModel, inputs: Arrays) -> dict[str, Any]:
    return {
        "format": EXPORT.version,
        "graphrl": __version__,
        "algo": restored.model.settings.algo,
        "env": restored.model.settings.env,
        "step": restored.step,
        "action_repeat": restored.action_repeat,
        "inputs": {name: {"shape": [None, *x.shape[1:]], "dtype": x.dtype.name} for name, x in inputs.items()},
    }


def _writer(kind: type[Format], restored: RestoredModel) -> Format:
    """Build a second model, with only the export's ops, and return the format's writer for it."""
    model, weights = Model(restored.model.algorithm), restored.get_weights()
    signatures = restored.signatures(model)
    if kind is FORMATS["saver"]:  # A run that starts from this checkpoint also needs the training-only weights.
        with model.building():
            for name in sorted(weights.keys() - restored.model.variables.keys()):
                variable(name, weights[name].shape, 0.0)
    model.start(finalize=False)
    model.set_state(weights | restored.model.get_state())
    return kind(model, signatures)


@contextlib.contextmanager
def _conversion_errors(format: str) -> Iterator[None]:
    """Turn a converter's exception into an OSError if the disk is full, and otherwise into an InputError."""
    try:
        yield
    except Exception as error:  # Each converter and runtime has errors of its own for an op that it lacks.
        for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            if os.strerror(number) in str(error):
                raise OSError(number, os.strerror(number)) from None
        if FORMATS[format].is_folder or isinstance(error, OSError):
            raise
        lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
        cause = next((line for line in lines if "error:" in line), lines[0])[-300:].rstrip(".")
        raise InputError(f"This policy does not convert to {format}: {cause}. Export a savedmodel instead.") from None


def _random_obs(part: ObsPart, rng: np.random.Generator) -> np.ndarray:
    shape = (CHECKED_OBSERVATIONS, *part.shape)
    if part.kind == "category":
        return (rng.integers(part.sizes, size=(shape[0], len(part.sizes))) + part.starts).reshape(shape)
    if part.kind == "real":
        return rng.standard_normal(shape, np.float32)
    return rng.integers(256 if part.kind == "image" else 2, size=shape).astype(part.dtype)
