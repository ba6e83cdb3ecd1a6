"""What the loops with workers share."""

from __future__ import annotations

from collections.abc import Iterable

from graphrl.distributed.ray_team import RayTeam
from graphrl.distributed.team import InProcessTeam, Team
from graphrl.distributed.worker import Blueprint
from graphrl.runtime.collector import Episode
from graphrl.runtime.loop import Loop
from graphrl.state import State


class TeamLoop(Loop):
    """A loop whose environments are on workers. `hire` them once the learner stands."""

    team: Team

    def hire(self, blueprint: Blueprint, address: str | None) -> None:
        if self.settings.worker_backend == "ray":
            self.team = RayTeam(blueprint, address)
        else:
            self.team = InProcessTeam(blueprint)
        self.team.inexact = self.inexact
        try:
            self.team.start()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.team.close()
        super().close()


def episodes_of(results: Iterable[State]) -> list[Episode]:
    """The workers' episodes by step, and within a step in the order of the workers."""
    return sorted((Episode(*episode) for result in results for episode in result["episodes"]), key=lambda e: e.step)
