"""Two steps of each optimizer from x = 1, at a rate of 0.1, with the gradients 3 and then -4."""

from math import sqrt

import pytest
from numpy.testing import assert_allclose

from graphrl import InputError
from graphrl.config.layers import Layer
from graphrl.core.backend import tf
from graphrl.graph import optimizers
from graphrl.graph.variables import variable
from graphrl.training.resolve import resolve

ADAM = {"adam_betas": [0.5, 0.75], "adam_epsilon": 1}  # m is 1.5 and -1.25; v is 2.25 and 5.6875.
RMSPROP = {"optimizer": "rmsprop", "rmsprop_decay": 0.75, "rmsprop_epsilon": 1}
TF1 = {"optimizer_convention": "tf1"}


def settings_of(values):
    return resolve([Layer("test", {"algo": "sac", **values})])


@pytest.mark.parametrize(
    ("values", "steps"),
    [
        (ADAM, [3 / (3 + 1), (-1.25 / 0.75) / (sqrt(5.6875 / 0.4375) + 1)]),
        (ADAM | TF1, [sqrt(0.25) / 0.5 * 1.5 / (1.5 + 1), sqrt(0.4375) / 0.75 * -1.25 / (sqrt(5.6875) + 1)]),
        (RMSPROP, [3 / (sqrt(2.25) + 1), -4 / (sqrt(5.6875) + 1)]),
        (RMSPROP | TF1, [3 / sqrt(3 + 1), -4 / sqrt(6.25 + 1)]),  # From 1, v goes to 3 and 6.25.
        (RMSPROP | {"rmsprop_centered": True}, [3 / (sqrt(2.25 - 0.75**2) + 1), -4 / (sqrt(5.6875 - 0.4375**2) + 1)]),
        ({"optimizer": "sgd"}, [3, -4]),
        ({"optimizer": "sgd", "sgd_momentum": 0.5}, [3, 1.5 - 4]),
    ],
    ids=str,
)
def test_the_steps_are_those_worked_out_by_hand(values, steps):
    settings = settings_of(values)
    with tf.Graph().as_default(), tf.Session() as session:
        x, gradient = variable("x", [1], 1.0), tf.placeholder(tf.float32, [1])
        step = optimizers.from_settings(settings).bound_to("loss", [x]).apply([gradient], tf.constant(0.1))
        session.run(tf.global_variables_initializer())
        found = []
        for value in (3, -4):
            session.run(step, {gradient: [value]})
            found.append(session.run(x)[0])
    assert_allclose(found, [1 - 0.1 * steps[0], 1 - 0.1 * sum(steps)], rtol=1e-6)


@pytest.mark.parametrize("name", ["Adam", "RMSProp"])
def test_the_tf1_convention_is_tensorflow_1s_own(name):
    ours = {"Adam": optimizers.Adam(epsilon=0.1, convention="tf1"), "RMSProp": optimizers.RMSProp(0.9, 0.1, "tf1")}[
        name
    ]
    with tf.Graph().as_default(), tf.Session() as session:
        x, y = variable("x", [1], 1.0), variable("y", [1], 1.0)
        steps = [
            ours.bound_to("loss", [x]).apply([tf.sin(5 * x)], tf.constant(0.1)),
            getattr(tf.train, f"{name}Optimizer")(0.1, epsilon=0.1).apply_gradients([(tf.sin(5 * y), y)]),
        ]
        session.run(tf.global_variables_initializer())
        for _ in range(10):
            session.run(steps)
        assert_allclose(*session.run([x, y]), rtol=1e-6)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"optimizer": "adagrad"}, "one of adam, rmsprop, sgd"),
        ({"rmsprop_decay": 0.9}, "no effect while optimizer is adam. Set optimizer to rmsprop"),
        ({"optimizer": "sgd", "adam_epsilon": 1e-3}, "adam_epsilon has no effect"),
        ({"optimizer": "sgd"} | TF1, "Set optimizer to adam or rmsprop"),
        ({"adam_betas": 0.9}, "must be two numbers"),
    ],
)
def test_a_wrong_setting_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        settings_of(values)
