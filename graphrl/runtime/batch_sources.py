"""How a minibatch reaches the graph. The host always chooses its items.

On the CPU, the host gathers the items and feeds them; that is the last line of each `batches` method. On a GPU, a
`Mirror` holds a copy of the data, and only the items' indices are fed, as `SLOTS`. Both ways give bit-identical
results, so data that does not fit on the GPU is fed too.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrl.algorithms.base import item_length
from graphrl.core.backend import tf
from graphrl.core.specs import Arrays, Column, Columns
from graphrl.data.replay import Replay
from graphrl.data.shared_frames import as_shared
from graphrl.graph.objective import Tensors
from graphrl.runtime.actor import critic_values
from graphrl.runtime.mirror import BYTES_PER_WRITE, Mirror, frame_table
from graphrl.runtime.model import Model

SLOTS = "/slots"
RECENT_FRAMES = 20_000  # A frame is not uploaded again while it is among this many most recent ones.

log = logging.getLogger("graphrl")


class BatchSource:
    """Feeds every batch from the host. A subclass gathers from its `mirror` instead, as long as it has one."""

    mirror: Mirror | None = None

    def table_rows(self, slots: tf.Tensor) -> Tensors:
        """Return the rows of each of the mirror's tables that hold the items in these slots."""
        return {"items": slots}

    def inputs(self, fed: Tensors, table_rows: Callable[[tf.Tensor], Tensors] | None = None, rank: int = 1) -> Tensors:
        """Return the placeholders `fed` with defaults from the mirror, and one for `SLOTS` with `rank` axes."""
        if self.mirror is None:
            return fed
        slots = tf.placeholder(tf.int64, next(iter(fed.values())).shape[:rank], "slots")
        gathered = self.mirror.gather(slots, table_rows or self.table_rows)
        with_defaults = {name: tf.placeholder_with_default(x, fed[name].shape) for name, x in gathered.items()}
        return fed | with_defaults | {SLOTS: slots}

    def function(self, model: Model[Any], feeds: Tensors, *outputs: Any, **options: Any) -> Callable[[Arrays], Arrays]:
        """Like `Model.function`, for feeds from `inputs`. The result accepts either the columns or their `SLOTS`."""
        from_host = model.function({name: x for name, x in feeds.items() if name != SLOTS}, *outputs, **options)
        if (mirror := self.mirror) is None or SLOTS not in feeds:
            return from_host
        required = {name: x for name, x in feeds.items() if x.op.type != "PlaceholderWithDefault"}
        from_mirror = model.function(required | mirror.feeds, *outputs, **options)
        widened = [name for name, x in feeds.items() if name not in required and x.dtype == tf.int64]

        def call(values: Arrays) -> Arrays:
            if SLOTS in values:
                return from_mirror(values | mirror.take_feed_dict())
            return from_host(values | {name: np.asarray(values[name], np.int64) for name in widened})

        return call

    def _allocate(self, sizes: dict[str, int], what: str) -> None:
        """Resize the mirror's tables, or drop the mirror if they do not fit."""
        if self.mirror and not self.mirror.allocate(sizes):
            self.mirror = None
            log.warning("The %s does not fit in the GPU's memory, so each batch is sent from the host.", what)


class ReplaySource(BatchSource):
    """Batches from a replay buffer. The mirror has the same slots, and a ring buffer for each image's frames."""

    def __init__(self, model: Model[Any], replay: Replay, steps_per_item: int) -> None:
        self._replay = replay
        self._uploaded: int | None = None  # The number of the next item to upload. None means to start over.
        self._images = {name: frame_table(name, column) for name, column in replay.columns.items() if column.frame}
        steps = replay.capacity * steps_per_item
        self._window = min(RECENT_FRAMES, steps)
        ring_size = steps * 21 // 20 + self._window  # One frame for each step, and 5% for episodes' first frames.
        self._sizes = {"items": replay.capacity} | dict.fromkeys(self._images.values(), ring_size)
        if model.on_gpu:
            self.mirror = Mirror(model, {"items": replay.columns})

    def batches(self, slots: np.ndarray) -> Arrays:
        """Return the learner's input for the items in these slots, [K, B]."""
        while self.mirror and self._uploaded != self._replay.added:
            self._upload_chunk(self.mirror)
        return {SLOTS: slots} if self.mirror else self._replay.gather(slots)

    def invalidate(self) -> None:
        """Upload everything again, because the replay has been restored."""
        self._uploaded = None

    def _upload_chunk(self, mirror: Mirror) -> None:
        replay, start = self._replay, self._uploaded
        if start is None or start < replay.added - replay.capacity:
            self._allocate(self._sizes, "replay")
            self._indexes = {table: _FrameIndex(self._window, replay.capacity) for table in self._images.values()}
            self._first = self._uploaded = replay.added - len(replay)
            return
        stop = min(replay.added, start + max(1, BYTES_PER_WRITE // replay.item_bytes))
        slots = np.arange(start, stop) % replay.capacity
        rows = replay.stored(slots)
        oldest = max(self._first, stop - replay.capacity)
        for table, index in self._indexes.items():
            names = [name for name in self._images if self._images[name] == table]
            first_new = index.count
            numbers, new = index.add(slots, np.concatenate([rows[name] for name in names], axis=1))
            needed = index.frames_needed(oldest % replay.capacity)
            if needed > self._sizes[table]:  # Size the ring for a full replay at this rate, plus 25%, and start over.
                self._sizes[table] = needed * replay.capacity // (stop - oldest) * 5 // 4
                self.invalidate()
                return
            ends = np.cumsum([rows[name].shape[1] for name in names[:-1]], dtype=int)
            rows |= dict(zip(names, np.split(numbers % self._sizes[table], ends, axis=1), strict=True))
            if new:
                mirror.put(table, first_new, {"frames": np.frombuffer(b"".join(new), np.uint8).reshape(len(new), -1)})
        mirror.put("items", start, rows)
        self._uploaded = stop


class _FrameIndex:
    """Numbers frames as they arrive. A frame that equals one of the last `window` frames reuses its number."""

    def __init__(self, window: int, capacity: int) -> None:
        self._window, self.count = window, 0
        self._numbers, self._recent = dict[bytes, int](), deque[bytes]()
        self._lowest = np.zeros(capacity, np.int64)  # By slot: the lowest number that its item or a later one can use.

    def add(self, slots: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, list[bytes]]:
        """Take a row of frames for each slot. Return the frames' numbers, and the frames that are new."""
        numbers, new = [], []
        for slot, item in zip(slots.tolist(), items.tolist(), strict=True):
            self._lowest[slot] = self.count - len(self._recent)
            for frame in item:
                numbers.append(number := self._numbers.setdefault(frame, self.count))
                if number == self.count:
                    self.count += 1
                    new.append(frame)
                    self._recent.append(frame)
                    if len(self._recent) > self._window:
                        del self._numbers[self._recent.popleft()]
        return np.array(numbers).reshape(items.shape), new

    def frames_needed(self, oldest_slot: int) -> int:
        return self.count - int(self._lowest[oldest_slot])


class RolloutSource(BatchSource):
    """Minibatches from the latest rollout. An item is a step or a sequence. `collects` says that it was collected here.

    The mirror stores observations by step, and the other columns by item. The `standardized` columns depend on the
    minibatch, so they are always fed.
    """

    def __init__(
        self, model: Model[Any], columns: Columns, standardized: Sequence[str], steps: int, *, collects: bool
    ) -> None:
        sequence_length, self._collects = item_length(model.algorithm), collects
        self._model, self._standardized, self._sequence_length = model, standardized, sequence_length
        self._obs = {name: as_shared(column) for name, column in model.algorithm.specs.obs_columns().items()}
        self._sizes = {"steps": steps, "items": steps // (sequence_length or 1)}
        if model.on_gpu and (collects or not model.algorithm.settings.averages_gradients):
            # The images of a `next_obs`, which is rarely read, and of a `last_obs` are stored whole.
            others = {name: c._replace(frame=(), frames_last=False) for name, c in columns.items()}
            others = {name: c for name, c in others.items() if name not in self._obs and name not in standardized}
            self.mirror = Mirror(model, {"steps": self._obs, "items": others})
            if collects:
                self.value = self._build_value()

    def batches(self, items: Arrays, rows: np.ndarray) -> Arrays:
        """Return the learner's input for these rows, [K, B], of the items last passed to `put`."""
        if self.mirror:
            return {name: items[name].take(rows, axis=0) for name in self._standardized} | {SLOTS: rows}
        return {name: column.take(rows, axis=0) for name, column in items.items()}

    def table_rows(self, slots: tf.Tensor) -> Tensors:
        length = self._sequence_length
        steps = slots[..., None] * length + tf.range(length, dtype=tf.int64) if length else slots
        return {"items": slots, "steps": steps}

    def _build_value(self) -> Callable[[Arrays], Arrays]:
        """Build the critic on observations in the mirror, which are given by their steps' `SLOTS`."""
        model, algorithm = self._model, self._model.algorithm
        with model.building(), tf.name_scope("rollout_values"):
            fed = model.placeholders(self._obs | {"state": Column((algorithm.state_size,))}, None)
            feeds = self.inputs(fed, lambda slots: {"steps": slots})
            state = feeds["state"] if algorithm.state_size else feeds.pop("state")
            with model.forward_pass().active():
                values = critic_values(algorithm, algorithm.prepare_obs(feeds), state)
        return self.function(model, feeds, values, writes=algorithm.has_users_code)

    def put_obs(self, obs: Arrays) -> Arrays | None:
        """Upload a rollout's observations, [T, N, ...]. Return their `SLOTS`, or None if they stay on the host."""
        self._upload_obs({name: rows.swapaxes(0, 1) for name, rows in obs.items()})
        steps, num_envs = next(iter(obs.values())).shape[:2]
        return {SLOTS: np.arange(steps * num_envs).reshape(num_envs, steps).T} if self.mirror else None

    def put(self, items: Arrays) -> None:
        """Upload a rollout's items. If it was collected here, `put_obs` has uploaded their observations."""
        if not self._collects:
            self._upload_obs(items)
        if self.mirror:
            self.mirror.put("items", 0, items)

    def _upload_obs(self, obs: Arrays) -> None:
        """Upload observations that are ordered by environment and then by time."""
        if not self.mirror:
            return
        rows: dict[str, Any] = {name: obs[name].reshape(-1, *column.shape) for name, column in self._obs.items()}
        distinct = {}
        for name, column in self._obs.items():
            if column.frame:
                distinct[frame_table(name, column)], rows[name] = rows[name].frames, rows[name].indices
        sizes = self._sizes | {table: len(distinct[table]) for table in distinct}
        if any(size > self.mirror.tables[table].size for table, size in sizes.items()):
            self._allocate(sizes | {table: sizes[table] * 5 // 4 for table in distinct}, "rollout")
        if self.mirror:
            for table in distinct:
                self.mirror.put(table, 0, {"frames": distinct[table]})
            self.mirror.put("steps", 0, rows)
