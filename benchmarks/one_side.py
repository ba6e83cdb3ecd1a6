"""One library on one workload, for speed.py to drive.

    python benchmarks/one_side.py graphrl|one-process|baseline|sb3|sbx|rltools|rllib|floor WORKLOAD [CHECKOUT]

It warms up and answers. Then, for each thread count that it reads, it trains one timed span and answers again.
"""

import importlib
import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from peers import baselines_model, rltools_state
from workloads import WORKLOADS, Workload

sys.path.insert(0, sys.argv[3] if sys.argv[3:] else str(Path(__file__).resolve().parents[1]))


def answer(result: dict[str, Any]) -> int:
    """Returns the thread count for the next span, or 0 if there is none."""
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print("answer", json.dumps(result | {"peak_mb": peak_mb}), flush=True)
    return int(sys.stdin.readline() or 0)


def time_the_session() -> dict[str, float]:
    """From now on, add up the seconds that the networks' ops take under `time_session`."""
    from graphrl.runtime.function import Function

    spent, call = {"time_session": 0.0}, Function.__call__

    def timed(function: Function, feed_dict: Any) -> Any:
        start = time.perf_counter()
        outputs = call(function, feed_dict)
        spent["time_session"] += time.perf_counter() - start
        return outputs

    Function.__call__ = timed  # type: ignore[assignment]
    return spent


def serve_graphrl(work: Workload, more: dict[str, Any]) -> None:
    """A whole run with its logs and TensorBoard, as a user gets it. It stands still between spans."""
    import graphrl
    from graphrl.extend import Callback

    in_session = time_the_session() if work.env.startswith("ALE/") else {}

    class Spans(Callback):
        first: Mapping[str, Any] = {}
        start = 0.0

        def on_log(self, row: Mapping[str, Any]) -> bool:
            if row["step"] < work.warm_up or (row["step"] - work.warm_up) % work.steps:
                return False
            row = {**row, **in_session}
            phases = {name[5:]: row[name] - self.first[name] for name in self.first if name.startswith("time_")}
            phases.pop("other", None)  # It holds the wait for the other sides.
            more = answer({"seconds": time.perf_counter() - self.start, "phases": phases} if self.first else {})
            self.first, self.start = row, time.perf_counter()
            return not more

    watching = {"log_freq": min(work.warm_up, 1024), "eval_freq": 0, "eval_episodes": 1, "eval_max_episode_steps": 1}
    saving = {"checkpoint_freq": 0, "checkpoint_minutes": 0, "checkpoint_replay": False}
    settings: dict[str, Any] = work.settings | more | watching | saving | {"total_timesteps": 10**7, "device": "cpu"}
    if work.algo == "ppo":
        del settings["checkpoint_replay"]
    with tempfile.TemporaryDirectory() as out:
        graphrl.train(work.algo, work.env, out=out, quiet=True, callbacks=[Spans()], **settings)


def serve_peer(work: Workload, train: Callable[[int], object]) -> None:
    train(work.warm_up)
    threads = answer({})
    while threads:
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(threads)
        start = time.perf_counter()
        train(work.steps)
        threads = answer({"seconds": time.perf_counter() - start})


def serve_rllib(work: Workload) -> None:
    from graphrl.distributed import cluster

    s = work.settings
    per_iteration = s["workers"] * s["rollout_steps"]
    with cluster.connected(None, s["workers"] + 1):  # The same loopback-only Ray as graphrl's.
        config = importlib.import_module("ray.rllib.algorithms.ppo").PPOConfig().environment(work.env)
        config = config.env_runners(num_env_runners=s["workers"], rollout_fragment_length=s["rollout_steps"])
        config = config.training(
            train_batch_size_per_learner=per_iteration, minibatch_size=s["batch_size"], num_epochs=s["n_epochs"],
            lr=s["learning_rate"], use_kl_loss=False,
        )  # fmt: skip
        networks = {"fcnet_hiddens": s["hidden_sizes"], "vf_share_layers": False, "free_log_std": True}
        algorithm = config.rl_module(model_config=networks).build_algo()
        serve_peer(work, lambda steps: [algorithm.train() for _ in range(steps // per_iteration)])
        algorithm.stop()


if __name__ == "__main__":
    side, workload = sys.argv[1], WORKLOADS[sys.argv[2]]
    ours = {"graphrl": workload.backend, "one-process": {"env_processes": 0}, "baseline": {}}
    if side in ours:
        serve_graphrl(workload, ours[side])
    elif side == "floor":
        from floor import measure

        more = answer({})
        while more:
            more = answer(measure(workload))
    elif side == "rltools":
        os.environ["MKL_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
        state = rltools_state(workload.algo, workload.env, workload.settings)
        per_call = workload.settings.get("rollout_steps", 1)
        serve_peer(workload, lambda steps: [state.step() for _ in range(steps // per_call)])
    elif side == "rllib":
        serve_rllib(workload)
    else:
        model = baselines_model(side, workload.algo, workload.env, workload.settings)
        serve_peer(workload, lambda steps: model.learn(steps, reset_num_timesteps=False))
