"""Starting, joining, watching and cleaning up a cluster, with `ray.init` replaced."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from graphrl import InputError
from graphrl.distributed import cluster

import support


def test_a_private_cluster_keeps_to_this_machine_and_has_a_token_and_a_private_home(monkeypatch):
    def init(**options):
        seen.update(os.environ, **options, is_routable=sys.modules["ray._private.ray_constants"].ENABLE_RAY_CLUSTER)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)

    monkeypatch.delenv("RAY_worker_niceness")
    monkeypatch.setattr("ray.init", init)
    seen, variables, handler = {}, dict(os.environ), signal.getsignal(signal.SIGTERM)
    with cluster.connected(None, 3, {"CPU": 2}):
        assert seen["HOME"] == seen["USERPROFILE"] == seen["_temp_dir"] != os.environ["HOME"]
        assert Path(seen["HOME"], "ray_bootstrap_config.yaml").exists()
        assert Path(seen["HOME"], ".ray/auth_token").stat().st_mode & 0o777 == 0o600
        assert signal.getsignal(signal.SIGTERM) is handler
    expected = {"address": "local", "include_dashboard": False, "is_routable": False, "num_cpus": 6}
    expected |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token"}
    expected |= {"RAY_worker_niceness": "0", "SPT_NOENV": "1", "RAY_USAGE_STATS_REPORT_URL": ""}
    assert {key: seen[key] for key in expected} == expected
    assert seen["_system_config"]["task_events_report_interval_ms"] == 0
    assert os.environ == variables and not Path(seen["HOME"]).exists()


KILLED_DRIVER = """
import os, signal, subprocess, sys
from unittest import mock
from graphrl.distributed import cluster

def init(_temp_dir, **options):
    daemon = subprocess.Popen(["sleep", "60"], stdout=subprocess.DEVNULL, start_new_session=True)
    print(daemon.pid, _temp_dir, flush=True)

ray = mock.Mock(init=init, is_initialized=lambda: False)
sys.modules.update({"ray": ray, "ray._private": ray, "ray._raylet": ray})
with cluster.connected(None, 1):
    sys.stdin.read()
"""


def test_the_processes_and_the_folder_of_a_cluster_do_not_outlive_a_killed_driver():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", KILLED_DRIVER]
    with subprocess.Popen(command, cwd=support.ROOT, start_new_session=True, **pipes) as driver:
        pid, folder = driver.stdout.readline().split()
        daemon = psutil.Process(int(pid))
        os.killpg(driver.pid, signal.SIGKILL)
    support.wait_for(lambda: support.gone(daemon) and not Path(folder).exists(), seconds=20)


def test_an_address_is_checked(monkeypatch):
    monkeypatch.setattr("ray.init", None)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        with pytest.raises(InputError, match="no effect without Ray workers"):
            support.train("ppo", address=address)
        with pytest.raises(InputError, match=r"Cannot join a Ray cluster.*refused"):
            support.train("ppo", workers=1, address=address)
    for address, reason in {"local": "starts its own Ray", "no-port": "HOST:PORT"}.items():
        with pytest.raises(InputError, match=reason), cluster.connected(address, 1):
            pass


@pytest.mark.parametrize(("port", "component"), [(1, "head (GCS)"), (2, "raylet on this machine")])
def test_a_refused_port_is_dead_at_once_and_a_silent_one_after_a_while(port, component, monkeypatch):
    errors, context = {}, SimpleNamespace(gcs_address="127.0.0.1:1", get_node_id=lambda: "here")
    monkeypatch.setattr(cluster, "_connection_error", lambda address: errors.get(address[1]))
    monkeypatch.setattr("ray.get_runtime_context", lambda: context)
    monkeypatch.setattr("ray.nodes", lambda: [{"NodeID": "here", "NodeManagerAddress": "", "NodeManagerPort": 2}])
    refused, silent = cluster.HealthCheck(), cluster.HealthCheck()
    assert refused.dead_component() == ""
    errors[port] = ConnectionRefusedError()
    assert refused.dead_component(refresh=True) == component
    errors[port] = TimeoutError()
    assert silent.dead_component() == ""
    monkeypatch.setattr(cluster, "UNREACHABLE_SECONDS", -1)
    assert silent.dead_component(refresh=True) == component
