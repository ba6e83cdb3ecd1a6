"""`init_from` with files that hold weights by name: .npz files and TF1 checkpoints."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphrl
from graphrl.core.backend import tf

import support

STORED = support.ROOT / "tests" / "stored"


@pytest.mark.parametrize("form", ["npz", "saver"])
def test_a_run_starts_from_weights_by_name(form):
    """TD3's second critic has no part in acting, and the normalizer has no count in such a file."""
    settings = {"normalize_obs": True, "total_timesteps": 60, "hidden_sizes": [], "optimizer": "sgd"}
    weights = graphrl.load(first := support.train("td3", learning_rate=0.01, **settings)).get_weights()
    if form == "npz":
        np.savez("start.npz", **{f"{name}:0": value.astype(float) for name, value in weights.items()}, other=1)
    start = "start.npz" if form == "npz" else graphrl.export(first, "export[1]", format="saver") / "model.ckpt"
    second = support.train("td3", init_from=start, learning_rate=0, **settings)
    assert second.updates and graphrl.verify(second).identical
    for name, value in graphrl.load(second).get_weights().items():
        assert_allclose(value, weights[name], atol=0.02 * ("normalizer" in name), err_msg=name)
    targets = {name: value for name, value in support.weights(second).items() if name.startswith("target/")}
    assert targets
    for name, value in targets.items():
        assert_allclose(value, weights[name.replace("target/", "main/")], atol=1e-6, err_msg=name)


def test_a_checkpoint_of_tf1_code_serves_without_its_optimizers_slots():
    weights = graphrl.load(STORED / "format-2/a2c").get_weights()
    with tf.Graph().as_default(), tf.Session() as session:
        variables = [tf.get_variable(name, initializer=value + 1) for name, value in weights.items()]
        tf.train.AdamOptimizer().minimize(sum(map(tf.reduce_sum, variables)))
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, "old/model", global_step=7)
    run = graphrl.train(config=STORED / "format-2/a2c", init_from="old", total_timesteps=1, quiet=True)
    for name, value in graphrl.load(run).get_weights().items():
        assert_array_equal(value, weights[name] + 1)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pi/dense/kernel": np.ones(2)}, "needs an init_map(?s:.*)pi/dense/kernel"),
        ({"main/q/output/bias": np.array([np.nan, 0])}, "holds a NaN"),
        ({"main/q/output/bias": np.array([print])}, "no arrays of weights"),
        ({"main/q/output/bias": np.ones(2)}, "absent there"),
    ],
)
def test_wrong_weights_are_refused(arrays, message):
    np.savez("start.npz", **arrays)
    with pytest.raises(graphrl.InputError, match=message):
        support.train("dqn", "CartPole-v1", init_from="start.npz", out="run")
    assert not Path("run").exists()
