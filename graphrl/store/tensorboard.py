"""Writing TensorBoard events directly as protocol buffers, so that they add no ops to the graph."""

from __future__ import annotations

import contextlib
import errno
import socket
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.core.backend import tf
from graphrl.core.specs import Arrays

_GROUPS = {"_loss": "loss", "_learning_rate": "learning_rate", "_grad_norm": "grad_norm"}


class TensorBoardWriter:
    """A synchronous event writer. In the thread of `tf.summary.FileWriter`, a full disk would cause a traceback."""

    def __init__(self, folder: Path, graph: tf.Graph, step: int) -> None:
        self._path = folder / f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}"
        with self._as_os_errors():
            self._writer = tf.io.TFRecordWriter(str(self._path))
        self._write(0, file_version="brain.Event:2")
        if step == 0:
            self._write(0, graph_def=graph.as_graph_def(add_shapes=True).SerializeToString())
        # Tells TensorBoard to drop what an earlier process wrote after the checkpoint that this one starts from.
        self._write(step + 1, session_log=tf.SessionLog(status=tf.SessionLog.START))

    def scalars(self, step: int, values: Mapping[str, float | None]) -> None:
        entries = [tf.Summary.Value(tag=_tag(name), simple_value=v) for name, v in values.items() if v is not None]
        self._write(step, summary=tf.Summary(value=entries))

    def histograms(self, step: int, arrays: Arrays) -> None:
        entries = [tf.Summary.Value(tag=name, histo=_histogram(array)) for name, array in arrays.items()]
        self._write(step, summary=tf.Summary(value=entries))

    def close(self) -> None:
        with contextlib.suppress(tf.errors.OpError):  # Every event was flushed, or its failure was reported.
            self._writer.close()

    def _write(self, step: int, **content: Any) -> None:
        with self._as_os_errors():
            self._writer.write(tf.Event(wall_time=time.time(), step=step, **content).SerializeToString())
            self._writer.flush()

    @contextlib.contextmanager
    def _as_os_errors(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            raise OSError(errno.EIO, error.message.rpartition("; ")[2], str(self._path)) from None


def _tag(name: str) -> str:
    """Return a column's tag. TensorBoard groups charts by the part before the slash."""
    name = name.encode(errors="backslashreplace").decode()
    for suffix, group in _GROUPS.items():
        if name.endswith(suffix):
            return f"{group}/{name.removesuffix(suffix)}"
    name = "episode_success_rate" if name == "success_rate" else name
    return name.replace("_", "/", 1) if name.startswith(("episode_", "eval_", "time_")) else f"train/{name}"


def _histogram(array: np.ndarray) -> tf.HistogramProto:
    values = array.astype(np.float64).ravel()
    margin = 1e-6 * max(np.abs(values).max(), 1e-6)  # Nearly equal values would leave no room for 30 bins.
    counts, edges = np.histogram(values, bins=30, range=(values.min() - margin, values.max() + margin))
    return tf.HistogramProto(
        min=values.min(), max=values.max(), num=values.size, sum=values.sum(), sum_squares=np.square(values).sum(),
        bucket_limit=edges[1:].tolist(), bucket=counts.tolist(),
    )  # fmt: skip
