"""Behaviour cloning: its losses by hand, and what it learns in each kind of action space."""

import math

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import graphrl
from graphrl import InputError

import support
from sample_envs import Sampled

OBS = np.tile([[-1.0], [1.0]], (10, 1))
FIT = {"hidden_sizes": [], "learning_rate": [[0, 0.1], ["100%", 0]], "total_timesteps": 150}


def env_with(action_space):
    return lambda: Sampled(spaces.Box(-1, 1, (1,)), action_space)


def demonstrations(actions):
    """Write only observations and actions. Each of `actions` has a row for the observation -1, and one for 1."""
    np.savez("demo.npz", observations=OBS, **{key: np.concatenate([rows] * 10) for key, rows in actions.items()})
    return "demo.npz"


def test_the_box_loss_is_the_mean_squared_error_in_standard_deviations(bench):
    batch = {"obs": [[1.0], [2.0]], "action": [[14.0, 0.0], [10.0, 1.5]]}
    weights = {"main/policy/output/kernel": [1, 0], "main/normalizer/action/mean": [10, 0]}
    weights["main/normalizer/action/std"] = [2, 0.5]
    dataset = demonstrations({"actions": batch["action"]})
    bc = bench("bc", env_with(spaces.Box(0, 20, (2,))), batch, weights, dataset=dataset)
    assert_allclose(bc.loss("policy"), [((1 - 2) ** 2 + 0) / 2, (2**2 + 3**2) / 2])
    assert_allclose(bc.act()[0], [[12, 0], [14, 0]])
    assert bc.trains == {"policy": ("main/policy",)}


def test_the_discrete_loss_is_the_negative_log_likelihood_of_all_entries(bench):
    batch = {"obs": [[0.0]] * 2, "action": [[0, 2], [1, 0]]}
    weights = {"main/policy/output/bias": np.log([3, 1, 1, 2, 5])}
    dataset = demonstrations({"actions": batch["action"]})
    bc = bench("bc", env_with(spaces.MultiDiscrete([2, 3])), batch, weights, dataset=dataset)
    assert_allclose(bc.loss("policy"), [-math.log(3 / 4 * 5 / 8), -math.log(1 / 4 * 1 / 8)], rtol=1e-5)
    assert bc(bc.objective.stats["accuracy"]).tolist() == [[1, 1], [0, 0]]


def test_a_cloned_policy_begins_a_ppo_run_with_the_same_actions():
    env = env_with(spaces.Box(-20, 20, (2,)))
    data = demonstrations({"actions": [[14.0, 0.0], [10.0, 1.5]]})
    cloned = support.train("bc", env, dataset=data, normalize_obs=False, **FIT)
    start = {"init_from": cloned.path, "hidden_sizes": [], "stop_at": 0}
    tuned = support.train("ppo", env, init_map={"main/policy": "main/policy"}, **start)
    assert_allclose(graphrl.load(tuned).predict(OBS[:2])[0], [[14, 0], [10, 1.5]], atol=0.05)
    with pytest.raises(InputError, match=r"td3 would pass them through a tanh.*main/policy/output: null"):
        support.train("td3", env, init_map={"main/policy": "main/actor"}, **start)


SPACES = {
    "unbounded": (spaces.Box(-np.inf, np.inf, (3,)), {"actions": [[-500, 1e-2, 7], [9000, 3e-2, 7]]}),
    "bounded": (spaces.Box(0, 10, (1, 2)), {"actions": [[[0, 4]], [[10, 6]]]}),
    "MultiBinary": (spaces.MultiBinary(2), {"actions": [[0, 1], [1, 1]]}),
    "Dict": (
        spaces.Dict(gear=spaces.Discrete(3, start=-1), lamps=spaces.Tuple([spaces.MultiBinary(2)])),
        {"actions/gear": [1, -1], "actions/lamps/0": [[1, 0], [0, 0]]},
    ),
    "Tuple": (
        spaces.Tuple([spaces.Box(0, 1, ()), spaces.Box(-np.inf, 0, (2,))]),
        {"actions/0": [0.25, 0.75], "actions/1": [[-1, -2], [-30, -4]]},
    ),
}


@pytest.mark.parametrize("name", support.first(["unbounded", "Dict"], SPACES))
def test_it_learns_the_demonstrated_actions_from_observations_and_actions_alone(name):
    space, actions = SPACES[name]
    policy = graphrl.load(support.train("bc", env_with(space), dataset=demonstrations(actions), **FIT))
    predicted = policy.predict([[-1], [1]])[0]
    for key, expected in actions.items():
        found = predicted
        for step in key.split("/")[1:]:
            found = found[int(step) if step.isdigit() else step]
        assert_allclose(found, expected, rtol=0.02, atol=0.02 if name == "bounded" else 0)
    with pytest.raises(InputError, match="no critic"):
        policy.value([1])


def test_continuous_cloning_resumes_exactly():
    settings = FIT | {"dataset": demonstrations(SPACES["unbounded"][1])}
    whole, paused = support.whole_and_paused("bc", "none", 70, **settings)
    assert graphrl.resume(paused).weights_sha256 == whole.weights_sha256


def test_the_default_of_normalize_obs_suits_observations_that_have_nothing_to_normalize():
    np.savez("cells.npz", observations=[3, 4], actions=[0, 1])
    assert support.plan("bc", "none", dataset="cells.npz").specs.obs[0].kind == "category"
