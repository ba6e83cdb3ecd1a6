"""What a batch can carry beyond the usual: step info, `next_obs`, `rollout_outputs` and further value heads."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphrl
from graphrl import InputError
from graphrl.loops.rollout_items import finish_rollout
from graphrl.runtime.tuning import PerformanceTuner

import support

CLOCK, COST = "sample_research:Clock", {"info_keys": ["cost"]}


def algorithm(name):
    return f"sample_research:{name}"


def open_loop(algo, env=CLOCK, **settings):
    return contextlib.closing(support.plan(algo, env, **settings).build_loop())


def items_of(loop, steps):
    while loop.rollout.count < steps:
        loop.rollout.add(loop.collector.steps(0, 1, steps - loop.rollout.count))
    return finish_rollout(loop.rollout, loop.collector, loop.adder, loop.learner, None)


@pytest.mark.parametrize("terminates", [False, True])
def test_each_head_has_its_own_reward_discount_and_bootstrap(terminates):
    """The times are 0, 1, 2, 0, 1, 2, so the rollout ends with an episode. With lambda 0, a target is one step."""
    settings = COST | {"gamma": 0.9, "gae_lambda": 0, "env_kwargs": {"terminates": terminates}}
    with open_loop(algorithm("KnownValues"), **settings) as loop:
        items = items_of(loop, 6)
    last = 0 if terminates else 4  # The factor of the value at time 3.
    assert_allclose(items["next_obs"][:, 0], [1, 2, 3] * 2)
    assert_allclose(items["info.cost"], [10, 20, 30] * 2)
    assert_allclose(items["value_target"], [1 + 0.9 * 2, 1 + 0.9 * 3, 1 + 0.9 * last] * 2, rtol=1e-6)
    assert_allclose(items["cost_value_target"], [10 + 0.5 * 4, 20 + 0.5 * 6, 30 + 0.5 * 2 * last] * 2)
    assert_allclose(items["bonus_value_target"], [1 + 0.25 * 6, 2 + 0.25 * 9, 3 + 0.25 * 3] * 2)  # Then time 0 again.
    own_advantage = items["value_target"] - items["value"]
    assert_allclose(items["advantage"], own_advantage + 0.1 * items["cost_advantage"], rtol=1e-5)
    assert "next_time" in items and "unread" not in items


def test_a_return_that_is_not_episodic_runs_on_into_the_next_episode():
    with open_loop(algorithm("KnownValues"), gae_lambda=1, env_kwargs={"terminates": True}, **COST) as loop:
        items = items_of(loop, 4)
    assert_allclose(items["bonus_value_target"][0], 1 + 2 / 4 + 3 / 16 + 1 / 64 + 6 / 256)
    assert_allclose(items["cost_value_target"][0], 10 + 20 / 2 + 30 / 4)


def test_a_heads_reward_is_divided_by_the_spread_of_its_return():
    with open_loop(algorithm("KnownValues"), **COST) as loop:
        loop.model.write({"main/normalizer/short_return/std": np.array(4)})
        assert_allclose(items_of(loop, 3)["short_value_target"], [0.25] * 3)
        assert loop.collector.pending_moments.flush()["short_return"]["count"] == 3


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_what_the_objective_does_not_read_is_not_stored(algo):
    with open_loop(algo, **COST) as loop:
        assert "info.cost" not in loop.learner.columns and ("next_obs" in loop.learner.columns) == (algo == "dqn")


@pytest.mark.parametrize("name", ["DQNWithInfo", "DRQNWithInfo"])
def test_a_replay_sums_info_like_the_reward(name):
    settings = COST | support.known(algorithm(name), {"n_step": 2, "gamma": 0.5, "sequence_length": 3, "lstm_size": 2})
    with open_loop(algorithm(name), **settings) as loop:
        support.advance(loop, 6)
        assert_allclose(loop.replay.gather(np.arange(len(loop.replay)))["info.cost"].ravel(), [20, 35, 30] * 2)


def test_info_reaches_the_batches_of_replay_workers_and_its_sums_are_logged(caplog):
    settings = {"workers": 2, "worker_backend": "in_process", "block_steps": 12, "info_keys": ["cost", "cots"]}
    run = support.train(algorithm("DQNWithInfo"), CLOCK, n_step=1, train_freq=4, **settings)
    assert_allclose(run.progress["cost"][-1], 20, atol=3)
    assert set(run.episodes["sum_cost"]) == set(run.evaluations["sum_cost"]) == {60}
    assert run.progress["episode_sum_cost_mean"][-1] == 60 and graphrl.evaluate(run, episodes=1).info_sums == {
        "cost": (60,),
        "cots": (0,),
    }
    assert [text for text in caplog.messages if "info_keys" in text] == [
        "info_keys names 'cots', but it has been missing or 0 in every episode so far. Did you mean 'cost'?"
    ]


def test_the_heads_learn_their_values_through_time_limits():
    settings = COST | {"gamma": 0.5, "total_timesteps": 2400, "rollout_steps": 24, "batch_size": 24, "n_epochs": 8}
    settings |= {"learning_rate": [[0, 0.4], ["100%", 0]], "max_grad_norm": None, "hidden_sizes": []}
    policy = graphrl.load(support.train(algorithm("CostPPO"), CLOCK, **settings))
    values = policy.session.run(policy.tensors["cost_value"], {policy.tensors["obs"]: [[0], [1], [2]]})
    # V(t) = 10 (t + 1) + V(t + 1) / 2 has the linear solution 20 t + 40, which a time limit does not disturb.
    assert_allclose(values, [40, 60, 80], rtol=0.1)
    assert_allclose(policy.value([1]), 2, atol=0.1)


@pytest.mark.parametrize(
    "more",
    [
        {"workers": 2, "worker_backend": "in_process", "lstm_size": 2, "sequence_length": 4},
        support.thorough({"workers": 2, "worker_backend": "in_process", "worker_mode": "rollouts"}),
        support.thorough({"num_envs": 2, "learner_path": "xla"}),
    ],
)
def test_heads_resume_exactly_and_export(more):
    whole, paused = support.whole_and_paused(algorithm("CostPPO"), CLOCK, 100, **COST, **more, total_timesteps=256)
    assert graphrl.resume(paused, quiet=True).weights_sha256 == whole.weights_sha256
    assert_allclose([whole.progress["cost"][-1], whole.progress["next_time"][-1]], [20, 2], rtol=0.05)
    assert support.weights(whole)["main/normalizer/bonus_return/std"] != 1
    assert graphrl.export(whole, "out").is_dir()


def test_on_a_device_the_results_are_those_of_fed_batches(monkeypatch, own_graphs):
    settings = COST | {"total_timesteps": 64, "env_kwargs": {"place": "obs"}, **support.TINY}
    fed = support.train(algorithm("CostPPO"), "sample_masks:Strict", **settings)
    monkeypatch.setattr(PerformanceTuner, "device", lambda tuner: "/cpu:1")
    mirrored = support.train(algorithm("CostPPO"), "sample_masks:Strict", **settings)
    for name, value in support.weights(fed).items():
        assert_allclose(support.weights(mirrored)[name], value, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("HeadWithoutReward", "'cost' has no reward 'cots'. Add that key to info_keys"),
        ("HeadWithoutValue", r"heads cost, bonus, short, value must return \[B, 4\]"),
    ],
)
def test_a_mistake_with_a_head_is_named(name, text):
    with pytest.raises(InputError, match=text):
        support.plan(algorithm(name), CLOCK, **COST).build_loop()


def test_an_algorithm_without_a_critic_gets_returns_as_its_advantages():
    with open_loop(algorithm("Reinforce"), gamma=0.5) as loop:
        assert_allclose(items_of(loop, 3)["advantage"], [1.75, 1.5, 1])
    settings = {"env_kwargs": {"actions": "Discrete"}, "learning_rate": 0.1, "eval_episodes": 10}
    run = support.train(algorithm("Reinforce"), "graphrl/MatchSign-v0", **settings)
    assert run.eval_return_mean == 1 and graphrl.export(run, "out").is_dir()
    with pytest.raises(InputError, match="has no critic"):
        graphrl.load(run).value([1])
