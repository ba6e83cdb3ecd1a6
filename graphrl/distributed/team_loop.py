"""What every loop with workers has."""

from __future__ import annotations

from graphrl.distributed.ray_team import RayTeam
from graphrl.distributed.team import InProcessTeam, Team
from graphrl.distributed.worker import WorkerSpec
from graphrl.loops.base import Loop
from graphrl.state import State


class TeamLoop(Loop):
    """The acting half of a loop whose workers step the environments. It holds their states, so it can be saved when
    they are gone."""

    state_keys = {"team": "team"}
    team: Team

    def start_team(self, spec: WorkerSpec, address: str | None) -> None:
        """Call it after building the learner. The workers end with the loop, which is closed if they cannot start."""
        try:
            self.team = RayTeam(spec, address) if spec.settings.worker_backend == "ray" else InProcessTeam(spec)
            self.resources.callback(self.team.close)
            self.team.inexact, self.team.check_run = self.inexact, super().check
            self.team.start()
        except BaseException:
            self.close()
            raise

    def check(self) -> None:
        self.team.check()

    def stretches(self, *, final: bool) -> list[State]:
        answers = self.team.ask("stretches", dict.fromkeys(range(self.team.size), (final,)))
        return sorted((stretch for answer in answers for stretch in answer), key=lambda stretch: stretch["step"])

    def release_envs(self) -> None:
        self.team.release_envs()

    def reclaim_envs(self) -> None:
        self.team.reclaim_envs()
