"""The settings with which actor-critic networks follow other libraries' conventions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphrl
from graphrl.core.backend import tf
from graphrl.data.n_step import transition_columns
from graphrl.runtime.actor import Actor

import support


def started(algo, **settings):
    actor = Actor(model := support.model(algo, **settings))
    model.start()
    return model, actor


def test_the_critic_reads_the_action_twice_and_has_its_own_initializer():
    model, _ = started("td3", critic_action_layers=2, critic_initializer="kaiming", critic_hidden_sizes=[8, 8, 8])
    weights = model.read("main")
    assert [weights[f"main/critic/q1/hidden_{i}/kernel"].shape[0] for i in range(3)] == [3 + 1, 8 + 1, 8]
    assert not weights["main/critic/q1/hidden_0/bias"].any() and weights["main/actor/hidden_0/bias"].all()
    with pytest.raises(graphrl.InputError, match="The critic has 2 hidden layers"):
        support.plan("td3", hidden_sizes=[8, 8], critic_action_layers=3)


def test_the_critic_can_read_actions_in_other_units():
    model, actor = started("ddpg", critic_action_scale=3, hidden_sizes=[])
    model.write({"main/actor/output/kernel": np.zeros((3, 1)), "main/actor/output/bias": [np.arctanh(0.5)]})
    model.write({"main/critic/q1/output/kernel": [[0], [0], [0], [2]], "main/critic/q1/output/bias": [0]})
    inputs = {"obs": np.ones((1, 3), np.float32)}
    assert_allclose([actor.greedy(inputs)["action"][0], actor.values(inputs)], [[0.5], [3]], rtol=1e-5)


@pytest.mark.parametrize(("bound", "log_std"), [("clip", -0.5), ("tanh", -3 + 2.5 * (np.tanh(-0.5) + 1))])
def test_how_sac_bounds_its_log_std(bound, log_std):
    model, actor = started("sac", log_std_bound=bound, log_std_min=-3, hidden_sizes=[])
    model.write({"main/actor/output/kernel": np.zeros((3, 2)), "main/actor/output/bias": [0, -0.5]})
    inputs = {"obs": np.zeros((20_000, 3), np.float32), "key": np.array([1, 1])}
    assert_allclose(np.log(np.arctanh(actor.explore(inputs)["sample"]).std()), log_std, atol=0.015)


def test_a_temperature_loss_on_the_value_has_the_temperature_times_the_gradient():
    def gradient(kind):
        model = support.model("sac", temperature=0.25, temperature_loss=kind, hidden_sizes=[])
        algorithm, batch = model.algorithm, support.random_batch(transition_columns(model.algorithm.specs), 16)
        with model.building(), model.forward_pass(tf.constant([1, 1], tf.int64)).active():
            objective = algorithm.objective(algorithm.prepare_batch({k: tf.constant(x) for k, x in batch.items()}))
            (found,) = tf.gradients(objective.losses["temperature"].value, tf.global_variables("main/temperature"))
        model.start()
        return model.session.run(found)

    assert_allclose(gradient("value") / gradient("log"), 0.25, rtol=1e-5)
