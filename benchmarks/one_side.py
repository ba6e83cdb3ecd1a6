"""Time one library on one workload, in this process, and print the result as JSON.

python benchmarks/one_side.py graphrl|sb3|sbx|rllib WORKLOAD THREADS [SETTING=VALUE...]
"""

import importlib
import json
import resource
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from peers import baselines_model
from workloads import WORKLOADS, Workload

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))


def time_graphrl(work: Workload, changes: dict[str, str]) -> dict[str, Any]:
    """A whole run with its logs and TensorBoard, as a user gets it. Its final evaluation comes after the clock."""
    import graphrl
    from graphrl.extend import Callback

    rows: dict[Any, dict[str, Any]] = {}

    class Clock(Callback):
        def on_log(self, row: Mapping[str, float | None]) -> None:
            rows[row["step"]] = {**row, "now": time.perf_counter()}

    end = work.warm_up + work.steps
    watching = {"log_freq": min(work.warm_up, 1024), "eval_freq": 0, "eval_episodes": 1, "eval_max_episode_steps": 1}
    with tempfile.TemporaryDirectory() as out:
        settings: dict[str, Any] = work.settings | watching | {"total_timesteps": end, "device": "cpu"} | changes
        graphrl.train(work.algo, work.env, out=out, quiet=True, callbacks=[Clock()], **settings)
    first, last = rows[work.warm_up], rows[end]
    phases = {name.removeprefix("time_"): last[name] - first[name] for name in last if name.startswith("time_")}
    return {"seconds": last["now"] - first["now"], "phases": phases}


def time_baselines(library: str, work: Workload, threads: int) -> dict[str, Any]:
    model = baselines_model(library, work.algo, work.env, work.settings, threads)
    model.learn(work.warm_up)
    start = time.perf_counter()
    model.learn(work.steps, reset_num_timesteps=False)
    return {"seconds": time.perf_counter() - start}


def time_rllib(work: Workload, threads: int) -> dict[str, Any]:
    from graphrl.distributed import cluster

    s = work.settings
    per_iteration = s["workers"] * s["rollout_steps"]
    with cluster.connected(None, s["workers"] + 1):  # The same loopback-only Ray as graphrl's.
        importlib.import_module("torch").set_num_threads(threads)
        config = importlib.import_module("ray.rllib.algorithms.ppo").PPOConfig().environment(work.env)
        config = config.env_runners(num_env_runners=s["workers"], rollout_fragment_length=s["rollout_steps"])
        config = config.training(
            train_batch_size_per_learner=per_iteration, minibatch_size=s["batch_size"], num_epochs=s["n_epochs"],
            lr=s["learning_rate"], use_kl_loss=False,
        )  # fmt: skip
        networks = {"fcnet_hiddens": s["hidden_sizes"], "vf_share_layers": False, "free_log_std": True}
        algorithm = config.rl_module(model_config=networks).build_algo()
        times = []
        for _ in range((work.warm_up + work.steps) // per_iteration):
            algorithm.train()
            times.append(time.perf_counter())
        algorithm.stop()
    return {"seconds": times[-1] - times[work.warm_up // per_iteration - 1]}


if __name__ == "__main__":
    began, side, workload, threads = time.perf_counter(), sys.argv[1], WORKLOADS[sys.argv[2]], int(sys.argv[3])
    if side == "graphrl":
        result = time_graphrl(workload, dict(word.split("=") for word in sys.argv[4:]))
    else:
        result = time_rllib(workload, threads) if side == "rllib" else time_baselines(side, workload, threads)
    result["steps_per_second"] = workload.steps / result["seconds"]
    result["outside_seconds"] = time.perf_counter() - began - result["seconds"]
    result["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps(result))
