"""Turning the signals that end a job into a request to save and stop."""

from __future__ import annotations

import signal
import threading
import traceback
from types import FrameType
from typing import Any

from graphrl.envs.gym_compat.standalone.parent_watchdog import STOP_SIGNALS

HANG_SECONDS = 10.0  # Slurm kills a job 30 seconds after SIGTERM.


class EnvHungError(Exception):
    """A stop signal arrived, and a call into the environment has not returned since."""


class StopSignals:
    """A context in which a stop signal only sets `received` to its number. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.received = 0
        self._previous_handlers: dict[int, Any] = {}
        self._exited, self._probing = threading.Event(), False
        self._last_env_frame: FrameType | None = None

    def __enter__(self) -> StopSignals:
        if threading.current_thread() is threading.main_thread():  # No other thread may set handlers.
            # Under nohup SIGHUP is ignored, and must stay so.
            wanted = [n for n in STOP_SIGNALS if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]
            self._previous_handlers = {number: signal.signal(number, self._handle) for number in wanted}
            self._probe_thread = threading.Thread(target=self._probe, daemon=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._exited.set()
        if self.received:
            self._probe_thread.join()
        for number, handler in self._previous_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def exit_if_signalled(self) -> None:
        """Exit as the received signal would have, if there was one."""
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if self.received:
            raise SystemExit(128 + self.received)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        if not self.received:
            self.received, self._last_env_frame = number, _env_frame(frame)
            self._probe_thread.start()
        elif self._probing:
            previous, self._last_env_frame = self._last_env_frame, _env_frame(frame)
            self._probing = False
            if previous and previous is self._last_env_frame:
                raise EnvHungError(f"The environment gave no answer for {HANG_SECONDS:g} seconds after the signal.")

    def _probe(self) -> None:
        """Signal the main thread periodically. Only a signal handler can inspect and interrupt a blocked thread."""
        while not self._exited.wait(HANG_SECONDS) and hasattr(signal, "pthread_kill"):
            self._probing = True
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _env_frame(frame: FrameType | None) -> FrameType | None:
    """Return the innermost stack frame in the package `graphrl.envs`, if there is one."""
    stack = (one for one, _ in traceback.walk_stack(frame))
    return next((one for one in stack if one.f_globals.get("__name__", "").startswith("graphrl.envs.")), None)
