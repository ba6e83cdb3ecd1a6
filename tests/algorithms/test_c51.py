import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrl import InputError

import support
from sample_envs import Counter

SUPPORT = {"v_min": 0, "v_max": 2, "num_atoms": 3}
BATCH = {"obs": [[0.0]] * 2, "next_obs": [[0.0]] * 2, "action": [0, 1], "reward": [0.5, 3.0], "discount": [0.5, 0.0]}
ONLINE, TARGET = [[0.1, 0.2, 0.7], [0.5, 0.25, 0.25]], [[0.8, 0.1, 0.1], [0.2, 0.2, 0.6]]
WEIGHTS = {"main/q/output/bias": np.log(ONLINE), "target/q/output/bias": np.log(TARGET)}


@pytest.mark.parametrize(("double_q", "target"), [(False, [0.1, 0.6, 0.3]), (True, [0.4, 0.55, 0.05])])
def test_the_loss_is_the_cross_entropy_with_the_projected_target(double_q, target, bench):
    """The atoms move to 0.5, 1 and 1.5. The target network prefers the second action, and the online one the first."""
    c51 = bench("c51", lambda: Counter(discrete=True), BATCH, WEIGHTS, double_q=double_q, n_step=1, **SUPPORT)
    assert_allclose(c51.loss("q"), [-np.dot(target, np.log(ONLINE[0])), -math.log(0.25)], rtol=1e-5)
    assert_allclose(c51(c51.objective.priority), c51.loss("q"))
    assert_allclose(c51(c51.objective.stats["clipped_mass"]), [0, 1], rtol=1e-6)
    assert c51.reached_by("q") == {"main/q"} and c51.trains == {"q": ("main/q",)}
    assert_allclose(c51.act(), [[0, 0], [1.6, 1.6]], rtol=1e-5)
    assert "pile up" in c51.model.algorithm.warning({"clipped_mass": 0.21})
    assert not any(c51.model.algorithm.warning({"clipped_mass": mass}) for mass in (None, 0, 0.19))


def test_a_dueling_head_centres_each_atoms_logit_over_the_actions(bench):
    weights = {"main/q/output/bias": [[2, 0, 0], [0, 0, 4]], "main/q/value/bias": [0, 1, 0]}
    c51 = bench("c51", lambda: Counter(discrete=True), BATCH, weights, dueling=True, **SUPPORT)
    probs = np.exp([[1, 1, -2], [-1, 1, 2]])
    assert_allclose(c51(c51.objective.stats["q"]), probs @ [0, 1, 2] / probs.sum(axis=1), rtol=1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(3))
def test_it_learns_a_two_valued_return(seed):
    settings = {"v_min": -2, "v_max": 2, "num_atoms": 5, "gamma": 0.5, "total_timesteps": 6000, "batch_size": 64}
    settings |= {"learning_rate": [[0, 1e-2], ["100%", 0]], "target_period": 20, "buffer_size": 6000, "epsilon": 1}
    run = support.train("c51", "graphrl/TwoValued-v0", env_kwargs={"actions": "Discrete"}, seed=seed, **settings)
    w = {name.removeprefix("main/q/"): value for name, value in support.weights(run).items()}
    hidden = np.maximum(np.array([[0], [1]]) @ w["hidden_0/kernel"] + w["hidden_0/bias"], 0)
    odds = np.exp(hidden @ w["output/kernel"] + w["output/bias"]).reshape(2, 3, 5)
    known = np.array([[[0, 0.3, 0, 0.7, 0]] * 3, [[0.3, 0, 0, 0, 0.7]] * 3])
    assert_allclose(odds / odds.sum(axis=-1, keepdims=True), known, atol=0.05)


def test_it_has_no_huber_loss_and_needs_a_support():
    for settings, message in (({"huber_delta": 2}, "no setting 'huber_delta'"), ({"v_min": 500}, "not below v_max")):
        with pytest.raises(InputError, match=message):
            support.plan("c51", "CartPole-v1", **settings)
