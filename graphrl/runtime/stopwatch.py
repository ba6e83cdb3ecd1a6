"""Where a run's time goes."""

from time import perf_counter

from graphrl.core.state import Stateful

# `sampling` includes replay inserts, priorities and advantages. `other` is logging, evaluating and saving.
PHASES = ("environment", "acting", "sampling", "updating", "waiting", "other")


class Stopwatch(Stateful):
    """Each `lap` gives the time since the last one to a phase. Nothing that a run computes reads it."""

    state_keys = {"seconds": "seconds"}

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(PHASES, 0.0)
        self.restart()

    def restart(self) -> None:
        self._last = perf_counter()

    def split_lap(self, phase: str, other: str, seconds: float) -> None:
        """As `lap`, with up to this many of the seconds going to the `other` phase."""
        before = self.seconds[phase]
        self.lap(phase)
        self.seconds[other] += (moved := min(seconds, self.seconds[phase] - before))
        self.seconds[phase] -= moved

    def lap(self, phase: str) -> None:
        now = perf_counter()
        self.seconds[phase] += now - self._last
        self._last = now
