"""Joining a Ray cluster, or starting a private one that never leaves the loopback interface."""

from __future__ import annotations

import contextlib
import importlib
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

from graphrl.errors import InputError

REAL_HOME = "GRAPHRL_REAL_HOME"

_LOCAL_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Selects the loopback address, on Linux too.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_QUIET = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}  # Ray 2.55 warns unless it is set. Workers hide GPUs themselves.


def local_environment(home: Path) -> dict[str, str]:
    """The variables under which Ray's daemons keep to this machine. `home` is a private, empty folder.

    With its defaults Ray listens on the routable address, and asks cloud metadata addresses which provider it runs
    on, even with usage statistics off. It skips that if it finds this file in its home.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return _LOCAL_ONLY | {"HOME": str(home), REAL_HOME: str(Path.home())}


@contextlib.contextmanager
def connected(address: str | None, workers: int) -> Iterator[None]:
    """A cluster that the user has joined already, or names by its address, is left as it is."""
    with _environment({**_QUIET, **({} if address else _LOCAL_ONLY)}), contextlib.ExitStack() as stack:
        left_by_ray = ("RAY_AUTH_MODE", "RAY_CLIENT_MODE")
        stack.enter_context(_environment({name: os.environ.get(name) for name in left_by_ray}))
        import ray

        if not ray.is_initialized():
            stack.callback(_forget_token)
            _forget_token()
            scratch = Path(stack.enter_context(_scratch_folder()))
            janitor = stack.enter_context(contextlib.ExitStack())
            stack.callback(ray.shutdown)
            with _keeping_sigterm():
                _join(address) if address else _start(scratch, workers)
            if not address:
                janitor.enter_context(_janitor(scratch))
        yield


def _janitor(scratch: Path) -> subprocess.Popen[bytes]:
    """Watches over those of this process's children that work in the cluster's folder, and their descendants."""
    pids = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if any(str(scratch) in word for word in child.cmdline()):
                pids += [str(process.pid) for process in (child, *child.children(recursive=True))]
    command = [sys.executable, "-P", str(Path(__file__).with_name("janitor.py")), str(scratch), *pids]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _forget_token() -> None:
    """Ray remembers the first token that it reads, and each private cluster has its own."""
    importlib.import_module("ray._raylet").AuthenticationTokenLoader.instance().reset_cache()


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    # Ray's sockets lie below it, and a socket's path may have only 107 bytes.
    parent = None if len(tempfile.gettempdir()) < 20 else "/tmp"
    return tempfile.TemporaryDirectory(prefix="grl", dir=parent, ignore_cleanup_errors=True)


def _start(scratch: Path, workers: int) -> None:
    import ray
    from ray._private import ray_constants

    (scratch / ".ray").mkdir(0o700)  # Ray would make a token itself, but announce it.
    (scratch / ".ray" / "auth_token").touch(0o600)
    (scratch / ".ray" / "auth_token").write_text(secrets.token_hex(32))
    # Ray read its variable when it was imported, which the user's own code may have done earlier.
    was_open, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with _environment(local_environment(scratch) | {"OMP_NUM_THREADS": "1"}):
            ray.init(
                address="local",  # Otherwise Ray joins any cluster that happens to run on this machine.
                num_cpus=workers,  # Actors that ask for more CPUs than Ray counts would wait forever.
                num_gpus=0,
                include_dashboard=False,
                logging_level=logging.ERROR,
                _temp_dir=str(scratch),
            )
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = was_open


def _join(address: str) -> None:
    import ray

    host, _, port = address.rpartition(":")
    try:
        if address == "local":
            raise ValueError("without an address, graphrl starts its own Ray")
        if port.isdigit() and "//" not in host:  # Ray itself would go on trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        elif address != "auto":
            raise ValueError("that is not of the form HOST:PORT")
        ray.init(address=address, logging_level=logging.ERROR)
    except Exception as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address}: {str(error).rstrip('.')}. Give the address that the head "
            "node printed, from a machine of that cluster, or leave --address out."
        ) from None


@contextlib.contextmanager
def _environment(values: Mapping[str, str | None]) -> Iterator[None]:
    def apply(changes: Mapping[str, str | None]) -> None:
        for name, value in changes.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})

    before = {name: os.environ.get(name) for name in values}
    apply(values)
    try:
        yield
    finally:
        apply(before)


@contextlib.contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """`ray.init` replaces the handler."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread() and handler is not None:
            signal.signal(signal.SIGTERM, handler)
