"""Networks that were written for TensorFlow 1 do what they did there, and their runs stay exact."""

import contextlib
import inspect
import shutil
from pathlib import Path

import numpy as np
import pytest

import graphrl
from graphrl import InputError
from graphrl.core.backend import tf
from graphrl.graph import context
from graphrl.store.folder import RunFolder
from graphrl.tf1_compat.interceptor import Interceptor
from graphrl.tf1_compat.objective_checks import ObjectiveChecker

import sample_tf1
import support

LINEAR = {"hidden_sizes": []}


def build_loop(encoder, algo="dqn", env="CartPole-v1", **settings):
    algo = algo if algo.islower() else f"sample_tf1:{algo}"
    plan = support.plan(algo, env, encoder=f"sample_tf1:{encoder}", **LINEAR, **{"optimizer": "sgd", **settings})
    return contextlib.closing(plan.build_loop())


def check_objective(encoder, algo="dqn"):
    """Build only a DQN's objective, and return its model and its checks."""
    algo = algo if algo.islower() else f"sample_tf1:{algo}"
    model = support.model(algo, "CartPole-v1", encoder=f"sample_tf1:{encoder}", **LINEAR)
    with model.building():
        columns = {name: tf.zeros([2, 4]) for name in ("obs", "next_obs")}
        columns |= {"action": tf.zeros(2, tf.int32), "reward": tf.zeros(2), "discount": tf.zeros(2)}

        def build():
            with model.forward_pass(tf.zeros(2, tf.int64)).active():
                return model.algorithm.objective(model.algorithm.prepare_batch(columns))

        build()
        return model, ObjectiveChecker(model.interceptor, build, on_workers=False)


def update(loop):
    """Make one update on a fixed batch, and return that batch and the statistics."""
    batch = support.random_batch(loop.learner.columns, 1, 16)
    return batch, loop.learner.means(loop.learner.update(batch, 0)["stats"])


def run_in_pass(function, key=(0, 0), seed=0):
    """Call the function in an empty graph, and return the values of its result and of the variables."""
    with tf.Graph().as_default(), tf.Session() as session:
        key = None if key is None else tf.constant(key, tf.int64)
        with context.ForwardPass(seed, key, interceptor=Interceptor([])).active() as forward, tf.variable_scope("main"):
            result = function()
        session.run(tf.global_variables_initializer())
        values = {var.op.name: var for var in tf.global_variables()}
        return session.run((result, values | {f"new {name}": new for name, (_, new) in forward.updates.items()}))


@pytest.mark.parametrize(
    "name", ["default_initializer", "truncated", "orthogonal", "from_numpy", "from_tensor", "plain_variables",
             "numpy_variable", "fixed_projection"],
)  # fmt: skip
def test_initial_values_follow_from_the_seed_alone(name):
    def features(seed, key):
        np.random.seed(None)
        return run_in_pass(lambda: getattr(sample_tf1, name)(tf.eye(4)), key, seed)[0]

    first = features(0, None)
    assert np.array_equal(first, features(0, (5, 7))) and len(np.unique(first)) == first.size
    assert not np.isin(first, features(10**9, None)).any()


@pytest.mark.parametrize("name", ["helper_with_a_scope", "shared_keras_initializer"])
def test_layers_that_share_a_helper_or_an_initializer_share_no_values(name):
    def network():
        with tf.variable_scope("net"):
            return getattr(sample_tf1, name)(tf.eye(4))

    first, second = [value for value in run_in_pass(network)[1].values() if value.ndim == 2]
    assert not np.isin(first, second).any()


def test_an_initializer_with_a_seed_of_its_own_keeps_its_values():
    with tf.Graph().as_default(), tf.Session() as session:
        expected = session.run(tf.glorot_uniform_initializer(seed=3)([4, 8]))
    assert np.array_equal(run_in_pass(lambda: sample_tf1.own_seed(tf.eye(4)))[0], expected)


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

    found = run_in_pass(draws)[0]
    expected = {"normal": (1, 2), "uniform": (3, 3**-0.5), "truncated": (0, 0.8796), "integers": (4, (2 / 3) ** 0.5)}
    for name, moments in (expected | {"choices": (0.8, 0.4), "dropout": (1, 0.5)}).items():
        np.testing.assert_allclose((found[name].mean(), found[name].std()), moments, atol=0.03, err_msg=name)
    assert np.abs(found["truncated"]).max() <= 2 and set(found["integers"]) == {3, 4, 5}
    assert not np.array_equal(found["normal"], run_in_pass(draws, key=(0, 1))[0]["normal"])
    still = {name: set(values.round(5)) for name, values in run_in_pass(draws, key=None)[0].items()}
    assert still == {"normal": {1}, "uniform": {3}, "truncated": {0}, "integers": {4}, "choices": {1}, "dropout": {1}}


def test_the_layers_have_tf1s_names_and_arithmetic():
    x = np.random.default_rng(0).normal(size=(5, 6, 6, 2)).astype("f")

    def network():
        y = tf.layers.conv2d(x, 3, 2, strides=2, bias_initializer=tf.ones_initializer(), activation=tf.nn.relu)
        normalized = tf.layers.batch_normalization(y, training=True)
        flat = tf.layers.flatten(tf.layers.max_pooling2d(normalized, 2, 1))
        return y, normalized, flat, tf.layers.dense(tf.layers.dense(flat, 4), 1, use_bias=False)

    (y, normalized, flat, out), v = run_in_pass(network)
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
    with build_loop("plain_variables", target_period=1) as loop:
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
    ("encoder", "algo", "variable"),
    [
        ("regularizer_argument", "dqn", "w"),
        ("regularizer_scope", "dqn", "w"),
        ("regularizer_layer_and_scope", "dqn", "fc/kernel"),
        ("regularizer_collection", "dqn", "w"),
        ("regularizer_collection", "CallsNetworkTwice", "w"),
        ("regularizer_keras", "dqn", "bias"),
    ],
)
def test_a_regularizer_counts_once(encoder, algo, variable):
    model, checks = check_objective(encoder, algo)
    with model.building():
        penalties = checks.penalties()
    model.start()
    weights = model.read("main/q/encoder")[f"main/q/encoder/obs/{variable}"]
    assert model.session.run(penalties) == {"q": pytest.approx(1.5 * np.square(weights).sum(), rel=1e-4)}


def test_a_regularizer_that_the_objective_adds_itself_is_not_added_again():
    assert check_objective("regularizer_argument", "AddsOwnPenalty")[1].penalties() == {}


@pytest.mark.parametrize("path", ["xla", support.thorough("plain")])
def test_each_networks_regularizer_enters_its_own_loss_and_its_statistics_move_once(path):
    settings = {"optimizer": "sgd", "learning_rate": 0.01, "tau": 1, "learner_path": path}
    with build_loop("normalized_and_regularized", "ddpg", "Pendulum-v1", **settings) as loop:
        loop.actor.explore({"obs": np.ones((3, 3), "f"), "key": np.zeros(2, int)})
        before = loop.model.get_state()
        loop.model.write({name: 0 * value for name, value in before.items() if "/output/" in name})
        batch = support.random_batch(loop.learner.columns, 1, 16)
        batch["reward"][:] = 0  # With Q = 0 as well, each loss is only its penalty.
        stats, after = loop.learner.means(loop.learner.update(batch, 0)["stats"]), loop.model.get_state()
        loop.learner.update(batch, 0)
        later = loop.model.get_state()
    for net in ("actor", "critic"):
        w, mean = f"main/{net}/encoder/obs/w", f"/{net}/encoder/obs/batch_normalization/moving_mean"
        np.testing.assert_allclose(later["main" + mean], 0.75 * batch["obs"][0].mean(0), rtol=1e-5)
        assert np.array_equal(later["main" + mean], later["target" + mean])
        assert stats[f"{net}_loss"] == pytest.approx(1.5 * np.square(before[w]).sum(), rel=1e-4)
        np.testing.assert_allclose(after[w], (1 - 0.01 * 3) * before[w], atol=1e-6)


@pytest.mark.parametrize(
    ("encoder", "acts_noisily"), [("always_dropout", True), ("normal_noise", True), ("dropout_in_training", False)]
)
def test_noise_is_on_in_learning_and_off_at_inference(encoder, acts_noisily):
    obs = {"obs": np.ones((3, 4), "f")}
    with build_loop(encoder, learning_rate=0) as loop:
        first, second = (loop.actor.explore(obs | {"key": np.array([0, i])})["q"] for i in range(2))
        assert (first != second).any() == acts_noisily
        assert len({update(loop)[1]["q_loss"] for _ in range(3)}) == 3
        w = {name.removeprefix("main/q/"): value for name, value in loop.model.read("main").items()}
        noise_free = obs["obs"] @ w["encoder/obs/w"] @ w["output/kernel"] + w["output/bias"]
        np.testing.assert_allclose(loop.actor.values(obs), noise_free.max(axis=1), atol=1e-6)


@pytest.mark.parametrize(("encoder", "path"), [support.thorough("batch_norm", "xla"), ("batch_norm_by_hand", "plain")])
def test_batch_norms_statistics_move_once_in_an_update_and_reach_the_targets(encoder, path):
    with build_loop(encoder, target_period=1, learner_path=path) as loop:
        loop.actor.explore({"obs": np.ones((3, 4), "f"), "key": np.zeros(2, int)})
        batch, _ = update(loop)
        update(loop)
        state, name = loop.model.get_state(), "/q/encoder/obs/batch_normalization/moving_mean"
        np.testing.assert_allclose(state["main" + name], 0.75 * batch["obs"][0].mean(0), rtol=1e-5)
        assert np.array_equal(state["main" + name], state["target" + name])


def test_a_typical_tf1_network_learns_resumes_in_a_new_graph_and_exports():
    settings = {"encoder": "sample_tf1:typical_network", "total_timesteps": 300, "learning_rate": 0.01, "train_freq": 1}
    env = {"env_kwargs": {"actions": "Discrete"}, "eval_episodes": 30}
    whole = support.train("dqn", "graphrl/MatchSign-v0", checkpoint_freq=250, **LINEAR, **settings, **env)
    at_step_250 = shutil.copytree(whole, "copy", ignore=shutil.ignore_patterns("step-*300.npz", "summary.json"))
    resumed = graphrl.resume(at_step_250, quiet=True)
    assert [entry["step"] for entry in RunFolder(resumed).manifest()["resumes"]] == [250]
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
        build_loop(encoder, "ppo")


def test_ppos_first_ratio_stays_1_with_dropout_in_its_value_and_a2c_accepts_it_anywhere():
    with build_loop("unregularized", "NoisyValue", n_epochs=1, batch_size=32) as loop:
        assert support.advance(loop, 32).report()["approx_kl"] == pytest.approx(0, abs=1e-7)
    plan = support.plan("a2c", "CartPole-v1", encoder="sample_tf1:typical_network", **LINEAR)
    assert "main/policy/encoder/obs/batch_normalization/moving_mean" in support.variable_names(plan)


def test_statistics_are_refused_where_only_gradients_come_back_from_the_workers():
    with pytest.raises(InputError, match=r"moving_mean is a statistic.*worker_mode to rollouts"):
        build_loop("unregularized", "NormalizedValue", workers=2, worker_backend="in_process", worker_mode="gradients")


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
        ("local_variable", "Remove collections="),
        ("always_training", "argument `training`"),
        ("keras_dropout", "Use tf.layers.dropout"),
        ("CachedVariable", "inside the network function"),
        ("Template", "inside the network function"),
        ("VariableInConstructor", "inside the network function"),
    ],
)
def test_unsupported_code_is_rejected_with_its_line_and_a_replacement(encoder, cure):
    with pytest.raises(InputError) as refusal:
        support.train("dqn", "CartPole-v1", "run", encoder=f"sample_tf1:{encoder}", **LINEAR)
    place, _, text = str(refusal.value).partition(": ")
    lines, start = inspect.getsourcelines(getattr(sample_tf1, "linear" if encoder == "constrained" else encoder))
    assert place in [f"{sample_tf1.__file__}, line {start + i}" for i in range(len(lines))]
    assert cure in text and "\n" not in text and not Path("run").exists()


def test_a_variable_that_nothing_would_train_is_refused():
    with pytest.raises(InputError, match="stray is outside main/"):
        check_objective("unregularized", "OutsideMain")


@pytest.mark.parametrize(
    ("encoder", "exact", "text"),
    [
        ("unseeded_initializer", False, "differ from one call to the next"),
        ("unseeded_constant", False, "differ from one call to the next"),
        ("calls_python", False, "calls Python"),
        ("flag_with_default", True, "always has its default"),
        ("never_training", True, "statistics never update"),
        ("summarizes", True, "ignores tf.summary"),
    ],
)
def test_suspicious_code_gets_one_warning_or_one_reason_for_being_inexact(encoder, exact, text):
    model, _ = check_objective(encoder)
    (message,) = {*model.interceptor.warnings, *model.inexact_reasons}
    assert bool(model.inexact_reasons) != exact and text in message and "sample_tf1.py" in message


@pytest.mark.parametrize(("encoder", "exact"), [("unseeded_constant", False), ("summarizes", True)])
def test_a_run_logs_that_message_once_and_records_whether_it_is_exact(encoder, exact, caplog):
    run = support.train("dqn", "CartPole-v1", encoder=f"sample_tf1:{encoder}", total_timesteps=1, **LINEAR)
    (warning,) = [record.message for record in caplog.records if record.name == "graphrl"]
    assert run.exact == exact and "sample_tf1.py" in warning


def test_a_checkpoint_that_lacks_a_variable_is_refused_unless_format_1_never_trained_it():
    model, _ = check_objective("numpy_variable")
    model.start()
    state = model.get_state()
    model.set_state({name: value for name, value in state.items() if "/obs/w" not in name})
    assert model.inexact_reasons
    with pytest.raises(InputError, match="has no variable"):
        model.set_state({name: value for name, value in state.items() if "output" not in name})


@pytest.mark.thorough
def test_a_file_that_imports_tensorflow_and_turns_version_2_off_trains_quietly_and_alike_on_ray():
    Path("old.py").write_text(
        "import tensorflow.compat.v1 as tf\nfrom tensorflow.compat.v1.layers import dense\ntf.disable_v2_behavior()\n"
        + inspect.getsource(sample_tf1.typical_network).replace("tf.layers.dense", "dense")
    )
    settings = support.small("td3", workers=1, block_steps=20, learner_path="xla", encoder="old.py:typical_network")
    printed = support.command("--algo", "td3", "--out", "ray", "--quiet", *support.flags(settings))
    here = support.train("td3", **settings | {"encoder": "sample_tf1:typical_network", "worker_backend": "in_process"})
    assert printed.stderr == "" and support.summary("ray")["weights_sha256"] == here.weights_sha256
    assert here.exact and here.updates
