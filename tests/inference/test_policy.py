"""What a loaded policy shows, against values worked out in NumPy from its weights."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import graphrl
from graphrl.core.backend import tf

import support
from sample_envs import Sampled

STORED = support.ROOT / "tests" / "stored"
PENDULUM, CARTPOLE = np.array([[0.6, 0.8, -1], [0, 1, 3]]), np.array([[0.1, 0.5, -0.1, 1], [0, -1, 0.2, 0.3]])


def forward(weights, scope, x, activation=lambda x: np.maximum(x, 0)):
    x = activation(x @ weights[f"{scope}/hidden_0/kernel"] + weights[f"{scope}/hidden_0/bias"])
    return x @ weights[f"{scope}/output/kernel"] + weights[f"{scope}/output/bias"]


def test_a_q_network_shows_its_values():
    policy = graphrl.load(support.train("dqn", "CartPole-v1"))
    q = forward(policy.get_weights(), "main/q", CARTPOLE)
    assert_allclose(policy.q_values(CARTPOLE), q, atol=1e-5)
    assert_allclose(policy.q_values(CARTPOLE[1]), q[1], atol=1e-5)
    assert_allclose(policy.q_values(CARTPOLE, [1, 0]), q[[0, 1], [1, 0]], atol=1e-5)
    with pytest.raises(graphrl.InputError, match="Use distribution or q_values"):
        policy.action_probabilities(CARTPOLE)


def test_a_categorical_policy_shows_its_probabilities():
    policy = graphrl.load(support.train("ppo", "CartPole-v1"))
    policy.set_weights({"main/policy/output/bias": [1, -1]})
    expected = special.softmax(forward(policy.get_weights(), "main/policy", CARTPOLE, np.tanh), axis=1)
    assert_allclose(policy.action_probabilities(CARTPOLE), expected, atol=1e-5)
    assert_allclose(policy.log_prob(CARTPOLE, [1, 0]), np.log(expected[[0, 1], [1, 0]]), atol=1e-5)
    for action, message in (([1, 2], "must lie from"), ([0.5, 1], "whole numbers"), (1, "one for each")):
        with pytest.raises(graphrl.InputError, match=message):
            policy.log_prob(CARTPOLE, action)


def test_a_gaussian_policy_shows_its_parameters():
    policy = graphrl.load(support.train("ppo", "Pendulum-v1", normalize_obs=False))
    policy.set_weights({"main/policy/log_std": [np.log(0.5)]})
    mean, found = forward(policy.get_weights(), "main/policy", PENDULUM, np.tanh), policy.distribution(PENDULUM)
    assert_allclose([found["mean"], found["std"]], [mean, [[0.5], [0.5]]], atol=1e-5)
    assert_allclose(policy.log_prob(PENDULUM[0], [2.5]), stats.norm.logpdf(2.5, mean[0, 0], 0.5), atol=1e-4)


def test_sacs_density_is_over_the_environments_actions():
    policy = graphrl.load(support.train("sac"))
    actions, weights = np.linspace(-2, 2, 4001)[:, None], policy.get_weights()
    density = np.exp(policy.log_prob(np.tile(PENDULUM[0], (4001, 1)), actions))
    assert np.trapezoid(density, actions[:, 0]) == pytest.approx(1, abs=2e-3)
    assert_allclose(2 * np.tanh(policy.distribution(PENDULUM)["mean"]), policy.predict(PENDULUM)[0], atol=1e-5)
    both = [forward(weights, f"main/critic/q{i}", np.append(PENDULUM[0], 0.5)) for i in (1, 2)]
    assert_allclose(policy.q_values(PENDULUM[0], [1.0]), np.min(both), atol=1e-5)
    with pytest.raises(graphrl.InputError, match="Pass the action"):
        policy.q_values(PENDULUM)


def test_categories_count_from_the_spaces_start():
    def make():
        env = Sampled(gym.spaces.Box(-1, 1, (3,)))
        env.action_space = gym.spaces.MultiDiscrete([2, 3], start=[5, -1])
        return env

    policy = graphrl.load(support.train("a2c", make, total_timesteps=1))
    policy.set_weights({"main/policy/output/bias": [0, 1, 2, 3, 5]})
    probabilities = policy.action_probabilities(PENDULUM[0])
    assert_allclose(policy.log_prob(PENDULUM[0], [6, -1]), np.log(probabilities[1] * probabilities[2]), atol=1e-5)


def test_changed_weights_reach_predict_and_the_graph_takes_more_ops(own_graphs):
    policy = graphrl.load(STORED / "format-2/td3")
    policy.predict(PENDULUM)
    policy.set_weights({"main/actor/output/bias": [100]})
    assert_allclose(policy.predict(PENDULUM)[0], 2)
    with policy.graph.as_default():
        (bias,) = tf.global_variables("main/actor/output/bias")
        (slope,) = tf.gradients(policy.tensors["q_value"], policy.tensors["given_action"])
        policy.session.run(bias.assign([-100]))
    assert_allclose(policy.predict(PENDULUM)[0], -2)
    found = policy.session.run(slope, {policy.tensors["obs"]: PENDULUM[:1], policy.tensors["given_action"]: [[0]]})
    low, high = (policy.q_values(PENDULUM[0], [action]) for action in (-0.01, 0.01))
    assert found.item() == pytest.approx((high - low) / 0.02, rel=0.05)
    for weights, message in (({"main/actor/output/bais": [0]}, "Did you mean"), ({bias.op.name: [0, 0]}, "the shape")):
        with pytest.raises(graphrl.InputError, match=message):
            policy.set_weights(weights)


@pytest.mark.parametrize("form", ["npz", "saver"])
def test_a_run_starts_from_weights_by_name(form):
    """TD3's second critic has no part in acting, and the normalizer has no count in such a file."""
    settings = {"normalize_obs": True, "total_timesteps": 60}
    weights = graphrl.load(first := support.train("td3", **settings)).get_weights()
    if form == "npz":
        np.savez("start.npz", **{f"{name}:0": value.astype(float) for name, value in weights.items()}, other=1)
    start = "start.npz" if form == "npz" else graphrl.export(first, "export[1]", format="saver") / "model.ckpt"
    second = support.train("td3", init_from=start, seed=1, learning_rate=0, **settings)
    assert second.updates and graphrl.verify(second).identical
    for name, value in graphrl.load(second).get_weights().items():
        assert_allclose(value, weights[name], atol=0.02 * ("normalizer" in name), err_msg=name)


def test_a_checkpoint_of_tf1_code_serves_without_its_optimizers_slots():
    weights = graphrl.load(STORED / "format-2/a2c").get_weights()
    with tf.Graph().as_default(), tf.Session() as session:
        variables = [tf.get_variable(name, initializer=value + 1) for name, value in weights.items()]
        tf.train.AdamOptimizer().minimize(sum(map(tf.reduce_sum, variables)))
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, "old/model", global_step=7)
    run = graphrl.train(config=STORED / "format-2/a2c", init_from="old", total_timesteps=1, quiet=True)
    for name, value in graphrl.load(run).get_weights().items():
        assert_array_equal(value, weights[name] + 1)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pi/dense/kernel": np.ones(2)}, "only such as pi/dense/kernel"),
        ({"main/q/output/bias": np.array([np.nan, 0])}, "holds a NaN"),
        ({"main/q/output/bias": np.array([print])}, "other than numbers"),
        ({"main/q/output/bias": np.ones(2)}, "absent there"),
    ],
)
def test_wrong_weights_are_refused(arrays, message):
    np.savez("start.npz", **arrays)
    with pytest.raises(graphrl.InputError, match=message):
        support.train("dqn", "CartPole-v1", init_from="start.npz", out="run")
    assert not Path("run").exists()
