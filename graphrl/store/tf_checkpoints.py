"""Finding a `tf.train.Saver` checkpoint and reading its variables, and reading the graph nodes of a SavedModel.

A checkpoint is the files that share a prefix. Those are PREFIX.index and the shards PREFIX.data-N-of-M, or in the V1
format, the default before TensorFlow 0.12, PREFIX itself or the shards PREFIX-N-of-M. PREFIX.meta is never opened.
"""

import codecs
import contextlib
import math
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from graphrl.core import backend
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.store import limits
from graphrl.store.limits import UnreadableError

OPTIMIZER_STATE = r".*/(Adam|RMSProp|Momentum)(_\d+)?$|(.*/)?beta[12]_power"  # TF1's names for optimizer slots.

_INDEX, _DATA = "model.index", "model.data-00000-of-00001"
_SUFFIX = re.compile(r"(\.index|\.meta|(\.data)?-[\d?]{5}-of-\d{5})$")
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")  # The end of an index, and of a file in the V1 format.
_STATE_FILE = "checkpoint"


def find(path: Path) -> Path | None:
    """Return the prefix of the checkpoint that `path` names: by its prefix, its folder or any of its files."""
    if path.name == _STATE_FILE and path.is_file() and not _is_table(path):
        path = path.parent
    if path.is_dir():
        return _newest_in(path) or (_newest_in(path / "variables") if (path / "saved_model.pb").is_file() else None)
    if path.is_file():
        return _prefix_of(path)
    prefixes = _prefixes_in(path.parent)
    if (prefix := path.with_name(_SUFFIX.sub("", path.name) or path.name)) in prefixes:
        return prefix
    if numbered := [one for one in prefixes if re.fullmatch(re.escape(path.name) + r"-\d+", one.name)]:
        raise InputError(f"There is no checkpoint {path}. Add the step to its name, as in {numbered[-1]}.")
    return None


def is_named_by(path: Path) -> bool:
    """Return whether `path` leads to a checkpoint, or to several."""
    try:
        return find(path) is not None
    except InputError:
        return True


def _is_table(file: Path) -> bool:
    with contextlib.suppress(OSError), file.open("rb") as stream:
        stream.seek(-len(_TABLE_MAGIC), os.SEEK_END)
        return stream.read() == _TABLE_MAGIC
    return False


def _prefix_of(file: Path) -> Path | None:
    name = _SUFFIX.sub("", file.name)
    return file.with_name(name) if name and (name != file.name or _is_table(file)) else None


def _prefixes_in(folder: Path) -> list[Path]:
    """Return the folder's checkpoints, with higher steps last. macOS adds the files that begin with `._`."""
    files = [file for file in folder.glob("*") if file.is_file() and not file.name.startswith("._")]
    prefixes = {prefix for file in files if file.suffix != ".meta" and (prefix := _prefix_of(file))}
    return sorted(prefixes, key=lambda prefix: (len(prefix.name), prefix.name))


def _newest_in(folder: Path) -> Path | None:
    """Return the checkpoint that the folder's `checkpoint` file names, or else its only one.

    Only the last part of the recorded path counts. The rest is stale in a moved folder, and leads out of a copied one.
    """
    prefixes, state = _prefixes_in(folder), b""
    with contextlib.suppress(OSError), (folder / _STATE_FILE).open("rb") as stream:
        state = stream.read(1 << 16)
    if match := re.search(rb'\bmodel_checkpoint_path:\s*"((?:[^"\\]|\\[0-3][0-7]{2}|\\[\\\'"]){1,4096})"', state):
        recorded = os.fsdecode(codecs.decode(match[1], "unicode_escape").encode("latin-1"))
        named = folder / _SUFFIX.sub("", PureWindowsPath(recorded).name)
        if named in prefixes or named.is_file():  # A V1 file that is cut short is not among the prefixes.
            return named
    if len(prefixes) > 1:
        raise InputError(f"{folder} holds {len(prefixes)} checkpoints. Name one, such as {prefixes[-1]}.")
    return prefixes[0] if prefixes else None


def _files_of(prefix: Path) -> dict[str, Path]:
    """Return a checkpoint's files by what follows the prefix, or raise if one is missing."""
    siblings = [file for file in prefix.parent.iterdir() if _SUFFIX.sub("", file.name) == prefix.name]
    files = {file.name.removeprefix(prefix.name): file for file in siblings if file.is_file()}
    is_v1 = not any(suffix.startswith((".index", ".data")) for suffix in files) and bool(files.keys() - {".meta"})
    stem = "" if is_v1 else ".data"
    counts = [int(suffix[-5:]) for suffix in files if suffix.startswith(f"{stem}-")] or [1]
    shards = {count: [f"{stem}-{i:05d}-of-{count:05d}" for i in range(count)] for count in set(counts)}
    if is_v1 and "" in files:
        return {"": files[""]}
    # A later save under the same prefix leaves the shards of an earlier one that had another number of them.
    found = {suffix: files[suffix] for names in shards.values() for suffix in names if suffix in files}
    complete = any(found.keys() >= set(names) for names in shards.values())
    if not is_v1 and ".index" not in files:
        raise UnreadableError(f"its file {prefix.name}.index is missing")
    if not complete:
        raise UnreadableError(f"its file {prefix.name}{min(set(shards[counts[0]]) - found.keys())} is missing")
    return found if is_v1 else found | {".index": files[".index"]}


class Reader:
    """The variables of an open checkpoint. Only those that are asked for are read."""

    def __init__(self, pattern: str, size: int) -> None:
        self._reader, self._size = tf.train.NewCheckpointReader(pattern), size
        self.shapes = {name: tuple(shape) for name, shape in self._reader.get_variable_to_shape_map().items()}
        self.dtypes: dict[str, tf.DType] = self._reader.get_variable_to_dtype_map()

    def holds_numbers(self, name: str) -> bool:
        return self.dtypes[name].is_floating or self.dtypes[name].is_integer

    def read(self, names: list[str]) -> dict[str, np.ndarray]:
        if not all(map(self.holds_numbers, names)):
            raise UnreadableError("it holds an array of something other than numbers")
        # The V1 format can store an integer in one byte.
        if sum(math.prod(self.shapes[name]) for name in names) > self._size:
            raise UnreadableError("its variables are larger than the file that holds them, so it is cut short")
        limits.check_size(sum(math.prod(self.shapes[name]) * self.dtypes[name].size for name in names))
        return {name: np.asarray(self._reader.get_tensor(name)) for name in names}


@contextlib.contextmanager
def opened(prefix: Path) -> Iterator[Reader]:
    """Open a checkpoint through links with plain names, because TensorFlow treats a path as a glob or a URL."""
    files = _files_of(prefix)
    for file in files.values():
        with file.open("rb") as stream:
            if stream.read(23) == b"version https://git-lfs":
                raise UnreadableError(f"{file.name} is only a Git LFS pointer, which git lfs pull replaces")
    with tempfile.TemporaryDirectory() as folder:
        for suffix, file in files.items():
            Path(folder, f"model{suffix}").symlink_to(file.absolute())
        pattern = str(Path(folder, "model" if ".index" in files else "model*"))
        try:
            yield Reader(pattern, sum(file.stat().st_size for file in files.values()))
        except tf.errors.UnimplementedError:
            raise UnreadableError("TensorFlow cannot read a variable that it has in the V1 format") from None
        except (tf.errors.OpError, IndexError, UnicodeError):  # pybind turns an out-of-range read into an IndexError.
            raise UnreadableError("it is damaged or cut short, or its files come from different saves") from None


def read(prefix: Path) -> dict[str, np.ndarray]:
    """Read every variable of a checkpoint."""
    with opened(prefix) as reader:
        return reader.read(list(reader.shapes))


def from_members(members: dict[str, bytes]) -> dict[str, np.ndarray]:
    """Read a checkpoint from its files' contents."""
    with tempfile.TemporaryDirectory() as folder:
        for name in (_INDEX, _DATA):
            Path(folder, name).write_bytes(members[name])
        return read(Path(folder, "model"))


def graph_nodes(saved_model: bytes) -> dict[str, Any]:
    backend.load()
    from graphrl.core.tf_internals import SavedModel

    return {node.name: node for node in SavedModel.FromString(saved_model).meta_graphs[0].graph_def.node}
