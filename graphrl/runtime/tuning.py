"""The rule that picks the learner's device, path and thread counts.

It reads the settings, the networks' graph and whether there is a GPU, and never a clock. A run records what it picked.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Generic, TypeVar

from graphrl.algorithms.base import Agent
from graphrl.backend import tf
from graphrl.config.settings import Settings
from graphrl.graph.objective import Trainable
from graphrl.runtime import devices
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model

S = TypeVar("S", bound=Settings)

# In multiply-adds of a minibatch's pass through the policy and its critic. Below this, the overhead of each op
# outweighs its arithmetic, and XLA's fusion wins. Above it, oneDNN's matrix products do.
XLA_BELOW, XLA_FOR_BURSTS_BELOW = 4_000_000, 12_000_000
# Below this, waking a second thread costs more than it brings.
ONE_THREAD_BELOW = 5_000_000
# Below this, a CPU ends an update in about the time that a GPU needs to launch its several hundred kernels.
CPU_BELOW = 80_000_000


class Tuner(Generic[S]):
    """Builds the algorithm's networks in a graph of its own, but only if a choice is left to it."""

    def __init__(self, algorithm: Trainable[S]) -> None:
        self._algorithm, self._settings = algorithm, algorithm.settings

    @functools.cached_property
    def _weights(self) -> int | None:
        """Each is one multiply-add for a row. None stands for convolutions, which are large enough at any size."""
        algorithm: Any = self._algorithm
        if not isinstance(algorithm, Agent):
            return None
        Actor(model := Model(algorithm))
        if any("Conv" in op.type for op in model.graph.get_operations()):
            return None
        with model.building():
            return sum(var.shape.num_elements() for var in tf.global_variables())

    @property
    def _work(self) -> float:
        return float("inf") if self._weights is None else self._weights * self._settings.tuning_options.rows

    @property
    def wants_gpu(self) -> bool:
        device = self._settings.device
        return device != "cpu" and (device != "auto" or self._work >= CPU_BELOW)

    def device(self) -> str:
        found = devices.pick(self._settings.device)
        return found if found != devices.CPU and self.wants_gpu else devices.CPU

    def settings(self) -> S:
        """The settings with every automatic choice made."""
        s = self._settings
        if s.learner_path != "auto" and s.intra_op_threads and s.inter_op_threads:
            return s
        # Workers that compute the gradients do so on the CPU, and the path is theirs.
        on_gpu = not s.tuning_options.on_workers and self.device() != devices.CPU
        path = self._path(on_gpu) if s.learner_path == "auto" else s.learner_path
        threads = 1 if on_gpu or self._work < (XLA_FOR_BURSTS_BELOW if path == "xla" else ONE_THREAD_BELOW) else 2
        return dataclasses.replace(
            s,
            learner_path=path,
            intra_op_threads=s.intra_op_threads or (threads if path == "xla" else 1),
            inter_op_threads=s.inter_op_threads or (1 if path == "xla" else threads),
        )

    def _path(self, on_gpu: bool) -> Any:
        """On a GPU, launches cost more than arithmetic. But a user's code may have ops that XLA lacks."""
        algorithm, options = self._algorithm, self._settings.tuning_options
        if on_gpu and not algorithm.has_users_code:
            return "xla"
        small = self._work < (XLA_FOR_BURSTS_BELOW if options.long_bursts else XLA_BELOW)
        return "xla" if small and options.suits_xla and not algorithm.has_convolutions else "plain"
