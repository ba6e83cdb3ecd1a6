"""A run with workers can be saved at any moment, whatever has become of them."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrl
from graphrl import RunError
from graphrl.distributed.worker_pool import InProcessWorkerPool
from graphrl.envs.vector.records import append_rows
from graphrl.loops.base import StoppedError
from graphrl.store.folder import RunFolder

import support

WORKERS = {
    "workers": 2,
    "worker_backend": "in_process",
    "total_timesteps": 400,
    "normalize_obs": True,
    "normalize_reward": True,
    "hidden_sizes": [],
}


@pytest.mark.parametrize("error", [RunError("Ray has ended."), StoppedError()])
@pytest.mark.parametrize(("algo", "call"), [("ppo", 100), ("trpo", 90), ("ddpg", 8)])
def test_a_wait_that_is_cut_short_saves_the_state_before_it(algo, call, error, monkeypatch):
    calls, result = iter(range(1, 10**6)), InProcessWorkerPool._result

    def failing(pool, handle):
        if next(calls) == call:
            raise error
        return result(pool, handle)

    with monkeypatch.context() as patch, contextlib.suppress(RunError):
        patch.setattr(InProcessWorkerPool, "_result", failing)
        support.train(algo, out="run", **WORKERS)
    assert 0 < RunFolder("run").checkpoints.newest()["steps"] == support.summary("run")["steps"] < 400
    resumed, whole = graphrl.resume("run", quiet=True), support.train(algo, **WORKERS)
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256
    assert all(support.rows(resumed, log) == support.rows(whole, log) for log in ("progress", "episodes"))


def test_a_collection_sends_only_its_own_actions(monkeypatch):
    sizes, result = [], InProcessWorkerPool._result

    def measuring(pool, handle):
        env = (answer := result(pool, handle))[1]["collector"]["envs"]["envs"][0]
        sizes.append(len(env.get("actions", ())) + len(env.get("new_actions", ())))
        return answer

    plan = support.plan("ppo", max_episode_steps=10**5, num_envs=1, worker_mode="rollouts", **WORKERS)
    with contextlib.closing(plan.build_loop()) as loop:
        monkeypatch.setattr(InProcessWorkerPool, "_result", measuring)
        kept = support.advance(loop, 320).get_state()["team"]["workers"][1]["collector"]["envs"]["envs"][0]["actions"]
        np.testing.assert_array_equal(kept, loop.pool.workers[1].collector.envs.get_state()["envs"][0]["actions"])
    assert max(sizes) == 32 and len(kept) == 160


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), max_size=20))
def test_extending_any_earlier_array_changes_none_that_was_handed_out(moves):
    pairs = [(np.array([], np.int64), [])]
    for i, (back, count) in enumerate(moves):
        array, twin = pairs[max(-len(pairs), -1 - back)]
        pairs.append((append_rows(array, np.full((count, 2), i)), twin + [[i, i]] * count))
    assert all(array.tolist() == twin for array, twin in pairs)
