"""SAC, TD3, TD3+BC and DDPG on linear networks, where every number can be worked out by hand."""

import math

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrl.data.exploration import GaussianNoise, OrnsteinUhlenbeckNoise

import support
from sample_envs import Counter, Sampled

BATCH = {
    "obs": [[1.0], [2.0]],
    "action": [[0.5], [-0.5]],
    "reward": [1.0, 2.0],
    "discount": [0.5, 0.0],
    "next_obs": [[3.0], [100.0]],
}
CRITICS = {  # Q = first entry * s + second entry * a
    "main/critic/q1/output/kernel": [1, 2],  # On the batch: 2 and 1.
    "main/critic/q2/output/kernel": [0, 4],  # 2 and -2.
    "target/critic/q1/output/kernel": [2, 0],  # 6 at the first next observation.
    "target/critic/q2/output/kernel": [1, 4],  # 3 + 4a there.
}
HALF, QUARTER = math.atanh(0.5), math.atanh(0.25)
LOG_PROB = -0.5 * math.log(2 * math.pi) - math.log(1 - 0.5**2)  # Of the action 0.5, with deviation 1 and no noise.
SAC = CRITICS | {"main/actor/output/bias": [HALF, 0]}
DETERMINISTIC = CRITICS | {"main/actor/output/bias": [HALF], "target/actor/output/bias": [QUARTER]}


def assert_acts(agent, values):
    action, value = agent.act()
    assert_allclose(action, [[0.5], [0.5]], rtol=1e-5)
    assert_allclose(value, values, rtol=1e-5)
    assert agent.trains == {name: (f"main/{name}",) for name in agent.trains}


def test_sac(bench):
    sac = bench("sac", Counter, BATCH, SAC | {"main/temperature/bias": math.log(0.2)})
    target = 1 + 0.5 * (min(6, 3 + 4 * 0.5) - 0.2 * LOG_PROB)
    assert_allclose(sac.loss("critic"), [(target - 2) ** 2, (1**2 + 4**2) / 2], rtol=1e-5)
    assert_allclose(sac(sac.objective.priority), [target - 2, 2.5], rtol=1e-5)
    assert_allclose(sac.loss("actor"), [0.2 * LOG_PROB - min(2, 2), 0.2 * LOG_PROB - min(3, 2)], rtol=1e-5)
    assert_allclose(sac.loss("temperature"), [math.log(0.2) * (-LOG_PROB + 1)] * 2, rtol=1e-5)
    assert_allclose(sac(sac.objective.stats["entropy"]), [-LOG_PROB] * 2, rtol=1e-5)
    assert_acts(sac, values=[min(2, 2), min(3, 2)])


def test_sac_with_a_fixed_temperature_and_the_first_critic(bench):
    settings = {"temperature_mode": "fixed", "temperature": 0.1, "reward_scale": 3, "actor_climbs": "first"}
    sac = bench("sac", Counter, BATCH, SAC, **settings)
    assert_allclose(sac.loss("actor"), [0.3 * LOG_PROB - 2, 0.3 * LOG_PROB - 3], rtol=1e-5)
    assert set(sac.objective.losses) == {"critic", "actor"}


@pytest.mark.parametrize(("mode", "slope", "logs"), [("state", [1], [1, 2]), ("state_action", [1, -2], [0, 1])])
def test_sac_temperature_functions(bench, mode, slope, logs):
    sac = bench(
        "sac", Counter, BATCH, SAC | {"main/temperature/slope": slope}, temperature_mode=mode, target_entropy=-3
    )
    assert_allclose(sac.loss("temperature"), np.multiply(logs, -LOG_PROB + 3), atol=1e-5)
    assert_allclose(sac(sac.objective.stats["temperature"]), np.exp(logs), rtol=1e-5)
    assert sac.reached_by("critic") == {"main/critic"}
    assert sac.reached_by("actor") == {"main/actor", "main/critic"}  # Only the first is in its `trains`.
    assert sac.reached_by("temperature") == {"main/temperature"}


def test_sacs_value_network_bootstraps_and_gets_each_states_own_entropy(bench):
    batch = {"obs": [[0.0], [1.0]], "next_obs": [[0.0]] * 2, "action": [[0.0]] * 2, "reward": [1.0] * 2}
    weights = {"main/actor/output/kernel": [0, 1], "target/critic/v/output/bias": 4}  # The log stds are 0 and 1.
    sac = bench("sac", Counter, batch | {"discount": [0.5, 0]}, weights, value_network=True)
    entropy = 0.5 * np.log(2 * np.pi) + np.array([0, 1])
    assert_allclose(sac.loss("critic"), np.array([3**2, 1]) + entropy**2 / 2, rtol=1e-5)
    assert sac.reached_by("critic") == {"main/critic"}


def test_td3(bench):
    td3 = bench("td3", Counter, BATCH, DETERMINISTIC)
    target = 1 + 0.5 * min(6, 3 + 4 * 0.25)
    assert_allclose(td3.loss("critic"), [(target - 2) ** 2, (1**2 + 4**2) / 2], rtol=1e-5)
    assert_allclose(td3.loss("actor"), [-2, -3], rtol=1e-5)
    assert td3.reached_by("critic") == {"main/critic"}
    assert_acts(td3, values=[2, 3])
    assert type(td3.model.algorithm.exploration()) is GaussianNoise


@pytest.mark.parametrize(
    ("settings", "extremes"), [({"target_noise_clip": 0.25}, [0, 0.5]), ({"target_noise_clip": 9}, [-1, 1])]
)
def test_td3_smoothing_is_clipped_twice(bench, settings, extremes):
    batch = {name: [column[0]] * 200 for name, column in BATCH.items()}
    weights = {"target/actor/output/bias": [QUARTER]} | {f"target/critic/q{i}/output/kernel": [0, 1] for i in (1, 2)}
    td3 = bench("td3", Counter, batch, weights, noisy=True, target_noise=5, **settings)
    next_action = 2 * (td3(td3.objective.priority) - 1)
    assert_allclose([next_action.min(), next_action.max()], extremes, atol=1e-5)


def test_td3_bc(bench):
    weights = DETERMINISTIC | {"main/critic/q1/output/bias": -2.25}  # Q1 is -0.25 and 0.75 at the actor's 0.5.
    agent = bench("td3_bc", Counter, BATCH, weights, dataset=support.logged_steps(Counter()))
    target = 1 + 0.5 * min(6, 3 + 4 * 0.25)
    assert_allclose(agent.loss("critic"), [((target + 0.25) ** 2 + 1**2) / 2, (3.25**2 + 4**2) / 2], rtol=1e-5)
    weight = 2.5 / 0.5  # The mean of |Q| is 0.5, and the |mean| would be 0.25.
    assert_allclose(agent.loss("actor"), [0 + weight * 0.25, 1 - weight * 0.75], rtol=1e-5)
    # tanh has the slope 0.75, Q the slope 2, and the squared error the slopes 0 and 2.
    assert_allclose(agent.gradient("actor", "main/actor/output/bias"), [0.75 * (1 - weight * 2)], rtol=1e-5)
    actor = agent.objective.losses["actor"]
    assert (actor.every, actor.stage, agent.model.algorithm.target_period) == (2, 1, 2)
    assert agent.reached_by("critic") == {"main/critic"}
    assert_acts(agent, values=[-0.25, 0.75])


def test_td3_bcs_weight_has_no_gradient_and_its_error_is_a_mean_over_the_entries(bench):
    def env():
        return Sampled(Counter.observation_space, gym.spaces.Box(-1, 1, (2,)))

    batch = BATCH | {"action": [[0.5, 1.0], [0.5, 1.0]]}
    weights = {"main/critic/q1/output/kernel": [2, 1, 0]}  # The actor gives 0, so Q is 2 and 4.
    agent = bench("td3_bc", env, batch, weights, dataset=support.logged_steps(env()), td3_bc_alpha=6)
    assert_allclose(agent.loss("actor"), [0.625 - 2 * 2, 0.625 - 2 * 4], rtol=1e-5)
    assert_allclose(agent.gradient("actor", "main/actor/output/bias"), [-0.5 - 2, -1], rtol=1e-5)


def test_ddpg_with_the_huber_loss(bench):
    weights = {name: value for name, value in DETERMINISTIC.items() if "q2" not in name}
    ddpg = bench("ddpg", Counter, BATCH, weights | {"target/critic/q1/output/kernel": [2, 8]}, huber_delta=1)
    assert_allclose(ddpg.loss("critic"), [(1 + 0.5 * (6 + 8 * 0.25) - 2) - 0.5, 0.5], rtol=1e-5)
    assert_allclose(ddpg.loss("actor"), [-2, -3], rtol=1e-5)
    assert ddpg.reached_by("critic") == {"main/critic"}
    assert_acts(ddpg, values=[2, 3])
    assert type(ddpg.model.algorithm.exploration()) is OrnsteinUhlenbeckNoise
