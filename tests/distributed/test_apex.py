"""Ape-X, with workers in this process."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphrl
from graphrl import InputError
from graphrl.cli import main

import support
from sample_envs import Counter, Unseeded

LINEAR = {"hidden_sizes": [], "optimizer": "sgd"}  # The fewest variables, which build fastest.
WORKERS = LINEAR | {"workers": 2, "worker_backend": "in_process", "num_envs": 2, "block_steps": 5}


def worker_loop(algo, env="Pendulum-v1", **settings):
    return support.plan(algo, env, **WORKERS | settings).build_loop()


def test_a_round_is_collected_with_the_weights_from_before_the_last_rounds_updates():
    loop, after_round, used = worker_loop("ddpg", Counter, learning_starts=0), [], []
    for _ in range(4):
        after_round.append(loop.model.weights_sha256())
        loop.advance()
        used.append(loop.pool.workers[1].model.weights_sha256())
    assert used == after_round[:1] + after_round[:3] and len(set(after_round)) == 4
    assert loop.report()["weights_age"] == 20 * 3 / 4


@pytest.mark.parametrize("mode", ["pipelined", "free_running"])
def test_the_ratio_holds_and_no_step_is_lost_in_a_resume(mode):
    settings = WORKERS | {
        "worker_mode": mode,
        "train_freq": 4,
        "gradient_steps": 3,
        "log_freq": 100,
        "total_timesteps": 400,
    }
    run = graphrl.resume(support.train("ddpg", Counter, stop_at=130, **settings), env=Counter)
    rows = support.rows(run, "progress")
    assert [row["updates_per_step"] for row in rows[1:]] == ["0.75"] * 3
    assert [row["replay_size"] for row in rows] == [row["step"] for row in rows]
    assert {row["return"] for row in support.rows(run, "episodes")} == {"15.0"}
    assert run.exact == (mode == "pipelined")


def test_a_free_running_run_says_that_it_is_not_repeatable(capsys):
    run = support.train("ddpg", Counter, worker_mode="free_running", **WORKERS)
    assert "not repeatable" in json.loads((run.path / "manifest.json").read_text())["inexact_because"][0]["reason"]
    assert main(["verify", str(run.path)]) == 1 and "not repeatable" in capsys.readouterr().out


@pytest.mark.parametrize(("mode", "steps"), [("pipelined", [16] * 4 + [32] * 4), ("free_running", [8, 8, 18, 18])])
def test_episodes_carry_the_runs_step(mode, steps):
    loop = worker_loop("ddpg", Counter, worker_mode=mode)
    assert [episode.step for _ in range(2) for episode in loop.advance()] == steps


def test_a_worker_drops_the_unfinished_transitions_of_an_episode_that_it_cannot_restore():
    loop = support.advance(worker_loop("ddpg", Unseeded, n_step=3), 1)
    adder = loop.pool.workers[0].adder
    assert adder.get_state()["lengths"].any()
    loop.pool.set_state(loop.pool.get_state())
    assert not adder.get_state()["lengths"].any()


def test_workers_give_the_first_priorities():
    loop = worker_loop("dqn", lambda: Counter(discrete=True), learning_starts=1000, gamma=0, priority_alpha=1)
    loop.model.set_weights(np.zeros(loop.model.weight_count))
    loop.advance()
    assert_allclose(loop.replay.tree.values[:20], loop.replay.get_state()["columns"]["reward"], atol=1e-5)


def explored(explorations, policy):
    """How each environment's actions differ from the greedy one, over many draws."""
    rng, draws = np.random.default_rng(0), []
    for _ in range(4000):
        draws.append(np.concatenate([each.choose(policy, 0, rng) for each in explorations]))
    return np.array(draws).reshape(4000, -1)


def test_the_epsilon_ladder_spans_all_workers():
    loop = worker_loop("dqn", lambda: Counter(discrete=True), exploration_ladder=True)
    explorations = [worker.collector.exploration for worker in loop.pool.workers.values()]
    actions = explored(explorations, {"q": np.zeros((2, 1000)), "sample": np.zeros(2, np.int32)})
    assert_allclose((actions != 0).mean(axis=0), 0.4 ** (1 + 7 * np.arange(4) / 3), rtol=0.08, atol=0.004)


def test_temperatures_and_noise_scales_are_log_spaced():
    def ladder(algo, env, **settings):
        exploration = support.model(algo, env, exploration_ladder=True, num_envs=4, **settings).algorithm.exploration()
        exploration.rungs = np.arange(4) / 3
        return [exploration]

    scales = 10 ** -(np.arange(4) / 3)
    actions = explored(ladder("dqn", "CartPole-v1", exploration="boltzmann"), {"q": np.array([[0, -0.3]] * 4)})
    assert_allclose(actions.mean(axis=0), 1 / (1 + np.exp(0.3 / scales)), atol=0.025)
    actions = explored(ladder("td3", "Pendulum-v1"), {"sample": np.zeros((4, 1))})
    assert_allclose(actions.std(axis=0), 0.1 * scales, rtol=0.05)
    actions = explored(ladder("sac", "Pendulum-v1"), {"sample": np.ones((4, 1)), "greedy": np.zeros((4, 1))})
    assert_allclose(actions[0], scales, rtol=1e-6)


def test_without_workers_too_the_last_environments_only_exploit():
    settings = {"num_envs": 4, "exploit_envs": 2, "exploration_ladder": True, "learning_starts": 0, "noisy_layers": 1}
    loop = support.plan("ddpg", **settings).build_loop()
    greedy = loop.actor.greedy(loop.collector.envs.obs)["action"]
    assert (loop.collector.step(0, 4).action == greedy).ravel().tolist() == [False, False, True, True]
    with pytest.raises(InputError, match="exploration_ladder needs 2"):
        support.plan("ddpg", **settings | {"exploit_envs": 3})
