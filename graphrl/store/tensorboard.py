"""TensorBoard events. They are written as protocol buffers, so they add nothing to the graph."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from graphrl.backend import tf
from graphrl.specs import Arrays

_GROUPS = {"_loss": "loss", "_learning_rate": "learning_rate", "_grad_norm": "grad_norm"}


class Board:
    def __init__(self, folder: Path, graph: tf.Graph, step: int) -> None:
        with graph.as_default():  # The v1 writer refuses to be made in eager mode.
            self._writer = tf.summary.FileWriter(str(folder), graph if step == 0 else None, flush_secs=10)
        # Tells TensorBoard to drop what an earlier process wrote after the checkpoint that this one starts from.
        self._writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), step + 1)

    def scalars(self, step: int, values: Mapping[str, float | None]) -> None:
        entries = [tf.Summary.Value(tag=_tag(name), simple_value=v) for name, v in values.items() if v is not None]
        self._writer.add_summary(tf.Summary(value=entries), step)

    def histograms(self, step: int, arrays: Arrays) -> None:
        entries = [tf.Summary.Value(tag=name, histo=_histogram(array)) for name, array in arrays.items()]
        self._writer.add_summary(tf.Summary(value=entries), step)

    def close(self) -> None:
        self._writer.close()


def _tag(name: str) -> str:
    """TensorBoard groups charts by what stands before the slash."""
    for suffix, group in _GROUPS.items():
        if name.endswith(suffix):
            return f"{group}/{name.removesuffix(suffix)}"
    name = "episode_success_rate" if name == "success_rate" else name
    return name.replace("_", "/", 1) if name.startswith(("episode_", "eval_", "time_")) else f"train/{name}"


def _histogram(array: np.ndarray) -> tf.HistogramProto:
    values = array.astype(np.float64).ravel()
    counts, edges = np.histogram(values, bins=30)
    return tf.HistogramProto(
        min=values.min(), max=values.max(), num=values.size, sum=values.sum(), sum_squares=np.square(values).sum(),
        bucket_limit=edges[1:].tolist(), bucket=counts.tolist(),
    )  # fmt: skip
