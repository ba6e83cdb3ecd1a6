"""Real Ray clusters. Each takes seconds to start, as does each worker, so one run carries many checks."""

import contextlib
import os
import random
import re
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import psutil
import pytest

import graphrl
from graphrl.distributed import channel
from graphrl.distributed.cluster import connected, local_environment
from graphrl.store.folder import RunFolder

import support
from sample_envs import Fails

SETTINGS = support.small("ppo", num_envs=1, workers=2)
LINEAR = {"hidden_sizes": [], "optimizer": "sgd"}  # The fewest variables, which build fastest.
ENDLESS = SETTINGS | LINEAR | {"workers": 1, "total_timesteps": 10**7}

# A network namespace with a routable address and a default route, which Ray would pick up. Neither leads anywhere.
NETWORK = (
    "ip link set lo up && ip link add near type veth peer name far && ip link set near up && ip link set far up && "
    'ip address add 192.0.2.2/24 dev near && ip route add default via 192.0.2.1 && exec "$@"'
)
STRACE = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg", "-o", "calls"]
NOTICES = "absl::InitializeLog|MLIR V1 optimization pass"  # TensorFlow 2.20 prints them at any log level.


def can_unshare(flag):
    return shutil.which("unshare") and subprocess.run(["unshare", flag, "true"], capture_output=True).returncode == 0


@contextlib.contextmanager
def endless_run(prefix=(), **options):
    """Yield a command that has begun to train, and all processes below it."""
    command = [*prefix, *support.RUN, "--algo", "ppo", "--out", "run", *support.flags(ENDLESS)]
    process = psutil.Popen(command, start_new_session=True, **options)
    try:
        support.wait_for(lambda: support.rows("run", "progress"), process)
        yield process, process.children(recursive=True)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_a_local_run_keeps_to_loopback_and_after_sigterm_to_all_has_saved_and_left_nothing(tmp_path):
    is_traced = shutil.which("strace") and shutil.which("ip") and can_unshare("-n")
    prefix = ["unshare", "-n", "sh", "-c", NETWORK, "sh", *STRACE] if is_traced else []
    (home := tmp_path / "home").mkdir()
    with tempfile.TemporaryDirectory(dir="/tmp") as temporary, Path("stderr").open("w") as stderr:
        env = os.environ | {"HOME": str(home), "TMPDIR": temporary}
        with endless_run(prefix, env=env, stderr=stderr) as (process, children):
            logged = int(support.rows("run", "progress")[-1]["step"])
            assert len(children) > 3 and any(Path(temporary).iterdir())
            assert all(re.search(NOTICES, line) for line in Path("stderr").read_text().splitlines())
            for child in [*reversed(children), *([] if is_traced else [process])]:  # The driver is the last to know.
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.terminate()
            assert process.wait(60) == 128 + signal.SIGTERM
        support.wait_for(lambda: all(map(support.gone, children)), seconds=20)
        assert not any(Path(temporary).iterdir()) and not list(home.glob("*ray*"))
    assert "Traceback" not in Path("stderr").read_text()

    summary = support.summary("run")
    assert summary["status"] == "interrupted" and summary["steps"] >= logged
    in_process = {"worker_backend": "in_process", "stop_at": summary["steps"] + 32}
    resumed = graphrl.resume("run", quiet=True, **in_process)
    assert resumed.weights_sha256 == support.train("ppo", **ENDLESS | in_process).weights_sha256
    assert RunFolder("run").manifest()["resumes"][0]["step"] == summary["steps"]

    if not is_traced:
        pytest.skip("all else passed, but the check of addresses needs strace, ip and root")
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', Path("calls").read_text()))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.parametrize("algo", ["ppo", support.thorough("sac")])
def test_a_killed_worker_is_replaced_and_the_hash_equals_the_one_in_process(algo, monkeypatch, caplog, capfd):
    """The replacement is behind a firewall. The workers also need an id that only the driver has registered, check
    their environment variables, and must close their environments."""
    folder, driver, variables = Path.cwd(), os.getpid(), dict(os.environ)
    expected = {"HOME": variables["HOME"], "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}

    def make_env():
        env = Fails("exits", 75, str(folder / "ticket"))
        if os.getpid() != driver:
            assert {name: os.environ[name] for name in expected} == expected
            (marker := folder / f"open-{os.getpid()}").touch()
            env.close = marker.unlink
        return env

    def connect(address, secret, original=channel.connect):
        connection = original(address, secret)
        if Path("ticket").exists():
            return connection
        connection.close()  # Otherwise the worker would go on listening for a while.
        raise TimeoutError("timed out")

    gym.register(env_id := f"OnlyInTheDriver-{algo}-v0", make_env)
    settings = {"workers": 2, "num_envs": 1, "total_timesteps": 256, "normalize_obs": True, "env_processes": 0} | LINEAR
    in_process = support.train(algo, env_id, worker_backend="in_process", **settings)
    plan, handler = support.plan(algo, env_id, **settings), signal.getsignal(signal.SIGTERM)
    Path("ticket").touch()
    monkeypatch.setattr(channel, "connect", connect)
    with contextlib.closing(plan.build_loop()) as loop:
        assert signal.getsignal(signal.SIGTERM) is handler and os.environ["HOME"] == variables["HOME"]
        assert support.advance(loop, 256).model.weights_sha256() == in_process.weights_sha256 and not loop.inexact
        capfd.readouterr()  # Ray has reported the death, but closing must be silent.
    assert capfd.readouterr().err == ""
    assert caplog.text.count("died. Starting another") == caplog.text.count("calls go through Ray") == 1
    assert len(list(folder.glob("open-*"))) == 1  # That of the killed worker.
    assert not [name for name in os.environ.keys() - variables.keys() if name.startswith("RAY")]


@pytest.mark.thorough
def test_a_hung_worker_is_replaced_while_free_running_goes_on(caplog):
    kwargs = {"how": "stalls", "at": 5, "tickets": str(Path("ticket").resolve())}
    plan = support.plan("td3", Fails, workers=2, worker_mode="free_running", worker_timeout=15, env_kwargs=kwargs)
    Path("ticket").touch()  # After the determinism check, which would take it.
    with contextlib.closing(plan.build_loop()) as loop:
        support.advance(loop, 500)
        assert "no answer" not in caplog.text and loop.learner.updates == 460
        support.wait_for(lambda: loop.advance() is None or "no answer" in caplog.text)
        assert len(support.advance(loop, loop.steps + 200).replay) == min(loop.steps, 5000)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("number", "status", "outcome"), [(signal.SIGINT, 130, "interrupted"), (signal.SIGKILL, -signal.SIGKILL, "running")]
)
def test_no_process_outlives_the_driver(number, status, outcome):
    with endless_run() as (driver, children):
        if number == signal.SIGINT:
            os.killpg(driver.pid, number)  # As a terminal does.
        else:
            driver.send_signal(number)
        assert driver.wait(60) == status
    support.wait_for(lambda: all(map(support.gone, children)), seconds=20)
    assert support.summary("run")["status"] == outcome


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("run", "kinds"),
    [
        ("ppo", ["SIGTERM to all", "SIGKILL to the raylet"]),
        ("tree", ["SIGKILL to an inner node"]),
        ("apex", ["SIGHUP to all", "SIGKILL to the GCS", "SIGKILL at the start"]),
        ("single", ["SIGKILL to an environment", "logs saved again", "SIGKILL to the driver"]),
    ],
)
def test_a_part_of_the_fault_campaign(run, kinds):
    faults = runpy.run_path(str(support.ROOT / "benchmarks" / "faults.py"))
    assert faults["campaign"](run, kinds, random.Random(0)) == []


@pytest.mark.thorough
def test_a_tree_under_tls_gives_the_hash_in_process(tls_variables):
    settings = SETTINGS | LINEAR | {"workers": 5, "batch_size": 20}
    arguments = ["--algo", "ppo", "--out", "run", *support.flags(settings)]
    assert "connect" not in support.command(*arguments, env=os.environ | tls_variables()).stderr  # No fallback.
    in_process = support.train("ppo", worker_backend="in_process", **settings)
    assert support.summary("run")["weights_sha256"] == in_process.weights_sha256


@pytest.mark.thorough
def test_one_process_can_start_one_private_cluster_after_another():
    for _ in range(2):
        with connected(None, 1):
            import ray

            assert ray.get(ray.remote(lambda: 7).remote(), timeout=120) == 7


ENV_FILE = """
import os, pathlib, gymnasium
from my_gravity import G

def make(log):
    with open(log, "a") as file:
        print(os.environ.get("NODE"), pathlib.Path(log).with_name("mine").joinpath("env.py").exists(), file=file)
    return gymnasium.make("Pendulum-v1", g=G)

def encode(x):
    return x * G
"""

# Runs until its input is closed. The second node starts in a mount namespace in which the user's folder is empty.
TWO_NODES = """
import ctypes, os, subprocess, sys
from ray.cluster_utils import Cluster

cluster = Cluster()
os.environ["NODE"] = "head"
cluster.add_node(num_cpus=1, include_dashboard=False)
assert ctypes.CDLL(None).unshare(0x20000) == 0
subprocess.run(["mount", "-t", "tmpfs", "none", sys.argv[1]], check=True)
os.environ["NODE"] = "second"
cluster.add_node(num_cpus=1)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.mark.thorough
@pytest.mark.skipif(not can_unshare("-m"), reason="needs root, to hide the user's files from the second node")
def test_two_nodes_train_and_sweep_on_a_users_file_that_one_of_them_lacks(tmp_path):
    (mine := tmp_path / "mine").mkdir()
    (mine / "env.py").write_text(ENV_FILE)
    (mine / "my_gravity.py").write_text("G = 3.0")
    settings = SETTINGS | {"env_kwargs": {"log": str(tmp_path / "log")}, "encoder": "mine/env.py:encode"}
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        env = os.environ | local_environment(Path(home)) | {"RAY_TMPDIR": home}
        env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(32).hex()}
        command = ["unshare", "-m", sys.executable, "-c", TWO_NODES, mine]
        with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as nodes:
            address = nodes.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            arguments = ["--algo", "ppo", "--env", "mine/env.py:make", "--address", address, "--out", "run"]
            support.command(*arguments, *support.flags(settings), env=env)
            made_for_workers = set((tmp_path / "log").read_text().splitlines())
            (tmp_path / "log").unlink()
            alone = {key: value for key, value in settings.items() if key != "workers"}
            support.command("sweep", *arguments[:-1], "sweep", "--seeds", 2, *support.flags(alone), env=env)

    assert {"head True", "second False"} <= made_for_workers
    assert {"head True", "second False"} <= set((tmp_path / "log").read_text().splitlines())
    swept = support.train("ppo", "mine/env.py:make", seed=1, **alone)
    assert support.summary("sweep/all/seed-1")["weights_sha256"] == swept.weights_sha256
    in_process = support.train("ppo", "mine/env.py:make", worker_backend="in_process", **settings)
    assert support.summary("run")["weights_sha256"] == in_process.weights_sha256
