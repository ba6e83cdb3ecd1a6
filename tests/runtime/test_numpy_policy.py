"""Acting in NumPy, compared with the same graph in the session."""

import contextlib
import inspect

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from graphrl.config.fields import fields_of
from graphrl.config.settings import AgentSettings
from graphrl.core.backend import tf
from graphrl.graph.context import Key
from graphrl.graph.layers import activate
from graphrl.runtime.actor import Actor
from graphrl.runtime.numpy_policy import kernels
from graphrl.runtime.numpy_policy.function import PolicyFunction
from graphrl.store.folder import RunFolder

import support
from sample_envs import Sampled
from suite import SUITE, exercised

PARTS = gym.spaces.Dict(
    {"grid": gym.spaces.Box(-1, 1, (2, 3)), "gears": gym.spaces.MultiDiscrete([2, 3], start=[1, 0])}
)
OPTIONS = [
    ("sac", {"norm": "layer", "log_std_bound": "tanh", "hidden_sizes": [256, 256], "noisy_layers": 1}),
    ("ppo", {"shared_network": True, "norm": "layer_tf1", "obs_clip": 0.5, "env": "Pendulum-v1"}),
    ("ppo", {"env": lambda: Sampled(PARTS, gym.spaces.MultiDiscrete([3, 4]))}),
    ("ppo", {"env": lambda: Sampled(gym.spaces.Discrete(5), gym.spaces.MultiBinary(3))}),
    ("dqn", {"dueling": True, "value_hidden_sizes": [8], "env": "CartPole-v1", "frame_stack": 2}),
]


def assert_numpy_equals_session(function, model, rows, *, uses_numpy=True):
    rng = np.random.default_rng(rows)
    for counter in (1, 2, 511, 512, 2**40):
        if counter in (1, 511):
            model.set_weights(np.abs(model.get_weights() + 0.01) * rng.choice([1, 1.2], model.weight_count))
        inputs = {
            name: rng.normal(size=(rows, *x.shape[1:])).astype(x.dtype.name) for name, x in function.feeds.items()
        }
        inputs["key"] = np.array([2**62 + rows, counter])
        found, expected = function(inputs), function.in_session(inputs)
        assert function.uses_numpy(rows) == uses_numpy and found.keys() == expected.keys()
        for name, array in expected.items():
            assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape)
            assert_allclose(found[name], array, rtol=1e-5, atol=1e-5, err_msg=name)


# The other algorithms' policies are made of the same parts.
ALGORITHMS = [(algo, None) if algo in ("td3", "c51", "drqn", "ppo") else support.thorough(algo, None) for algo in SUITE]


@pytest.mark.parametrize(("algo", "options"), [*ALGORITHMS, *OPTIONS])
def test_numpy_acts_as_the_graph_does(algo, options):
    actor = Actor(model := support.model(algo, **options or exercised(algo)))
    model.start()
    with contextlib.closing(model):
        for function, rows in ((actor.greedy, 1), (actor.noisy, 2), (actor.explore, 1), (actor.explore, 7)):
            assert_numpy_equals_session(function, model, rows)


UNSUPPORTED = {
    "another op": lambda x, w: tf.math.atan(x * w),
    "an effect": lambda x, w: x * w.assign_add(0.0),
    "a branch": lambda x, w: tf.cond(x[0, 0] > 0, lambda: x, lambda: -x),
    "bfloat16": lambda x, w: tf.cast(tf.cast(x, tf.bfloat16), tf.float32),
    "a large layer": lambda x, w: tf.tile(x, [1, 100]) @ tf.fill([600, 600], 0.01),
    "a shape that depends on values": lambda x, w: tf.fill(tf.shape(tf.reshape(x, [-1])[: 1 + tf.argmax(x[0])]), 1.0),
}
SUPPORTED = {
    "slices": lambda x, w: tf.concat([x[:, ::-2], x[..., 1, None], tf.split(x, [2, 4], 1)[1]], axis=-1),
    "axes": lambda x, w: tf.squeeze(tf.transpose(tf.expand_dims(tf.stack(tf.unstack(x, axis=1)), 0), [0, 2, 1]), 0),
    "reductions": lambda x, w: sum(f(x, 1) for f in (tf.reduce_max, tf.reduce_min, tf.reduce_mean, tf.reduce_prod)),
    "scalars": lambda x, w: tf.fill(tf.shape(x), tf.reduce_sum(x) * x[0, 0]) + tf.cast(tf.size(x), tf.float32),
    "an input": lambda x, w: tf.identity(x),
    "weights alone": lambda x, w: tf.math.atan(w),
    "choices": lambda x, w: tf.where_v2((x > w) & ~(x >= 1) | (x < -1), x // 0.3, x % 0.3),
    **{name: lambda x, w, name=name: getattr(tf.raw_ops, name)(x=x * x + 0.1) for name in ("Rsqrt", "Log1p", "Sin")},
    **{name: lambda x, w, name=name: activate(name, x * w) for name in fields_of(AgentSettings)["activation"].choices},
}


@pytest.mark.parametrize("name", SUPPORTED | UNSUPPORTED)
def test_a_users_ops_run_in_numpy_or_else_in_the_session(name):
    model = support.model("ddpg")
    with model.building():
        x, w = tf.placeholder(tf.float32, [None, 6]), tf.get_variable("main/w", initializer=0.5, use_resource=True)
        function = PolicyFunction(model, {"x": x}, {"y": (SUPPORTED | UNSUPPORTED)[name](x, w)}, allow_numpy=True)
    model.start()
    with contextlib.closing(model):
        assert_numpy_equals_session(function, model, 3, uses_numpy=name in SUPPORTED)


def test_philox_is_tensorflows():
    with tf.Graph().as_default(), tf.Session() as session:
        key, count = tf.placeholder(tf.int64, [2]), tf.placeholder(tf.int32, [])
        draw = Key(2**33 + 5, tf.bitcast(key, tf.uint64)).uniform([count])

        @given(st.integers(-3, 2**63 - 1), st.integers(0, 2**62), st.integers(1, 30))
        def check(seed, counter, size):
            bits = kernels.philox(2**33 + 5, seed, np.array([0, counter]), size)[1]
            assert_array_equal(
                (bits & 2**23 - 1) * 2**-23 + 2**-24, session.run(draw, {key: [seed, counter], count: size})
            )

        check()


def test_the_acting_path_is_recorded_and_a_config_from_before_that_setting_keeps_the_session():
    settings = {"total_timesteps": 5, "hidden_sizes": [], "optimizer": "sgd", "eval_episodes": 0}
    runs = [support.train("dqn", "CartPole-v1", acting_path=path, **settings) for path in ("auto", "session")]
    assert [RunFolder(run).manifest()["acting"] for run in runs] == ["numpy", "session"]
    assert RunFolder(support.ROOT / "tests/stored/format-1/sac").read_config().values["acting_path"] == "session"


EDGES = np.float32([-200, -30, -1.5, -1, -0.1, -1e-4, 0, 1e-4, 0.1, 0.3, 0.5, 1, 2.5, 7, 30, 80])


@pytest.mark.parametrize("kind", kernels.ELEMENTWISE)
def test_each_elementwise_op_equals_the_graphs_also_for_extreme_inputs(kind):
    op, found = getattr(tf.raw_ops, kind), 0
    names = [name for name in inspect.signature(op).parameters if name not in ("name", "incompatible_shape_error")]
    grid = [axis.ravel() for axis in np.meshgrid(*[EDGES] * len(names))]
    for dtype in (np.float32, np.int32, bool):
        inputs = [x.astype(bool if name == "condition" else dtype) for name, x in zip(names, grid, strict=True)]
        if dtype is np.int32 and kind in ("RealDiv", "Pow", "Relu", "Relu6"):  # They are for floats.
            continue
        if dtype is np.int32 and kind.startswith("Floor"):
            inputs[-1][inputs[-1] == 0] = 3
        try:
            expected = op(**dict(zip(names, map(tf.constant, inputs), strict=True))).numpy()
        except (tf.errors.OpError, TypeError):
            continue  # The op does not take this type.
        with np.errstate(all="ignore"):
            result, found = kernels.ELEMENTWISE[kind](*inputs), found + 1
        assert result.dtype == expected.dtype
        atol = 1e-7 if kind in ("Elu", "Selu") else 1e-37  # TensorFlow's exp(x) - 1 is coarse near 0.
        assert_allclose(result, expected, rtol=2e-5, atol=atol)
    assert found
