"""The evidence for `exact`: a user's environment must repeat the run's own episodes, early and late."""

from __future__ import annotations

import contextlib
import time

from graphrl.core.errors import last_line
from graphrl.core.state import State
from graphrl.envs.process import EnvProcess
from graphrl.loops import segment_recorder
from graphrl.loops.base import Loop

# Of the run's time, for the replays along the way, and for all of them. The recording takes the rest of 2%.
EARLY_SHARE, SHARE = 0.005, 0.015
LEAST_SECONDS = 1.0  # Even the shortest run may spend this long on them.

DIFFERS = (
    "A new instance of the environment did not repeat the run's steps from step {:,} on, given the same seed and "
    "actions. Draw only from self.np_random or the global generators, and give whatever carries over from one "
    "episode to the next in get_state."
)
TOO_LONG = (
    "Its episodes are not known to repeat: replaying an early and a late one would take more than 2% of its time. "
    "Train for longer, or give the environment get_state and set_state."
)


class Audit:
    """Replays happen in a new process, in which the clock, the process id and the hashes of text are others.

    That process starts beside the run. An environment that cannot be sent there is replayed in this one.
    """

    def __init__(
        self, loop: Loop, replayer: segment_recorder.Replayer, *, single_instance: bool, may_crash: bool
    ) -> None:
        self._loop, self._replayer, self._single_instance, self._may_crash = loop, replayer, single_instance, may_crash
        self._began, self._spent, self._first_step = time.monotonic(), 0.0, loop.steps
        self._waiting: list[State] = []
        self._replayed = self._is_ready = False
        self._process: EnvProcess | None = EnvProcess(replayer.source.name)
        try:
            self._process.serve(lambda: replayer)
        except Exception:  # Each kind of object refuses to be pickled in its own way.
            self.close()

    def go_on(self) -> str | None:
        """Replay what the time so far allows, beginning with the earliest. Returns why the run is not exact."""
        self._waiting += self._loop.segments(final=False)
        if self._waiting and not self._single_instance and self._affords(self._waiting[0], EARLY_SHARE, 0):
            segment, self._waiting = self._waiting[0], self._waiting[1:][-1:]
            return self._replay(segment)
        del self._waiting[1:-1]
        return None

    def conclude(self) -> str | None:
        """The same as the run ends. The latest stretch must repeat, and the earliest too unless one has."""
        found = self._waiting + self._loop.segments(final=True)
        if not found:
            return None if self._replayed or self._loop.steps == self._first_step else TOO_LONG
        if self._single_instance:
            self._loop.release_envs()
        latest = max(found[-2:], key=lambda one: (len(one["actions"]), one["step"]))  # The last may have just begun.
        needed = [latest] if self._replayed or latest is found[0] else [latest, found[0]]
        earlier = [one for one in found if not any(one is other for other in needed)]
        for segment in (*needed, *reversed(earlier)):
            if self._affords(segment, SHARE, LEAST_SECONDS):
                if reason := self._replay(segment):
                    return reason
            elif any(segment is one for one in needed):
                return TOO_LONG
        return None

    def _affords(self, segment: State, share: float, least: float) -> bool:
        return self._spent + segment_recorder.cost(segment) <= max(least, share * (time.monotonic() - self._began))

    def _replay(self, segment: State) -> str | None:
        try:
            repeats = self._repeats(segment)
        except Exception as error:
            return f"A replay of the run's episodes failed: {last_line(error)}."
        self._replayed = True
        return None if repeats else DIFFERS.format(segment["step"])

    def _repeats(self, segment: State) -> bool:
        with contextlib.ExitStack() as stack:
            if self._process:
                try:
                    if not self._is_ready:
                        self._is_ready = self._answer(0) is None
                    stack.callback(self._count_since, time.monotonic())
                    self._process.send("repeats", segment)
                    return bool(self._answer(segment_recorder.cost(segment)))
                except Exception:
                    self.close()
                    if self._may_crash:
                        raise
            stack.callback(self._count_since, time.monotonic())
            return self._replayer.repeats(segment)

    def _answer(self, seconds: float) -> object:
        assert self._process
        if not self._process.wait(patience := 120 + 10 * seconds):
            raise TimeoutError(f"it gave no answer for {patience:.0f} seconds")
        return self._process.receive()

    def _count_since(self, began: float) -> None:
        self._spent += time.monotonic() - began

    def close(self) -> None:
        if self._process:
            self._process.close()
        self._process = None
