"""Simulators that allow only one live instance, which training closes for each evaluation."""

import fcntl
import os

import numpy as np
import pytest

import graphrl
from graphrl import InputError

import support
from sample_envs import Counter


class HoldsALock(Counter):
    def __init__(self):
        super().__init__(rewards=range(7))
        self.lock = os.open("lock", os.O_CREAT)
        try:
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(self.lock)
            raise

    def close(self):
        os.close(self.lock)


class SharesItsArray(Counter):
    array = np.zeros(1, np.float32)

    def __init__(self):
        super().__init__(rewards=range(7))
        self.shown = self.array


SINGLETON = Counter(rewards=range(7))
ON_A_WORKER = {"workers": 1, "worker_backend": "in_process"}


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("ddpg", HoldsALock, {}),
        ("ppo", HoldsALock, ON_A_WORKER),
        ("ddpg", HoldsALock, ON_A_WORKER | {"block_steps": 10}),
        ("ppo", lambda: SINGLETON, {}),
        ("ddpg", SharesItsArray, {}),
    ],
)
def test_a_single_instance_simulator_trains_and_is_evaluated_like_any_other(algo, env, settings):
    settings = settings | {"eval_freq": 45, "total_timesteps": 100}
    run, usual = (support.train(algo, e, **settings) for e in (env, lambda: Counter(rewards=range(7))))
    assert run.exact and run.weights_sha256 == usual.weights_sha256
    assert all(support.rows(run, name) == support.rows(usual, name) for name in ("episodes", "eval"))
    with pytest.raises(InputError, match="set num_envs to 1"):
        support.train(algo, env, num_envs=2)


def test_zero_episodes_turn_evaluation_off():
    run = support.train("ddpg", Counter, eval_episodes=0, eval_freq=5, total_timesteps=12)
    assert run.eval_return_mean is None and support.rows(run, "eval") == []
    assert graphrl.evaluate(run, episodes=1, env=Counter).returns
