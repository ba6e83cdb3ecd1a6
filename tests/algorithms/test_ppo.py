import contextlib
import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import graphrl
from graphrl import InputError
from graphrl.runtime.actor import Actor

import support
from sample_envs import Counter, Sampled

BATCH = {
    "obs": [[1.0]] * 4,
    "action": [0, 0, 1, 1],
    "log_prob": np.log([0.5, 0.5, 0.5, 0.5], dtype=np.float32),  # The ratios are 1.5, 1.5, 0.5 and 0.5.
    "advantage": [2.0, -2.0, 2.0, -2.0],
    "value": [0.0, 0.0, 2.0, 1.1],
    "value_target": [3.0, 0.0, 0.0, 0.0],
    "clip_range": 0.2,
    "ent_coef": 0.1,
}
WEIGHTS = {"main/policy/output/bias": [math.log(3), 0], "main/value/output/bias": [1]}
LSTM = {"lstm_size": 4, "sequence_length": 2}
WITH_MEMORY = LSTM | {"hidden_sizes": [], "log_std_init": 2}
ENTROPY = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))


def discrete():
    return Counter(discrete=True)


def after_one_rollout(env, **settings):
    """A loop that has trained on one rollout. It is closed on exit, so that the next can share its graph."""
    return contextlib.closing(support.advance(support.plan("ppo", env, num_envs=1, **settings).build_loop(), 32))


def test_the_losses(bench):
    ppo = bench("ppo", discrete, BATCH, WEIGHTS)
    assert_allclose(ppo.loss("policy"), np.array([-2.4, 3, -1, 1.6]) - 0.1 * ENTROPY, rtol=1e-5)
    assert_allclose(ppo.loss("value"), [2, 0.5, 0.5, 0.5])
    assert_allclose(ppo(ppo.objective.stats["approx_kl"])[1:3], [0.5 - math.log(1.5), math.log(2) - 0.5], rtol=1e-5)
    assert (ppo.reached_by("policy"), ppo.reached_by("value")) == ({"main/policy"}, {"main/value"})
    assert_allclose(ppo.act(), [[0] * 4, [1] * 4])


def test_the_clipped_value_loss_and_a_shared_network(bench):
    ppo = bench("ppo", discrete, BATCH, WEIGHTS, value_clip=0.5, vf_coef=1, shared_network=True)
    errors, policy = np.array([2.5**2, 1, 1.5**2, 1]), ppo.objective.losses["policy"]
    assert policy.scopes == ("main/policy", "main/shared")
    assert_allclose(ppo(policy.auxiliary), errors)
    assert_allclose(ppo.loss("value"), errors)
    assert_allclose(ppo.loss("policy"), np.array([-2.4, 3, -1, 1.6]) - 0.1 * ENTROPY, rtol=1e-5)


def test_a_shared_network_learns_from_the_value_loss_but_policy_loss_leaves_it_out():
    """On the first minibatch the ratio is 1 and the advantages have the mean 0, so the policy's loss is 0."""
    settings = {"shared_network": True, "batch_size": 32, "n_epochs": 1, "max_grad_norm": None}
    with after_one_rollout("Pendulum-v1", **settings) as loop:
        report, state = loop.report(), loop.model.get_state()
    assert report["value_loss"] > 10 and abs(report["policy_loss"]) < 1e-5
    assert np.abs(state["adam/policy/main/shared/hidden_0/bias/m"]).sum() > 1  # The policy's loss alone gives less.


def test_separate_optimizers_each_take_a_whole_step_in_the_shared_layers():
    """Adam's first step is as long as its rate, whatever the gradient's size. Two such steps add or cancel."""
    settings = {"shared_network": True, "separate_optimizers": True, "num_envs": 1, "batch_size": 32, "n_epochs": 1}
    rates = {"policy_learning_rate": 0.01, "value_learning_rate": 0.04, "adam_epsilon": 1e-12}
    loop = support.plan("ppo", **settings, **rates).build_loop()
    before = loop.model.read("main/shared")
    after = support.advance(loop, 32).model.read("main/shared")
    steps = np.concatenate([np.abs(after[name] - before[name]).ravel() for name in before])
    assert loop.learner.updates == 1 and set(steps.astype(float).round(3)) == {0.03, 0.05}
    assert {"policy_grad_norm", "value_grad_norm"} <= set(loop.report())


def test_the_gaussian(bench):
    batch = BATCH | {"action": [[3.0]] * 4, "log_prob": [-0.5 - math.log(2 * math.sqrt(2 * math.pi))] * 4}
    ppo = bench("ppo", Counter, batch, {"main/policy/output/bias": [1], "main/policy/log_std": [math.log(2)]})
    assert_allclose(
        ppo.loss("policy"), -np.array(BATCH["advantage"]) - 0.05 * math.log(8 * math.pi * math.e), rtol=1e-5
    )
    assert_allclose(ppo.act()[0], [[1]] * 4)


def test_categorical_draws_have_their_probabilities():
    model = support.model("ppo", lambda: Sampled(spaces.Box(0, 1), spaces.MultiDiscrete([2, 3])), hidden_sizes=[])
    actor = Actor(model)
    model.start()
    model.write({"main/policy/output/bias": np.log([0.9, 0.1, 0.2, 0.3, 0.5])})
    drawn = actor.explore({"obs": np.zeros((20_000, 1), np.float32), "key": np.array([1, 2])})
    joint, (first, second) = np.outer([0.9, 0.1], [0.2, 0.3, 0.5]), drawn["sample"].T
    assert_allclose(np.bincount(3 * first + second) / 20_000, joint.ravel(), atol=0.01)
    assert_allclose(np.exp(drawn["log_prob"]), joint[first, second], rtol=1e-5)


@pytest.mark.parametrize("actions", [support.thorough("Box"), "MultiDiscrete", "MultiBinary"])
def test_it_learns_and_exports_in_each_action_space(actions):
    settings = {
        "env_kwargs": {"actions": actions},
        "total_timesteps": 4000 if actions == "Box" else 1000,
        **({"shared_network": True} if actions == "Box" else {"hidden_sizes": []}),
        "num_envs": 4,
        "learning_rate": 1e-2,
    }
    run = support.train("ppo", "graphrl/MatchSign-v0", eval_episodes=20, **settings)
    assert run.eval_return_mean > (0.5 if actions == "Box" else 0.99)
    assert graphrl.export(run, "out").is_dir()


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("Pendulum-v1", {"norm": "layer"}),
        ("CartPole-v1", LSTM | {"hidden_sizes": []}),
        ("Pendulum-v1", LSTM | {"hidden_sizes": [], "shared_network": True}),
        support.thorough("CartPole-v1", {}),
        support.thorough("Pendulum-v1", LSTM | {"norm": "layer"}),
        support.thorough("CartPole-v1", LSTM | {"shared_network": True}),
    ],
)
def test_the_ratio_is_one_on_the_first_minibatch(env, settings):
    """Episodes begin inside the sequences, actions fall outside their bounds, and the normalizers move."""
    settings = settings | {"num_envs": 2, "batch_size": 64, "n_epochs": 1, "max_episode_steps": 7, "clip_range": 1e-4}
    loop = support.plan("ppo", env, normalize_obs=True, learning_rate=0.02, **settings).build_loop()
    report = support.advance(loop, 4 * 64).report()
    assert loop.learner.updates == 4 and report["clip_fraction"] == 0 and abs(report["approx_kl"]) < 1e-6


def test_the_memory_is_cleared_with_each_episode_and_the_action_is_stored_unclipped():
    loop = support.plan("ppo", Counter, **WITH_MEMORY).build_loop()
    loop.model.set_weights(loop.model.get_weights() + 0.1)  # With biases of 0, an observation of 0 leaves no memory.
    rollout = support.advance(loop, 9).rollout.take()
    assert rollout.extras["state"].any(axis=(1, 2)).tolist() == [False, True, True, True] * 2 + [False]
    assert np.abs(rollout.action).max() > 1


def test_predict_carries_the_memory_until_an_episode_starts():
    policy, obs = graphrl.load(support.train("ppo", Counter, total_timesteps=64, **WITH_MEMORY)), np.ones((2, 1))
    first, state = policy.predict(obs)
    second, _ = policy.predict(obs, state, episode_start=[True, False])
    assert (second == first).ravel().tolist() == [True, False]


@pytest.mark.parametrize("path", ["plain", "xla"])
def test_a_last_minibatch_of_one_sample_gives_no_nan(path):
    settings = {"hidden_sizes": [], "optimizer": "sgd", "rollout_steps": 33, "num_envs": 1, "total_timesteps": 66}
    run = support.train("ppo", learner_path=path, **settings)
    assert run.updates == 2 * 2 * 3


def test_the_kl_stop_skips_epochs():
    def updates(target_kl):
        with after_one_rollout("CartPole-v1", n_epochs=10, learning_rate=0.02, target_kl=target_kl) as loop:
            return loop.learner.updates

    assert updates(1e-7) == 2 < updates(0.01) < updates(None) == 20


def test_extra_value_updates_leave_the_policy_alone():
    def trained(**settings):
        settings |= {"hidden_sizes": [], "max_grad_norm": None, "policy_learning_rate": 0.01}
        with after_one_rollout("Pendulum-v1", **settings) as loop:
            return loop.learner.updates, loop.model.read("main/policy"), loop.model.read("main/value")

    once, thrice = trained(), trained(value_updates=3)
    assert (once[0], thrice[0]) == (4, 12)
    np.testing.assert_equal(thrice[1], once[1])
    assert thrice[2]["main/value/output/bias"] < 2 * once[2]["main/value/output/bias"] < 0  # Rewards are negative.


def test_it_logs_episode_and_update_statistics():
    row = support.rows(support.train("ppo", "graphrl/TwoStates-v0", hidden_sizes=[]), "progress")[-1]
    assert (row["episode_return_mean"], row["episode_return_std"], row["episode_length_mean"]) == ("4", "0", "5")
    assert all(
        math.isfinite(float(row[name])) for name in ("entropy", "approx_kl", "clip_fraction", "explained_variance")
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"norm": "batch"}, "first ratio"),
        ({"noisy_layers": 1}, "no setting"),
        ({"lstm_size": 4, "batch_size": 9}, "divide"),
    ],
)
def test_settings_that_would_break_it_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        support.plan("ppo", **settings)


def test_cartpole_no_vel_hides_the_velocities():
    env = gym.make("graphrl/CartPoleNoVel-v1")
    assert [(obs != 0).tolist() for obs in (env.reset(seed=0)[0], env.step(0)[0])] == [[True, False, True, False]] * 2
