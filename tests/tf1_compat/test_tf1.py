"""Networks that were written for TensorFlow 1 do what they did there, and their runs stay exact."""

import contextlib
import inspect
from pathlib import Path

import numpy as np
import pytest

import graphrl
from graphrl import InputError
from graphrl.core.backend import tf
from graphrl.graph import context
from graphrl.store.folder import RunFolder
from graphrl.tf1_compat.interceptor import Host

import sample_tf1
import support

pytestmark = pytest.mark.usefixtures("own_graphs")

W = "main/q/encoder/obs/w"


def loop_of(encoder, algo="dqn", env="CartPole-v1", **settings):
    algo = algo if algo.islower() else f"sample_tf1:{algo}"
    return contextlib.closing(support.plan(algo, env, encoder=f"sample_tf1:{encoder}", **settings).build_loop())


def update(loop):
    """One update on a fixed batch. Returns that batch and the statistics."""
    batch = support.random_batch(loop.learner.columns, 1, 16)
    return batch, loop.learner.means(loop.learner.update(batch, 0)["stats"])


def in_a_pass(function, key=(0, 0), seed=0):
    """The values of what the function returns and of the variables, in a graph that has nothing else."""
    with tf.Graph().as_default(), tf.Session() as session:
        key = None if key is None else tf.constant(key, tf.int64)
        with context.ForwardPass(seed, key, host=Host([])).active() as forward, tf.variable_scope("main"):
            result = function()
        session.run(tf.global_variables_initializer())
        values = {var.op.name: var for var in tf.global_variables()}
        return session.run((result, values | {f"new {name}": new for name, (_, new) in forward.updates.items()}))


@pytest.mark.parametrize(
    "name", ["default_initializer", "truncated", "orthogonal", "from_numpy", "from_tensor", "plain_variables",
             "numpy_variable", "fixed_projection"],
)  # fmt: skip
def test_first_values_follow_from_the_seed_alone(name):
    def features(seed, key):
        np.random.seed(None)
        return in_a_pass(lambda: getattr(sample_tf1, name)(tf.eye(4)), key, seed)[0]

    first = features(0, None)
    assert np.array_equal(first, features(0, (5, 7))) and len(np.unique(first)) == first.size
    assert not np.isin(first, features(10**9, None)).any()


@pytest.mark.parametrize("name", ["helper_with_a_scope", "shared_keras_initializer"])
def test_layers_that_share_a_helper_or_an_initializer_share_no_values(name):
    def network():
        with tf.variable_scope("net"):
            return getattr(sample_tf1, name)(tf.eye(4))

    first, second = [value for value in in_a_pass(network)[1].values() if value.ndim == 2]
    assert not np.isin(first, second).any()


def test_a_keras_layers_regularizer_enters_the_loss():
    losses = []
    for name in ("by_keras", "unregularized"):
        with loop_of(name) as loop:
            losses.append(update(loop)[1]["q_loss"])
    assert losses[0] - losses[1] == pytest.approx(1.5, rel=1e-4)


def test_an_initializer_with_a_seed_of_its_own_keeps_its_values():
    with tf.Graph().as_default(), tf.Session() as session:
        expected = session.run(tf.glorot_uniform_initializer(seed=3)([4, 8]))
    assert np.array_equal(in_a_pass(lambda: sample_tf1.own_seed(tf.eye(4)))[0], expected)


def test_the_random_ops_have_their_distributions_and_none_without_a_key():
    def draws():
        n = 40_000
        return {
            "normal": tf.random_normal([n], 1, 2),
            "uniform": tf.random_uniform([n], 2, 4),
            "truncated": tf.truncated_normal([n]),
            "integers": tf.random_uniform([n], 3, 6, tf.int32),
            "choices": tf.multinomial(tf.log([[0.2, 0.8]]), n)[0],
            "dropout": tf.nn.dropout(tf.ones(n), keep_prob=0.8),
        }

    found = in_a_pass(draws)[0]
    expected = {"normal": (1, 2), "uniform": (3, 3**-0.5), "truncated": (0, 0.8796), "integers": (4, (2 / 3) ** 0.5)}
    for name, moments in (expected | {"choices": (0.8, 0.4), "dropout": (1, 0.5)}).items():
        np.testing.assert_allclose((found[name].mean(), found[name].std()), moments, atol=0.03, err_msg=name)
    assert np.abs(found["truncated"]).max() <= 2 and set(found["integers"]) == {3, 4, 5}
    assert not np.array_equal(found["normal"], in_a_pass(draws, key=(0, 1))[0]["normal"])
    still = {name: set(values.round(5)) for name, values in in_a_pass(draws, key=None)[0].items()}
    assert still == {"normal": {1}, "uniform": {3}, "truncated": {0}, "integers": {4}, "choices": {1}, "dropout": {1}}


def test_the_layers_have_tf1s_names_and_arithmetic():
    x = np.random.default_rng(0).normal(size=(5, 6, 6, 2)).astype("f")

    def network():
        y = tf.layers.conv2d(x, 3, 2, strides=2, bias_initializer=tf.ones_initializer(), activation=tf.nn.relu)
        normalized = tf.layers.batch_normalization(y, training=True)
        flat = tf.layers.flatten(tf.layers.max_pooling2d(normalized, 2, 1))
        return y, normalized, flat, tf.layers.dense(tf.layers.dense(flat, 4), 1, use_bias=False)

    (y, normalized, flat, out), v = in_a_pass(network)
    patches = x.reshape(5, 3, 2, 3, 2, 2)
    np.testing.assert_allclose(
        y, np.maximum(np.einsum("bhiwjc,ijcf->bhwf", patches, v["main/conv2d/kernel"]) + 1, 0), atol=1e-5
    )
    mean, variance = y.mean((0, 1, 2)), y.var((0, 1, 2))
    np.testing.assert_allclose(normalized, (y - mean) / np.sqrt(variance + 1e-3), atol=1e-5)
    np.testing.assert_allclose(v["new main/batch_normalization/moving_mean"], 0.01 * mean, rtol=1e-4)
    np.testing.assert_allclose(
        v["new main/batch_normalization/moving_variance"], 0.99 + 0.01 * variance * 45 / 44, rtol=1e-5
    )
    assert flat.shape == (5, 12) and flat[0, 0] == normalized[0, :2, :2, 0].max()
    np.testing.assert_allclose(out, flat @ v["main/dense/kernel"] @ v["main/dense_1/kernel"], atol=1e-5)


def test_a_plain_variable_is_one_trained_variable_with_a_target():
    with loop_of("plain_variables", target_period=1) as loop:
        before = loop.model.read("main/q/encoder")
        assert [name.rpartition("/")[2] for name in sorted(before)] == ["Variable", "Variable_1", "w", "w_1"]
        obs = {"obs": np.ones((1, 4), "f")}
        value = loop.actor.values(obs)
        update(loop)
        after = loop.model.get_state()
        for name, first in before.items():
            assert (after[name] != first).any() and np.array_equal(after[name], after[name.replace("main", "target")])
        loop.model.write({name: after[name] * 0 for name in before})
        assert loop.actor.values(obs) == loop.actor.values({"obs": obs["obs"] * 2}) != value


@pytest.mark.parametrize(
    ("encoder", "algo", "path"),
    [
        ("by_argument", "dqn", "xla"),
        ("by_scope", "dqn", "plain"),
        ("by_collection", "dqn", "plain"),
        ("by_collection", "UsesItTwice", "plain"),
        ("by_argument", "AddsThemItself", "plain"),
    ],
)
def test_a_regularizer_enters_its_loss_once(encoder, algo, path):
    found = []
    for name in (encoder, "unregularized"):
        with loop_of(name, algo, optimizer="sgd", learning_rate=0.01, max_grad_norm=None, learner_path=path) as loop:
            first = loop.model.read(W)[W]
            found.append((update(loop)[1]["q_loss"], loop.model.read(W)[W]))
    (loss, moved), (plain_loss, plainly_moved) = found
    assert loss - plain_loss == pytest.approx(1.5 * np.square(first).sum(), rel=1e-4)
    np.testing.assert_allclose(moved - plainly_moved, -0.01 * 3 * first, atol=1e-6)


def test_each_networks_regularizer_goes_to_its_own_loss():
    stats = []
    for name in ("by_argument", "unregularized"):
        with loop_of(name, "sac", "Pendulum-v1") as loop:
            w = {net: loop.model.read("main")[f"main/{net}/encoder/obs/w"] for net in ("actor", "critic")}
            stats.append(update(loop)[1])
    for net, first in w.items():
        assert stats[0][f"{net}_loss"] - stats[1][f"{net}_loss"] == pytest.approx(
            1.5 * np.square(first).sum(), rel=1e-4
        )
    assert stats[0]["temperature_loss"] == stats[1]["temperature_loss"]


@pytest.mark.parametrize(
    ("encoder", "acts_noisily"), [("always_dropout", True), ("normal_noise", True), ("dropout_in_training", False)]
)
def test_noise_is_on_in_learning_and_off_at_inference(encoder, acts_noisily):
    obs, found = {"obs": np.ones((3, 4), "f")}, []
    for name in (encoder, "unregularized"):
        with loop_of(name, learning_rate=0) as loop:
            q = [loop.actor.explore(obs | {"key": np.array([0, i])})["q"] for i in range(2)]
            losses = {update(loop)[1]["q_loss"] for _ in range(3)}
            found.append((loop.actor.values(obs).tolist(), (q[0] != q[1]).any(), len(losses)))
    assert found == [(found[1][0], acts_noisily, 3), (found[1][0], False, 1)]


@pytest.mark.parametrize(
    ("encoder", "path"), [("batch_norm", "xla"), ("batch_norm_by_hand", "plain"), ("old_flag", "plain")]
)
def test_batch_norms_statistics_move_once_in_an_update_and_reach_the_targets(encoder, path):
    with loop_of(encoder, target_period=1, learner_path=path) as loop:
        loop.actor.explore({"obs": np.ones((3, 4), "f"), "key": np.zeros(2, int)})
        batch, _ = update(loop)
        update(loop)
        state, name = loop.model.get_state(), "/q/encoder/obs/batch_normalization/moving_mean"
        np.testing.assert_allclose(state["main" + name], 0.75 * batch["obs"][0].mean(0), rtol=1e-5)
        assert np.array_equal(state["main" + name], state["target" + name])


def test_a_network_of_2019_learns_repeats_resumes_and_exports():
    settings = {"encoder": "sample_tf1:of_2019", "total_timesteps": 500, "learning_rate": 0.01, "train_freq": 1}
    env = {"env_kwargs": {"actions": "Discrete"}, "eval_episodes": 30}
    whole, paused = support.whole_and_paused("dqn", "graphrl/MatchSign-v0", 200, **settings, **env)
    resumed = graphrl.resume(paused, quiet=True)
    assert whole.eval_return_mean > 0.9 and resumed.exact and resumed.weights_sha256 == whole.weights_sha256
    policy = tf.compat.v2.saved_model.load(str(graphrl.export(whole, "out"))).signatures["value"]
    obs = np.array([[-1], [1]], "f")
    np.testing.assert_allclose(policy(obs=tf.constant(obs))["value"], graphrl.load(whole).value(obs), atol=1e-5)


def test_an_algorithm_on_tf1s_own_scopes_is_exact_and_leaves_the_callers_generators_alone():
    np.random.seed(1)
    whole, paused = support.whole_and_paused("sample_tf1:SpinningUp", "Pendulum-v1", 90, max_episode_steps=20)
    resumed = graphrl.resume(paused, quiet=True)
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256
    assert np.random.random() == np.random.RandomState(1).random()
    assert {name.split("/", 1)[1] for name in support.weights(whole) if name.startswith("target/pi")} == {
        f"pi/{layer}/{part}" for layer in ("dense", "dense_1") for part in ("kernel", "bias")
    }


@pytest.mark.parametrize(
    "encoder", ["always_dropout", "normal_noise", "dropout_in_training", "batch_norm", "batch_statistics"]
)
def test_ppo_refuses_a_policy_that_would_differ_between_acting_and_learning(encoder):
    with pytest.raises(InputError, match=r"sample_tf1.py, line \d+: .*first probability ratio"):
        loop_of(encoder, "ppo")


def test_ppos_first_ratio_stays_1_with_dropout_in_its_value_and_a2c_takes_it_anywhere():
    with loop_of("plain_variables", "NoisyValue", n_epochs=1, batch_size=32) as loop:
        assert support.advance(loop, 32).report()["approx_kl"] == pytest.approx(0, abs=1e-7)
    with loop_of("of_2019", "a2c", n_epochs=1, num_envs=1) as loop:
        assert support.advance(loop, 64).learner.updates


def test_statistics_are_refused_where_only_gradients_come_back_from_the_workers():
    with pytest.raises(InputError, match=r"moving_mean is a statistic.*worker_mode to rollouts"):
        loop_of("unregularized", "NormalizedValue", workers=2, worker_backend="in_process", worker_mode="gradients")


@pytest.mark.parametrize(
    ("encoder", "cure"),
    [
        ("placeholder", "Take `training` as an argument"),
        ("contrib", "Use tf.layers.dense"),
        ("version_2_name", "import tensorflow.compat.v1 as tf"),
        ("layer_class", "Use its functions"),
        ("rnn_cell", "lstm from graphrl.extend"),
        ("gamma_noise", "build on tf.random_normal"),
        ("noise_in_a_loop", "Draw it outside"),
        ("own_collection", "tf.GraphKeys.REGULARIZATION_LOSSES"),
        ("moving_average", "Use tf.layers.batch_normalization"),
        ("writes_a_weight", "trainable=False"),
        ("counts_in_integers", "must be float32"),
        ("constrained", "Clip it where it is used"),
        ("local_variable", "Leave collections out"),
        ("always_training", "argument `training`"),
        ("keras_dropout", "Use tf.layers.dropout"),
        ("Remembers", "inside the network function"),
        ("Template", "inside the network function"),
        ("Keeps", "inside the network function"),
    ],
)
def test_what_graphrl_cannot_own_is_refused_with_the_line_and_the_replacement(encoder, cure):
    with pytest.raises(InputError) as refusal:
        support.train("dqn", "CartPole-v1", "run", encoder=f"sample_tf1:{encoder}")
    place, _, text = str(refusal.value).partition(": ")
    lines, start = inspect.getsourcelines(getattr(sample_tf1, "product" if encoder == "constrained" else encoder))
    assert place in [f"{sample_tf1.__file__}, line {start + i}" for i in range(len(lines))]
    assert cure in text and "\n" not in text and not Path("run").exists()


def test_a_variable_that_nothing_would_train_is_refused():
    with pytest.raises(InputError, match="stray lies outside main/"):
        loop_of("unregularized", "OutsideMain")


@pytest.mark.parametrize(
    ("encoder", "exact", "text"),
    [
        ("unseeded_initializer", False, "differ from one call to the next"),
        ("unseeded_constant", False, "differ from one call to the next"),
        ("calls_python", False, "calls Python"),
        ("flag_with_default", True, "always has its default"),
        ("never_training", True, "statistics never move"),
        ("summarizes", True, "writes no tf.summary"),
    ],
)
def test_what_may_be_meant_gets_one_warning_and_exact_stays_true_to_it(encoder, exact, text, caplog):
    run = support.train("dqn", "CartPole-v1", encoder=f"sample_tf1:{encoder}", total_timesteps=1)
    (warning,) = [record.message for record in caplog.records if record.name == "graphrl"]
    assert run.exact == exact and text in warning and "sample_tf1.py" in warning


def test_a_checkpoint_that_lacks_a_variable_is_refused_unless_format_1_never_trained_it():
    run = support.train("dqn", "CartPole-v1", encoder="sample_tf1:numpy_variable", total_timesteps=1)
    state = RunFolder(run).checkpoints.newest()["model"]
    with loop_of("numpy_variable") as loop:
        loop.model.set_state({name: value for name, value in state.items() if "/obs/w" not in name})
        assert loop.model.inexact_reasons
        with pytest.raises(InputError, match="has no variable"):
            loop.model.set_state({name: value for name, value in state.items() if "hidden_0" not in name})


@pytest.mark.thorough
def test_a_file_that_imports_tensorflow_and_turns_version_2_off_trains_quietly_and_alike_on_ray():
    Path("old.py").write_text(
        "import tensorflow.compat.v1 as tf\nfrom tensorflow.compat.v1.layers import dense\ntf.disable_v2_behavior()\n"
        + inspect.getsource(sample_tf1.of_2019).replace("tf.layers.dense", "dense")
    )
    settings = support.small("td3", workers=1, block_steps=20, learner_path="xla", encoder="old.py:of_2019")
    printed = support.command("--algo", "td3", "--out", "ray", "--quiet", *support.flags(settings))
    here = support.train("td3", **settings | {"encoder": "sample_tf1:of_2019", "worker_backend": "in_process"})
    assert printed.stderr == "" and support.summary("ray")["weights_sha256"] == here.weights_sha256
    assert here.exact and here.updates
