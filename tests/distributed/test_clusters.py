"""Whole commands: what they connect to, what they leave behind, and a cluster of two nodes."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from graphrl import InputError
from graphrl.distributed.cluster import local_environment

import support

SETTINGS = support.small("ppo", num_envs=1, workers=2)


def can_unshare(flag):
    return (
        bool(shutil.which("unshare")) and subprocess.run(["unshare", flag, "true"], capture_output=True).returncode == 0
    )


@pytest.mark.skipif(
    not (shutil.which("strace") and shutil.which("ip") and can_unshare("-n")), reason="needs strace, ip, root"
)
def test_a_local_run_keeps_to_loopback_and_equals_the_run_in_process(tmp_path):
    """The namespace has a routable address and a default route, which Ray would pick up, and neither leads anywhere."""
    network = (
        "ip link set lo up && ip link add near type veth peer name far && ip link set near up && ip link set far up && "
        'ip address add 192.0.2.2/24 dev near && ip route add default via 192.0.2.1 && exec "$@"'
    )
    trace = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg", "-o", "calls"]
    (home := tmp_path / "home").mkdir()
    prefix, env = ["unshare", "-n", "sh", "-c", network, "sh", *trace], os.environ | {"HOME": str(home)}
    settings = SETTINGS | {"workers": 3}  # More than a small machine has cores.
    result = support.command("--algo", "ppo", "--out", "run", *support.flags(settings), prefix=prefix, env=env)

    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', Path("calls").read_text()))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert result.stderr == "" and not list(home.glob("*ray*"))
    in_process = support.train("ppo", worker_backend="in_process", **settings)
    assert support.summary("run")["weights_sha256"] == in_process.weights_sha256


@pytest.mark.parametrize("ending", ["ctrl-c", "crash"])
def test_no_process_outlives_the_driver(ending):
    arguments = ["--algo", "ppo", "--out", "run", *support.flags(SETTINGS | {"workers": 1, "total_timesteps": 10**7})]
    driver = subprocess.Popen([*support.RUN, *arguments], start_new_session=True)
    support.wait_for(lambda: support.rows("run", "progress"), driver)
    family = psutil.Process(driver.pid).children(recursive=True)
    assert len(family) > 3
    os.killpg(driver.pid, signal.SIGINT) if ending == "ctrl-c" else driver.kill()
    assert driver.wait(60) == (130 if ending == "ctrl-c" else -signal.SIGKILL)

    def gone(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    support.wait_for(lambda: all(map(gone, family)), seconds=90)
    assert support.summary("run")["status"] == ("interrupted" if ending == "ctrl-c" else "running")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_an_address_is_checked():
    with pytest.raises(InputError, match="no effect without Ray workers"):
        support.train("ppo", address="127.0.0.1:1")
    with pytest.raises(InputError, match=r"Cannot join a Ray cluster.*refused"):
        support.train("ppo", workers=1, address=f"127.0.0.1:{free_port()}")


ENV_FILE = """
import os, pathlib, gymnasium
from my_gravity import G

def make(log):
    with open(log, "a") as file:
        print(os.environ.get("NODE"), pathlib.Path(log).with_name("mine").joinpath("env.py").exists(), file=file)
    return gymnasium.make("Pendulum-v1", g=G)
"""


@pytest.mark.skipif(not can_unshare("-m"), reason="needs root, to hide the user's files from the second node")
def test_two_nodes_train_on_a_users_file_that_one_of_them_lacks(tmp_path):
    (mine := tmp_path / "mine").mkdir()
    (mine / "env.py").write_text(ENV_FILE)
    (mine / "my_gravity.py").write_text("G = 3.0")
    port = free_port()
    address, settings = f"127.0.0.1:{port}", SETTINGS | {"env_kwargs": {"log": str(tmp_path / "log")}}
    start = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1", "--node-ip-address=127.0.0.1"]
    start += ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
    hide = ["unshare", "-m", "sh", "-c", f'mount -t tmpfs none {mine} && exec "$@"', "sh"]

    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home, contextlib.ExitStack() as nodes:
        env = os.environ | local_environment(Path(home)) | {"RAY_AUTH_MODE": "token"}
        env["RAY_AUTH_TOKEN"] = os.urandom(32).hex()
        head = [*start, "--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={home}"]
        for name, command in [("head", head), ("second", [*hide, *start, f"--address={address}"])]:
            with (log := tmp_path / f"{name}.log").open("w") as out:
                node = subprocess.Popen(
                    command, env=env | {"NODE": name, "PYTHONUNBUFFERED": "1"}, stdout=out, stderr=out
                )
            nodes.callback(node.wait, 60)
            nodes.callback(node.terminate)
            support.wait_for(lambda log=log: "Ray runtime started" in log.read_text(), node)
        arguments = ["--algo", "ppo", "--env", "mine/env.py:make", "--address", address, "--out", "run"]
        support.command(*arguments, *support.flags(settings), env=env)

    assert {"head True", "second False"} <= set((tmp_path / "log").read_text().splitlines())
    in_process = support.train("ppo", "mine/env.py:make", worker_backend="in_process", **settings)
    assert support.summary("run")["weights_sha256"] == in_process.weights_sha256
