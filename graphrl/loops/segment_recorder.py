"""Recording stretches of a run's own episodes, and replaying them to see whether they repeat."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import math
import zlib
from time import perf_counter

import numpy as np

from graphrl.config.settings import OnlineSettings
from graphrl.core import seeding
from graphrl.core.specs import Specs
from graphrl.core.state import State
from graphrl.envs.source import EnvSource
from graphrl.envs.vector import EnvStep, VectorEnv, make_vector_env
from graphrl.envs.vector.records import MAX_RECORDED_ACTIONS

# A stretch ends with a whole episode, once it has this many steps or seconds.
STEPS, SECONDS = 256, 0.1
LONGEST = 5000  # Where the environment has a state of its own, a longer episode is cut here.
SPACING = 400  # Between two stretches lie this many of their lengths, except near the run's end.
KEPT = 6


class SegmentRecorder:
    """A stretch is the state of one environment, or of a whole native batch, and the actions and checksums from there.

    Nothing that it does changes the run, so it has no part in a checkpoint.
    """

    def __init__(self, settings: OnlineSettings, source: EnvSource, first_env: int) -> None:
        self._settings, self._first_env, self._is_batch = settings, first_env, source.backend != "python"
        self.start = 0 if source.is_audited else math.inf  # The run's step from which it wants to see the steps.
        self._finished: list[State] = []
        self._open: State | None = None
        self._count, self._is_new = 0, True
        self._rows: slice = slice(None)

    def step(self, envs: VectorEnv, action: np.ndarray, step: int) -> EnvStep:
        """Take this step of the run, and note it."""
        segment = self._open = self._open or self._begin(envs, step)
        began, rows = perf_counter(), self._rows
        result = envs.step(action)
        segment["seconds"] += (perf_counter() - began) * segment["count"] / envs.count
        segment["actions"].append(action[rows].copy())
        segment["checksums"].append(_checksum(result, rows))
        self._ends_to_go -= (ended := bool(result.done[rows][0]))
        steps = len(segment["actions"])
        is_enough = self._ends_to_go <= 0 and (steps >= STEPS or segment["seconds"] >= SECONDS)
        if (ended and is_enough) or (steps >= LONGEST and "own" in segment["state"]):
            span, self._open = steps * self._settings.all_envs, None
            self._finished.append(segment)
            del self._finished[1 : 1 - KEPT]
            self.start = min(step + SPACING * span, self._settings.total_timesteps - 3 * span)
        elif steps >= MAX_RECORDED_ACTIONS:
            self._finished.append(segment | {"seconds": math.inf})
            self._open, self.start = None, self._settings.total_timesteps
        return result

    def _begin(self, envs: VectorEnv, step: int) -> State:
        env, self._count = 0 if self._is_batch else self._count % envs.count, self._count + 1
        self._rows, count = (slice(None), envs.count) if self._is_batch else (slice(env, env + 1), 1)
        self._ends_to_go = 1 + bool(envs.lengths[env])
        state = envs.get_state()["envs"][env]
        state = copy.deepcopy(state) if "own" in state else state  # Recorded actions never change.
        segment = {"step": step, "env": self._first_env + env, "count": count, "state": state, "is_first": self._is_new}
        self._is_new = False
        return segment | {"seconds": 0.0, "actions": [], "checksums": []}

    def interrupt(self) -> None:
        """The environments are no longer where the open stretch has left them."""
        self._open, self._is_new = None, False

    def take(self, final: bool) -> list[State]:
        """The stretches since the last call. A `final` call gets the unfinished one too."""
        taken, self._finished = self._finished + [self._open] * bool(final and self._open), []
        return [
            one | {key: np.array(one[key]) for key in ("actions", "checksums")}
            for one in taken
            if one and one["actions"]
        ]


def cost(segment: State) -> float:
    """The seconds that its replay will take. A state may itself be actions to replay."""
    if not segment["state"].keys() & {"own", "actions"}:
        return math.inf
    return float(segment["seconds"] * (1 + len(segment["state"].get("actions", ())) / len(segment["actions"])))


@dataclasses.dataclass
class Replayer:
    source: EnvSource
    specs: Specs
    seed: int

    def repeats(self, segment: State) -> bool:
        """Whether a new instance goes through the same steps."""
        source = dataclasses.replace(self.source, processes=0, strict=False)
        seeds = [seeding.stream(self.seed, "env", segment["env"] + i) for i in range(segment["count"])]
        with contextlib.closing(make_vector_env(source, self.specs, seeds, lambda *_: None, cores=1)) as envs:
            if not segment["is_first"]:  # A state could bring along what a constructor drew without a seed.
                envs.set_state({"envs": [segment["state"]]})
            steps = zip(segment["actions"], segment["checksums"], strict=True)
            return not any(envs.restart_reasons) and all(_checksum(envs.step(a), slice(None)) == c for a, c in steps)


def _checksum(step: EnvStep, rows: slice) -> int:
    """Of all that the agent learns from."""
    checksum, firsts = 0, step.obs.values() if step.done[rows].any() else ()
    for array in (step.reward, step.terminated, step.done, *step.next_obs.values(), *firsts):
        checksum = zlib.crc32(array[rows].tobytes(), checksum)
    return checksum
