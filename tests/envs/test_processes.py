import contextlib
import os

import numpy as np
import psutil
import pytest

import graphrl
from graphrl import RunError
from graphrl.envs.process import EnvProcess
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.envs.vector import make_vector_env

import support
from sample_envs import Breaks, Counter
from suite import exercised


@pytest.mark.parametrize("algo", [support.thorough("td3"), "ppo"])
def test_subprocesses_give_the_same_run_and_can_take_over_on_resume(algo):
    whole, children = support.train(algo, **exercised(algo)), len(psutil.Process().children())
    run = graphrl.resume(support.train(algo, stop_at=100, **exercised(algo, env_processes=2)), env_processes=3)
    assert run.weights_sha256 == whole.weights_sha256 and support.rows(run, "episodes") == support.rows(
        whole, "episodes"
    )
    assert len(psutil.Process().children()) <= children


class Exits(Counter):
    def step(self, action):
        os._exit(1)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: Breaks("raises", 3), r"(?s)sample_envs\.py.*the simulator broke"),
        (lambda: Breaks("reward", 3), "infinite reward"),
        (Exits, "process died"),
    ],
)
def test_a_failure_in_a_subprocess_reaches_the_user(env, message):
    with pytest.raises(RunError, match=message):
        support.train("ppo", env, env_processes=1)


@pytest.mark.parametrize(
    ("env", "count", "cores", "children"),
    [("Hopper-v5", 8, 4, 1), ("Hopper-v5", 7, 4, 0), ("Hopper-v5", 8, 1, 0), ("Pendulum-v1", 8, 4, 0)],
)
def test_slow_environments_are_shared_out_unasked_with_the_same_steps(env, count, cores, children):
    def steps(processes):
        source, before = EnvSource(env, processes=processes), len(psutil.Process().children())
        specs, seeds = read_specs(source), [np.random.default_rng(i) for i in range(count)]
        with contextlib.closing(make_vector_env(source, specs, seeds, cores=cores)) as envs:
            actions = np.random.default_rng(0).normal(size=(40, count, specs.action.size)).astype(np.float32)
            return [envs.step(action) for action in actions], len(psutil.Process().children()) - before

    (found, started), (expected, _) = steps(None), steps(0)
    np.testing.assert_equal(found, expected)
    assert started == children


def test_a_message_of_any_size_crosses_the_shared_memory():
    with contextlib.closing(EnvProcess("a list")) as process:
        process.serve(list)
        process.receive()
        for size in (0, 5000, 10, 3_000_000, 70_000):
            process.call("append", message := os.urandom(size))
            assert process.call("__mul__", 2) == [message] * 2 and process.call("pop") == message
