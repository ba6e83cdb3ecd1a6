import os

import psutil
import pytest

import graphrl
from graphrl import RunError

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
