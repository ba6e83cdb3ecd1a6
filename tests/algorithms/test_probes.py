"""Every algorithm on environments whose answers are known.

The default cases are the algorithms that test_lockstep.py does not compare with an original.
"""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphrl
from graphrl.algorithms import registry

import support
from suite import OFFLINE, SUITE, WITH_CRITIC

LEARNING = {"total_timesteps": 1200, "learning_rate": [[0, 1e-2], ["100%", 1e-4]], "gamma": 0.9}
QUICK = {"tau": 0.2, "target_period": 1, "train_freq": 1, "n_epochs": 4, "rollout_steps": 16, "gae_lambda": 0.5}


def policy_to_clone(algo, space):
    """bc needs the best actions. td3_bc stays near its data, so it gets either end at random."""
    rng = np.random.default_rng(0)
    return {"bc": lambda obs: int(obs[0]), "td3_bc": lambda obs: rng.choice([space.low, space.high])}.get(algo)


def learned(algo, env, logging_policy=None, **settings):
    """A dataset's actions are uniform by default, since a critic can only guess the value of an unlogged action."""
    settings = support.known(algo, LEARNING | QUICK) | {"env_kwargs": {"actions": SUITE[algo].actions}} | settings
    if algo in OFFLINE:
        settings["dataset"] = support.logged_steps(gym.make(env, **settings["env_kwargs"]), policy=logging_policy)
    return graphrl.load(support.train(algo, env, **settings))


def test_every_algorithm_is_in_the_suite():
    assert set(SUITE) == set(registry.BUILT_IN)


@pytest.mark.thorough
@pytest.mark.parametrize("algo", WITH_CRITIC)
def test_a_time_limit_bootstraps(algo):
    assert_allclose(learned(algo, "graphrl/ConstantReward-v0", **SUITE[algo].probe).value([0]), 10, atol=0.25)


@pytest.mark.thorough
def test_a_termination_does_not_bootstrap():
    class Terminates(gym.Wrapper):
        def step(self, action):
            obs, reward, _, truncated, info = super().step(action)
            return obs, reward, truncated, False, info

    policy = learned("ddpg", lambda **kwargs: Terminates(gym.make("graphrl/ConstantReward-v0", **kwargs)))
    assert_allclose(policy.value([0]), 1 / (1 - 0.9 * 4 / 5), atol=0.5)


@pytest.mark.parametrize("algo", support.first(["drqn", "cql", "td3_bc"], WITH_CRITIC))
def test_a_time_limit_bootstraps_from_the_episodes_last_observation(algo):
    """From the next episode's first observation, the values would be 7.3 and 8.2."""
    policy = learned(algo, "graphrl/TwoStates-v0", **support.known(algo, {"num_envs": 2}), **SUITE[algo].probe)
    state = policy.predict([0])[1]
    assert_allclose([policy.value([0]), policy.value([1], state)], [9, 10], atol=0.3)


@pytest.mark.thorough
def test_sacs_value_network_learns_the_values():
    policy = learned("sac", "graphrl/TwoStates-v0", value_network=True, total_timesteps=2000, **SUITE["sac"].probe)
    assert_allclose([policy.value([0]), policy.value([1])], [9, 10], atol=0.3)


@pytest.mark.parametrize("algo", support.first(["d4pg", "c51", "bc", "td3_bc"], SUITE))
def test_the_policy_finds_both_ends_of_the_action_space(algo):
    steps = 600 if algo in ("d4pg", "c51") else 900
    settings = support.known(
        algo, {"v_min": -2, "v_max": 2, "learning_rate": 5e-3, "total_timesteps": steps, "learning_starts": 300}
    )
    probe = gym.make("graphrl/MatchSign-v0", actions=SUITE[algo].actions).unwrapped
    policy = learned(algo, "graphrl/MatchSign-v0", policy_to_clone(algo, probe.action_space), **settings)
    positions = [probe.action_position(action) for action in policy.predict([[-1], [1]])[0]]
    assert_allclose(positions, [-1, 1], atol=0.4 if algo == "sac" else 0.05)  # SAC keeps its entropy.


@pytest.mark.thorough
@pytest.mark.parametrize(
    "settings",
    [
        {"temperature_mode": "state", "norm": "layer", "activation": "elu", "initializer": "kaiming"},
        {"temperature_mode": "state_action", "noisy_layers": 2, "activation": "gelu", "prioritized": True},
        {"norm": "batch", "batch_size": 64, "activation": "tanh", "critic_hidden_sizes": [32]},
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
