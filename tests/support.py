"""Small helpers that many tests use."""

import contextlib
import importlib.util
import json
import multiprocessing.forkserver
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest

import graphrl
from graphrl.algorithms import registry
from graphrl.cli import main
from graphrl.config.fields import fields_of
from graphrl.config.layers import Layer
from graphrl.envs import ids
from graphrl.envs.source import FUNCTION
from graphrl.runtime.learner import Learner
from graphrl.runtime.model import Model
from graphrl.store.folder import RunFolder
from graphrl.store.logs import read_rows
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve

ROOT = Path(__file__).resolve().parents[1]
RUN = [sys.executable, str(ROOT / "run.py")]
SAMPLE_ENVS = ROOT / "tests" / "sample_envs.py"
HAS_BOX2D = sys.version_info < (3, 14) or bool(importlib.util.find_spec("Box2D"))
TINY = {"hidden_sizes": [], "optimizer": "sgd"}  # The quickest graph to build, for a test that cannot share one.

# Only a power cut shows whether a file has reached the disk, and waiting for that is a fifth of a small run's time.
os.fsync = lambda descriptor: None


def sample_algorithm(name):
    return f"sample_algorithms:{name}"


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


def with_box2d(*values):
    """A case that is skipped where Box2D has no wheels, unless it has been built."""
    return pytest.param(*values, marks=pytest.mark.skipif(not HAS_BOX2D, reason="needs the box2d extra"))


def can_make(env):
    return HAS_BOX2D or ids.required_extra(env) != "box2d"


def first(usual, every):
    """All the cases, of which only the `usual` ones run by default."""
    return [case if case in usual else thorough(case) for case in every]


def known(algo, settings):
    """Those of the settings that the algorithm has."""
    return {key: value for key, value in settings.items() if key in fields_of(registry.find(algo).settings_class)}


def small(algo, **overrides):
    """Settings under which a run takes a second or so."""
    common = {"hidden_sizes": [16], "batch_size": 16, "total_timesteps": 200, "learner_path": "plain"}
    watching = {"eval_freq": 0, "eval_episodes": 1, "log_freq": 50, "tensorboard": False, "device": "cpu"}
    common |= {
        "intra_op_threads": 1,
        "inter_op_threads": 1,
    }  # With nothing left to choose, no graph is built to size it.
    family = {"learning_starts": 40, "buffer_size": 5000, "rollout_steps": 32, "n_epochs": 2}
    family |= {"value_updates": 2} if algo == "vpg" else {}
    family |= {"sequence_length": 4, "num_envs": 1} if algo == "impala" else {}
    family |= {"lstm_size": 8, "sequence_length": 3, "n_step": 2} if algo == "drqn" else {}
    return common | watching | known(algo, family) | overrides


def train(algo, env=None, out=None, **overrides):
    return graphrl.train(algo, env, out=out, quiet=True, **_small_in(algo, env, overrides))


def whole_and_paused(algo, env, pause, **overrides):
    return [train(algo, env, stop_at=stop, **overrides) for stop in (None, pause)]


def _small_in(algo, env, overrides):
    settings = small(algo, **overrides)
    if "dataset" in settings and env in (None, "none"):
        del settings["eval_episodes"]
    return settings


def plan(algo, env="Pendulum-v1", **overrides):
    function = env if callable(env) else None
    values = {"algo": algo, "env": FUNCTION if function else env, **_small_in(algo, env, overrides)}
    return make_plan(resolve([Layer("test", values)]), function)


def model(algo, env="Pendulum-v1", device="/cpu:0", **overrides):
    made = plan(algo, env, **overrides)
    return Model(registry.find(algo)(made.settings, made.specs), device)


def variable_names(plan):
    """Of the actor's and the learner's graph, which is not run."""
    stopping = mock.patch.object(Model, "start", side_effect=NotImplementedError, autospec=True)
    with stopping as start, mock.patch.object(Learner, "build_update"), pytest.raises(NotImplementedError):
        plan.build_loop()
    return [var.op.name for var in start.call_args.args[0].graph.get_collection("variables")]


def advance(loop, steps):
    while loop.steps < steps:
        loop.advance()
    return loop


def flags(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def command(*args, check=0, prefix=(), **options):
    """Run the command line in a new process."""
    result = subprocess.run([*prefix, *RUN, *map(str, args)], capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == check, result.stdout + result.stderr
    return result


def forked(*args, stdout="printed.txt"):
    """Start the command line in a new process that has TensorFlow imported already. Errors go to `stdout` too."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fork_server"])
    with contextlib.chdir(ROOT / "tests"):  # In older Pythons, the server ignores this process's sys.path.
        multiprocessing.forkserver.ensure_running()
    Path("printed.txt").write_text("")
    process = context.Process(target=_run_forked, args=(list(map(str, args)), stdout))
    process.start()
    process.poll = lambda: process.exitcode
    return process


def _run_forked(args, stdout):
    with Path(stdout).open("w", buffering=1) as sys.stdout:
        sys.stderr = sys.stdout
        try:
            os._exit(main(args))
        except SystemExit as stop:
            os._exit(stop.code)


def forked_command(*args, check=0):
    """What it printed."""
    (process := forked(*args)).join()
    printed = Path("printed.txt").read_text()
    assert process.exitcode == check, printed
    return printed


def python(code, **options):
    prelude = f"import sys; sys.path.insert(0, {str(ROOT)!r})\n"
    result = subprocess.run([sys.executable, "-c", prelude + code], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result


def summary(folder):
    return json.loads((Path(folder) / "summary.json").read_text())


def rows(folder, name):
    """A log's rows, without the columns that depend on the clock."""
    found = read_rows(Path(folder) / f"{name}.csv")
    timed = ("wall_time", "steps_per_second", "time_")
    return [{key: value for key, value in row.items() if not key.startswith(timed)} for row in found]


def wait_for(condition, process=None, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        assert process is None or process.poll() is None, "the process ended first"
        time.sleep(0.002)


def gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def logged_steps(env, name="logged.npz", policy=None):
    """A dataset of 100 steps, which are random unless there is a `policy`."""
    env.action_space.seed(0)
    obs, steps = env.reset(seed=0)[0], []
    for _ in range(100):
        action = policy(obs) if policy else env.action_space.sample()
        parts = obs if isinstance(obs, dict) else {"": obs}
        step = {f"observations/{key}".rstrip("/"): np.array(part) for key, part in parts.items()}
        obs, reward, terminated, truncated, _ = env.step(action)
        steps.append(step | {"actions": action, "rewards": reward, "terminals": terminated, "timeouts": truncated})
        obs = env.reset()[0] if terminated or truncated else obs
    np.savez(name, **{key: [step[key] for step in steps] for key in steps[0]})
    return name


def weights(run):
    return RunFolder(run).checkpoints.policy(best=False)["model"]


def random_batch(columns, *leading, seed=0):
    rng = np.random.default_rng(seed)
    return {name: rng.random((*leading, *column.shape)).astype(column.dtype) for name, column in columns.items()}
