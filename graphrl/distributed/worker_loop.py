"""What every loop with workers has."""

from __future__ import annotations

from graphrl.core.state import State
from graphrl.distributed.ray_pool import RayWorkerPool
from graphrl.distributed.worker import WorkerSpec
from graphrl.distributed.worker_pool import InProcessWorkerPool, WorkerPool
from graphrl.loops.base import Loop


class WorkerLoop(Loop):
    """The acting half of a loop whose workers step the environments. It holds their states, so it can be saved when
    they are gone."""

    state_keys = {"team": "team"}
    team: WorkerPool

    def start_team(self, spec: WorkerSpec, address: str | None) -> None:
        """Call it after building the learner. The workers end with the loop, which is closed if they cannot start."""
        try:
            self.team = (
                RayWorkerPool(spec, address) if spec.settings.worker_backend == "ray" else InProcessWorkerPool(spec)
            )
            self.resources.callback(self.team.close)
            self.team.inexact, self.team.check_run = self.inexact, super().check
            self.team.start()
        except BaseException:
            self.close()
            raise

    def check(self) -> None:
        self.team.check()

    def segments(self, *, final: bool) -> list[State]:
        answers = self.team.ask("segments", dict.fromkeys(range(self.team.size), (final,)))
        return sorted((segment for answer in answers for segment in answer), key=lambda segment: segment["step"])

    def release_envs(self) -> None:
        self.team.release_envs()

    def reclaim_envs(self) -> None:
        self.team.reclaim_envs()
