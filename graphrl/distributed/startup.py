"""Giving a loop its workers."""

from __future__ import annotations

from graphrl.distributed.ray_team import RayTeam
from graphrl.distributed.team import InProcessTeam, Team
from graphrl.distributed.worker import WorkerSpec
from graphrl.loops.base import Loop


def start_workers(loop: Loop, spec: WorkerSpec, address: str | None) -> Team:
    """Call it after building the learner. The workers end with the loop, which is closed if they cannot start."""
    try:
        team = RayTeam(spec, address) if spec.settings.worker_backend == "ray" else InProcessTeam(spec)
        loop.resources.callback(team.close)
        team.inexact = loop.inexact
        team.start()
    except BaseException:
        loop.close()
        raise
    return team
