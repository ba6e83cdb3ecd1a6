"""What a forward pass needs beside its inputs: a source of noise, and a place for updates to statistics."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from graphrl.core.backend import tf

_PHILOX = 1


class Shard(NamedTuple):
    """A worker's part of a minibatch."""

    rows: tf.Tensor  # int32 [B]: where its items stand in the minibatch.
    total: tf.Tensor  # int32 []: the minibatch's size.


@dataclass(frozen=True)
class Key:
    """A place in Philox's stream.

    XLA and the plain kernels give the same bits, but turn them into floats differently, so that is done here.
    `tf.random.stateless_normal` would also add dozens of ops to the graph for each draw.
    """

    stream: int
    position: tf.Tensor  # uint64 [2]. A draw advances only the first word.
    shard: Shard | None = None

    def normal(self, shape: Any) -> tf.Tensor:
        return tf.math.ndtri(self.uniform(shape))

    def uniform(self, shape: Any) -> tf.Tensor:
        """Of a draw with a row for each item, a shard gets the rows that one learner would draw for its items."""
        whole = self._uniform(shape)
        if self.shard is None or whole.shape[:1].is_fully_defined():
            return whole
        count = tf.reduce_prod(shape)
        per_item = -(-count // tf.size(self.shard.rows))
        own = tf.gather(self._uniform([self.shard.total, per_item]), self.shard.rows)
        return tf.reshape(tf.reshape(own, [-1])[:count], shape)

    def _uniform(self, shape: Any) -> tf.Tensor:
        key = tf.constant([self.stream], tf.uint64)
        bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=shape, key=key, counter=self.position, alg=_PHILOX, dtype=tf.int32
        )
        # The middles of 2^23 equal cells: never 0 or 1, so that logarithms and quantiles stay finite.
        return tf.cast(tf.bitwise.bitwise_and(bits, 2**23 - 1), tf.float32) * 2**-23 + 2**-24


class OpInterceptor(Protocol):
    """What makes a user's TensorFlow 1 code work in a pass: `tf1.interceptor.Interceptor`."""

    def running(self) -> contextlib.AbstractContextManager[None]: ...

    def discarded(self) -> contextlib.AbstractContextManager[None]: ...


@dataclass
class ForwardPass:
    """One use of the networks. Its noise follows from `key` alone, so it has no hidden state to save."""

    init_seed: int
    key: tf.Tensor | None = None  # int64 [2]: a seed and a counter. Without a key, all noise is 0.
    few_rows: bool = False  # Float32 on a CPU, with so few rows that an op's overhead outweighs its arithmetic.
    shard: Shard | None = None
    interceptor: OpInterceptor | None = None
    graph: tf.Graph = field(default_factory=lambda: tf.get_default_graph())
    draws: int = 0
    updates: dict[str, tuple[tf.Variable, tf.Tensor]] = field(default_factory=dict)  # By variable name.

    @contextlib.contextmanager
    def active(self) -> Iterator[ForwardPass]:
        token = _current.set(self)
        try:
            with self.interceptor.running() if self.interceptor else contextlib.nullcontext():
                yield self
        finally:
            _current.reset(token)

    def next_key(self) -> Key:
        self.draws += 1
        return Key(self.draws, tf.bitcast(self.key, tf.uint64), self.shard)

    def init_key(self, name: str) -> Key:
        """Keyed by the variable's name, so that first weights do not depend on the order of building."""
        return Key(zlib.crc32(name.encode()), tf.constant([self.init_seed, 0], tf.uint64))


_current: ContextVar[ForwardPass] = ContextVar("forward_pass")


def current() -> ForwardPass:
    return _current.get()


def is_current(forward: ForwardPass) -> bool:
    return _current.get(None) is forward


def use(training: bool | None) -> contextlib.AbstractContextManager[None]:
    """Around a call of a user's network. If it is known not to train, its assignments and penalties do not count."""
    forward = _current.get(None)
    return (
        forward.interceptor.discarded()
        if forward and forward.interceptor and training is False
        else contextlib.nullcontext()
    )


def normal(shape: Any) -> tf.Tensor:
    """Standard normal noise from the run's seed. It is 0 in evaluations and exports.

    Args:
        shape: A list of sizes, or a tensor such as `tf.shape(x)`.
    """
    if current().key is None:
        return tf.zeros(shape)
    return current().next_key().normal(shape)


def uniform(shape: Any) -> tf.Tensor:
    """Uniform noise in (0, 1), or 1/2 in a pass without noise."""
    if current().key is None:
        return tf.fill(shape, 0.5)
    return current().next_key().uniform(shape)
