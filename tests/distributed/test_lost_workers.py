"""Real workers that are lost and rebuilt, on the in-process pool."""

import itertools

import numpy as np
import pytest

from graphrl.distributed import channel
from graphrl.distributed.worker_pool import InProcessWorkerPool, WorkerLostError

import support
from sample_envs import Fails, Unseeded

WORKERS = {"workers": 2, "worker_backend": "in_process", "normalize_obs": True, "hidden_sizes": [], "optimizer": "sgd"}


def through_the_channel(value):
    header_and_body = b"".join(channel.encode(value))
    json_bytes, _ = channel._HEADER.unpack_from(header_and_body)
    return channel._decode(np.frombuffer(bytearray(header_and_body[channel._HEADER.size :]), np.uint8), json_bytes)


def lose_workers(monkeypatch, method, calls):
    """Lose a worker after these `calls` of `method`. All arguments and results are encoded as they are under Ray."""
    count, submit = itertools.count(), InProcessWorkerPool._submit

    def lossy_submit(pool, index, name, args):
        handle = submit(pool, index, name, through_the_channel(list(args)))

        def run():
            (result,) = through_the_channel([handle()])
            if name == method and next(count) in calls:
                raise WorkerLostError("died")
            return result

        return run

    monkeypatch.setattr(InProcessWorkerPool, "_submit", lossy_submit)


@pytest.mark.parametrize(
    ("algo", "method", "calls", "settings"),
    [
        ("ppo", "collect_and_get_state", [3], {"num_envs": 1}),
        ("ppo", "gradients", [21], {"num_envs": 1}),
        ("sac", "collect_and_get_state", [2, 7], {"block_steps": 12}),
        ("impala", "collect_and_get_state", [2, 5], {"rollout_steps": 16}),
        support.thorough("ppo", "set_weights", [7], {"num_envs": 1, "workers": 5, "rollout_steps": 16}),
        support.thorough("trpo", "measure", [30], {"num_envs": 1}),
        support.thorough("d4pg", "collect_and_get_state", [4], {"block_steps": 12}),
    ],
)
def test_a_lost_worker_changes_nothing(algo, method, calls, settings, monkeypatch, caplog):
    settings = WORKERS | settings | {"total_timesteps": 192}
    undisturbed = support.train(algo, Fails, **settings)
    lose_workers(monkeypatch, method, calls)
    run = support.train(algo, Fails, **settings)
    assert caplog.text.count("died. Starting another") == len(calls)
    assert run.exact and run.weights_sha256 == undisturbed.weights_sha256
    assert support.rows(run, "episodes") == support.rows(undisturbed, "episodes")


def test_a_lost_worker_whose_environment_cannot_be_restored_is_recorded(monkeypatch):
    loop = support.plan("ppo", Unseeded, rollout_steps=6, num_envs=1, **WORKERS).build_loop()
    loop.advance()
    lose_workers(monkeypatch, "gradients", [1])
    loop.advance()
    assert "not deterministic" in loop.inexact[0]
