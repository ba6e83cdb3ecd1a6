"""What a forward pass needs beside its inputs: a source of noise, and a place for updates to statistics."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from graphrl.backend import tf


@dataclass
class ForwardPass:
    """One use of the networks. Its noise follows from `key` alone, so it has no hidden state to save."""

    init_seed: int
    key: tf.Tensor | None = None  # int64 [2]: a seed and a counter. Without a key, all noise is 0.
    draws: int = 0
    updates: dict[str, tuple[tf.Variable, tf.Tensor]] = field(default_factory=dict)  # By variable name.

    @contextlib.contextmanager
    def active(self) -> Iterator[ForwardPass]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def next_key(self) -> tf.Tensor:
        self.draws += 1
        return self.key + tf.constant([self.draws, 0], tf.int64)

    def init_key(self, name: str) -> tf.Tensor:
        """Keyed by the variable's name, so that first weights do not depend on the order of building."""
        return tf.constant([self.init_seed, zlib.crc32(name.encode())], tf.int64)


_current: ContextVar[ForwardPass] = ContextVar("forward_pass")


def current() -> ForwardPass:
    return _current.get()


def normal(shape: Any) -> tf.Tensor:
    """Standard normal noise. Stateless Philox gives the same numbers with and without XLA."""
    if current().key is None:
        return tf.zeros(shape)
    return tf.random.stateless_normal(shape, current().next_key(), alg="philox")


def uniform(shape: Any) -> tf.Tensor:
    """Uniform noise in [0, 1), or 1/2 in a pass without noise."""
    if current().key is None:
        return tf.fill(shape, 0.5)
    return tf.random.stateless_uniform(shape, current().next_key(), alg="philox")
