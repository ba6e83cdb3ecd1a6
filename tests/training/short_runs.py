"""Helpers for short runs. `train` works with a real loop, and with the `fake_loop` fixture."""

import os
from pathlib import Path

from graphrl.store import archive
from graphrl.store.folder import RunFolder

import support

LOGS = ("progress", "episodes", "eval", "hashes")
SHORT = {"max_episode_steps": 9, "eval_freq": 50, "eval_episodes": 2, "checkpoint_freq": 0}


def train(out=None, env="Pendulum-v1", **settings):
    return support.train("ddpg", env, out, **SHORT | settings)


def best_step(run):
    best = RunFolder(run).checkpoints.best
    return archive.read(best)["steps"] if best.exists() else None


def reasons(run):
    return " ".join(entry["reason"] for entry in RunFolder(run).manifest()["inexact_because"])


def assert_same(run, whole, logs=LOGS[:3]):
    assert run.exact and run.weights_sha256 == whole.weights_sha256
    assert [support.rows(run, name) for name in logs] == [support.rows(whole, name) for name in logs]
    assert best_step(run) == best_step(whole)


def run_restricted(restrict, *args):
    """Run a command in a forked process, after calling `restrict(pid)`. Return its exit status and its output."""
    os.mkfifo("output")
    process = support.forked(*args, stdout="output")  # It waits until the pipe has a reader.
    restrict(process.pid)
    printed = Path("output").read_text()
    process.join()
    return process.exitcode, printed
