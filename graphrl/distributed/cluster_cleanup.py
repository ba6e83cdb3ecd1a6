"""A script that cleans up after a private cluster:  python cluster_cleanup.py FOLDER [--detach]

If the driver is killed, Ray's agents would live on for a minute, and the cluster's folder would stay. The script waits
until its standard input closes, which happens however the driver ends, and then removes both. It does the same for a
sweep's run and the copy of its folder, when the actor that holds them is killed.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

CLUSTER_VARIABLE = "GRAPHRL_CLUSTER"  # It names the folder, and every process of the cluster inherits it.


def _cluster_processes(folder: str) -> list[psutil.Process]:
    processes = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(CLUSTER_VARIABLE) == folder and process != psutil.Process():
                processes.append(process)
    return processes


def clean_up(folder: str) -> None:
    """Kill the processes of the cluster in `folder`, and delete the folder."""
    for _ in range(50):  # A process may have started another just before it was killed.
        if not (processes := _cluster_processes(folder)):
            break
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.1)
    shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def temporary_folder(parent: str | None = None, *, detach: bool = False) -> Iterator[Path]:
    """Yield a temporary folder. It is removed afterwards with its processes, even if this process is killed.

    A Ray actor needs `detach`, because Ray kills an actor's child processes with it.
    """
    with tempfile.TemporaryDirectory(prefix="grl", dir=parent, ignore_cleanup_errors=True) as folder:
        command = [sys.executable, "-P", __file__, folder, *(["--detach"] if detach else [])]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
            try:
                yield Path(folder)
            finally:
                clean_up(folder)  # The cleanup process may have been killed itself.


if __name__ == "__main__":
    for name in ("SIGTERM", "SIGHUP", "SIGUSR1"):  # A batch scheduler sends these to all of a job's processes.
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    if sys.argv[2:] and hasattr(os, "fork") and os.fork():
        sys.exit()
    sys.stdin.read()
    clean_up(sys.argv[1])
