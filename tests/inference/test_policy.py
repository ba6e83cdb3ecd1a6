"""What a loaded policy shows, against values worked out in NumPy from its weights."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose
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
    policy = graphrl.load(support.train("dqn", "CartPole-v1", train_freq=20, gradient_steps=1))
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
    policy = graphrl.load(support.train("ppo", "Pendulum-v1", normalize_obs=False, total_timesteps=1, optimizer="sgd"))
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

    policy = graphrl.load(support.train("a2c", make, total_timesteps=1, hidden_sizes=[], optimizer="sgd"))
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
