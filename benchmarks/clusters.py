"""Run graphrl on real Ray clusters, and compare each end with an unbroken local run's. It needs root, on Linux.

    python benchmarks/clusters.py jobs autoscaler autoscaler-v1 fixed sweep

It also needs the extra `cluster`. Everything runs in a new network namespace, which has only a loopback interface.
An autoscaler's machines are those of Ray's fake multi-node provider: real raylets, on this machine.
"""

import argparse
import contextlib
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import faults
import psutil
from faults import require, wait_for

from graphrl.core.errors import InputError
from graphrl.distributed import cluster, cluster_cleanup, placement
from graphrl.store.folder import RunFolder

RAY = str(Path(sys.executable).with_name("ray"))
ADDRESS, DASHBOARD = "127.0.0.1:6379", "--address=http://127.0.0.1:8265"
MARK = "GRAPHRL_TEST_CLUSTER"  # All processes of a cluster inherit it.
STORE_BYTES = 200_000_000
PPO = (
    "algo=ppo env=env.py:make hidden_sizes=[32] num_envs=1 rollout_steps=128 batch_size=128 n_epochs=2 log_freq=256 "
    "total_timesteps=12288 checkpoint_freq=1024 eval_freq=4096 eval_episodes=1 intra_op_threads=1 inter_op_threads=1 "
    "learner_path=plain"
)
ON_WORKERS = f"{PPO} workers=2"
ENV_FILE = "import gymnasium\ndef make(): return gymnasium.make('Pendulum-v1', g=9)\n"
SLOW_SECONDS = 6  # Twice what `ray job stop` allows by default.


def flags(settings: str) -> list[str]:
    return [f"--set={one}" for one in settings.split()]


def run(*command: object, status: int = 0) -> str:
    """Run a command, check its exit status, and return what it printed."""
    result = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(result.stdout, end="", file=sys.stderr)
    require(result.returncode == status, f"{command} ended with {result.returncode}")
    return result.stdout


def require_unbroken(folder: Path, settings: str) -> None:
    """Compare a run with one that this machine trains alone."""
    unbroken = Path("..", "unbroken-" + "".join(settings.removeprefix(PPO).split()))
    in_process = " worker_backend=in_process" if "workers" in settings else ""
    if not unbroken.exists():
        run(*faults.RUN, f"--out={unbroken}", *flags(settings + in_process))
    found, reasons = faults.differences(folder, unbroken), RunFolder(folder).manifest()["inexact_because"]
    require(not found and not reasons, f"{folder} differs in {found}: {reasons}")
    print(f"  {folder} has the unbroken run's hash, {RunFolder(folder).summary()['weights_sha256'][:12]}", flush=True)


def saved_step(folder: Path) -> int:
    return max((int(path.stem.removeprefix("step-")) for path in RunFolder(folder).checkpoints.paths()), default=0)


def start_head(*options: str, dashboard: bool, **variables: str) -> None:
    command = [RAY, "start", "--head", "--node-ip-address=127.0.0.1", "--port=6379", "--disable-usage-stats", *options]
    command += [f"--include-dashboard={dashboard}", f"--object-store-memory={STORE_BYTES}"]
    for _ in range(3):  # On a busy machine, the raylet gives up on an agent that is slow to start.
        if not subprocess.run(command, env=os.environ | variables | {MARK: "1"}, stdout=subprocess.DEVNULL).returncode:
            return
        kill_all(MARK, "1")
    require(False, "Ray did not start")


def start_autoscaler(*, version: int, max_workers: int, dashboard: bool = False) -> None:
    """Start a head without CPUs, whose autoscaler adds machines of one CPU each."""
    head_id, machine = "f" * 51 + "00000", {"CPU": 1, "object_store_memory": STORE_BYTES}
    # Under its own type, fake_multinode, the provider needs a file of defaults that Ray's wheels lack.
    module = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
    provider = {"type": "external", "module": module, "use_node_id_as_ip": True, "launch_multiple": True}
    provider |= {"disable_node_updaters": True, "disable_launch_config_check": True}
    config: dict[str, Any] = {"cluster_name": "test", "provider": provider, "max_workers": max_workers}
    config["available_node_types"] = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "small": {"resources": machine, "node_config": {}, "min_workers": 0, "max_workers": max_workers},
    }
    config |= {"head_node_type": "ray.head.default", "upscaling_speed": 10, "idle_timeout_minutes": 5}
    config |= {"auth": {}, "docker": {}, "file_mounts": {}, "cluster_synced_files": []}
    steps = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    config |= {f"{step}_commands": [] for step in steps}
    (file := Path("../autoscaler.yaml").resolve()).write_text(json.dumps(config))
    variables = {"RAY_FAKE_CLUSTER": "1", "RAY_CLOUD_INSTANCE_ID": head_id}
    variables |= {"RAY_OVERRIDE_NODE_ID_FOR_TESTING": head_id, "RAY_enable_autoscaler_v2": str(version - 1)}
    start_head("--num-cpus=0", f"--autoscaling-config={file}", dashboard=dashboard, **variables)


def processes_with(variable: str, value: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            env = process.environ()
            if env.get(variable) == value and env.get("RAY_TMPDIR") == os.environ["RAY_TMPDIR"]:
                found.append(process)
    return [process for process in found if process != psutil.Process()]


def kill_all(variable: str, value: str) -> None:
    """Kill the processes that this script has started with this environment variable."""
    while processes := list(filter(faults.is_alive, processes_with(variable, value))):
        for process in processes:
            faults.send(process, signal.SIGKILL)
        time.sleep(0.1)


def submit(*arguments: str, name: str | None = None) -> list[str]:
    """Return the command that submits a job, and prints its output until it ends."""
    options = [DASHBOARD, "--working-dir=.", f"--submission-id={name or secrets.token_hex(4)}"]
    # These nodes share one disk, so each that unpacks the upload at once would replace the job's working directory.
    options.append('--runtime-env-json={"config": {"eager_install": false}}')
    return [RAY, "job", "submit", *options, "--", *faults.RUN, *arguments]


@contextlib.contextmanager
def job_until(condition: Callable[[], object], *arguments: str) -> Iterator[tuple[str, Any]]:
    """Submit a job, yield its name and the condition's first true value, and wait for its end. It prints to job.txt."""
    name, output = secrets.token_hex(4), Path("../job.txt")
    with output.open("w") as file:
        client = subprocess.Popen(submit(*arguments, name=name), stdout=file, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + 200
        while not (value := condition()):
            require(client.poll() is None and time.monotonic() < deadline, "the job did not get that far")
            time.sleep(0.1)
        yield name, value
        require(client.wait(200) == 0 and "Traceback" not in output.read_text(), "the job failed")
    finally:
        print(output.read_text(), file=sys.stderr)


def freeze(folder: Path | None, step: int) -> psutil.Process | None:
    """Suspend and return a run's process, if it has saved this step. Without a folder, look for a sweep's run."""
    for process in processes_with(MARK, "1"):
        with contextlib.suppress(psutil.Error, IndexError):
            words = process.cmdline()
            is_run = words[1] == faults.RUN[1] if folder else words[2] == "graphrl.experiments.run_job"
            if is_run and saved_step(folder or Path(words[3])) >= step:
                process.suspend()
                return process
    return None


def stop_slow_job(folder: Path | None, *arguments: str) -> None:
    """Submit a job and stop it, at a moment when its run needs several seconds to react."""
    with job_until(lambda: freeze(folder, 1024), *arguments) as (name, process):
        run(RAY, "job", "stop", DASHBOARD, "--no-wait", name)
        time.sleep(SLOW_SECONDS)
        require(faults.is_alive(process), "Ray did not wait for the run")
        process.resume()


def jobs() -> None:
    """Stop a job, and submit it again to a new cluster. Then stop one with workers, and submit it with a new file."""

    def new_cluster() -> None:  # As on Kubernetes, nothing is left of the old one but a disk.
        kill_all(MARK, "1")
        shutil.rmtree(Path(os.environ["RAY_TMPDIR"], "ray"))
        shutil.rmtree(os.environ["XDG_DATA_HOME"])
        start_head("--num-cpus=2", dashboard=True)

    start_head("--num-cpus=2", dashboard=True)
    for name, settings, change in (("alone", PPO, new_cluster), ("workers", ON_WORKERS, Path("notes.txt").touch)):
        folder = Path.home() / "graphrl-jobs" / "runs" / name
        stop_slow_job(folder, *(command := [f"--out=runs/{name}", "--resume", *flags(settings)]))
        require((summary := RunFolder(folder).summary())["status"] == "interrupted", f"it did not save: {summary}")
        change()
        run(*submit(*command))
        require(RunFolder(folder).manifest()["resumes"][0]["step"] == summary["steps"], "it lost steps")
        require_unbroken(folder, settings)


def autoscaler(version: int = 2) -> None:
    """Train on workers whose machines do not exist yet. A run that the autoscaler has no room for is refused."""
    start_autoscaler(version=version, max_workers=2)
    command = [*faults.RUN, f"--address={ADDRESS}", "--out=run", *flags(ON_WORKERS)]
    if version == 2:
        require("will not grow" in run(*command, "--set=worker_resources={CPU: 2}", status=2), "it was not refused")
    require("so the run waits" in run(*command), "it did not wait for the autoscaler")
    with cluster.connected(ADDRESS, 0):
        require(placement.total_cpus() == 2, "the autoscaler did not add two machines")
    require_unbroken(Path("run"), ON_WORKERS)


def fixed() -> None:
    """Ask too much of a cluster without autoscaling, whose nodes have the types and ids that KubeRay gives its pods."""
    os.environ["RAY_enable_autoscaler_v2"] = "1"  # noqa: SIM112
    from ray.cluster_utils import Cluster

    def add_pod(group: str, cpus: int) -> Any:
        os.environ.update(RAY_NODE_TYPE_NAME=group, RAY_CLOUD_INSTANCE_ID=secrets.token_hex(4))
        return nodes.add_node(num_cpus=cpus, include_dashboard=False, object_store_memory=STORE_BYTES)

    def is_refused(count: int) -> bool:
        try:
            placement.for_workers(count, {"CPU": 1})
        except InputError:
            return True
        return False

    nodes: Any = Cluster(shutdown_at_exit=False)
    pods = [add_pod("headgroup", 0), add_pod("small", 1), add_pod("small", 1)]
    with cluster.connected(nodes.address, 0):
        require(not is_refused(2) and is_refused(3), "there is room for exactly two workers")
        require(placement.for_run({"CPU": 3, "GPU": 1}) == {"CPU": 1, "GPU": 0}, "a run asked for too much")
        nodes.remove_node(pods[-1])  # Ray's reports then count the dead pod as one that could be launched.
        wait_for(lambda: placement.total_cpus() == 1, "Ray to notice the dead pod")
        require(is_refused(2), "there is room for only one worker")
    printed = run(*faults.RUN, f"--address={nodes.address}", "--out=run", *flags(ON_WORKERS))
    require("they will share" in printed, printed)
    require_unbroken(Path("run"), ON_WORKERS)


def sweep() -> None:
    """Stop a sweep's job under an autoscaler and submit it again. Take its run's machine away. Kill another."""
    folder, copies = Path.home() / "graphrl-jobs/runs/sweep/all/seed-0", Path(os.environ["TMPDIR"])
    start_autoscaler(version=2, max_workers=2, dashboard=True)
    stop_slow_job(None, *(command := ["sweep", "--seeds=1", "--out=runs/sweep", *flags(PPO)]))
    require((summary := RunFolder(folder).summary())["status"] == "interrupted", f"it did not save: {summary}")
    require(not list(copies.glob("grl*")), "the copy of the run was left")

    Path("notes.txt").touch()
    with job_until(lambda: freeze(None, summary["steps"] + 1024), *command) as (_, process):
        copy = Path(process.cmdline()[3])
        wait_for(lambda: saved_step(folder) == saved_step(copy), "the checkpoint to arrive", 60)
        last_saved = saved_step(folder)
        kill_all("RAY_CLOUD_INSTANCE_ID", process.environ()["RAY_CLOUD_INSTANCE_ID"])
        shutil.rmtree(copy, ignore_errors=True)
    require(Path("../job.txt").read_text().count("lost with its machine") == 1, "the loss was not reported once")
    steps = [resume["step"] for resume in RunFolder(folder).manifest()["resumes"]]
    require(steps == [0, summary["steps"], last_saved], f"it began at the steps {steps}")
    require_unbroken(folder, PPO)

    with subprocess.Popen([*faults.RUN, "sweep", "--seeds=1", f"--address={ADDRESS}", *flags(PPO)]) as driver:
        try:
            wait_for(lambda: list(copies.glob("grl*/stderr.txt")), "the run to start", 120)
        finally:
            driver.kill()
    wait_for(lambda: not list(copies.glob("grl*")), "the copy of a killed sweep's run to go", 60)


SCENARIOS: dict[str, Callable[[], None]] = {
    "jobs": jobs, "autoscaler": autoscaler, "autoscaler-v1": lambda: autoscaler(1), "fixed": fixed, "sweep": sweep,
}  # fmt: skip


@contextlib.contextmanager
def scratch_machine() -> Iterator[None]:
    """Give Ray a private home and temporary folder, and enter a project's folder. Afterwards kill the cluster."""
    with cluster_cleanup.temporary_folder("/tmp") as scratch:
        for name in ("home", "tmp", "project"):
            (scratch / name).mkdir()
        (scratch / "project/env.py").write_text(ENV_FILE)
        os.environ |= cluster.local_environment(scratch / "home") | {"RAY_TMPDIR": str(scratch), "SPT_NOENV": "1"}
        os.environ |= {"TMPDIR": str(scratch / "tmp"), "XDG_DATA_HOME": str(scratch / "data")}
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_worker_niceness": "0"}
        os.environ[cluster_cleanup.CLUSTER_VARIABLE] = str(scratch)
        del os.environ[cluster.REAL_HOME_VARIABLE]  # No process of these clusters gets the real home back.
        with contextlib.chdir(scratch / "project"):
            try:
                yield
            except Exception:
                for log in sorted(scratch.glob("ray/session_latest/logs/*")):
                    if log.name in ("monitor.log", "monitor.err", "raylet.err"):
                        print(log.name, *log.read_text().splitlines()[-30:], sep="\n", file=sys.stderr)
                raise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="+", choices=list(SCENARIOS))
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.inside:
        for name in args.scenarios:
            if subprocess.run(["unshare", "-n", sys.executable, __file__, name, "--inside"]).returncode:
                sys.exit(f"{name} failed")
        return
    require(not subprocess.check_output(["ip", "route"]), "this is not a fresh namespace")
    run("ip", "link", "set", "lo", "up")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    print(name := args.scenarios[0], flush=True)
    with scratch_machine():
        SCENARIOS[name]()


if __name__ == "__main__":
    main()
