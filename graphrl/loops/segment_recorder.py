"""Recording segments of a run's episodes, and replaying them to check that the environment is deterministic."""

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

# A segment includes a whole episode, and ends at the first episode's end after this many steps or seconds.
MIN_STEPS, MIN_SECONDS = 256, 0.1
MAX_STEPS = 5000  # If the environment has `get_state`, a longer segment is cut here.
SPACING = 400  # The gap between segments, in segment lengths. The last one is recorded near the run's end.
MAX_SEGMENTS = 6  # The first one and the latest ones are kept.


class SegmentRecorder:
    """A segment is the state of one environment, or of a native batch, and the actions and checksums that follow.

    Recording does not affect the run, so the recorder is not saved in checkpoints.
    """

    def __init__(self, settings: OnlineSettings, source: EnvSource, first_env: int) -> None:
        self._settings, self._first_env, self._is_batch = settings, first_env, source.backend != "python"
        self.start = 0 if source.is_audited else math.inf  # The step at which the next segment begins.
        self._finished: list[State] = []
        self._open: State | None = None
        self._count, self._is_new = 0, True
        self._rows: slice = slice(None)

    def step(self, envs: VectorEnv, action: np.ndarray, step: int) -> EnvStep:
        """Step the environments, and record the step."""
        segment = self._open = self._open or self._begin(envs, step)
        began, rows = perf_counter(), self._rows
        result = envs.step(action)
        segment["seconds"] += (perf_counter() - began) * segment["count"] / envs.count
        segment["actions"].append(action[rows].copy())
        segment["checksums"].append(_checksum(result, rows))
        ended, steps = bool(result.done[rows][0]), len(segment["actions"])
        self._episodes_left -= ended
        is_enough = self._episodes_left <= 0 and (steps >= MIN_STEPS or segment["seconds"] >= MIN_SECONDS)
        if (ended and is_enough) or (steps >= MAX_STEPS and "own" in segment["state"]):
            span, self._open = steps * self._settings.all_envs, None
            self._finished.append(segment)
            del self._finished[1 : 1 - MAX_SEGMENTS]
            self.start = min(step + SPACING * span, self._settings.total_timesteps - 3 * span)
        elif steps >= MAX_RECORDED_ACTIONS:
            self._finished.append(segment | {"seconds": math.inf})
            self._open, self.start = None, self._settings.total_timesteps
        return result

    def _begin(self, envs: VectorEnv, step: int) -> State:
        env = 0 if self._is_batch else self._count % envs.count  # The environments take turns.
        self._count += 1
        self._rows, count = (slice(None), envs.count) if self._is_batch else (slice(env, env + 1), 1)
        self._episodes_left = 2 if envs.lengths[env] else 1  # An episode under way is not a whole one.
        state = envs.get_state()["envs"][env]
        state = copy.deepcopy(state) if "own" in state else state  # Recorded actions never change.
        segment = {"step": step, "env": self._first_env + env, "count": count, "state": state, "is_first": self._is_new}
        self._is_new = False
        return segment | {"seconds": 0.0, "actions": [], "checksums": []}

    def interrupt(self) -> None:
        """Discard the unfinished segment, because the environments have been restored."""
        self._open, self._is_new = None, False

    def take(self, final: bool) -> list[State]:
        """Return the segments since the last call. A `final` call includes the unfinished one."""
        segments, self._finished = self._finished, []
        if final and self._open and self._open["actions"]:
            segments.append(self._open)
        return [one | {key: np.array(one[key]) for key in ("actions", "checksums")} for one in segments]


def cost(segment: State) -> float:
    """Estimate the seconds that a replay will take, including that of any actions which restore the first state."""
    if not segment["state"].keys() & {"own", "actions"}:
        return math.inf
    return float(segment["seconds"] * (1 + len(segment["state"].get("actions", ())) / len(segment["actions"])))


@dataclasses.dataclass
class SegmentReplayer:
    source: EnvSource
    specs: Specs
    seed: int

    def repeats(self, segment: State) -> bool:
        """Return whether a new instance of the environment reproduces the segment."""
        source = dataclasses.replace(self.source, processes=0, strict=False)
        seeds = [seeding.stream(self.seed, "env", segment["env"] + i) for i in range(segment["count"])]
        with contextlib.closing(make_vector_env(source, self.specs, seeds, lambda *_: None, cores=1)) as envs:
            if not segment["is_first"]:  # The first starts from its seed, so that unseeded constructors are caught.
                envs.set_state({"envs": [segment["state"]]})
            steps = zip(segment["actions"], segment["checksums"], strict=True)
            return not any(envs.restart_reasons) and all(
                envs.allows(action) and _checksum(envs.step(action), slice(None)) == checksum
                for action, checksum in steps
            )


def _checksum(step: EnvStep, rows: slice) -> int:
    """Return a checksum of everything in the step that the agent learns from."""
    checksum = 0
    reset_obs = step.obs.values() if step.done[rows].any() else ()
    info = () if step.info is None else (step.info,)
    for array in (step.reward, step.terminated, step.done, *step.next_obs.values(), *reset_obs, *info):
        checksum = zlib.crc32(array[rows].tobytes(), checksum)
    return checksum
