import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrl.core.backend import tf
from graphrl.graph import context, layers, variables
from graphrl.graph.distributions import tanh_gaussian
from graphrl.graph.losses import regression, td_error
from graphrl.graph.optimizers import Adam

import support


@pytest.fixture
def run():
    """Evaluates tensors, inside a forward pass with noise."""
    with tf.Graph().as_default(), tf.Session() as session:

        def evaluate(fetches):
            session.run([var.initializer for var in tf.global_variables() if not session.run(var.is_initialized())])
            return session.run(fetches)

        with context.ForwardPass(0, tf.constant([1, 2], tf.int64)).active():
            yield evaluate


def test_squared_and_huber_losses(run):
    error = tf.constant([-3.0, 0.5, 2.0])
    assert_allclose(run(regression(error, None)), [4.5, 0.125, 2])
    assert_allclose(run(regression(error, 1.0)), [2.5, 0.125, 1.5])
    assert_allclose(run(tf.gradients(regression(error, 1.0), error)[0]), [-1, 0.5, 1])


def test_the_td_error_trains_only_q_and_refuses_a_column(run):
    q, next_value = tf.constant([1.0, 1.0]), tf.constant([4.0, 99.0])
    reward, discount = tf.constant([2.0, 3.0]), tf.constant([0.5, 0.0])
    error = td_error(q, reward, discount, next_value)
    assert_allclose(run(error), [3, 2])
    assert tf.gradients(error, next_value) == [None]
    for wrong in [(q[:, None], reward, discount, next_value), (q, reward, discount, next_value[:, None])]:
        with pytest.raises(ValueError, match="hape"):
            td_error(*wrong)


def test_the_tanh_density_is_the_changed_variable_formula(run):
    draw = run(tanh_gaussian(tf.fill([50, 2], 0.3), tf.fill([50, 2], math.log(0.5))))
    u = np.arctanh(draw.action.astype(float))
    density = np.exp(-0.5 * ((u - 0.3) / 0.5) ** 2) / (0.5 * math.sqrt(2 * math.pi)) / (1 - draw.action**2)
    assert_allclose(draw.log_prob, np.log(density).sum(axis=1), atol=1e-4)
    assert 0.4 < u.std() < 0.6


def test_the_tanh_density_is_finite_at_saturation(run):
    mean = tf.constant([[80.0], [-80.0]])
    log_prob = tanh_gaussian(mean, tf.zeros([2, 1])).log_prob
    assert np.isfinite(run(log_prob)).all()
    assert_allclose(run(tf.gradients(log_prob, mean)[0]), [[2], [-2]])


@pytest.mark.parametrize(("name", "limit"), [("fan_in", 0.1), ("xavier", 0.2), ("kaiming", math.sqrt(0.06))])
def test_uniform_initializers_fill_their_range(run, name, limit):
    layers.dense("d", tf.zeros([1, 100]), 50, initializer=name)
    assert 0.99 * limit < np.abs(run(variables.under("d/kernel")[0])).max() <= limit
    assert np.abs(run(variables.under("d/bias")[0])).max() == pytest.approx(limit if name == "fan_in" else 0, rel=0.1)


def test_a_centred_draw_has_the_bits_of_a_shifted_uniform_one(run):
    key, limits = context.current().init_key("w"), [3**-0.5, 3e-3, 7]
    found, uniform = run(([key.centred([9999], limit) for limit in limits], key.uniform([9999])))
    assert np.array_equal(found, [(uniform - np.float32(0.5)) * np.float32(2 * limit) for limit in limits])


@pytest.mark.parametrize(
    ("name", "at_minus_1"),
    [("relu", 0), ("elu", math.expm1(-1)), ("gelu", -0.158655), ("leaky_relu", -0.2), ("leaky_relu_0.01", -0.01)],
)
def test_the_activations(name, at_minus_1):
    assert layers.activate(name, tf.constant(-1.0)).numpy() == pytest.approx(at_minus_1, abs=1e-5)


@pytest.mark.parametrize(("count", "noisy"), [(1, ["hidden_1"]), (2, ["hidden_0", "hidden_1"])])
def test_the_last_hidden_layers_are_the_noisy_ones(run, count, noisy):
    nets = support.model("sac", hidden_sizes=[2, 2], noisy_layers=count).algorithm.nets
    nets.hidden(tf.zeros([1, 2]), noisy=True)
    assert [var.op.name.split("/")[0] for var in tf.global_variables() if "kernel_sigma" in var.name] == noisy


@pytest.mark.parametrize("size", [3, 9])
def test_the_orthogonal_initializer_has_its_gain(run, size):
    layers.dense("d", tf.zeros([1, 5]), size, initializer="orthogonal", gain=2)
    assert_allclose(np.linalg.svd(run(variables.under("d/kernel")[0]))[1], 2, rtol=1e-5)


def test_a_noisy_layer_adds_a_rank_one_kernel_and_has_no_noise_without_a_key(run):
    x = tf.concat([tf.eye(4), tf.zeros([1, 4])], axis=0)
    noisy = layers.dense("d", x, 3, sigma=0.5)
    with context.ForwardPass(0).active():
        noise_free = layers.dense("d", x, 3, sigma=0.5)
    with context.ForwardPass(0, context.current().key).active():
        e = run(context.normal([7]))
    f, change = np.sign(e) * np.sqrt(np.abs(e)), run(noisy - noise_free)
    assert_allclose(change, 0.25 * np.outer([*(f[:4] + 1), 1], f[4:]), atol=1e-6)


def test_layer_norm_standardizes_rows_and_batch_norm_columns(run):
    x = tf.constant([[1.0, 3.0], [5.0, 11.0]])
    assert_allclose(run(layers.layer_norm("l", x)), [[-1, 1], [-1, 1]], atol=1e-4)
    assert_allclose(run(layers.batch_norm("b", x, training=True)), [[-1, -1], [1, 1]], atol=1e-4)
    assert_allclose(run(context.current().updates["b/mean"][1]), [0.03, 0.07], rtol=1e-5)
    assert_allclose(run(layers.batch_norm("b", x, training=False)), run(x), rtol=1e-4)


def test_adam_is_the_papers_algorithm_with_its_epsilon(run):
    var, gradient = variables.variable("w", [2], 1.0), np.array([0.5, -0.002])
    step = Adam(epsilon=1e-3).bound_to("test", [var]).apply([tf.constant(gradient, tf.float32) * var], tf.constant(0.1))
    w, m, v = np.ones(2), 0, 0
    for t in range(1, 6):
        run(step)
        m, v = 0.9 * m + 0.1 * gradient * w, 0.999 * v + 0.001 * (gradient * w) ** 2
        w = w - 0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-3)
    assert_allclose(run(var), w, rtol=1e-4)


def test_the_shortcuts_for_few_rows_change_no_result():
    x = np.random.default_rng(0).random((3, 6, 6, 2), np.float32)
    with tf.Graph().as_default(), tf.Session() as session, variables.scope("main"):

        def network(x, small_batch):
            with context.ForwardPass(0, small_batch=small_batch).active():
                return layers.dense("dense", tf.reshape(layers.conv2d("conv", x, 2, (3, 3), 2), [-1, 18]), 4)

        any_size = tf.placeholder(tf.float32, [None, 6, 6, 2])
        outputs = network(any_size, True), network(tf.constant(x), False)
        session.run(tf.global_variables_initializer())
        for rows in (1, 2, 3):
            found, expected = session.run(outputs, {any_size: x[:rows]})
            assert_allclose(found, expected[:rows], atol=1e-6)
