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
from collections.abc import Callable, Iterator, Mapping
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
MARK = "GRAPHRL_TEST_NODE"  # The processes of a node inherit it.
PPO = (
    "algo=ppo env=env.py:Held hidden_sizes=[32] num_envs=1 rollout_steps=128 batch_size=128 n_epochs=2 log_freq=256 "
    "total_timesteps=4096 checkpoint_freq=1024 eval_freq=2048 eval_episodes=1 intra_op_threads=1 inter_op_threads=1 "
    "learner_path=plain"
)
ON_WORKERS = f"{PPO} workers=2"

# While the file `hold` exists, an environment that has taken 1,200 steps slows down. A run thus waits for its fault.
# The file `stall` makes one step take 6 seconds, which is twice what `ray job stop` allows by default.
ENV_FILE = """
import os, time, gymnasium

class Held(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("Pendulum-v1"))
        self.steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps > 1200 and os.path.exists("{0}/hold"):
            time.sleep(0.5)
            if os.path.exists("{0}/stall"):
                os.rename("{0}/stall", "{0}/stalled")
                time.sleep(6)
        return super().step(action)
"""


def flags(settings: str) -> list[str]:
    return [f"--set={one}" for one in settings.split()]


def run(*command: object, status: int = 0) -> str:
    """Run a command, check its exit status, and return what it printed."""
    result = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    require(result.returncode == status, f"{command} ended with {result.returncode}:\n{result.stdout}")
    return result.stdout


def require_unbroken(folder: Path, settings: str) -> None:
    """Compare a run with one that this machine trains alone."""
    unbroken = Path("..", "unbroken-" + "".join(settings.removeprefix(PPO).split()))
    in_process = " worker_backend=in_process" if "workers" in settings else ""
    if not unbroken.exists():
        run(*faults.RUN, f"--out={unbroken}", *flags(settings + in_process))
    require(not (found := faults.differences(folder, unbroken)), f"{folder} differs in {found}")
    print(f"  {folder} has the unbroken run's hash, {RunFolder(folder).summary()['weights_sha256'][:12]}", flush=True)


def saved_step(folder: Path) -> int:
    return max((int(path.stem.removeprefix("step-")) for path in RunFolder(folder).checkpoints.paths()), default=0)


def start_node(name: str, *options: str, **variables: str) -> None:
    env = os.environ | variables | {MARK: name}
    command = [RAY, "start", "--node-ip-address=127.0.0.1", "--object-store-memory=200000000", *options]
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)


def start_head(*options: str, dashboard: bool = False, **variables: str) -> None:
    options += ("--head", "--port=6379", f"--include-dashboard={dashboard}", "--disable-usage-stats")
    start_node("head", *options, **variables)


def start_autoscaler(*, version: int, max_workers: int, dashboard: bool = False) -> None:
    """Start a head without CPUs, whose autoscaler adds machines of one CPU each."""
    head_id, machine = "f" * 51 + "00000", {"CPU": 1, "object_store_memory": 200_000_000}
    provider = {"type": "fake_multinode", "use_node_id_as_ip": True, "launch_multiple": True}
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
    variables = {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_CLOUD_INSTANCE_ID": head_id,
        "RAY_enable_autoscaler_v2": str(version - 1),
    }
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


def submit(*arguments: str, options: tuple[str, ...] = (), status: int = 0) -> str:
    return run(
        RAY, "job", "submit", DASHBOARD, "--working-dir=.", *options, "--", *faults.RUN, *arguments, status=status
    )


def stop_when(condition: Callable[[], object], *arguments: str) -> None:
    """Submit a job, and stop it once the condition holds."""
    name = secrets.token_hex(4)
    submit(*arguments, options=("--no-wait", f"--submission-id={name}"))
    try:
        wait_for(condition, "the moment to stop the job", 200)
        run(RAY, "job", "stop", DASHBOARD, name)
    finally:
        print(run(RAY, "job", "logs", DASHBOARD, name), file=sys.stderr)


def jobs() -> None:
    """Stop a job that is slow to answer, and submit it again on a new cluster. Then do the same with workers."""
    hold, kept = Path("../hold"), Path.home() / "graphrl-jobs" / "runs"
    start_head("--num-cpus=2", dashboard=True)
    hold.touch()
    Path("../stall").touch()
    command = ["--out=runs/alone", "--resume", *flags(PPO)]
    stop_when(Path("../stalled").exists, *command)
    summary = RunFolder(kept / "alone").summary()
    require(summary["status"] == "interrupted" and saved_step(kept / "alone") > 1200, f"it did not save: {summary}")

    kill_all(MARK, "head")  # As on Kubernetes, nothing is left of the cluster but a disk.
    shutil.rmtree(Path(os.environ["RAY_TMPDIR"], "ray"))
    shutil.rmtree(os.environ["XDG_DATA_HOME"])
    start_head("--num-cpus=2", dashboard=True)
    hold.unlink()
    submit(*command)
    require(RunFolder(kept / "alone").manifest()["resumes"][0]["step"] == summary["steps"], "it began again")
    require_unbroken(kept / "alone", PPO)

    hold.touch()
    command = ["--out=runs/workers", "--resume", *flags(ON_WORKERS)]
    stop_when(lambda: saved_step(kept / "workers") >= 2048, *command)
    require(RunFolder(kept / "workers").summary()["status"] == "interrupted", "it did not save")
    hold.unlink()
    Path("notes.txt").write_text("Any new file gives the job another working directory.")
    submit(*command)
    require_unbroken(kept / "workers", ON_WORKERS)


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
    """Ask too much of a cluster that was started as KubeRay starts one without autoscaling."""

    def pod(group: str, name: str) -> dict[str, str]:
        return {"RAY_USAGE_STATS_KUBERAY_IN_USE": "1", "RAY_NODE_TYPE_NAME": group, "RAY_CLOUD_INSTANCE_ID": name}

    def outcome(count: int, requested: Mapping[str, float]) -> object:
        try:
            return placement.for_workers(count, requested)
        except InputError:
            return "refused"

    start_head("--num-cpus=0", **pod("headgroup", "head"))
    for name in ("one", "two"):
        start_node(name, f"--address={ADDRESS}", "--num-cpus=1", **pod("small", name))
    with cluster.connected(ADDRESS, 0):
        require(outcome(2, {}) == {"CPU": 1}, "two workers did not get a CPU each")
        require(outcome(3, {"CPU": 1}) == "refused", "three workers were not refused")
        require(placement.for_run({"CPU": 3, "GPU": 1}) == {"CPU": 1, "GPU": 0}, "a run asked for too much")
        kill_all(MARK, "two")  # Ray's reports then count the dead pod as one that could be launched.
        wait_for(lambda: placement.total_cpus() == 1, "Ray to notice the dead pod")
        require(outcome(2, {"CPU": 1}) == "refused", "two workers were not refused")
    printed = run(*faults.RUN, f"--address={ADDRESS}", "--out=run", *flags(ON_WORKERS))
    require("they will share" in printed, printed)
    require_unbroken(Path("run"), ON_WORKERS)


def sweep() -> None:
    """Stop a sweep's job under an autoscaler and submit it again, and then take a run's machine and disk away."""
    hold, folder = Path("../hold"), Path.home() / "graphrl-jobs/runs/sweep/all/seed-0"
    start_autoscaler(version=2, max_workers=2, dashboard=True)
    command = ["sweep", "--seeds=1", "--out=runs/sweep", *flags(PPO)]
    hold.touch()
    Path("../stall").touch()
    stop_when(Path("../stalled").exists, *command)
    require((stopped := saved_step(folder)) > 1200, f"the stopped run's checkpoint did not arrive: {stopped}")

    Path("notes.txt").write_text("Any new file gives the job another working directory.")
    submit(*command, options=("--no-wait", "--submission-id=again"))
    wait_for(lambda: saved_step(folder) >= 2048, "a checkpoint of the running run")
    (actor,) = faults.find_processes(processes_with(MARK, "head"), "ray::RunActor")
    kill_all("RAY_CLOUD_INSTANCE_ID", actor.environ()["RAY_CLOUD_INSTANCE_ID"])
    for copy in Path(os.environ["TMPDIR"]).glob("grl*"):
        shutil.rmtree(copy)
    hold.unlink()
    printed = run(RAY, "job", "logs", DASHBOARD, "--follow", "again")
    require(printed.count("lost with its machine") == 1 and "has ended" in printed, printed)
    steps = [resume["step"] for resume in RunFolder(folder).manifest()["resumes"]]
    require(steps == [0, stopped, 2048], f"it began at the steps {steps}")
    require(not list(Path(os.environ["TMPDIR"]).glob("grl*")), "a copy of the run was left")
    require_unbroken(folder, PPO)


SCENARIOS: dict[str, Callable[[], None]] = {
    "jobs": jobs, "autoscaler": autoscaler, "autoscaler-v1": lambda: autoscaler(1), "fixed": fixed, "sweep": sweep,
}  # fmt: skip


@contextlib.contextmanager
def scratch_machine() -> Iterator[None]:
    """Give Ray a private home and temporary folder, and enter a project's folder. Afterwards kill all of the cluster."""
    with cluster_cleanup.temporary_folder("/tmp") as scratch:
        for name in ("home", "tmp", "project"):
            (scratch / name).mkdir()
        (scratch / "project/env.py").write_text(ENV_FILE.format(scratch))
        os.environ |= cluster.local_environment(scratch / "home") | {"RAY_TMPDIR": str(scratch), "SPT_NOENV": "1"}
        os.environ |= {"TMPDIR": str(scratch / "tmp"), "XDG_DATA_HOME": str(scratch / "data")}
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_worker_niceness": "0"}
        os.environ[cluster_cleanup.CLUSTER_VARIABLE] = str(scratch)
        del os.environ[cluster.REAL_HOME_VARIABLE]  # No process of these clusters gets the real home back.
        with contextlib.chdir(scratch / "project"):
            yield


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
