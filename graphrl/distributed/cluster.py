"""Joining a Ray cluster, or starting a private one that never leaves the loopback interface."""

from __future__ import annotations

import contextlib
import importlib
import logging
import math
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from graphrl.core import gpus
from graphrl.core.errors import InputError
from graphrl.distributed import cluster_cleanup

REAL_HOME = "GRAPHRL_REAL_HOME"
JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # `ray job submit` sets it for its entrypoint.
PULSE_SECONDS = 0.25
SILENT_SECONDS = 30  # Ray ends a driver that has not reached its head for 60.

_HOMES = ("HOME", "USERPROFILE")  # Windows reads the second.
_NICENESS = "RAY_worker_niceness"
_LOCAL_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Selects the loopback address, on Linux too.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_QUIET = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}  # Ray 2.55 warns unless it is set. Workers hide GPUs themselves.
# A process that touches the object store after its raylet's death is ended on the spot. So arrays travel in the calls.
# It does not matter, then, that Ray moves its store to the disk where /dev/shm is small.
_INLINE = {"max_direct_call_object_size": 200_000_000, "task_rpc_inlined_bytes_limit": 400_000_000}


def local_environment(home: Path) -> dict[str, str]:
    """The variables under which Ray's daemons keep to this machine. `home` is a private, empty folder.

    With its defaults Ray listens on the routable address, and asks cloud metadata addresses which provider it runs
    on, even with usage statistics off. It skips that if it finds this file in its home.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return _LOCAL_ONLY | dict.fromkeys(_HOMES, str(home)) | {REAL_HOME: str(Path.home())}


def restore_home() -> None:
    """In a worker of a private cluster."""
    if REAL_HOME in os.environ:
        os.environ.update(dict.fromkeys(_HOMES, os.environ[REAL_HOME]))


def own_address() -> str:
    """By which the cluster knows this machine."""
    return str(importlib.import_module("ray.util").get_node_ip_address())


def of_job() -> str | None:
    """The address of the cluster that this process is a Ray job of."""
    return os.environ.get("RAY_ADDRESS", "auto") if JOB in os.environ else None


@contextlib.contextmanager
def connected(address: str | None, workers: int, needs: Mapping[str, float] | None = None) -> Iterator[None]:
    """A cluster that the user has joined already, names by its address or has submitted a job to is left as it is.
    Otherwise a private one starts, with room for these workers and their `needs`."""
    address = address or of_job()
    with _environment({**_QUIET, **({} if address else _LOCAL_ONLY)}), contextlib.ExitStack() as stack:
        left_by_ray = ("RAY_AUTH_MODE", "RAY_CLIENT_MODE")
        stack.enter_context(_environment({name: os.environ.get(name) for name in left_by_ray}))
        import ray

        if not ray.is_initialized():
            offer = {} if address else _offer(workers, needs or {})
            if not address:  # It is the default only from Ray 2.59 on.
                stack.enter_context(_environment({"RAY_AUTH_MODE": "token"}))
            stack.callback(_forget_token)
            _forget_token()
            scratch = Path(stack.enter_context(_scratch_folder()))
            if not address:
                command = [sys.executable, "-P", cluster_cleanup.__file__, str(scratch)]
                stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True))
                stack.callback(cluster_cleanup.clear_up, str(scratch))  # The janitor may have been ended too.
            stack.callback(ray.shutdown)
            with _keeping_sigterm():
                _join(address) if address else _start(scratch, offer)
        yield


class HealthCheck:
    """Tells when the cluster's head or this machine's raylet has ended. Ray itself would block then, or end this
    process without a word, so it is not asked."""

    def __init__(self) -> None:
        import ray

        context: Any = ray.get_runtime_context()
        host, _, port = context.gcs_address.rpartition(":")
        ports = {"head (GCS)": (host.strip("[]"), int(port))}
        for node in ray.nodes():  # type: ignore[no-untyped-call]
            if node["NodeID"] == context.get_node_id():
                ports["raylet on this machine"] = node["NodeManagerAddress"], node["NodeManagerPort"]
        self._ports = {name: port for name, port in ports.items() if not _knock(port)}
        self._heard = dict.fromkeys(self._ports, time.monotonic())
        self._felt, self._lost = 0.0, ""

    def lost(self, *, anew: bool = False) -> str:
        """The part that has ended, if one has. Unless `anew`, the answer may be a moment old."""
        if not self._lost and (anew or time.monotonic() - self._felt > PULSE_SECONDS):
            for name, port in self._ports.items():
                if not (error := _knock(port)):
                    self._heard[name] = time.monotonic()
                elif isinstance(error, ConnectionError) or time.monotonic() - self._heard[name] > SILENT_SECONDS:
                    self._lost = self._lost or name
            self._felt = time.monotonic()
        return self._lost


def _knock(port: tuple[str, int]) -> OSError | None:
    try:
        socket.create_connection(port, timeout=2).close()
    except OSError as error:
        return error
    return None


def _forget_token() -> None:
    """Ray remembers the first token that it reads, and each private cluster has its own."""
    importlib.import_module("ray._raylet").AuthenticationTokenLoader.instance().reset_cache()


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    # Ray's sockets lie below it, and a socket's path may have only 107 bytes.
    parent = None if len(tempfile.gettempdir()) < 20 else "/tmp"
    return tempfile.TemporaryDirectory(prefix="grl", dir=parent, ignore_cleanup_errors=True)


def _offer(workers: int, needs: Mapping[str, float]) -> dict[str, Any]:
    """What a private cluster counts. Actors that ask for more would wait forever."""
    if others := needs.keys() - {"CPU", "GPU", "memory"}:
        raise InputError(
            f"worker_resources asks for {min(others)}, which only a cluster of your own can have. Add --address, or "
            "leave it out."
        )
    wanted = math.ceil(workers / int(1 / share + 1e-6) if 0 < (share := needs.get("GPU", 0)) < 1 else workers * share)
    if wanted and wanted > len(present := gpus.visible()):
        raise InputError(
            f"The workers ask for {wanted} GPUs, and this machine has {len(present)}. Lower worker_resources."
        )
    return {"num_cpus": math.ceil(workers * needs.get("CPU", 1)), "num_gpus": wanted}


def _start(scratch: Path, offer: Mapping[str, Any]) -> None:
    import ray
    from ray._private import ray_constants

    (scratch / ".ray").mkdir(0o700)  # Ray would make a token itself, but announce it.
    (scratch / ".ray" / "auth_token").touch(0o600)
    (scratch / ".ray" / "auth_token").write_text(secrets.token_hex(32))
    # Ray read its variable when it was imported, which the user's own code may have done earlier.
    was_open, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        # Without SPT_NOENV, Ray's agents write their titles over the variables that the janitor knows them by.
        marks = {cluster_cleanup.MARK: str(scratch), "SPT_NOENV": "1"}
        # At Ray's own niceness of 15, any other busy program on the machine would starve the workers.
        shares = {"OMP_NUM_THREADS": "1", _NICENESS: os.environ.get(_NICENESS, "0")}
        with _environment(local_environment(scratch) | marks | shares):
            ray.init(
                address="local",  # Otherwise Ray joins any cluster that happens to run on this machine.
                include_dashboard=False,
                logging_level=logging.ERROR,
                _temp_dir=str(scratch),
                _system_config=dict(_INLINE),
                **offer,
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
    except SystemExit as stop:  # Ray's exits with the bare number.
        raise SystemExit(128 + signal.SIGTERM) if stop.code == signal.SIGTERM else stop from None
    finally:
        if threading.current_thread() is threading.main_thread() and handler is not None:
            signal.signal(signal.SIGTERM, handler)
