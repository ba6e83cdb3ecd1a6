"""Turning the signals that end a job into a request to stop at the next boundary."""

from __future__ import annotations

import signal
import threading
import traceback
from types import FrameType
from typing import Any

from graphrl.envs.gym_compat.standalone.parent_watchdog import STOP_SIGNALS

PATIENCE_SECONDS = 10.0  # Slurm kills a job 30 seconds after it has asked it to end.


class HungError(Exception):
    """A stop was asked for, and one call of an environment has kept the run from its boundary."""


class StopSignals:
    """While active, `received` is the first signal's number. A second Ctrl-C stops at once, without saving."""

    def __init__(self) -> None:
        self.received = 0
        self._previous: dict[int, Any] = {}
        self._left, self._probing = threading.Event(), False
        self._env_call: FrameType | None = None

    def __enter__(self) -> StopSignals:
        if threading.current_thread() is threading.main_thread():  # Python takes handlers from no other.
            # Under nohup, a closed terminal is not to stop the run.
            wanted = [n for n in STOP_SIGNALS if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]
            self._previous = {number: signal.signal(number, self._note) for number in wanted}
            self._prober = threading.Thread(target=self._probe, daemon=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._left.set()
        if self.received:
            self._prober.join()
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def pass_on(self) -> None:
        """End the program as the signal would have, if there was one."""
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if self.received:
            raise SystemExit(128 + self.received)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        if not self.received:
            self.received, self._env_call = number, _call_into_envs(frame)
            self._prober.start()
        elif self._probing:
            self._probing, before, self._env_call = False, self._env_call, _call_into_envs(frame)
            if before and before is self._env_call:
                raise HungError(f"The environment gave no answer for {PATIENCE_SECONDS:g} seconds after the signal.")

    def _probe(self) -> None:
        """A signal is the one way to look in on a main thread that waits, and to get it out."""
        while not self._left.wait(PATIENCE_SECONDS) and hasattr(signal, "pthread_kill"):
            self._probing = True
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _call_into_envs(frame: FrameType | None) -> FrameType | None:
    """The innermost call in the package `envs`, if the stack has one."""
    stack = (one for one, _ in traceback.walk_stack(frame))
    return next((one for one in stack if one.f_globals.get("__name__", "").startswith("graphrl.envs.")), None)
