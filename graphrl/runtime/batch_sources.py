"""How the rows that an update reads reach the graph. The host always decides which rows those are.

On the CPU, they are gathered on the host and fed. On any other device, the data is mirrored there, and a batch is only
the `SLOTS` of its rows. Both give the same results, bit for bit, so data that does not fit on the device is fed.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrl.core.backend import tf
from graphrl.core.specs import Arrays, Column, Columns
from graphrl.data import frames
from graphrl.data.replay import Replay
from graphrl.graph.objective import Tensors
from graphrl.runtime.actor import Actor
from graphrl.runtime.mirror import BYTES_PER_WRITE, Mirror, frame_table
from graphrl.runtime.model import Model

SLOTS = "/slots"
RECENT_FRAMES = 20_000  # A replay's frame is sent again only if this many others have come since.

log = logging.getLogger("graphrl")


class BatchSource:
    """Feeds its batches. Subclasses that have a `mirror` read them from it while they are `resident`."""

    mirror: Mirror | None = None
    resident = False

    def rows_of(self, slots: tf.Tensor) -> Tensors:
        """For each of the mirror's groups, the rows that make up the items in these slots."""
        return {"items": slots}

    def inputs(self, fed: Tensors, rows_of: Callable[[tf.Tensor], Tensors] | None = None, rank: int = 1) -> Tensors:
        """Tensors like the placeholders `fed`, which come from the mirror unless they are fed, and the slots for that.
        The first `rank` axes count the items."""
        if self.mirror is None:
            return fed
        slots = tf.placeholder(tf.int64, next(iter(fed.values())).shape[:rank], "slots")
        found = self.mirror.gather(slots, rows_of or self.rows_of)
        return (
            fed | {name: tf.placeholder_with_default(x, fed[name].shape) for name, x in found.items()} | {SLOTS: slots}
        )

    def function(self, model: Model[Any], feeds: Tensors, *outputs: Any, **options: Any) -> Callable[[Arrays], Arrays]:
        """As `Model.function`, for feeds that may include what `inputs` gave. It takes columns, or their slots."""
        fed = model.function({name: x for name, x in feeds.items() if name != SLOTS}, *outputs, **options)
        if (mirror := self.mirror) is None or SLOTS not in feeds:
            return fed
        others = {name: x for name, x in feeds.items() if x.op.type != "PlaceholderWithDefault"}
        gathering = model.function(others | mirror.feeds, *outputs, **options)
        return lambda values: gathering(values | mirror.take_feed_dict()) if SLOTS in values else fed(values)

    def _allocate(self, sizes: dict[str, int], what: str) -> None:
        assert self.mirror
        self.resident = self.mirror.allocate(sizes)
        if not self.resident:
            log.warning("The %s does not fit in the GPU's memory, so each batch is sent from the host.", what)


class ReplaySource(BatchSource):
    """The mirror has the replay's slots. Frames lie in a ring, which grows if they come faster than one a step."""

    def __init__(self, model: Model[Any], replay: Replay, steps_per_item: int) -> None:
        self._replay, self._sent = replay, None
        self._images = {name: frame_table(name, column) for name, column in replay.columns.items() if column.frame}
        steps = replay.capacity * steps_per_item
        self._window = min(RECENT_FRAMES, steps)
        self._sizes = {"items": replay.capacity} | dict.fromkeys(self._images.values(), steps * 21 // 20 + self._window)
        if model.keeps_data:
            self.mirror, self.resident = Mirror(model, {"items": replay.columns}), True

    def forget(self) -> None:
        """Call it when the replay has been restored."""
        self._sent = None

    def batches(self, slots: np.ndarray) -> Arrays:
        """What the learner needs for the batches in these slots, [K, B]."""
        while self.resident and self._sent != self._replay.added:
            self._send_some()
        return {SLOTS: slots} if self.resident else self._replay.gather(slots)

    def _send_some(self) -> None:
        replay, mirror = self._replay, self.mirror
        assert mirror
        if self._sent is None or self._sent < replay.added - replay.capacity:
            self._allocate(self._sizes, "replay")
            self._rings = {table: _FrameRing(self._window, replay.capacity) for table in self._images.values()}
            self._first = self._sent = replay.added - len(replay)  # type: ignore[assignment]
            return
        count = min(replay.added - self._sent, max(1, BYTES_PER_WRITE // replay.item_bytes))
        slots = np.arange(self._sent, self._sent + count) % replay.capacity
        rows = replay.stored(slots)
        oldest = max(self._first, self._sent + count - replay.capacity)
        for table, ring in self._rings.items():
            names = [name for name in self._images if self._images[name] == table]
            start, (numbers, new) = ring.count, ring.add(slots, np.concatenate([rows[name] for name in names], axis=1))
            if (needed := ring.span_from(oldest % replay.capacity)) > self._sizes[table]:
                self._sizes[table], self._sent = (
                    needed * replay.capacity // (self._sent + count - oldest) * 5 // 4,
                    None,
                )
                return
            ends = np.cumsum([rows[name].shape[1] for name in names[:-1]], dtype=int)
            rows |= dict(zip(names, np.split(numbers % self._sizes[table], ends, axis=1), strict=True))
            if new:
                mirror.put(table, start, {"frames": np.frombuffer(b"".join(new), np.uint8).reshape(len(new), -1)})
        mirror.put("items", self._sent, rows)
        self._sent += count


class _FrameRing:
    """Numbers frames as they come. One that equals any of the last `window` gets that one's number."""

    def __init__(self, window: int, capacity: int) -> None:
        self._window, self.count = window, 0
        self._numbers, self._recent = dict[bytes, int](), deque[bytes]()
        self._lowest = np.zeros(capacity, np.int64)  # For each slot, no item from there on has an earlier frame.

    def add(self, slots: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, list[bytes]]:
        """`items` has a row of frames for each slot. Returns their numbers, and the frames that are new."""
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

    def span_from(self, slot: int) -> int:
        """How many frames a ring must hold, if the oldest item is in this slot."""
        return self.count - int(self._lowest[slot])


class RolloutSource(BatchSource):
    """The mirror has the observations step by step, and the other columns item by item. The `standardized` columns
    differ from minibatch to minibatch, and are always fed."""

    def __init__(
        self, model: Model[Any], columns: Columns, standardized: Sequence[str], steps: int, steps_per_item: int | None
    ) -> None:
        """`steps_per_item` is None unless the items are sequences."""
        self._obs, self._standardized, self._length = model.algorithm.specs.obs_columns(), standardized, steps_per_item
        self._sizes, self._has_obs = {"steps": steps, "items": steps // (steps_per_item or 1)}, False
        self._model = model
        if model.keeps_data and not model.algorithm.settings.averages_gradients:
            others = {name: c for name, c in columns.items() if name not in self._obs and name not in standardized}
            self.mirror, self.resident = Mirror(model, {"steps": self._obs, "items": others}), True

    def rows_of(self, slots: tf.Tensor) -> Tensors:
        length = self._length
        return {
            "items": slots,
            "steps": slots[..., None] * length + tf.range(length, dtype=tf.int64) if length else slots,
        }

    def build_value(self, actor: Actor) -> None:
        """Build `value`, which is the actor's with the slots of steps in place of their observations."""
        if self.mirror:
            with self._model.building(), tf.name_scope("rollout_values"):
                fed = self._model.placeholders(self._obs | {"state": Column((actor.state_size,))}, None)
                feeds = self.inputs(fed, lambda slots: {"steps": slots})
                outputs = actor.build_value(feeds)
            feeds = {name: tensor for name, tensor in feeds.items() if actor.state_size or name != "state"}
            self.value = self.function(self._model, feeds, outputs, writes=self._model.algorithm.has_users_code)

    def put_obs(self, obs: Arrays) -> None:
        """Take a rollout's observations, ordered by environment and then by time."""
        if not (self.resident and (mirror := self.mirror)):
            return
        rows = {name: obs[name].reshape(-1, *column.shape) for name, column in self._obs.items()}
        found = {}
        for name, column in self._obs.items():
            if column.frame:
                found[frame_table(name, column)], rows[name] = frames.unstack(rows[name], column)
        sizes = self._sizes | {table: len(distinct) for table, distinct in found.items()}
        if any(size > mirror.tables[table].size for table, size in sizes.items()):
            self._allocate(sizes | {table: sizes[table] * 5 // 4 for table in found}, "rollout")
        if self.resident:
            for table, distinct in found.items():
                mirror.put(table, 0, {"frames": distinct})
            mirror.put("steps", 0, rows)
            self._has_obs = True

    def put(self, items: Arrays) -> None:
        """Take a rollout's items, and their observations unless `put_obs` has had those."""
        if not self._has_obs:
            self.put_obs(items)
        if self.resident and self.mirror:
            self.mirror.put("items", 0, items)
        self._has_obs = False

    def batches(self, items: Arrays, rows: np.ndarray) -> Arrays:
        """What the learner needs for these rows of the latest items."""
        batches = {name: items[name].take(rows, axis=0) for name in (self._standardized if self.resident else items)}
        return batches | {SLOTS: rows} if self.resident else batches
