"""Time one library on one workload, in this process, and print the result as JSON.

python benchmarks/one_side.py graphrl|sb3|sbx WORKLOAD [THREADS]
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

from workloads import WORKLOADS, Workload


def time_graphrl(work: Workload) -> float:
    """A whole run with its logs and TensorBoard, as a user gets it. Its final evaluation comes after the clock."""
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    import graphrl
    from graphrl.extend import Callback

    times = {}

    class Clock(Callback):
        def on_log(self, row: Mapping[str, float | None]) -> None:
            times[row["step"]] = time.perf_counter()

    end = work.warm_up + work.steps
    watching = {"log_freq": 512, "eval_freq": 0, "eval_episodes": 1, "checkpoint_freq": 0, "device": "cpu"}
    with tempfile.TemporaryDirectory() as out:
        settings: dict[str, Any] = work.settings | watching | {"total_timesteps": end}
        graphrl.train(work.algo, work.env, out=out, quiet=True, callbacks=[Clock()], **settings)
    return times[end] - times[work.warm_up]


def time_peer(library: str, work: Workload, threads: int) -> float:
    importlib.import_module("torch").set_num_threads(threads)
    module = importlib.import_module({"sb3": "stable_baselines3", "sbx": "sbx"}[library])
    settings = dict(work.settings)
    networks = {"net_arch": settings.pop("hidden_sizes")}
    model = getattr(module, work.algo.upper())("MlpPolicy", work.env, policy_kwargs=networks, seed=0, **settings)
    model.learn(work.warm_up)
    start = time.perf_counter()
    model.learn(work.steps, reset_num_timesteps=False)
    return time.perf_counter() - start


if __name__ == "__main__":
    side, workload = sys.argv[1], WORKLOADS[sys.argv[2]]
    seconds = time_graphrl(workload) if side == "graphrl" else time_peer(side, workload, int(sys.argv[3]))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"steps_per_second": workload.steps / seconds, "peak_mb": peak_mb}))
