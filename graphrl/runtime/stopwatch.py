"""Measuring where a run's time goes."""

from time import perf_counter

from graphrl.core.state import Stateful

# `sampling` includes replay inserts, priorities and advantages. `other` is logging, evaluating and saving.
PHASES = ("environment", "acting", "sampling", "updating", "waiting", "other")


class Stopwatch(Stateful):
    """The seconds spent in each phase. They are only logged, and never affect training."""

    state_keys = {"seconds": "seconds"}

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(PHASES, 0.0)
        self.restart()

    def restart(self) -> None:
        self._last = perf_counter()

    def credit(self, phase: str, seconds: float) -> None:
        """Add an estimated part of the current lap to a phase. The next `lap` gets the rest."""
        seconds = min(seconds, perf_counter() - self._last)
        self.seconds[phase] += seconds
        self._last += seconds

    def lap(self, phase: str) -> None:
        """Add the time since the previous lap to a phase."""
        now = perf_counter()
        self.seconds[phase] += now - self._last
        self._last = now
