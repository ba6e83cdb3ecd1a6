import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrl.config.layers import Layer
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve

import support
from sample_envs import Counter

BATCH = {"obs": [[1.0]] * 2, "action": [0, 1], "advantage": [2.0, -3.0], "value_target": [3.0, 0.0], "ent_coef": 0.1}
WEIGHTS = {"main/policy/output/bias": [math.log(3), 0], "main/value/output/bias": [1]}  # Probabilities: 3/4 and 1/4.


@pytest.mark.parametrize(("algo", "vf_coef"), [("a2c", 0.5), ("vpg", 1)])
def test_the_policy_gradient_and_value_losses(algo, vf_coef, bench):
    a2c = bench(algo, lambda: Counter(discrete=True), BATCH, WEIGHTS)
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    assert_allclose(a2c.loss("policy"), np.array([-2 * math.log(0.75), 3 * math.log(0.25)]) - 0.1 * entropy, rtol=1e-5)
    assert_allclose(a2c.loss("value"), [4 * vf_coef, vf_coef])
    assert (a2c.reached_by("policy"), a2c.reached_by("value")) == ({"main/policy"}, {"main/value"})
    assert a2c.trains == {"policy": ("main/policy",), "value": ("main/value",)}
    assert_allclose(a2c.act(), [[0, 0], [1, 1]])


def test_by_default_it_takes_one_rmsprop_step_on_each_whole_rollout():
    values = {"algo": "a2c", "env": "MountainCar-v0", "num_envs": 20, "learner_path": "plain", "hidden_sizes": []}
    settings = resolve([Layer("test", values)])
    loop = support.advance(make_plan(settings).build_loop(), 3 * 20 * 5)
    assert loop.learner.updates == 3 and loop.model.read("rmsprop/policy") and not loop.model.read("adam")
