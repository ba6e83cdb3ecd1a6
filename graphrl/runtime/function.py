"""Calling a fixed part of a graph with little overhead."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphrl.core.backend import tf
from graphrl.core.specs import Arrays
from graphrl.runtime.subnormals import flushing


@dataclass
class Changes:
    """How often a model's variables may have changed."""

    count: int = 0
    hidden: bool = False  # They are not counted for now, so that acting goes on with the weights that it has.


class Function:
    """`Session.run` for fixed feeds and fetches, which go by name. The arrays must have their placeholders' types.

    That method spends 100 µs or more in Python on each call. A callable made by the private
    `_make_callable_from_options` takes a tenth of that, so it is used for as long as TensorFlow has it.
    """

    def __init__(
        self,
        get_session: Callable[[], tf.Session],
        feeds: Mapping[str, tf.Tensor],
        fetches: Mapping[str, tf.Tensor],
        targets: Sequence[tf.Operation] = (),
        *,
        parallel: bool = False,
        changes: Changes | None = None,
    ) -> None:
        """The session need not exist before the first call. Unless `parallel`, ops run in the caller's thread.
        Each call counts as one of the `changes`."""
        self._changes = changes or Changes()
        self._get_session, self._parallel = get_session, parallel
        self.feeds, self.fetches, self._targets = dict(feeds), dict(fetches), list(targets)
        self._call: Callable[..., Sequence[np.ndarray]] | None = None

    def __call__(self, feed_dict: Mapping[str, Any]) -> Arrays:
        if self._call is None:
            self._call = self._bind(self._get_session())
        self._changes.count += not self._changes.hidden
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
        return flushing(make_callable(options))
