"""The process in which speed.py times one library on one workload.

    python benchmarks/speed_runner.py graphrl|VARIANT|baseline|sb3|sbx|rltools|rllib WORKLOAD CHECKOUT DEVICE

It warms up and prints a reply. Then, for each thread count on its standard input, it trains for the workload's steps
and replies with the time. graphrl is imported from CHECKOUT.
"""

import importlib
import json
import math
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any

from peers import rltools_state, sb3_model
from timing import floors, training_loop
from workloads import BY_DEVICE, VARIANTS, Workload

sys.path.insert(0, sys.argv[3])
DEVICE = sys.argv[4]


def reply(result: dict[str, Any]) -> int:
    """Send a result to speed.py, and return the thread count for the next measurement, or 0 if there is none."""
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print("reply", json.dumps(result | {"peak_mb": peak_mb}), flush=True)
    return int(sys.stdin.readline() or 0)


def serve_graphrl(work: Workload, changes: dict[str, Any]) -> None:
    """Time a whole run, with its logs and TensorBoard. A callback blocks it between measurements."""
    import graphrl
    from graphrl.extend import Callback

    # Pipelined workers collect a round during the wait for the other libraries, so the steps after it are not timed.
    lead_in = work.warm_up if DEVICE == "gpu" else 0

    class Timer(Callback):
        first_row: Mapping[str, Any] = {}
        start = 0.0

        def on_log(self, row: Mapping[str, Any]) -> bool:
            rounds, step = divmod(row["step"] - work.warm_up, lead_in + work.steps)
            if rounds >= 0 and step == 0:
                # `time_other` is left out, because it includes the wait for the other libraries.
                columns = [name for name in self.first_row if name.startswith("time_") and name != "time_other"]
                phases = {name.removeprefix("time_"): row[name] - self.first_row[name] for name in columns}
                if not reply({"seconds": time.perf_counter() - self.start, "phases": phases} if rounds else {}):
                    return True
            if rounds >= 0 and step == lead_in:
                self.first_row, self.start = row, time.perf_counter()
            return False

    settings: dict[str, Any] = work.settings | {"total_timesteps": 10**7, "device": DEVICE} | changes
    settings |= {
        "log_freq": math.gcd(work.warm_up, work.steps, 1024),
        "eval_freq": 0,
        "eval_episodes": 1,
        "eval_max_episode_steps": 1,
    }
    settings |= {"checkpoint_freq": 0, "checkpoint_minutes": 0}
    if "buffer_size" in settings:
        settings["checkpoint_replay"] = False
    with tempfile.TemporaryDirectory() as out:
        graphrl.train(work.algo, work.env, out=out, quiet=True, callbacks=[Timer()], **settings)


def serve_floor(work: Workload) -> None:
    """Time the workload's environments alone, and its updates alone. `seconds` is their sum."""
    with training_loop(algo=work.algo, env=work.env, device=DEVICE, **work.settings) as loop:
        environments, updates = floors(loop, work.warm_up, work.steps)
        threads = reply({})
        while threads:
            phases = {"environment": environments(), "updating": updates()}
            threads = reply({"seconds": sum(phases.values()), "phases": phases})


def serve_peer(work: Workload, train: Callable[[int], object]) -> None:
    train(work.warm_up)
    threads = reply({})
    while threads:
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(threads)
        start = time.perf_counter()
        train(work.steps)
        threads = reply({"seconds": time.perf_counter() - start})


def serve_rllib_ppo(work: Workload) -> None:
    from graphrl.distributed import cluster

    s = work.settings
    per_iteration = s["workers"] * s["rollout_steps"]
    with cluster.connected(None, s["workers"] + 1):  # RLlib gets the same loopback-only Ray as graphrl.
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


def serve_rllib_impala(work: Workload) -> None:
    """RLlib samples in the background for a stated time. Every sampled step counts, whether or not it is trained on."""
    from graphrl.distributed import cluster

    s = work.settings
    with cluster.connected(None, s["workers"] + 1):
        config = importlib.import_module("ray.rllib.algorithms.impala").IMPALAConfig().environment(work.env)
        config = config.env_runners(
            num_env_runners=s["workers"],
            num_envs_per_env_runner=s["num_envs"],
            rollout_fragment_length=s["rollout_steps"],
        )
        config = config.training(train_batch_size_per_learner=s["batch_size"], lr=s["learning_rate"])
        config = config.learners(num_learners=0).reporting(min_time_s_per_iteration=8)
        networks = {"fcnet_hiddens": s["hidden_sizes"], "vf_share_layers": False}
        algorithm = config.rl_module(model_config=networks).build_algo()

        def sample() -> int:
            return int(algorithm.train()["env_runners"]["num_env_steps_sampled_lifetime"])

        steps, threads = sample(), reply({})
        while threads:
            sys.modules["torch"].set_num_threads(threads)
            start, before, steps = time.perf_counter(), steps, sample()
            threads = reply({"seconds": (time.perf_counter() - start) * work.steps / (steps - before)})
        algorithm.stop()


if __name__ == "__main__":
    library, workload = sys.argv[1], BY_DEVICE[DEVICE][sys.argv[2]]
    graphrl_variants = {"graphrl": workload.backend, "baseline": {}, **VARIANTS}
    if library in graphrl_variants:
        serve_graphrl(workload, graphrl_variants[library])
    elif library == "floor":
        serve_floor(workload)
    elif library == "rltools":
        os.environ["MKL_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
        state = rltools_state(workload.algo, workload.env, workload.settings)
        per_call = workload.settings.get("rollout_steps", 1)
        serve_peer(workload, lambda steps: [state.step() for _ in range(steps // per_call)])
    elif library == "rllib":
        (serve_rllib_ppo if workload.algo == "ppo" else serve_rllib_impala)(workload)
    else:
        model = sb3_model(library, workload.algo, workload.env, workload.settings, gpu=DEVICE == "gpu")
        serve_peer(workload, lambda steps: model.learn(steps, reset_num_timesteps=False))
