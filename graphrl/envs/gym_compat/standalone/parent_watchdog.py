"""Tying the lifetime of an environment subprocess to the run that started it."""

import os
import signal
import threading
import time

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1") if hasattr(signal, name)]
CLOSE_SECONDS = 3


def start_watchdog() -> None:
    """Ignore stop signals, and exit a few seconds after the parent does, even if the environment hangs.

    A job scheduler signals all of a job's processes at once, and this one must survive for the run's last checkpoint.
    Normally it ends earlier, when its pipe closes.
    """
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # Not SIG_IGN, which a simulator's own subprocesses would inherit.
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        time.sleep(CLOSE_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
