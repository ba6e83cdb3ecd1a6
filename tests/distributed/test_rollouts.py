"""On-policy training with workers computes what one learner would. The workers run in this process."""

import itertools
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrl.config.layers import Layer
from graphrl.distributed.rollouts import split_minibatches
from graphrl.loops.rollout import make_learner
from graphrl.runtime.actor import Actor
from graphrl.runtime.learner import ShardInfo
from graphrl.training.resolve import resolve

import support

GRAPH = {"hidden_sizes": [], "normalize_obs": True, "normalize_reward": True}  # Most tests here share it.
IN_PROCESS = GRAPH | {"worker_backend": "in_process", "num_envs": 2}


def worker_loop(workers, **settings):
    return support.plan("ppo", workers=workers, **IN_PROCESS | settings).build_loop()


def test_minibatches_are_split_by_the_worker_that_holds_each_row():
    full, last = np.array([[[4, 0, 2, 5]], [[3, 4, 5, 0]]]), np.array([[[3, 1]], [[1, 2]]])  # Of two epochs.
    first, second = split_minibatches([full, last], 2, 3)
    assert first["sizes"].tolist() == second["sizes"].tolist() == [4, 2, 4, 2]
    keys = ("rows", "positions", "bounds")
    assert [first[key].tolist() for key in keys] == [[0, 2, 1, 0, 1, 2], [1, 2, 1, 3, 0, 1], [0, 2, 3, 4, 6]]
    assert [second[key].tolist() for key in keys] == [[1, 2, 0, 0, 1, 2], [0, 3, 0, 0, 1, 2], [0, 2, 3, 6, 6]]


@pytest.mark.parametrize(
    ("workers", "size", "settings"),
    [
        support.thorough(1, 15, {}),
        support.thorough(2, 60, {"lstm_size": 4, "sequence_length": 4}),
        (3, 16, {}),  # An epoch ends with 2 rows, so some worker has no shard.
        (2, 14, {"learner_path": "xla"}),
    ],
)
def test_the_averaged_gradient_is_one_learners_on_the_joined_batch(workers, size, settings):
    loop = worker_loop(
        workers, learning_rate=0.01, batch_size=size, rollout_steps=11 if workers == 3 else 32, **settings
    )
    loop.advance()  # Leaves the weights away from those that collected, so that the clipping takes part.
    shards = [worker._items for worker in loop.pool.workers.values()]
    items = {name: np.concatenate([shard[name] for shard in shards]) for name in shards[0]}
    loop._before_epochs(items)
    rows = loop._draw_epoch(loop._rng)[0][1]

    model = support.model("ppo", **GRAPH | settings | {"learner_path": "plain"})
    single = make_learner(model, Actor(model), model.algorithm.adder())
    single.build_gradients()
    model.start()
    batch = {name: column[rows] for name, column in items.items()}
    batch["advantage"] = (batch["advantage"] - batch["advantage"].mean()) / batch["advantage"].std()
    expected = single.gradients(
        loop.model.get_weights(), batch, loop.steps, ShardInfo(0, np.arange(len(rows)), len(rows))
    )

    applied = []
    loop.learner.apply = lambda gradients, *_: applied.append(gradients) or gradients | {"weights": None}
    loop._train_pass(items, [rows[None]], 1, ())
    assert np.abs(expected["gradients"]).max() > 0.1
    for name in ("gradients", "stats"):
        assert_allclose(applied[0][name], expected[name], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("workers", "steps", "balanced", "expect_even"),
    [(2, 30, True, True), (2, 30, False, False), (3, 30, True, False), (3, 2, True, True)],
)
def test_an_epoch_has_each_row_once_and_is_balanced_where_it_can_be(workers, steps, balanced, expect_even):
    loop, total = worker_loop(workers, rollout_steps=steps, balance_minibatches=balanced), workers * 2 * steps
    minibatches = [rows for group in loop._draw_epoch(loop._rng) for rows in group]
    assert sorted(np.concatenate(minibatches)) == list(range(total)) and len(minibatches[0]) == min(16, total)
    is_even = all(len(set(np.bincount(rows // (2 * steps), minlength=workers))) == 1 for rows in minibatches)
    assert is_even == expect_even


@pytest.mark.parametrize("size", [50, support.thorough(51)])
def test_both_modes_make_the_same_updates(size):
    settings = {"target_kl": 0.01, "n_epochs": 6, "value_updates": 2, "batch_size": size, "learning_rate": 0.01}
    loops = [support.advance(worker_loop(2, worker_mode=mode, **settings), 500) for mode in ("gradients", "rollouts")]
    assert loops[0].learner.updates == loops[1].learner.updates < 4 * 6 * 3 * 2
    assert_allclose(*(loop.model.get_weights() for loop in loops), atol=2e-4)


@pytest.mark.parametrize("settings", [{}, support.thorough({"lstm_size": 4, "sequence_length": 4})], ids=str)
def test_noise_in_a_loss_is_new_in_each_update_and_is_what_one_learner_draws(settings):
    def train(mode):
        algo, sizes = support.sample_algorithm("NoisyLoss"), {"rollout_steps": 4, "batch_size": 16, "n_epochs": 1}
        loop = support.plan(algo, workers=2, worker_mode=mode, **IN_PROCESS, **sizes, **settings).build_loop()
        rows = [support.advance(loop, 16 * i).report() for i in (1, 2, 3)]
        return np.array([[row["each_row"], row["whole_batch"]] for row in rows]), loop.model.get_weights()

    (noise, weights), (expected_noise, expected_weights) = train("gradients"), train("rollouts")
    assert np.abs(np.diff(noise, axis=0)).min() > 1e-3
    assert_allclose(noise, expected_noise, atol=1e-6)
    assert_allclose(weights, expected_weights, atol=1e-5)


def test_one_worker_is_the_run_without_workers():
    alone = support.plan("ppo", num_envs=2, learning_rate=1e-3, **GRAPH)
    loops = [
        support.advance(loop, 192)
        for loop in (alone.build_loop(), worker_loop(1, worker_mode="rollouts", learning_rate=1e-3))
    ]
    assert loops[0].model.weights_sha256() == loops[1].model.weights_sha256()


def test_workers_have_their_own_seeds_and_share_their_statistics():
    loop = worker_loop(2)
    assert loop.advance() == [] and all(np.isfinite(value) for value in loop.report().values())
    obs = np.array([worker._items["obs"] for worker in loop.pool.workers.values()])
    assert len(np.unique(obs[:, ::32, 0])) == 4
    assert_allclose(loop.model.read("main/normalizer/obs")["main/normalizer/obs/std"], obs.std(axis=(0, 1)), rtol=1e-4)


def test_episodes_carry_the_runs_step():
    episodes = worker_loop(2, max_episode_steps=4, rollout_steps=8).advance()
    assert [episode.step for episode in episodes] == [16] * 4 + [32] * 4


def test_workers_bring_their_own_presets():
    def settings(**values):
        return resolve([Layer("test", {"algo": "ppo", **values})])

    assert settings(env="Other-v0").batch_size < settings(env="Other-v0", workers="2").batch_size
    assert [settings(**values).num_envs for values in ({}, {"workers": 2}, {"workers": 2, "num_envs": 3})] == [8, 4, 3]


def test_a_run_that_mostly_waits_on_round_trips_ends_with_advice(monkeypatch, caplog):
    monkeypatch.setattr("graphrl.distributed.rollouts.ADVICE_AFTER_SECONDS", 0)
    clock = itertools.count(step=1000)
    monkeypatch.setattr("graphrl.distributed.rollouts.time", mock.Mock(perf_counter=lambda: next(clock)))
    loop = support.advance(worker_loop(2), 1)
    assert loop.performance_hint(3 * loop.seconds_in_epochs) is None
    support.train("ppo", workers=2, **IN_PROCESS)
    assert "raise batch_size or lower n_epochs" in caplog.text
