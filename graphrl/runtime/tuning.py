"""Choosing the learner's device, execution path and thread counts, where the settings leave them open.

The choice depends on the settings, the networks' size and whether there is a GPU, and never on a timing. So it is
reproducible, and a run records it.
"""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
from typing import Any, Generic, TypeVar

from graphrl.algorithms.base import Agent
from graphrl.config.settings import AgentSettings, Settings
from graphrl.config.training import OffPolicySettings, ReplaySettings, RolloutSettings, SequenceSettings
from graphrl.core.backend import tf
from graphrl.graph.objective import Trainable
from graphrl.runtime import devices
from graphrl.runtime.actor import Actor
from graphrl.runtime.model import Model

S = TypeVar("S", bound=Settings)

# These limits are multiply-adds in one minibatch's pass through the policy and its critic. Below this, each op's
# overhead outweighs its arithmetic, and XLA's fusion wins. Above it, oneDNN's matrix products do.
XLA_BELOW, XLA_FOR_BURSTS_BELOW = 4_000_000, 12_000_000
# Below this, waking a second thread costs more than it saves.
ONE_THREAD_BELOW = 5_000_000
# Below this, a CPU finishes an update in about the time that a GPU needs to launch its several hundred kernels.
CPU_BELOW = 80_000_000
# A call into XLA copies every variable in and out. From this many updates in a row on, it wins on one thread.
LONG_BURST = 16

log = logging.getLogger("graphrl")


class PerformanceTuner(Generic[S]):
    """Makes the choices. If one depends on the networks' size, it builds them in a throwaway graph."""

    def __init__(self, algorithm: Trainable[S]) -> None:
        self._algorithm, self._settings = algorithm, algorithm.settings

    @functools.cached_property
    def _multiply_adds(self) -> float:
        """The multiply-adds for one minibatch: one for each weight and row. Convolutions always count as large."""
        algorithm: Any = self._algorithm
        if not isinstance(algorithm, Agent):
            return math.inf
        Actor(model := Model(algorithm))
        if any("Conv" in op.type for op in model.graph.get_operations()):
            return math.inf
        with model.building():
            return sum(var.shape.num_elements() for var in tf.global_variables()) * _minibatch_rows(self._settings)

    @property
    def wants_gpu(self) -> bool:
        device = self._settings.device
        return device != "cpu" and (device != "auto" or self._multiply_adds >= CPU_BELOW)

    def device(self) -> str:
        available = devices.pick(self._settings.device)
        return available if available != devices.CPU and self.wants_gpu else devices.CPU

    def settings(self) -> S:
        """Return the settings with every automatic choice made."""
        s = self._settings = self._with_worker_mode(self._settings)
        if s.learner_path != "auto" and s.intra_op_threads and s.inter_op_threads:
            return s
        if isinstance(s, RolloutSettings) and s.averages_gradients:  # The path is that of the workers.
            on_gpu = bool(s.worker_resources.get("GPU"))
        else:
            on_gpu = self.device() != devices.CPU
        path = self._path(on_gpu) if s.learner_path == "auto" else s.learner_path
        one_thread_below = XLA_FOR_BURSTS_BELOW if path == "xla" else ONE_THREAD_BELOW
        threads = 1 if on_gpu or self._multiply_adds < one_thread_below else 2
        return dataclasses.replace(
            s,
            learner_path=path,
            intra_op_threads=s.intra_op_threads or (threads if path == "xla" else 1),
            inter_op_threads=s.inter_op_threads or (1 if path == "xla" else threads),
        )

    def _with_worker_mode(self, s: S) -> S:
        """Return the settings with `worker_mode` chosen, so that gradients are taken where the arithmetic is fast."""
        if not (isinstance(s, RolloutSettings) and s.workers and s.worker_mode == "auto"):
            return s
        if self.device() == devices.CPU or s.worker_resources.get("GPU") or self._multiply_adds < math.inf:
            return dataclasses.replace(s, worker_mode="gradients")
        log.warning(
            "Only the learner has a GPU, and the network is convolutional, so the workers send rollouts instead of "
            "gradients. To change that, set worker_mode, or give the workers GPUs with worker_resources."
        )
        return dataclasses.replace(s, worker_mode="rollouts")

    def _path(self, on_gpu: bool) -> Any:
        algorithm, s = self._algorithm, self._settings
        # On a GPU, kernel launches cost more than arithmetic. But a user's code may have ops that XLA lacks.
        if on_gpu and not algorithm.has_users_code:
            return "xla"
        long_bursts = isinstance(s, ReplaySettings) and (s.train_after_episode or s.gradient_steps >= LONG_BURST)
        small = self._multiply_adds < (XLA_FOR_BURSTS_BELOW if long_bursts else XLA_BELOW)
        return "xla" if small and _suits_xla(s) and not algorithm.has_convolutions else "plain"


def _minibatch_rows(s: Settings) -> int:
    """Return the steps in one minibatch, or in a worker's share of it."""
    if isinstance(s, RolloutSettings):
        return s.minibatch_steps // (s.workers if s.averages_gradients else 1)
    if isinstance(s, SequenceSettings):
        return s.batch_size * s.sequence_length
    return s.batch_size if isinstance(s, OffPolicySettings) else 1


def _suits_xla(s: Settings) -> bool:
    # On a CPU, XLA widens bfloat16 to float32, takes long to compile an LSTM, and compiles for each batch size.
    if isinstance(s, RolloutSettings) and (s.lstm_size or (s.averages_gradients and not s.splits_evenly)):
        return False
    return not isinstance(s, SequenceSettings) and not (isinstance(s, AgentSettings) and s.precision != "float32")
