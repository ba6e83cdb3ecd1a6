"""Every algorithm on environments whose answers are known."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphrl
from graphrl.algorithms import registry

import support
from sample_envs import Counter
from suite import SUITE

LEARNING = {"total_timesteps": 1200, "learning_rate": [[0, 1e-2], ["100%", 1e-4]], "gamma": 0.9}
QUICK = {"tau": 0.2, "target_period": 1, "train_freq": 1, "n_epochs": 4, "rollout_steps": 16, "gae_lambda": 0.5}


def learned(algo, env, **settings):
    settings = LEARNING | support.known(algo, QUICK) | {"env_kwargs": {"actions": SUITE[algo].actions}} | settings
    if algo == "cql":
        settings["dataset"] = support.logged_steps(gym.make(env, **settings["env_kwargs"]))
    return graphrl.load(support.train(algo, env, **settings))


def test_every_algorithm_is_in_the_suite():
    assert set(SUITE) == set(registry.BUILT_IN)


@pytest.mark.parametrize("algo", support.first(["sac", "dqn", "ppo"], SUITE))
def test_a_time_limit_bootstraps(algo):
    assert_allclose(learned(algo, "graphrl/ConstantReward-v0", **SUITE[algo].probe).value([0]), 10, atol=0.25)


def test_control_a_termination_does_not():
    class Terminates(gym.Wrapper):
        def step(self, action):
            obs, reward, _, truncated, info = super().step(action)
            return obs, reward, truncated, False, info

    policy = learned("ddpg", lambda **kwargs: Terminates(gym.make("graphrl/ConstantReward-v0", **kwargs)))
    assert_allclose(policy.value([0]), 1 / (1 - 0.9 * 4 / 5), atol=0.5)


@pytest.mark.parametrize("algo", SUITE)
def test_the_bootstrap_uses_the_episodes_last_observation(algo):
    """From the next episode's first one, the values would be 7.3 and 8.2."""
    policy = learned(algo, "graphrl/TwoStates-v0", **support.known(algo, {"num_envs": 2}), **SUITE[algo].probe)
    state = policy.predict([0])[1]
    assert_allclose([policy.value([0]), policy.value([1], state)], [9, 10], atol=0.3)


def test_sacs_value_network_bootstraps_and_is_paid_for_each_states_own_entropy(bench):
    policy = learned("sac", "graphrl/TwoStates-v0", value_network=True, total_timesteps=2000, **SUITE["sac"].probe)
    assert_allclose([policy.value([0]), policy.value([1])], [9, 10], atol=0.3)

    batch = {"obs": [[0.0], [1.0]], "next_obs": [[0.0]] * 2, "action": [[0.0]] * 2, "reward": [1.0] * 2}
    weights = {"main/actor/output/kernel": [0, 1], "target/critic/v/output/bias": 4}  # The log deviations are 0 and 1.
    sac = bench("sac", Counter, batch | {"discount": [0.5, 0]}, weights, value_network=True)
    entropy = 0.5 * np.log(2 * np.pi) + np.array([0, 1])
    assert_allclose(sac.loss("critic"), np.array([3**2, 1]) + entropy**2 / 2, rtol=1e-5)
    assert sac.reached_by("critic") == {"main/critic"}


@pytest.mark.parametrize("algo", SUITE)
def test_the_policy_finds_both_ends_of_the_action_space(algo):
    settings = support.known(
        algo, {"v_min": -2, "v_max": 2, "learning_rate": 5e-3, "total_timesteps": 900, "learning_starts": 300}
    )
    policy = learned(algo, "graphrl/MatchSign-v0", **settings)
    probe = gym.make("graphrl/MatchSign-v0", actions=SUITE[algo].actions).unwrapped
    leans = [probe.lean(action) for action in policy.predict([[-1], [1]])[0]]
    assert_allclose(leans, [-1, 1], atol=0.4 if algo == "sac" else 0.05)  # SAC keeps its entropy.


@pytest.mark.parametrize(
    "settings",
    [
        support.thorough({"temperature_mode": "state", "norm": "layer", "activation": "elu", "initializer": "kaiming"}),
        {"temperature_mode": "state_action", "noisy_layers": 2, "activation": "gelu", "prioritized": True},
        support.thorough({"norm": "batch", "batch_size": 64, "activation": "tanh", "critic_hidden_sizes": [32]}),
    ],
)
def test_sac_learns_with_each_kind_of_network_and_reaches_its_entropy(settings):
    settings |= {
        "hidden_sizes": [16, 16],
        "total_timesteps": 1500,
        "learning_rate": 3e-3,
        "temperature": 0.1,
        "target_entropy": -1.5,
    }
    run = support.train("sac", "graphrl/MatchSign-v0", eval_episodes=10, log_freq=300, **settings)
    assert run.eval_return_mean > 0.7
    assert np.isclose(float(support.rows(run, "progress")[-1]["entropy"]), -1.5, atol=0.4)
