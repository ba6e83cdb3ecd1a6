"""Reading chosen weights from a Saver's checkpoint or a plain .npz file."""

import contextlib
import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from graphrl.core.errors import InputError, shorten
from graphrl.core.specs import Arrays
from graphrl.store import limits, tf_checkpoints
from graphrl.store.limits import UnreadableError

Shapes = dict[str, tuple[int, ...]]
_Contents = tuple[Shapes, set[str], Callable[[list[str]], Arrays]]  # All shapes, the possible weights, a reader.

_NAME_SUFFIX = re.compile(r"(\.npy|:0\.npy|/\.ATTRIBUTES/VARIABLE_VALUE)$")  # The last is tf.train.Checkpoint's.
_OPTIMIZER = re.compile(tf_checkpoints.OPTIMIZER_STATE + r"|.*/\.OPTIMIZER_SLOT/")


def is_plain_npz(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as file:
            return all(name.endswith(".npy") for name in file.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


def read(path: Path, choose: Callable[[list[str], list[str]], list[str]]) -> tuple[Arrays, Shapes]:
    """Return the arrays that `choose(weights, others)` picks by name, and the shapes of the remaining weights.

    `path` is an .npz file or a checkpoint's prefix. The `others` are optimizer slots, counters and text.
    """
    try:
        with (_npz if is_plain_npz(path) else _saver)(path) as (stored_shapes, numbers, read_arrays):
            if len(stored_shapes) > limits.MAX_MEMBERS:
                raise UnreadableError(f"it has more than the limit of {limits.MAX_MEMBERS:,} variables")
            stored = {_NAME_SUFFIX.sub("", name): name for name in sorted(stored_shapes)}
            shapes = {name: stored_shapes[stored[name]] for name in stored}
            weights = [name for name in stored if stored[name] in numbers and not _is_slot(name, shapes)]
            chosen = choose(weights, sorted(stored.keys() - weights))
            arrays = read_arrays([stored[name] for name in chosen])
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror or 'it is damaged'}.") from None
    except Exception as error:  # Flipped bits make the zip and .npy readers fail in many ways.
        cause = error if isinstance(error, UnreadableError) else f"it is damaged ({shorten(repr(error))})"
        raise InputError(f"Cannot read {path}: {cause}. Copy or save it again.") from None
    unread = {name: shapes[name] for name in weights if stored[name] not in arrays}
    return {name: _finite_floats(arrays[stored[name]], name, path) for name in chosen}, unread


def _is_slot(name: str, shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """Return whether this is an optimizer's state or a moving average. TF1 names those SCOPE/VARIABLE/SLOT."""
    parents = name.split("/")[-limits.MAX_DEPTH : -1]
    has_primary = any(shapes.get("/".join(parents[i:])) == shapes[name] for i in range(len(parents)))
    return has_primary or bool(_OPTIMIZER.match(name))


def _finite_floats(array: np.ndarray, name: str, path: Path) -> np.ndarray:
    """Convert to float32, but keep float64, without which a normalizer's running sums would give a wrong variance."""
    with np.errstate(over="ignore"):
        single = array.astype(np.float32)
    if not np.isfinite(single).all():
        raise InputError(f"{name} in {path} holds a NaN or an infinity. Use weights from an earlier step.")
    return array if array.dtype == np.float64 else single


@contextlib.contextmanager
def _saver(prefix: Path) -> Iterator[_Contents]:
    with tf_checkpoints.opened(prefix) as reader:
        yield reader.shapes, {name for name, dtype in reader.dtypes.items() if dtype.is_floating}, reader.read


@contextlib.contextmanager
def _npz(path: Path) -> Iterator[_Contents]:
    with zipfile.ZipFile(path) as file:
        limits.check_ratio(file, path.stat().st_size)
        headers = {name: limits.npy_header(file.open(name)) for name in file.namelist()[: limits.MAX_MEMBERS + 1]}

        def read_arrays(names: list[str]) -> Arrays:
            declared = sum(math.prod(headers[name][0]) * headers[name][2].itemsize for name in names)
            limits.check_size(max(declared, sum(file.getinfo(name).file_size for name in names)))
            return {name: limits.read_npy(file.open(name).read(file.getinfo(name).file_size + 1)) for name in names}

        # Arrays of integers count as weights, since people write np.array([0, 0]) for a bias.
        numbers = {name for name, (shape, _, dtype) in headers.items() if dtype.kind in ("fiub" if shape else "f")}
        yield {name: header[0] for name, header in headers.items()}, numbers, read_arrays
