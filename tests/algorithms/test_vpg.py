import numpy as np
from numpy.testing import assert_allclose

from graphrl.core.specs import Step

import support


def test_the_value_learns_the_rewards_to_go_whatever_the_lambda():
    adder = support.model("vpg", gamma=0.5, gae_lambda=0).algorithm.adder()
    reward, value, done = np.array([[1.0], [2], [4]]), np.array([[1], [1], [3]], "f"), np.zeros((3, 1), bool)
    found = adder.compute(Step({}, None, reward, done, done, {}, {}), value, np.array([[1.0], [3], [8]]))
    assert_allclose(found["value_target"].ravel(), [4, 6, 8])
    assert_allclose(found["advantage"].ravel(), [0.5, 2.5, 5])
    assert_allclose(adder.statistics(found)["explained_variance"], 1 - np.var([3, 5, 5]) / np.var([4, 6, 8]), 1e-6)


def test_a_rollout_makes_one_step_of_the_policy_and_many_of_the_value():
    plan = support.plan("vpg", hidden_sizes=[], batch_size=None, n_epochs=1, value_updates=5)
    loop = support.advance(plan.build_loop(), 32)
    powers = [loop.model.read("adam")[f"adam/{loss}/beta1_power"] for loss in ("policy", "value")]
    assert_allclose(powers, [0.9**2, 0.9**6], 1e-6)
