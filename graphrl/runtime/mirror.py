"""A copy of the training data in variables on the learner's device."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphrl.core.backend import tf
from graphrl.core.specs import Arrays, Column, Columns, safe_name
from graphrl.data.frames import frame_bytes, frame_count
from graphrl.graph.objective import Tensors
from graphrl.runtime.model import Model

BYTES_PER_WRITE = 32_000_000
MIN_BLOCK = 8  # Rows. The few that a step adds then always need the same compiled code.
HEADROOM_BYTES = 2_000_000_000  # Device memory that large data must leave free for the updates.


class Table:
    """Columns of equal length. Those of one type lie side by side in a scratch variable, since each feed takes time.

    Rows are written as a slice inside XLA, which updates the variable in place. With deterministic ops, a plain
    scatter would copy all of it through the host.
    """

    def __init__(self, model: Model[Any], name: str, columns: Columns) -> None:
        self._name, self.size = name, 0
        self.pending: tuple[int, Arrays] | None = None  # A start, and the rows that the next call will write there.
        self._spans: dict[str, dict[str, slice]] = {}  # By type and column: where the column lies in a row.
        widths = collections.Counter[str]()
        for key, column in columns.items():
            kind = _stored_type(np.dtype(column.dtype))
            start, widths[kind] = widths[kind], widths[kind] + math.prod(column.shape)
            self._spans.setdefault(kind, {})[key] = slice(start, widths[kind])
        self.row_bytes = sum(width * np.dtype(kind).itemsize for kind, width in widths.items())
        self._no_rows = 0, {kind: np.empty((0, width), kind) for kind, width in widths.items()}
        with model.building(), tf.name_scope(safe_name(name)):
            self.variables = {
                kind: model.scratch_variable(tf.zeros([0, width], kind), [None, width])
                for kind, width in widths.items()
            }
            size = tf.placeholder(tf.int32, [], "size")
            zeros = [
                var.assign(tf.zeros([size, var.shape[1]], var.dtype), read_value=False)
                for var in self.variables.values()
            ]
            self._allocate = model.function({"size": size}, {}, zeros, writes=False)
            rows = {kind: tf.placeholder(kind, var.shape, kind) for kind, var in self.variables.items()}
            padding = tf.placeholder(tf.int32, [2, 2], "padding")
            self.position = tf.placeholder(tf.int64, [3], "position")  # The block's start, top padding, and real rows.
            # XLA compiles for each shape, so rows are padded to a block of a power of two, after the upload.
            self.padded = {kind: tf.pad(fed, padding) for kind, fed in rows.items()}
        self.feeds = self._named(rows, padding, self.position)

    def _named(self, rows: Mapping[str, Any], padding: Any, position: Any) -> dict[str, Any]:
        named = {f"/{self._name}/rows/{kind}": value for kind, value in rows.items()}
        return named | {f"/{self._name}/padding": padding, f"/{self._name}/position": position}

    def allocate(self, size: int) -> None:
        """Replace the rows by `size` rows of zeros. Raises `ResourceExhaustedError` if they do not fit."""
        self.size, self.pending = size, None
        for rows in (0, size):  # Free the old rows first.
            self._allocate({"size": np.array(rows, np.int32)})

    def stage(self, start: int, rows: Arrays) -> None:
        """Keep rows for the next call to write. They must end within the table."""
        joined = {}
        for kind, spans in self._spans.items():
            parts = [np.asarray(rows[key], kind).reshape(len(rows[key]), -1) for key in spans]
            joined[kind] = np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]
        self.pending = start, joined

    def gather(self, key: str, rows: tf.Tensor) -> tf.Tensor:
        """Build the ops that read a column at these rows, with each entry flattened."""
        kind = next(kind for kind, spans in self._spans.items() if key in spans)
        return tf.gather(self.variables[kind], rows)[..., self._spans[kind][key]]

    def take_feed_dict(self) -> Arrays:
        (start, rows), self.pending = self.pending or self._no_rows, None
        count = len(next(iter(rows.values())))
        block = min(max(MIN_BLOCK, 1 << max(count - 1, 0).bit_length()), self.size)
        offset = max(0, start + block - self.size)  # A block must not reach past the end.
        padding = np.array([[offset, block - offset - count], [0, 0]], np.int32)
        return self._named(rows, padding, np.array([start - offset, offset, count], np.int64))

    def write(self, padded: Tensors, position: tf.Tensor) -> None:
        """Build the XLA ops that write the fed rows, and keep the old rows where the block has padding."""
        from graphrl.core.tf_internals import xla

        for kind, var in self.variables.items():
            corner, shape = tf.stack([position[0], 0]), tf.shape(padded[kind], out_type=tf.int64)
            row = tf.range(shape[0])[:, None] - position[1]
            block = tf.where_v2((row >= 0) & (row < position[2]), padded[kind], xla.dynamic_slice(var, corner, shape))
            var.assign(xla.dynamic_update_slice(var, block, corner), read_value=False)


class Mirror:
    """A `Table` for each group of columns.

    An image column holds only the indices of its frames, which are in a table that `obs` and `next_obs` share. Frames
    are stacked when a batch is gathered. New rows are uploaded with the next call that gathers, which saves a call.
    """

    def __init__(self, model: Model[Any], groups: Mapping[str, Columns]) -> None:
        self.groups = groups
        self.tables: dict[str, Table] = {}
        for group, columns in groups.items():
            images = {name: column for name, column in columns.items() if column.frame}
            indices = {name: Column((frame_count(column),), "int64") for name, column in images.items()}
            self.tables[group] = Table(model, group, columns | indices)
            frame_sizes = {frame_table(name, column): frame_bytes(column) for name, column in images.items()}
            for table, size in frame_sizes.items():
                self.tables[table] = Table(model, table, {"frames": Column((size,), "uint8")})
        self._headroom = Table(model, "headroom", {"bytes": Column((1000,), "uint8")})
        self.feeds = {name: tensor for table in self.tables.values() for name, tensor in table.feeds.items()}
        with model.building():
            self._write = model.function(self.feeds, self._after_writing(lambda: {"done": tf.zeros([])}), writes=False)

    def _after_writing(self, build: Callable[..., Tensors], *arguments: tf.Tensor) -> Tensors:
        """Compile one XLA cluster that writes the pending rows and then runs `build(*arguments)`."""

        def body(padded: dict[str, Tensors], positions: Tensors, *arguments: tf.Tensor) -> Tensors:
            for name, table in self.tables.items():
                table.write(padded[name], positions[name])
            return build(*arguments)

        padded = {name: table.padded for name, table in self.tables.items()}
        positions = {name: table.position for name, table in self.tables.items()}
        return tf.function(body, jit_compile=True, autograph=False)(padded, positions, *arguments)

    def gather(self, slots: tf.Tensor, table_rows: Callable[[tf.Tensor], Tensors]) -> Tensors:
        """Build the ops that gather each group's columns at the rows given by `table_rows(slots)`.

        This is an XLA cluster of its own. So the update that follows is compiled exactly as it is for fed batches, and
        is not compiled again when the number of new rows changes. An int32 column comes out as int64, because it would
        otherwise pass through the host.
        """

        def build(slots: tf.Tensor) -> Tensors:
            groups = table_rows(slots).items()
            return {name: self._column(group, name, rows) for group, rows in groups for name in self.groups[group]}

        return self._after_writing(build, slots)

    def _column(self, group: str, name: str, rows: tf.Tensor) -> tf.Tensor:
        column, flat = self.groups[group][name], self.tables[group].gather(name, rows)
        if column.frame:
            flat = self.tables[frame_table(name, column)].gather("frames", flat)
        if column.frames_last:
            flat = tf.transpose(tf.reshape(flat, [-1, column.shape[-1], frame_bytes(column)]), [0, 2, 1])
        flat = flat if np.dtype(column.dtype) == np.int32 else tf.cast(flat, column.dtype)
        return tf.reshape(flat, [*tf.unstack(tf.shape(rows)), *column.shape])

    def allocate(self, sizes: Mapping[str, int]) -> bool:
        """Clear and resize the tables. If they do not fit, free them all and return False."""
        needed = sum(size * self.tables[name].row_bytes for name, size in sizes.items())
        self._free()
        try:
            for name, size in sizes.items():
                self.tables[name].allocate(size)
            self._headroom.allocate(min(needed, HEADROOM_BYTES) // self._headroom.row_bytes)
            self._headroom.allocate(0)
        except tf.errors.ResourceExhaustedError:
            self._free()
            return False
        return True

    def _free(self) -> None:
        for table in self.tables.values():
            table.allocate(0)

    def put(self, name: str, start: int, rows: Arrays) -> None:
        """Write rows into a table from `start` on, wrapping around at its end."""
        table, count, done = self.tables[name], len(next(iter(rows.values()))), 0
        while done < count:
            row = (start + done) % table.size
            size = min(count - done, table.size - row, max(1, BYTES_PER_WRITE // table.row_bytes))
            if table.pending:
                self._write(self.take_feed_dict())
            table.stage(row, {key: column[done : done + size] for key, column in rows.items()})
            done += size

    def take_feed_dict(self) -> Arrays:
        """Return the values of `feeds` for the one call that writes the pending rows."""
        return {name: value for table in self.tables.values() for name, value in table.take_feed_dict().items()}


def _stored_type(dtype: np.dtype[Any]) -> str:
    """Return a column's type on the device. Integers become int64, because TensorFlow keeps int32 on the host."""
    if dtype in (bool, np.uint8):
        return "uint8"
    return "int64" if dtype.kind in "iu" else dtype.name


def frame_table(name: str, column: Column) -> str:
    """Return the name of the table that holds an image column's frames."""
    return f"{name.removeprefix('next_')}/{frame_bytes(column)}"
