"""A script that clears up after a private cluster. If the driver was killed, Ray's agents would live on for a minute,
and its folder stay.

    python janitor.py FOLDER

It waits until its input is closed, which the operating system does for a driver however that ends.
"""

import contextlib
import shutil
import signal
import sys
import time

import psutil

MARK = "GRAPHRL_CLUSTER"  # Every process of the cluster inherits this variable, which names the folder.


def working_in(folder: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(MARK) == folder and process != psutil.Process():
                found.append(process)
    return found


def clear_up(folder: str) -> None:
    for _ in range(50):  # One that is ended may just have started another.
        if not (processes := working_in(folder)):
            break
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.1)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    for name in ("SIGTERM", "SIGHUP", "SIGUSR1"):  # A scheduler sends these to all of a job's processes.
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    sys.stdin.read()
    clear_up(sys.argv[1])
