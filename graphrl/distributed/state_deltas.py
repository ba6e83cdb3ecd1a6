"""A worker sends its state after each turn, and that holds every action of its episodes so far. Only those that the
driver lacks travel, so a turn costs the same however long an episode has become."""

from __future__ import annotations

from graphrl.core.state import State
from graphrl.envs.vector.records import extended

Extents = list[tuple[int, int]]  # For each record of actions, its seed and its length.


def extents_in(state: State | None) -> Extents:
    return [(env["seed"], len(env.get("actions", ()))) for env in _envs(state)]


def shortened(state: State, known: Extents) -> State:
    for env, (seed, count) in zip(_envs(state), known, strict=True):
        if env["seed"] == seed and 0 < count <= len(env.get("actions", ())):
            env["further_actions"] = env.pop("actions")[count:]
    return state


def completed(state: State, earlier: State | None) -> State:
    """Undoes `shortened`, given the state whose extents it was told."""
    for env, before in zip(_envs(state), _envs(earlier), strict=True):
        if "further_actions" in env:
            env["actions"] = extended(before["actions"], env.pop("further_actions"))
    return state


def _envs(state: State | None) -> list[State]:
    assert state
    envs: list[State] = state["collector"]["envs"]["envs"]
    return envs
