"""Tying a process that holds environments to the run that started it."""

import os
import signal
import threading
import time

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1") if hasattr(signal, name)]
CLOSE_SECONDS = 3


def follow_parent() -> None:
    """A scheduler signals all of a job's processes at once, and this one must stay for the run's last checkpoint. It
    ends when its pipe closes. If its environment hangs then, it ends a little after the run does."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # A simulator's own processes would inherit SIG_IGN.
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        time.sleep(CLOSE_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
