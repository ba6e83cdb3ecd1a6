"""Columns of data in variables on the learner's device."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphrl.core.backend import tf
from graphrl.core.specs import Arrays, Column, Columns
from graphrl.data.frames import frame_bytes, frame_count
from graphrl.graph.objective import Tensors
from graphrl.graph.variables import safe_name
from graphrl.runtime.model import Model

BYTES_PER_WRITE = 32_000_000
HEADROOM_BYTES = 2_000_000_000  # Large data must leave this much of the device's memory to the updates.


class Table:
    """Columns with the same number of rows, each of them flat in a variable that no checkpoint holds.

    Rows are written as a slice inside XLA, which updates the variable in place. With deterministic ops, a plain
    scatter would copy all of it through the host.
    """

    def __init__(self, model: Model[Any], name: str, columns: Columns) -> None:
        self._name, self.size, self.pending = name, 0, None
        # TensorFlow keeps int32 on the host.
        given = {key: np.dtype(column.dtype) for key, column in columns.items()}
        self._types = {k: "int64" if t.kind in "biu" and t != np.uint8 else t.name for k, t in given.items()}
        self._widths = {key: math.prod(column.shape) for key, column in columns.items()}
        self.row_bytes = sum(width * np.dtype(self._types[key]).itemsize for key, width in self._widths.items())
        self._nothing = 0, {key: np.empty((0, width), self._types[key]) for key, width in self._widths.items()}
        with model.building(), tf.name_scope(safe_name(name)):
            self.variables = {
                key: model.scratch_variable(tf.zeros([0, width], self._types[key]), [None, width])
                for key, width in self._widths.items()
            }
            size = tf.placeholder(tf.int32, [], "size")
            zeros = [var.assign(tf.zeros([size, var.shape[1]], var.dtype), read_value=False) for var in self._each]
            self._allocate = model.function({"size": size}, {}, zeros, writes=False)
            rows = {key: tf.placeholder(var.dtype, var.shape, safe_name(key)) for key, var in self.variables.items()}
            padding, self.place = tf.placeholder(tf.int32, [2, 2], "padding"), tf.placeholder(tf.int64, [3], "place")
            # XLA compiles for each shape, so it sees powers of two. The padding is added here, and is never sent.
            self.padded = {key: tf.pad(fed, padding) for key, fed in rows.items()}
        self.feeds = self._named(rows, padding, self.place)

    @property
    def _each(self) -> list[tf.Variable]:
        return list(self.variables.values())

    def _named(self, rows: Mapping[str, Any], padding: Any, place: Any) -> dict[str, Any]:
        named = {f"/{self._name}/rows/{key}": value for key, value in rows.items()}
        return named | {f"/{self._name}/padding": padding, f"/{self._name}/place": place}

    def allocate(self, size: int) -> None:
        """Discard all rows, and make room for this many. Raises `ResourceExhaustedError` if they do not fit."""
        self.size, self.pending = size, None
        for rows in (0, size):  # The old ones go first.
            self._allocate({"size": np.array(rows, np.int32)})

    def hold(self, start: int, rows: Arrays) -> None:
        """Keep rows for the next call. They must end within the table."""
        flat = {key: np.asarray(rows[key], kind).reshape(-1, self._widths[key]) for key, kind in self._types.items()}
        self.pending = start, flat  # type: ignore[assignment]

    def take_feed_dict(self) -> Arrays:
        (start, rows), self.pending = self.pending or self._nothing, None
        count = len(next(iter(rows.values())))
        block = min(1 << max(count - 1, 0).bit_length(), self.size)
        offset = max(0, start + block - self.size)  # A block must not reach past the end.
        padding = np.array([[offset, block - offset - count], [0, 0]], np.int32)
        return self._named(rows, padding, np.array([start - offset, offset, count], np.int64))

    def write(self, padded: Tensors, place: tf.Tensor) -> None:
        """Inside XLA: lay the fed rows over their place, and leave the rows under the padding as they are."""
        from graphrl.core.tf_internals import xla

        for key, var in self.variables.items():
            corner, shape = tf.stack([place[0], 0]), tf.shape(padded[key], out_type=tf.int64)
            row = tf.range(shape[0])[:, None] - place[1]
            block = tf.where_v2((row >= 0) & (row < place[2]), padded[key], xla.dynamic_slice(var, corner, shape))
            var.assign(xla.dynamic_update_slice(var, block, corner), read_value=False)


class Mirror:
    """Groups of columns, each group with rows of its own.

    An image column holds only the positions of its frames. Those lie in a table that `obs` and `next_obs` share, and
    are stacked when a batch is gathered. New rows wait for the next call that gathers, and travel with it.
    """

    def __init__(self, model: Model[Any], groups: Mapping[str, Columns]) -> None:
        self._model, self.groups = model, groups
        self.tables: dict[str, Table] = {}
        for group, columns in groups.items():
            images = {name: column for name, column in columns.items() if column.frame}
            positions = {name: Column((frame_count(column),), "int64") for name, column in images.items()}
            self.tables[group] = Table(model, group, columns | positions)
            for table, size in {frame_table(*image): frame_bytes(image[1]) for image in images.items()}.items():
                self.tables[table] = Table(model, table, {"frames": Column((size,), "uint8")})
        self._headroom = Table(model, "headroom", {"bytes": Column((1000,), "uint8")})
        self.feeds = {name: tensor for table in self.tables.values() for name, tensor in table.feeds.items()}
        with model.building():
            self._write = model.function(self.feeds, self._after_writing(lambda: {"done": tf.zeros([])}), writes=False)

    def _after_writing(self, build: Callable[..., Tensors], *arguments: tf.Tensor) -> Tensors:
        def body(padded: dict[str, Tensors], places: Tensors, *arguments: tf.Tensor) -> Tensors:
            for name, table in self.tables.items():
                table.write(padded[name], places[name])
            return build(*arguments)

        padded, places = ({name: getattr(t, part) for name, t in self.tables.items()} for part in ("padded", "place"))
        found: Tensors = tf.function(body, jit_compile=True, autograph=False)(padded, places, *arguments)
        return found

    def gather(self, slots: tf.Tensor, rows_of: Callable[[tf.Tensor], Tensors]) -> Tensors:
        """Build the columns of some groups, at the rows that `rows_of(slots)` gives for each.

        This is an XLA cluster of its own. So the update that follows is compiled exactly as it is for fed batches, and
        is not compiled again when the number of new rows changes.
        """

        def build(slots: tf.Tensor) -> Tensors:
            groups = rows_of(slots).items()
            return {name: self._column(group, name, rows) for group, rows in groups for name in self.groups[group]}

        return self._after_writing(build, slots)

    def _column(self, group: str, name: str, rows: tf.Tensor) -> tf.Tensor:
        column, flat = self.groups[group][name], tf.gather(self.tables[group].variables[name], rows)
        if column.frame:
            flat = tf.gather(self.tables[frame_table(name, column)].variables["frames"], flat)
        if column.frames_last:
            flat = tf.transpose(tf.reshape(flat, [-1, column.shape[-1], frame_bytes(column)]), [0, 2, 1])
        return tf.reshape(tf.cast(flat, column.dtype), [*tf.unstack(tf.shape(rows)), *column.shape])

    def allocate(self, sizes: Mapping[str, int]) -> bool:
        """Empty every table and give it this many rows. Return whether they fit; if not, they take no room."""
        needed = sum(size * self.tables[name].row_bytes for name, size in sizes.items())
        try:
            for table in self.tables.values():
                table.allocate(0)
            for name, size in sizes.items():
                self.tables[name].allocate(size)
            self._headroom.allocate(min(needed, HEADROOM_BYTES) // self._headroom.row_bytes)
            self._headroom.allocate(0)
        except tf.errors.ResourceExhaustedError:
            for table in self.tables.values():
                table.allocate(0)
            return False
        return True

    def put(self, name: str, start: int, rows: Arrays) -> None:
        """Write rows into a table from `start` on, going on at its first row after its last."""
        table, count, done = self.tables[name], len(next(iter(rows.values()))), 0
        while done < count:
            place = (start + done) % table.size
            size = min(count - done, table.size - place, max(1, BYTES_PER_WRITE // table.row_bytes))
            if table.pending:
                self._write(self.take_feed_dict())
            table.hold(place, {key: column[done : done + size] for key, column in rows.items()})
            done += size

    def take_feed_dict(self) -> Arrays:
        """The values of `feeds` for one call, which writes the rows that have waited."""
        return {name: value for table in self.tables.values() for name, value in table.take_feed_dict().items()}


def frame_table(name: str, column: Column) -> str:
    """The name of the table that holds an image column's frames."""
    return f"{name.removeprefix('next_')}/{frame_bytes(column)}"
