"""The base class of training loops whose environments are stepped by workers."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterable
from typing import Any

from graphrl.config import derived
from graphrl.core.errors import install_hint
from graphrl.core.state import State
from graphrl.distributed.ray_pool import RayWorkerPool
from graphrl.distributed.worker import Worker
from graphrl.distributed.worker_pool import InProcessWorkerPool, WorkerPool
from graphrl.envs.source import EnvSource
from graphrl.loops.base import Loop
from graphrl.loops.collector import Episode

log = logging.getLogger("graphrl")


class WorkerLoop(Loop):
    """The acting half of a loop with workers. Its pool holds their states, so it can be saved when they are gone."""

    state_keys = {"team": "pool"}  # Checkpoints store the pool under the key "team".
    pool: WorkerPool

    def start_workers(self, worker_class: type[Worker[Any]], source: EnvSource, address: str | None) -> None:
        """Start the pool, once the learner is built. If the pool cannot start, close the loop."""
        s, make_worker = self.model.algorithm.settings, functools.partial(worker_class, self.model.algorithm, source)
        try:
            self.pool = (
                RayWorkerPool(make_worker, s, address) if derived.uses_ray(s) else InProcessWorkerPool(make_worker, s)
            )
            self.resources.callback(self.pool.close)
            self.pool.inexact, self.pool.check_run = self.inexact, super().check
            self.pool.start()
        except BaseException:
            self.close()
            raise
        if s.worker_resources.get("GPU") and not self.pool.hardware["worker_gpu"]:
            log.warning(
                "TensorFlow finds no GPU on the workers, so their networks run on the CPU. %s", install_hint("gpu")
            )

    def worker_hardware(self) -> State:
        return self.pool.hardware

    def check(self) -> None:
        self.pool.check()

    def segments(self, *, final: bool) -> list[State]:
        segments = [segment for own in self.pool.call_all("segments", final) for segment in own]
        return sorted(segments, key=lambda segment: segment["step"])

    def release_envs(self) -> None:
        self.pool.call_all("release_envs")

    def reclaim_envs(self) -> None:
        self.pool.reclaim_envs()


def merge_episodes(results: Iterable[State], steps_before: int) -> list[Episode]:
    """Return the workers' finished episodes sorted by the run's step, and within a step in the order of the workers."""
    episodes = (Episode(steps_before + step, *rest) for result in results for step, *rest in result["episodes"])
    return sorted(episodes, key=lambda episode: episode.step)
