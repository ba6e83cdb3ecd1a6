"""The context of a forward pass: its random keys, and the pending updates of moving statistics."""

from __future__ import annotations

import contextlib
import math
import zlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from graphrl.core.backend import tf

_PHILOX = 1


class Shard(NamedTuple):
    """The part of a minibatch that one worker holds."""

    rows: tf.Tensor  # int32 [B]: the indices of the worker's items in the minibatch.
    total: tf.Tensor  # int32 []: the minibatch's size.


@dataclass(frozen=True)
class Key:
    """A key and a counter for the stateless Philox generator.

    XLA and the plain kernels give the same bits but convert them to floats differently, so this class converts them
    itself. `tf.random.stateless_normal` would also add dozens of ops per draw.
    """

    stream: int
    position: tf.Tensor  # uint64 [2]. A draw advances only the first word.
    shard: Shard | None = None

    def normal(self, shape: Any) -> tf.Tensor:
        return tf.math.ndtri(self.uniform(shape))

    def uniform(self, shape: Any) -> tf.Tensor:
        """Draw from (0, 1). For a batch-shaped draw, a shard gets the rows that a single learner would draw."""
        sample = self._uniform(shape)
        if self.shard is None or sample.shape[:1].is_fully_defined():
            return sample
        count = tf.reduce_prod(shape)
        per_item = -(-count // tf.size(self.shard.rows))  # Rounded up.
        rows = tf.gather(self._uniform([self.shard.total, per_item]), self.shard.rows)
        return tf.reshape(tf.reshape(rows, [-1])[:count], shape)

    def centred(self, shape: Any, limit: float) -> tf.Tensor:
        """Return (uniform(shape) - 0.5) * (2 * limit), bit for bit. It takes fewer ops, which are slow to build."""
        return (self._integers(shape) - (2**22 - 0.5)) * (limit * 2**-22)

    def _uniform(self, shape: Any) -> tf.Tensor:
        # The midpoints of 2^23 equal intervals: never 0 or 1, so that logarithms and quantiles stay finite.
        return self._integers(shape) * 2**-23 + 2**-24

    def _integers(self, shape: Any) -> tf.Tensor:
        key = tf.constant([self.stream], tf.uint64)
        bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=shape, key=key, counter=self.position, alg=_PHILOX, dtype=tf.int32
        )
        return tf.cast(tf.bitwise.bitwise_and(bits, 2**23 - 1), tf.float32)


class OpInterceptor(Protocol):
    """The interface of `tf1_compat.interceptor.Interceptor`, which makes users' TensorFlow 1 code work in a pass."""

    def intercepting(self) -> contextlib.AbstractContextManager[None]: ...

    def discard_side_effects(self) -> contextlib.AbstractContextManager[None]: ...


@dataclass
class ForwardPass:
    """One evaluation of the networks. Its noise depends only on `key`, so there is no generator state to save."""

    init_seed: int
    key: tf.Tensor | None = None  # int64 [2]: a seed and a counter. Without a key, all noise is 0.
    small_batch: bool = False  # Optimize for tiny float32 batches on a CPU, where op overhead dominates.
    shard: Shard | None = None
    interceptor: OpInterceptor | None = None
    on_gpu: bool = False
    graph: tf.Graph = field(default_factory=lambda: tf.get_default_graph())
    acting: bool = False  # Each row is an environment, and not an item of a training batch.
    draws: int = 0  # Numbers the random keys, so the order in which ops are built decides their noise.
    updates: dict[str, tuple[tf.Variable, tf.Tensor]] = field(default_factory=dict)  # New values, by name.

    @contextlib.contextmanager
    def active(self) -> Iterator[ForwardPass]:
        token = _current.set(self)
        try:
            with self.interceptor.intercepting() if self.interceptor else contextlib.nullcontext():
                yield self
        finally:
            _current.reset(token)

    def next_key(self) -> Key:
        self.draws += 1
        return Key(self.draws, tf.bitcast(self.key, tf.uint64), self.shard)

    def init_key(self, name: str) -> Key:
        """Return a variable's initialization key. It depends on the name, and not on the order of building."""
        return Key(zlib.crc32(name.encode()), tf.constant([self.init_seed, 0], tf.uint64))


_current: ContextVar[ForwardPass] = ContextVar("forward_pass")


def current() -> ForwardPass:
    return _current.get()


def is_current(forward: ForwardPass) -> bool:
    return _current.get(None) is forward


def on_gpu() -> bool:
    forward = _current.get(None)
    return bool(forward and forward.on_gpu)


def network_call(training: bool | None) -> contextlib.AbstractContextManager[None]:
    """Wrap a call of a user's network. With `training=False`, its assignments and penalties are discarded."""
    forward = _current.get(None)
    if forward and forward.interceptor and training is False:
        return forward.interceptor.discard_side_effects()
    return contextlib.nullcontext()


def normal(shape: Any) -> tf.Tensor:
    """Return standard normal noise from the run's seed. It is 0 in evaluations and exports.

    Args:
        shape: A list of sizes, or a tensor such as `tf.shape(x)`.
    """
    return tf.zeros(shape) if current().key is None else current().next_key().normal(shape)


def truncated_normal(shape: Any) -> tf.Tensor:
    """Return standard normal noise within +/- 2, from the run's seed."""
    return tf.math.ndtri(0.5 + math.erf(2**0.5) * (uniform(shape) - 0.5))


def shared_normal(name: str, shape: list[int]) -> tf.Tensor:
    """Return standard normal noise that is the same for every call with this name in a pass, and on every worker."""
    key = current().key
    return tf.zeros(shape) if key is None else Key(zlib.crc32(name.encode()), tf.bitcast(key, tf.uint64)).normal(shape)


@contextlib.contextmanager
def acting() -> Iterator[None]:
    """Mark the ops that are built inside as choosing the actions of separate environments."""
    forward = current()
    before, forward.acting = forward.acting, True
    try:
        yield
    finally:
        forward.acting = before


def uniform(shape: Any) -> tf.Tensor:
    """Return uniform noise in (0, 1) from the run's seed. It is 1/2 in evaluations and exports.

    Args:
        shape: A list of sizes, or a tensor such as `tf.shape(x)`.
    """
    return tf.fill(shape, 0.5) if current().key is None else current().next_key().uniform(shape)
