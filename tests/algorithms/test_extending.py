"""What users build on graphrl.extend: extras, adders, optimizers, networks, and each kind of training."""

import ast
import dataclasses
import importlib
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphrl
from graphrl import InputError, extend
from graphrl.algorithms import registry
from graphrl.extend import dense

import sample_algorithms
import support
from sample_envs import Counter, Sampled
from suite import SUITE, WITH_CRITIC

WORKERS = {"workers": 2, "worker_backend": "in_process"}


def discrete():
    return Counter(discrete=True)


def build_loop(name, env=Counter, **settings):
    return support.plan(support.sample_algorithm(name), env, hidden_sizes=[], **settings).build_loop()


@pytest.fixture
def define(monkeypatch):
    """Make a class importable for the test, and return its name."""

    def name_of(cls):
        monkeypatch.setattr(sample_algorithms, "Defined", cls, raising=False)
        return support.sample_algorithm("Defined")

    return name_of


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("EchoDQN", {"n_step": 3, "num_envs": 2}),
        ("EchoDQN", WORKERS | {"block_steps": 8, "prioritized": True}),
        ("EchoDRQN", {"lstm_size": 2, "burn_in": 1, "sequence_length": 2, "n_step": 1}),
        support.thorough("EchoA2C", {}),
        ("EchoA2C", WORKERS | {"lstm_size": 2, "sequence_length": 2, "shared_network": True}),
    ],
    ids=str,
)
def test_extras_reach_the_batch_with_their_own_step(name, settings):
    """With a replay buffer, most of these steps are random ones."""
    loop = support.advance(build_loop(name, discrete, optimizer="sgd", **settings), 64)
    report = loop.report()
    assert report["miss"] == 0 and 10 < report["echo"] < 20
    if name != "EchoA2C":
        assert not {"q", "unread"} & set(loop.replay.get_state()["columns"])


def write_dataset(**more):
    """Write a dataset whose actions, in [0, 10], follow from the observation."""
    obs, zeros = np.linspace(0, 1, 50)[:, None], np.zeros(50)
    np.savez(
        "data.npz", observations=obs, actions=2 + 6 * obs, rewards=zeros, terminals=zeros + 1, timeouts=zeros, **more
    )
    return "data.npz"


def env_with_wide_bounds():
    return Sampled(gym.spaces.Box(0, 1), gym.spaces.Box(0, 10))


def test_an_offline_algorithm_learns_continuous_actions_and_gets_the_datasets_extras():
    algo, dataset = (
        support.sample_algorithm("EchoCloning"),
        write_dataset(**{"extras/echo": np.linspace(0, 10, 50)[:, None]}),
    )
    run = support.train(algo, env_with_wide_bounds, dataset=dataset, learning_rate=0.05)
    assert_allclose(graphrl.load(run).predict([[0], [1]])[0], [[2], [8]], atol=0.02)
    last = support.rows(run, "progress")[-1]
    assert float(last["miss"]) < 1e-5 and 4 < float(last["echo"]) < 6
    with pytest.raises(InputError, match="Add it as the array extras/echo"):
        support.train(algo, env_with_wide_bounds, dataset=write_dataset())


def test_continuous_actions_need_bounds_that_hold_them():
    with pytest.raises(InputError, match=r"actions is \[2\.\] in row 0, outside the bounds"):
        support.plan(support.sample_algorithm("Cloning"), Counter, dataset=write_dataset())


@pytest.mark.parametrize("settings", [{}, WORKERS | {"block_steps": 3}], ids=str)
def test_an_adder_decides_what_the_replay_holds(settings):
    loop = support.advance(build_loop("OnlyEnds", **settings), 48)
    report = loop.report()
    assert (len(loop.replay), report["length"], report["reward"]) == (12, 4, 8)


@pytest.mark.parametrize("settings", [{}, WORKERS], ids=str)
def test_the_rollout_loop_takes_its_columns_and_its_stop_from_the_algorithm(settings):
    loop = support.advance(build_loop("Reinforce", n_epochs=5, batch_size=None, **settings), 64)
    report = loop.report()
    assert loop.learner.updates == (2 if settings else 4) and "explained_variance" not in report
    assert_allclose([report["top"], report["gain"], report["spread"]], [8, 3.75, 1], rtol=1e-5)


def test_each_loss_can_have_its_own_optimizer():
    loop = build_loop("OwnOptimizers", learning_rate=0.125)
    before = loop.model.get_state()
    after = support.advance(loop, 41).model.get_state()
    assert_allclose(np.abs(after["main/actor/output/bias"] - before["main/actor/output/bias"]), 0.125, rtol=1e-6)
    assert after["optimizer/actor/main/actor/output/bias/count"] == 1
    bias = "main/critic/q1/output/bias"
    assert_allclose(after[bias] - before[bias], -0.125 * after[f"sgd/critic/{bias}/m"], rtol=1e-5)
    with pytest.raises(InputError, match="optimizer has no effect"):
        build_loop("OwnOptimizers", optimizer="sgd")


@pytest.mark.parametrize("algo", SUITE)
def test_a_built_in_algorithm_takes_user_defined_networks(algo, define, own_graphs, monkeypatch):
    monkeypatch.setattr(extend.Optimizer, "slots", lambda *_: [])  # Nothing is trained.
    trained = set()

    class Mine(getattr(extend, algo.upper().replace("_", ""))):
        def policy_network(self, x, training):
            trained.add(("policy", training))
            return dense("my_policy", x, 3)

        def value_network(self, x, action, training):
            trained.add(("value", training))
            assert (action is not None) == (SUITE[algo].actions == "Box")
            return dense("my_value", x, 5)

    settings = support.known(algo, {"dataset": support.logged_steps(gym.make(SUITE[algo].env))})
    settings |= {"lstm_size": 2, "sequence_length": 1, "n_step": 1} if algo == "drqn" else {}
    settings |= {"sequence_length": 4} if algo == "impala" else {}
    names = support.variable_names(support.plan(define(Mine), SUITE[algo].env, **settings))
    kinds = {"value"} if algo in ("dqn", "c51", "iqn", "drqn", "cql") else {"policy", "value"}
    kinds -= set() if algo in WITH_CRITIC else {"value"}
    assert {name.split("/")[-2] for name in names if re.match("main/.*/(my|hidden)_", name)} == {
        f"my_{k}" for k in kinds
    }
    assert trained == {(kind, training) for kind in kinds for training in (False, True)}


@pytest.mark.parametrize(("shared", "value_input"), [(False, 3), (True, 16)])
def test_the_value_network_has_its_own_sizes(shared, value_input):
    model = support.model("ppo", value_hidden_sizes=[7], shared_network=shared)
    with model.building(), model.forward_pass().active():
        model.algorithm.networks({"obs": extend.tf.zeros([1, 3])}, None)
        shapes = {var.op.name: var.shape for var in extend.tf.global_variables()}
    found = [shapes[f"main/{name}/kernel"] for name in ("value/hidden_0", "value/output", "policy/output")]
    assert found == [(value_input, 7), (7, 1), (16, 1)]


def with_extra(name, of=lambda obs: obs):
    class Mine(extend.A2C):
        def policy(self, obs, state):
            return dataclasses.replace(super().policy(obs, state), extras={name: of(obs["obs"])})

    return Mine


def with_hooks(base, **parts):
    return type("Mine", (base,), {hook: lambda self, *_, part=part: part for hook, part in parts.items()})


class Weights(extend.AdvantageAdder):
    computed = ("weight",)


class WeightedEnds(sample_algorithms.Ends):
    def __init__(self):
        self.columns = {"weight": extend.Column(())}


class Halves(extend.Exploration):
    def choose(self, policy, step, rng):
        return policy["sample"] / 2


class Sticky(extend.Exploration):
    """Always returns the same array, of another integer type than the policy's."""

    def __init__(self):
        self.last = np.zeros(1, np.int64)

    def choose(self, policy, step, rng):
        self.last[:] = step % 2
        return self.last


def test_an_exploration_may_reuse_its_array(define):
    loop = support.plan(define(with_hooks(extend.A2C, exploration=Sticky())), discrete, hidden_sizes=[]).build_loop()
    actions = support.advance(loop, 4).rollout.get_state()["action"]
    assert np.ravel(actions).tolist() == [0, 1, 0, 1] and support.advance(loop, 32).learner.updates


def test_an_algorithms_default_optimizer_may_go_unused(define):
    class Mine(extend.A2C):
        def losses(self, *values):
            return {k: dataclasses.replace(loss, optimizer=extend.SGD()) for k, loss in super().losses(*values).items()}

    assert support.plan(define(Mine), hidden_sizes=[]).build_loop().model.read("sgd")
    with pytest.raises(InputError, match="rmsprop_decay has no effect"):
        support.plan(define(Mine), hidden_sizes=[], rmsprop_decay=0.5).build_loop()


class Unfinished(extend.OnPolicyAlgorithm):
    pass


class WrongSettings(extend.DQN):
    settings_class = extend.RolloutSettings


class UnknownLoss(extend.A2C):
    def epoch_passes(self):
        return [("critic",)]


class OwnValue(extend.A2C):
    def value_network(self, x, action, training):
        return x


class WithTarget(extend.A2C):
    def objective(self, batch):
        with extend.scope("target/value"):
            dense("output", extend.tf.zeros([1, 4]), 1)
        return super().objective(batch)


@pytest.mark.parametrize(
    ("cls", "settings", "message"),
    [
        (dict, {}, "is not an algorithm"),
        (Unfinished, {}, "Define objective, policy, action_kinds"),
        (WrongSettings, {}, "must be ReplaySettings"),
        (UnknownLoss, {}, "no loss 'critic'. The objective has policy, value"),
        (OwnValue, {"shared_network": True}, "value_network .* is never used"),
        (WithTarget, {}, "no target networks"),
        (sample_algorithms.Staged, WORKERS, "Set worker_mode to rollouts"),
        (with_hooks(extend.A2C, adder=Weights(1, 1)), {}, "column 'weight', but the batch"),
        (with_hooks(extend.DQN, adder=WeightedEnds()), {}, "column 'weight', but the batch"),
        (with_hooks(extend.DQN, policy_network=None), {}, "policy_network is never used"),
        (with_hooks(extend.A2C, exploration=extend.EpsilonGreedy(0.1)), {}, "the extra 'q'"),
        (with_hooks(extend.A2C, exploration=extend.GaussianNoise(0.1)), {}, r"needs Box actions in \[-1, 1\]"),
        (with_hooks(extend.A2C, exploration=Halves()), {}, r"gave float64 of the shape \(1,\). Return int32"),
        (with_extra("action"), {}, "extra 'action', but the batch uses that name"),
        (with_extra("value"), {}, "extra 'value', but the batch"),
        (with_extra("mean", lambda obs: obs[0]), {}, "a row for each observation"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_mistake_is_named_and_leaves_no_folder(cls, settings, message, define):
    with pytest.raises(InputError, match=message):
        support.train(define(cls), "CartPole-v1", out="run", hidden_sizes=[], **settings)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [({"noisy_layers": 1}, {"noisy": True}, "noisy_layers"), ({"norm": "batch"}, {"training": True}, "Batch norm")],
)
def test_a_setting_has_no_effect_until_a_network_passes_its_argument(settings, options, message):
    model = support.model("dqn", "CartPole-v1", **settings)
    with model.building(), model.forward_pass().active():
        model.algorithm.nets.hidden(extend.tf.zeros([2, 4]))
        with pytest.raises(InputError, match=f"{message} has no effect"):
            model.algorithm.refuse_unused_settings()
        with extend.scope("other"):
            model.algorithm.nets.hidden(extend.tf.zeros([2, 4]), **options)
    model.algorithm.refuse_unused_settings()


def test_an_encoder_that_is_never_told_that_it_trains_gets_a_warning():
    algorithm = support.model("dqn", "CartPole-v1", encoder="sample_algorithms:doubled_in_training").algorithm
    algorithm.nets.encode({"obs": extend.tf.zeros([2, 4])}, training=False)
    assert "never passes training=True" in algorithm.building_warnings()[0] and algorithm.has_convolutions
    assert algorithm.nets.encode({"obs": extend.tf.ones([1, 1])}, training=True) == 2
    assert not algorithm.building_warnings() and not support.model("dqn", "CartPole-v1").algorithm.has_convolutions


def test_a_built_in_class_is_stored_by_its_name():
    assert [registry.canonical(name) for name in ("graphrl.extend:A2C", "SAC")] == ["a2c", "sac"]


@pytest.mark.parametrize("algo", ["a2c", "c51", "trpo", "vpg"])
def test_these_algorithms_import_only_what_extend_exports(algo):
    """They show that the public API is enough to write an algorithm."""
    tree = ast.parse((support.ROOT / "graphrl" / "algorithms" / f"{algo}.py").read_text())
    public = {name: getattr(extend, name) for name in extend.__all__}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("graphrl") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("graphrl")):
            module = importlib.import_module(node.module)  # A relative import fails here.
            for alias in node.names:
                assert public.get(alias.name) is getattr(module, alias.name), f"extend lacks {alias.name}"
