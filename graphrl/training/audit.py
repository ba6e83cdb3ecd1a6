"""Replaying a run's early and late episodes in a new environment, to justify reporting the run as `exact`."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator

from graphrl.core.errors import last_line
from graphrl.core.state import State
from graphrl.envs.process import EnvProcess
from graphrl.loops import segment_recorder
from graphrl.loops.base import Loop

# The shares of the run's time that replays may take during training, and in all. With the recording, that is 2%.
SHARE_WHILE_TRAINING, TOTAL_SHARE = 0.005, 0.015
MIN_BUDGET_SECONDS = 1.0  # Even the shortest run may replay for this long at its end.

DIFFERS = (
    "A new instance of the environment did not repeat the run's steps from step {:,} on, given the same seed and "
    "actions. Draw random numbers only from self.np_random or the global generators, and make get_state return "
    "whatever carries over from one episode to the next."
)
TOO_LONG = (
    "Its episodes are not known to repeat: replaying an early and a late one would take more than 2% of its time. "
    "Train for longer, or define get_state and set_state in the environment."
)


class Audit:
    """Replays the segments of episodes that the loop has recorded, within a budget of time.

    The replays run in a new process, where the clock, the process id and the hashes of strings differ from the run's.
    If the environment cannot be sent there, or fails there without `may_crash`, it is replayed in this process.
    """

    def __init__(
        self, loop: Loop, replayer: segment_recorder.SegmentReplayer, *, single_instance: bool, may_crash: bool
    ) -> None:
        self._loop, self._replayer, self._single_instance, self._may_crash = loop, replayer, single_instance, may_crash
        self._start_time, self._replay_seconds, self._first_step = time.monotonic(), 0.0, loop.steps
        self._pending: list[State] = []
        self._has_replayed = self._process_ready = False
        self._process: EnvProcess | None = EnvProcess(replayer.source.name)
        try:
            self._process.serve(lambda: replayer)
        except Exception:  # Pickling can fail with any type of error.
            self.close()

    def check_during_run(self) -> str | None:
        """Replay the earliest pending segment if the budget allows. Return why the run is not exact, or None."""
        self._pending += self._loop.segments(final=False)
        del self._pending[1:-1]  # Only the earliest and the latest are needed.
        if self._pending and not self._single_instance and self._fits_budget(self._pending[0], SHARE_WHILE_TRAINING):
            return self._replay(self._pending.pop(0))
        return None

    def check_at_end(self) -> str | None:
        """Replay the latest segment, the earliest unless one has passed, and then as many as the budget allows."""
        segments = self._pending + self._loop.segments(final=True)
        if not segments:
            return None if self._has_replayed or self._loop.steps == self._first_step else TOO_LONG
        if self._single_instance:
            self._loop.release_envs()
        # The very last segment may have only just begun.
        latest = max(segments[-2:], key=lambda segment: (len(segment["actions"]), segment["step"]))
        required = [latest] if self._has_replayed or latest is segments[0] else [latest, segments[0]]
        optional = [segment for segment in reversed(segments) if not any(segment is other for other in required)]
        for index, segment in enumerate(required + optional):
            if self._fits_budget(segment, TOTAL_SHARE, MIN_BUDGET_SECONDS):
                if reason := self._replay(segment):
                    return reason
            elif index < len(required):
                return TOO_LONG
        return None

    def _fits_budget(self, segment: State, share: float, min_seconds: float = 0) -> bool:
        budget = max(min_seconds, share * (time.monotonic() - self._start_time))
        return self._replay_seconds + segment_recorder.cost(segment) <= budget

    def _replay(self, segment: State) -> str | None:
        try:
            repeats = self._repeats(segment)
        except Exception as error:
            return f"A replay of the run's episodes failed: {last_line(error)}."
        self._has_replayed = True
        return None if repeats else DIFFERS.format(segment["step"])

    def _repeats(self, segment: State) -> bool:
        if self._process:
            try:
                if not self._process_ready:  # Its start-up does not count against the budget.
                    self._process_ready = self._receive(0) is None
                with self._timed():
                    self._process.send("repeats", segment)
                    return bool(self._receive(segment_recorder.cost(segment)))
            except Exception:
                self.close()
                if self._may_crash:
                    raise
        with self._timed():
            return self._replayer.repeats(segment)

    def _receive(self, expected_seconds: float) -> object:
        assert self._process
        timeout = 120 + 10 * expected_seconds
        if not self._process.wait(timeout):
            raise TimeoutError(f"it gave no answer for {timeout:.0f} seconds")
        return self._process.receive()

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._replay_seconds += time.monotonic() - start

    def close(self) -> None:
        if self._process:
            self._process.close()
        self._process = None
