"""Joining a Ray cluster, or starting a private one that never leaves the loopback interface."""

from __future__ import annotations

import contextlib
import functools
import importlib
import logging
import math
import os
import secrets
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from graphrl.core import gpus
from graphrl.core.environment_variables import environment
from graphrl.core.errors import InputError
from graphrl.distributed import cluster_cleanup

REAL_HOME_VARIABLE = "GRAPHRL_REAL_HOME"
RAY_JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # `ray job submit` sets it for its entrypoint.
HEALTH_CHECK_SECONDS = 0.25
UNREACHABLE_SECONDS = 30  # Ray kills a driver that has not reached the head for 60.

_HOME_VARIABLES = ("HOME", "USERPROFILE")  # Windows reads the second.
_NICENESS = "RAY_worker_niceness"
_LOCAL_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Selects the loopback address, on Linux too.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # After `ray start`, the dashboard would report that the statistics are off.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_QUIET = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}  # Ray 2.55 warns unless it is set. Workers hide GPUs themselves.
# Ray kills a process that touches the object store after its raylet has died, so arrays are sent inside the calls.
# It then does not matter that Ray moves its store to the disk where /dev/shm is small.
_INLINE_ARRAYS = {"max_direct_call_object_size": 200_000_000, "task_rpc_inlined_bytes_limit": 400_000_000}
# Only a dashboard reads task events. If a signal has ended the head too, Ray would try to send the last ones for 5 s.
_NO_TASK_EVENTS = {"task_events_report_interval_ms": 0}


@contextlib.contextmanager
def connected(address: str | None, workers: int, needs: Mapping[str, float] | None = None) -> Iterator[None]:
    """Connect to Ray for the duration of the block.

    If the user has called `ray.init`, passed an `address` or submitted a Ray job, that cluster is used unchanged.
    Otherwise a private one starts, with room for `workers` actors that have these resource `needs` each.
    """
    address = address or job_address()
    variables = _QUIET if address else _QUIET | _LOCAL_ONLY
    with environment(variables, also_restore=("RAY_AUTH_MODE", "RAY_CLIENT_MODE")), contextlib.ExitStack() as stack:
        import ray

        if not ray.is_initialized():
            if address:
                init = functools.partial(_join, address)
            else:
                resources = _total_resources(workers, needs or {})
                os.environ["RAY_AUTH_MODE"] = "token"  # It is the default only from Ray 2.59 on.
                # Ray's sockets lie below the folder, and a socket's path may have only 107 bytes.
                parent = None if len(tempfile.gettempdir()) < 20 else "/tmp"
                folder = stack.enter_context(cluster_cleanup.temporary_folder(parent))
                init = functools.partial(_start, folder, resources)
            _forget_token()
            stack.callback(_forget_token)
            stack.callback(ray.shutdown)
            with _keeping_sigterm_handler():
                init()
        yield


def local_environment(home: Path) -> dict[str, str]:
    """Return the environment variables that keep Ray's daemons on this machine. `home` is a private, empty folder.

    By default Ray listens on the routable address, and asks cloud metadata addresses which provider it runs on, even
    with usage statistics off. It skips that look-up if its home folder has the file that is written here.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return _LOCAL_ONLY | dict.fromkeys(_HOME_VARIABLES, str(home)) | {REAL_HOME_VARIABLE: str(Path.home())}


def restore_home() -> None:
    """Point HOME back at the user's folder, in a worker that has inherited a private cluster's."""
    if REAL_HOME_VARIABLE in os.environ:
        os.environ.update(dict.fromkeys(_HOME_VARIABLES, os.environ[REAL_HOME_VARIABLE]))


def node_address() -> str:
    """Return the IP address by which the cluster knows this machine."""
    return str(importlib.import_module("ray.util").get_node_ip_address())


def job_address() -> str | None:
    """Return the cluster's address if `ray job submit` started this process."""
    return os.environ.get("RAY_ADDRESS", "auto") if RAY_JOB_VARIABLE in os.environ else None


class HealthCheck:
    """Detects the death of the cluster's head or of this machine's raylet, by connecting to their ports.

    Ray cannot be asked: a call would then block, or kill this process without a message.
    """

    def __init__(self) -> None:
        import ray

        context: Any = ray.get_runtime_context()
        host, _, port = context.gcs_address.rpartition(":")
        addresses = {"head (GCS)": (host.strip("[]"), int(port))}
        for node in ray.nodes():  # type: ignore[no-untyped-call]
            if node["NodeID"] == context.get_node_id():
                addresses["raylet on this machine"] = node["NodeManagerAddress"], node["NodeManagerPort"]
        self._addresses = {name: address for name, address in addresses.items() if not _connection_error(address)}
        self._last_reached = dict.fromkeys(self._addresses, time.monotonic())
        self._last_checked, self._dead = 0.0, ""

    def dead_component(self, *, refresh: bool = False) -> str:
        """Return the name of the component that has died, or "". Without `refresh`, a recent answer is reused."""
        if not self._dead and (refresh or time.monotonic() - self._last_checked > HEALTH_CHECK_SECONDS):
            for name, address in self._addresses.items():
                error, now = _connection_error(address), time.monotonic()
                if not error:
                    self._last_reached[name] = now
                elif isinstance(error, ConnectionError) or now - self._last_reached[name] > UNREACHABLE_SECONDS:
                    self._dead = self._dead or name
            self._last_checked = time.monotonic()
        return self._dead


def _connection_error(address: tuple[str, int]) -> OSError | None:
    try:
        socket.create_connection(address, timeout=2).close()
    except OSError as error:
        return error
    return None


def _forget_token() -> None:
    """Clear Ray's cache of the authentication token, because each private cluster has its own."""
    importlib.import_module("ray._raylet").AuthenticationTokenLoader.instance().reset_cache()


def _total_resources(workers: int, needs: Mapping[str, float]) -> dict[str, Any]:
    """Return the resources that a private cluster must declare. Actors that ask for more would wait forever."""
    if custom := needs.keys() - {"CPU", "GPU", "memory"}:
        raise InputError(
            f"worker_resources asks for {min(custom)}, which only a cluster of your own can have. Add --address, or "
            "remove that resource."
        )
    share = needs.get("GPU", 0)
    # A worker's fraction of a GPU cannot span two GPUs.
    num_gpus = math.ceil(workers / int(1 / share + 1e-6) if 0 < share < 1 else workers * share)
    if num_gpus and num_gpus > len(present := gpus.visible()):
        raise InputError(
            f"The workers ask for {num_gpus} GPUs, and this machine has {len(present)}. Lower worker_resources."
        )
    return {"num_cpus": math.ceil(workers * needs.get("CPU", 1)), "num_gpus": num_gpus}


def _start(folder: Path, resources: Mapping[str, Any]) -> None:
    import ray
    from ray._private import ray_constants

    token = folder / ".ray" / "auth_token"  # Ray would create one itself, but print a notice.
    token.parent.mkdir(0o700)
    token.touch(0o600)
    token.write_text(secrets.token_hex(32))
    variables = local_environment(folder) | {
        cluster_cleanup.CLUSTER_VARIABLE: str(folder),
        "SPT_NOENV": "1",  # Otherwise Ray's agents write their process titles over the variable above.
        "OMP_NUM_THREADS": "1",
        _NICENESS: os.environ.get(_NICENESS, "0"),  # At Ray's 15, any other busy program would starve the workers.
    }
    # Ray read the loopback variable when it was imported, which the user's own code may have done earlier.
    original, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with environment(variables):
            ray.init(
                address="local",  # Otherwise Ray joins any cluster that happens to run on this machine.
                include_dashboard=False,
                logging_level=logging.ERROR,
                _temp_dir=str(folder),
                _system_config=_INLINE_ARRAYS | _NO_TASK_EVENTS,
                **resources,
            )
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = original


def _join(address: str) -> None:
    import ray

    host, _, port = address.rpartition(":")
    try:
        if address == "local":
            raise ValueError("without an address, graphrl starts its own Ray")
        if port.isdigit() and "//" not in host:  # Fail early: Ray itself would keep trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        elif address != "auto":
            raise ValueError("that is not of the form HOST:PORT")
        ray.init(address=address, logging_level=logging.ERROR)
    except Exception as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address}: {str(error).rstrip('.')}. Pass the address that the head "
            "node printed, from a machine of that cluster, or leave --address out."
        ) from None


@contextlib.contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """Restore the SIGTERM handler, which `ray.init` replaces."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    except SystemExit as stop:  # Ray's handler exits with the signal's number, where 128 plus that is usual.
        raise SystemExit(128 + signal.SIGTERM) if stop.code == signal.SIGTERM else stop from None
    finally:
        if threading.current_thread() is threading.main_thread() and handler is not None:
            signal.signal(signal.SIGTERM, handler)
