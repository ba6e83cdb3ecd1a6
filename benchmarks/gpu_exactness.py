"""Check every algorithm on a GPU, on both learner paths: with a CNN, with an LSTM, and with workers.

    python benchmarks/gpu_exactness.py [CASE...]

Each case makes about 50 updates, four times: on the GPU; on the GPU in another process, with a pause half-way; on the
CPU; and on the CPU from that pause on. The first two must have the same hash. The CPU's weights must agree with the
GPU's, relative to the distance that they move.
"""

import argparse
import concurrent.futures
import contextlib
import logging
import multiprocessing
import shutil
import sys
import tempfile
from typing import Any

import hashes
import numpy as np

import graphrl
from graphrl.core import resources
from graphrl.store.folder import RunFolder
from graphrl.store.results import Run
from graphrl.training.check_device import TOLERANCE

_PIXELS = {"env": "graphrl/Catch-v0", "normalize_obs": False, "frame_stack": 2}
_OFFLINE = {"total_timesteps": 50, "log_freq": 25}
_IMPALA = hashes.ONLINE | {"algo": "impala", "rollout_steps": 12, "sequence_length": 4, "batch_size": 4}
_ONE_PASS = hashes.ONLINE | {"rollout_steps": 2, "batch_size": 4, "total_timesteps": 200}
_KINDS: dict[str, dict[str, Any]] = {
    "impala-gpu-workers": _IMPALA | _PIXELS | {"workers": 2, "worker_resources": {"GPU": 0.5}},
    "ppo-workers": hashes.CASES["ppo-ray"] | {"target_kl": None, "n_epochs": 2},
    "sac-workers": hashes.CASES["sac-workers"],
    **{name: hashes.CASES[name] for name in ("sac", "td3", "ddpg", "d4pg", "dqn", "drqn", "iqn", "ppo-lstm")},
    "c51": hashes.REPLAY | {"algo": "c51", "target_period": 7},
    "td3-each-step": hashes.AGENT | {"algo": "td3", "learning_starts": 190, "normalize_obs": False},
    "dqn-cnn": hashes.CASES["dqn"] | _PIXELS,
    "ppo": hashes.CASES["ppo"] | {"target_kl": None, "value_updates": 1},
    "ppo-cnn": hashes.CASES["ppo-shared"] | _PIXELS,
    "a2c": _ONE_PASS | {"algo": "a2c"},
    "vpg": _ONE_PASS | {"algo": "vpg", "value_updates": 1},
    "trpo": hashes.ROLLOUT | {"algo": "trpo"},
    "impala": _IMPALA,
    "cql": hashes.CASES["cql"] | _OFFLINE,
    "bc": hashes.CASES["bc"] | _OFFLINE,
    "td3_bc": hashes.AGENT | _OFFLINE | {"algo": "td3_bc", "env": "Pendulum-v1", "dataset": "pendulum.npz"},
    "transporter": hashes.CASES["transporter"] | _OFFLINE,
    "permakey": hashes.CASES["permakey"] | _OFFLINE,
}
# Adam's usual epsilon would turn a gradient that is only rounding error into a full step.
CASES: dict[str, dict[str, Any]] = {
    f"{name}-{path}": settings | {"learner_path": path} | ({} if name == "a2c" else {"adam_epsilon": 1e-3})
    for name, settings in _KINDS.items()
    for path in ("xla", "plain")
}


def weights(run: Run) -> np.ndarray:
    variables = (RunFolder(run.path).checkpoints.newest() or {})["model"]
    return np.concatenate([x.ravel() for name, x in sorted(variables.items()) if _is_trained(name)])


def _is_trained(name: str) -> bool:
    return name.startswith("main/") and not name.startswith("main/normalizer/")


def _on_cpu(name: str) -> dict[str, Any]:
    workers = {"worker_backend": "in_process", "worker_resources": {}} if "workers" in CASES[name] else {}
    return {"device": "cpu", **workers}


def unbroken(name: str, device: str) -> tuple[Run, np.ndarray, np.ndarray]:
    """Return the run on the GPU, and the first and last weights of the same run on the CPU."""
    run = graphrl.train(out=f"{name}/gpu", quiet=True, device=device, **CASES[name])
    start = graphrl.train(out=f"{name}/cpu", quiet=True, stop_at=0, **CASES[name] | _on_cpu(name))
    return run, weights(start), weights(graphrl.resume(start, quiet=True))


def paused(name: str, device: str) -> tuple[Run, np.ndarray]:
    """Return the run that resumed on the GPU, and the last weights of its copy that resumed on the CPU."""
    stop_at = CASES[name]["total_timesteps"] * 7 // 8 if "each-step" in name else CASES[name]["total_timesteps"] // 2
    run = graphrl.train(out=f"{name}/paused", quiet=True, device=device, stop_at=stop_at, **CASES[name])
    copy = shutil.copytree(run.path, f"{name}/moved")
    moved = graphrl.resume(copy, quiet=True, **_on_cpu(name))
    return graphrl.resume(run, quiet=True), weights(moved)


def verdict(first: Any, second: Any) -> tuple[bool, str]:
    (run, start, on_cpu), (resumed, moved) = first, second
    on_gpu, distance = weights(run), np.linalg.norm(on_cpu - start)
    errors = [np.linalg.norm(on_gpu - other) / distance for other in (on_cpu, moved)]
    repeats = run.weights_sha256 == resumed.weights_sha256 and run.exact and resumed.exact
    cells = f"{run.updates} | {'same' if repeats else 'DIFFERENT'} | {errors[0]:.0e} | {errors[1]:.0e}"
    return bool(repeats and max(errors) <= TOLERANCE), cells


def write_pendulum_dataset() -> None:
    rng, count = np.random.default_rng(0), 500
    steps: dict[str, Any] = {"observations": rng.uniform(-1, 1, (count, 3)), "actions": rng.uniform(-2, 2, (count, 1))}
    np.savez("pendulum.npz", **steps, rewards=rng.random(count), terminals=np.arange(count) % 50 == 49)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"any of: {' '.join(CASES)} (default: all)")
    parser.add_argument("--device", default="gpu")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    failed, options = [], (max(1, resources.cores() // 2), multiprocessing.get_context("spawn"), _quiet)
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        concurrent.futures.ProcessPoolExecutor(*options) as one,
        concurrent.futures.ProcessPoolExecutor(*options) as other,
    ):
        write_pendulum_dataset()
        futures = {
            name: (one.submit(unbroken, name, args.device), other.submit(paused, name, args.device))
            for name in args.cases or CASES
        }
        print("| case | updates | hash after a resume | CPU | resumed on the CPU |\n" + "| --- " * 5 + "|")
        for name, pair in futures.items():
            try:
                passed, cells = verdict(*(future.result() for future in pair))
            except Exception as error:
                passed, cells = False, f"FAILED: {str(error)[-600:] or repr(error)}"
            print(f"| {name} | {cells} |", flush=True)
            failed += [] if passed else [name]
    sys.exit(f"Failed: {' '.join(failed)}" if failed else 0)


def _quiet() -> None:
    logging.getLogger("graphrl").setLevel(logging.ERROR)  # A run that moves to the CPU warns that it is not exact.


if __name__ == "__main__":
    main()
