"""Sending only the new part of a worker's state.

The state holds every action since each environment was last seeded. A worker sends only the actions that the driver
lacks, so a collection costs the same however long an episode has become.
"""

from __future__ import annotations

from graphrl.core.state import State
from graphrl.envs.vector.records import append_rows

ActionCounts = list[tuple[int, int]]  # For each environment: its seed, and how many actions are recorded since.


def action_counts(state: State | None) -> ActionCounts:
    return [(env["seed"], len(env.get("actions", ()))) for env in _env_states(state)]


def to_delta(state: State, known: ActionCounts) -> State:
    """Remove the `known` actions from `state`, in place."""
    for env, (seed, count) in zip(_env_states(state), known, strict=True):
        if env["seed"] == seed and 0 < count <= len(env.get("actions", ())):
            env["new_actions"] = env.pop("actions")[count:]
    return state


def from_delta(delta: State, earlier: State | None) -> State:
    """Undo `to_delta` in place, given the `earlier` state whose actions it removed."""
    for env, before in zip(_env_states(delta), _env_states(earlier), strict=True):
        if "new_actions" in env:
            env["actions"] = append_rows(before["actions"], env.pop("new_actions"))
    return delta


def _env_states(state: State | None) -> list[State]:
    assert state
    envs: list[State] = state["collector"]["envs"]["envs"]
    return envs
