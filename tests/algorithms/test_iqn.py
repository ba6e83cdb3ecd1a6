import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sample_masks import Strict

from graphrl import InputError
from graphrl.core.backend import tf
from graphrl.graph.losses import quantile_regression
from graphrl.graph.observations import Leaves

import support
from sample_envs import Counter

BATCH = {"obs": [[1.0]] * 2, "next_obs": [[1.0]] * 2, "action": [0, 1], "reward": [0.5, 3.0], "discount": [0.5, 0.0]}


def two_actions():
    return Counter(discrete=True)


@pytest.mark.parametrize(
    ("kappa", "losses", "gradient"),
    [
        # The errors are -0.5 and 3 for the quantile at 1/4, and -2.5 and 1 for that at 3/4.
        (None, [0.75 * 0.5, 0.25 * 3, 0.25 * 2.5, 0.75 * 1], [0.75 - 0.25, 0.25 - 0.75]),
        (2, [0.75 * 0.0625, 0.25 * 2, 0.25 * 1.5, 0.75 * 0.25], [0.75 * 0.25 - 0.25, 0.25 - 0.75 * 0.5]),
    ],
)
def test_the_quantile_loss_matches_a_hand_calculation(kappa, losses, gradient):
    with tf.Graph().as_default(), tf.Session() as session:
        quantiles, targets = tf.constant([[1.0, 3.0]]), tf.constant([[0.5, 4.0]])
        loss = quantile_regression(quantiles, targets, tf.constant([[0.25, 0.75]]), kappa)
        d_quantiles, d_targets = tf.gradients(loss, [quantiles, targets])
        assert_allclose(session.run(loss), [sum(losses) / 2])
        assert_allclose(session.run(d_quantiles), [np.divide(gradient, 2)])
        assert d_targets is None


@pytest.mark.parametrize("double_q", [False, True])
def test_qr_dqn_regresses_on_the_greedy_actions_target_quantiles(double_q, bench):
    """The target network prefers the second action, whose targets are 1.5 and 3.5. The first one's are 0.5 and 1.5."""
    weights = {"main/q/output/bias": [[0, 2], [-1, 1]], "target/q/output/bias": [[0, 2], [2, 6]]}
    settings = {"quantiles": "fixed", "num_quantiles": 2, "huber_delta": None, "double_q": double_q}
    qr = bench("iqn", two_actions, BATCH, weights, **settings)
    by_hand = (0.25 * (0.5 + 1.5) + 0.25 * (1.5 + 0.5)) / 2 if double_q else (0.25 * 5 + 0.25 * 0.5 + 0.75 * 1.5) / 2
    assert_allclose(qr.loss("q"), [by_hand, 0.25 * 4 + 0.75 * 2])
    assert_allclose(qr.act(), [[0, 0], [1, 1]])
    assert qr.reached_by("q") == {"main/q"}


def test_iqn_multiplies_the_features_by_a_cosine_embedding_of_the_fraction(bench):
    weights = {"main/q/embedding/kernel": [1, 2], "main/q/embedding/bias": [1], "main/q/output/kernel": [1, -1]}
    iqn = bench("iqn", two_actions, BATCH | {"obs": [[3.0]] * 2}, weights, cosine_features=2, num_quantiles=3)
    phi = [max(0, math.cos(math.pi * tau) + 2 * math.cos(2 * math.pi * tau) + 1) for tau in (1 / 6, 1 / 2, 5 / 6)]
    assert_allclose(iqn.act()[1], [3 * np.mean(phi)] * 2, rtol=1e-5)


def test_the_next_action_is_an_allowed_one(bench):
    batch = BATCH | {"action_mask": [[1.0, 1, 1]] * 2, "next_action_mask": [[1.0, 1, 0]] * 2}
    settings = {"quantiles": "fixed", "num_quantiles": 1, "huber_delta": None}
    qr = bench("iqn", Strict, batch, {"target/q/output/bias": [1, 2, 9]}, **settings)
    assert_allclose(qr.loss("q"), [0.5 * (0.5 + 0.5 * 2), 0.5 * 3])


@pytest.mark.parametrize("quantiles", ["implicit", support.thorough("fixed")])
def test_it_learns_the_quantiles_of_a_two_valued_return(quantiles):
    """The return is -2 with probability 0.3, and otherwise 2. Before the last step, it is half of that."""
    settings = {"quantiles": quantiles, "num_quantiles": 4, "huber_delta": None, "gamma": 0.5, "epsilon": 1}
    settings |= {"total_timesteps": 3000, "learning_rate": [[0, 2e-2], ["100%", 0]], "train_freq": 2, "batch_size": 64}
    settings |= {"target_period": 20, "env_kwargs": {"actions": "Discrete"}}
    loop = support.advance(support.plan("iqn", "graphrl/TwoValued-v0", **settings).build_loop(), 3000)
    model = support.model("iqn", "graphrl/TwoValued-v0", **settings)
    with model.building(), model.forward_pass().active():
        obs, tau = Leaves(obs=tf.constant([[0.0], [1.0]])), tf.constant([[0.125, 0.375, 0.625, 0.875]])
        values = model.algorithm.quantile_values("main", obs, tau)
    model.start()
    model.set_weights(loop.model.get_weights())
    assert_allclose(model.session.run(values).mean(axis=2)[:, [0, 2, 3]], [[-1, 1, 1], [-2, 2, 2]], atol=0.35)


def test_obs_low_and_obs_high_rescale_the_networks_input(bench):
    ranges, batch = {"obs_low": [2], "obs_high": [10]}, BATCH | {"obs": [[2.0], [8.0]]}
    qr = bench(
        "iqn", two_actions, batch, {"main/q/output/kernel": [1, 1]}, quantiles="fixed", num_quantiles=1, **ranges
    )
    assert_allclose(qr.act()[1], [-1, 0.5])
    with pytest.raises(InputError, match="obs_low has 2 entries"):
        bench("iqn", two_actions, batch, {}, obs_low=[0, 0], obs_high=[1, 1])
    with pytest.raises(InputError, match="do not form ranges"):
        support.plan("iqn", two_actions, obs_low=[0])
