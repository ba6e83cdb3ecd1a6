"""Calling a fixed part of a graph with little overhead."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphrl.core.backend import tf
from graphrl.core.specs import Arrays
from graphrl.runtime.subnormals import flush_subnormals


@dataclass
class WeightsVersion:
    """A counter by which cached copies of a model's weights notice that they are stale."""

    number: int = 0
    frozen: bool = False  # True while an update runs in the background, so that the actor keeps its cached weights.

    @contextlib.contextmanager
    def frozen_meanwhile(self) -> Iterator[None]:
        self.frozen = True
        try:
            yield
        finally:
            self.frozen = False
            self.number += 1


class Function:
    """A fast `Session.run` for fixed, named feeds and fetches. Fed arrays must have their placeholders' dtypes.

    `Session.run` spends 100 µs or more in Python on each call. A callable from the private
    `_make_callable_from_options` takes a tenth of that, so it is used if TensorFlow has it.

    The session need not exist before the first call. Ops run in the caller's thread unless `parallel` is set.
    Each call increments `version`, if one is given.
    """

    def __init__(
        self,
        get_session: Callable[[], tf.Session],
        feeds: Mapping[str, tf.Tensor],
        fetches: Mapping[str, tf.Tensor],
        targets: Sequence[tf.Operation] = (),
        *,
        parallel: bool = False,
        version: WeightsVersion | None = None,
    ) -> None:
        self._get_session, self._parallel, self._version = get_session, parallel, version
        self.feeds, self.fetches, self._targets = dict(feeds), dict(fetches), list(targets)
        self._call: Callable[..., Sequence[np.ndarray]] | None = None

    def __call__(self, feed_dict: Mapping[str, Any]) -> Arrays:
        if self._call is None:
            self._call = self._bind(self._get_session())
        if self._version and not self._version.frozen:
            self._version.number += 1
        return dict(zip(self.fetches, self._call(*map(feed_dict.__getitem__, self.feeds)), strict=True))

    def _bind(self, session: tf.Session) -> Callable[..., Sequence[np.ndarray]]:
        feeds, fetches, targets = list(self.feeds.values()), list(self.fetches.values()), self._targets
        make_callable = getattr(session, "_make_callable_from_options", None)
        if make_callable is None:
            return lambda *values: session.run((fetches, targets), dict(zip(feeds, values, strict=True)))[0]

        from tensorflow.core.protobuf.config_pb2 import CallableOptions

        options = CallableOptions(
            feed=[t.name for t in feeds], fetch=[t.name for t in fetches], target=[op.name for op in targets]
        )
        if not self._parallel:
            options.run_options.inter_op_thread_pool = -1
        return flush_subnormals(make_callable(options))
