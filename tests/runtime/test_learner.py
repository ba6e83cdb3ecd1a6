import copy
import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphrl import RunError
from graphrl.core.backend import tf
from graphrl.core.specs import Column
from graphrl.data.n_step import transition_columns
from graphrl.runtime.actor import Actor
from graphrl.runtime.function import Function
from graphrl.runtime.learner import Learner, ShardInfo

import support
from shared_graphs import host_only
from suite import SUITE, exercised


class Rig:
    """A model with a learner. With `halves`, it can also compute and apply gradients separately."""

    def __init__(self, algo="sac", device="/cpu:0", halves=False, **settings):
        self.algo, self.model = algo, support.model(algo, device=device, **settings)
        self.columns = transition_columns(self.model.algorithm.specs) | {"weight": Column(())}
        self.actor, self.learner = Actor(self.model), Learner(self.model, self.columns, 16)
        self.learner.build_update()
        if halves:
            self.learner.build_gradients()
            self.learner.build_apply()
        self.model.start()
        self.initial_state = copy.deepcopy([self.model.get_state(), self.learner.get_state()])

    def reset(self, **rates):
        """Go back to the initial state, with these learning-rate settings."""
        self.model.set_state(self.initial_state[0])
        self.learner.set_state(self.initial_state[1])
        self.set_rates(**rates)
        return self

    def set_rates(self, **rates):
        self.model.settings = support.plan(self.algo, **rates).settings if rates else self.model.algorithm.settings
        vars(self.learner).pop("schedules", None)
        self.learner._schedule_cache = None, {}

    def batches(self, count=1):
        return support.random_batch(self.columns, count, 16)

    def one_batch(self):
        return {name: column[0] for name, column in self.batches().items()}

    def update_in_halves(self, **changes):
        shard = ShardInfo(self.learner.updates, np.arange(16), 16)
        self.learner.apply(self.learner.gradients(self.model.get_weights(), self.one_batch() | changes, 0, shard), 0)

    def flat(self, scope):
        return np.concatenate([value.ravel() for _, value in sorted(self.model.read(scope).items())])

    def moved_by_update(self, *scopes, step=0, count=1):
        before = [self.flat(scope) for scope in scopes]
        self.learner.update(self.batches(count), step)
        return [not np.array_equal(old, self.flat(scope)) for old, scope in zip(before, scopes, strict=True)]


TD3 = {"algo": "td3", "device": "/cpu:1", "hidden_sizes": [], "weight_decay": 0.1, "huber_delta": 0.2}
TD3 |= {"optimizer": "rmsprop", "rmsprop_epsilon": 1e-3}
RIGS = {
    "sac": {"critic_weight_decay": 0.5},
    "ddpg": {"algo": "ddpg", "halves": True, "tau": 0.25, "norm": "batch", "max_grad_norm": 1e-3},
    "delayed": {"algo": "td3", "halves": True, "policy_delay": 3, "max_grad_norm": 0.1, "hidden_sizes": []},
    "plain": TD3,
    "xla": TD3 | {"learner_path": "xla"},
}
K = 7  # XLA compiles once for each number of batches.


@pytest.fixture(scope="module")
def get_rig():
    """A function that returns one of the `RIGS` in its initial state. Each is built once."""
    built = {}

    def get(name, **rates):
        if name not in built:
            built[name] = Rig(**RIGS[name])
        return built[name].reset(**rates)

    yield get
    for rig in built.values():
        rig.model.close()
    built.clear()


def assert_same_updates(plain, xla):
    start = plain.model.get_weights()
    expected, found = (rig.learner.update(rig.batches(K), 0) for rig in (plain, xla))
    assert np.abs(plain.model.get_weights() - start).max() > 1e-3
    for scope in ("main", "target", "updates"):
        assert_allclose(xla.flat(scope), plain.flat(scope), atol=2e-5)
    for name in ("stats", "priority"):
        assert_allclose(found[name], expected[name], rtol=1e-3, atol=1e-4)


def test_the_xla_loop_computes_what_plain_ops_do(get_rig):
    assert_same_updates(get_rig("plain"), get_rig("xla"))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("sac", {"noisy_layers": 1, "norm": "layer", "max_grad_norm": 0.5, "temperature_mode": "state_action"}),
        ("ddpg", {"norm": "batch", "target_period": 3, "adam_epsilon": 1e-3}),
    ],
)
def test_the_xla_loop_agrees_for_further_networks(algo, settings):
    assert_same_updates(*(Rig(algo, learner_path=path, **settings) for path in ("plain", "xla")))


@pytest.mark.parametrize("name", ["sac", "xla"])
def test_a_fed_learning_rate_of_zero_leaves_the_weights(name, get_rig):
    rig = get_rig(name, learning_rate=[[0, 1e-3], [10, 0]])
    assert rig.moved_by_update("main", step=5, count=K) == [True]
    assert rig.moved_by_update("main", step=10, count=K) == [False]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Other processors are left to round as they do.")
@pytest.mark.parametrize("way", ["plain", "halves", support.thorough("xla")])
def test_adams_moments_never_decay_into_slow_subnormal_numbers(way, get_rig):
    rig = Rig("ddpg", learner_path="xla") if way == "xla" else get_rig("ddpg")
    smallest = np.finfo(np.float32).smallest_normal
    rig.model.write({name: np.full_like(value, smallest) for name, value in rig.model.read("adam").items()})
    unweighted = {"weight": np.zeros((1, 16), np.float32)}  # No gradient, as for a dead unit.
    if way == "halves":
        rig.update_in_halves(weight=unweighted["weight"][0])
    else:
        rig.learner.update(rig.batches() | unweighted, 0)
    assert set(rig.flat("adam")) - {smallest} == {0}
    assert smallest / 2 > 0  # Outside the update, the thread computes as before.


@pytest.mark.parametrize("trained", ["actor", "critic", "temperature"])
def test_each_loss_has_its_own_rate_and_moves_only_its_own_scope(trained, get_rig):
    names = ["actor", "critic", "temperature"]
    rig = get_rig("sac", learning_rate=0, **{f"{trained}_learning_rate": 1e-3})
    assert rig.moved_by_update(*(f"main/{name}" for name in names)) == [name == trained for name in names]


@pytest.mark.parametrize(("name", "expected"), [("ddpg", [True] * 3), ("delayed", [False, False, True])])
def test_the_actor_and_the_targets_wait_for_the_policy_delay(name, expected, get_rig):
    rig = get_rig(name)
    moves = [rig.moved_by_update("main/critic", "main/actor", "target") for _ in range(6)]
    assert moves == [[True, due, due] for due in expected * 2]


def test_targets_start_as_copies_and_follow_the_new_weights_with_their_statistics(get_rig):
    rig = get_rig("ddpg")
    before = rig.flat("target")
    assert_array_equal(before, rig.model.get_weights())
    rig.learner.update(rig.batches(), 0)
    assert_allclose(rig.flat("target"), 0.75 * before + 0.25 * rig.flat("main"), atol=1e-6)
    assert all(rig.flat(f"target/{net}/norm_0/mean").all() for net in ("actor", "critic/q1"))


def test_gradients_then_apply_is_an_update(get_rig):
    rig = get_rig("delayed")
    for _ in range(4):
        rig.learner.update(rig.batches(), 0)
    expected = rig.flat("main"), rig.flat("target")
    rig.reset()
    for _ in range(4):
        rig.update_in_halves()
    assert_allclose(rig.flat("main"), expected[0], atol=1e-6)
    assert_allclose(rig.flat("target"), expected[1], atol=1e-6)


@pytest.mark.parametrize(
    ("algo", "path"), [("sac", "plain"), support.thorough("td3", "xla"), support.thorough("d4pg", "plain")]
)
def test_critic_first_is_a_critic_update_and_then_an_actor_update_on_the_same_batch(algo, path):
    """A rate of 0 holds one network still, and SGD keeps nothing from one update to the next."""
    shared = {"optimizer": "sgd", "learning_rate": 0, "tau": 1e-9} | support.known(algo, {"policy_delay": 1})
    staged = Rig(algo, update_order="critic_first", learner_path=path, **shared)
    together = Rig(algo, **shared)

    def update(rig, **rates):
        rig.learner.schedules |= {f"{loss}_learning_rate": lambda _, rate=rate: rate for loss, rate in rates.items()}
        rig.learner._schedule_cache = None, {}
        rig.model.write({"updates": 0})  # The same noise.
        return rig.learner.update(rig.batches(), 0)

    start, state = together.flat("main/actor"), together.model.get_state()
    found, expected = (update(rig, critic=0.5, actor=0.5, temperature=0.5) for rig in (staged, together))
    at_once = together.flat("main/actor")
    together.model.set_state(state)
    update(together, critic=0.5, actor=0, temperature=0)
    update(together, critic=0, actor=0.5, temperature=0.5)
    assert_allclose(staged.flat("main"), together.flat("main"), atol=1e-6)
    assert np.linalg.norm(staged.flat("main/actor") - at_once) > 0.01 * np.linalg.norm(at_once - start)
    assert_allclose(found["priority"], expected["priority"], atol=1e-5)
    assert_array_equal(found["stats"][1], 1)  # Each statistic is counted once.


def first_moments(rig, loss):
    """After one update, a tenth of the gradient that reached Adam."""
    return {name: value for name, value in rig.model.read(f"adam/{loss}").items() if name.endswith("/m")}


def test_clipping_bounds_the_gradient_of_each_loss(get_rig):
    rig = get_rig("ddpg")
    rig.learner.update(rig.batches(), 0)
    for loss in ("actor", "critic"):
        assert_allclose(np.sqrt(sum(np.square(m).sum() for m in first_moments(rig, loss).values())), 1e-4, rtol=1e-3)
    assert rig.learner.report(0)["critic_grad_norm"] > 1e-2


def test_with_importance_weights_of_zero_only_the_kernels_decay_is_left(get_rig):
    rig = get_rig("sac")
    weights = rig.model.read("main")
    rig.learner.update(rig.batches() | {"weight": np.zeros((1, 16), np.float32)}, 0)
    assert not any(m.any() for m in first_moments(rig, "actor").values())
    for name, m in first_moments(rig, "critic").items():
        variable = name.removeprefix("adam/critic/").removesuffix("/m")
        assert_allclose(m, 0.05 * weights[variable] * variable.endswith("kernel"), rtol=1e-5)


def test_each_update_draws_new_noise(get_rig):
    rig = get_rig("sac", learning_rate=0)
    first, second = (rig.learner.update(rig.batches(), 0)["priority"] for _ in range(2))
    assert np.abs(first - second).max() > 1e-2


def test_a_nan_loss_is_named(get_rig):
    rig = get_rig("sac")
    with pytest.raises(RunError, match="Update 1 gave NaN or infinity in critic_loss"):
        rig.learner.update(rig.batches() | {"reward": np.full((1, 16), 1e30, np.float32)}, 0)


def test_flat_weights_round_trip_without_sharing_memory(get_rig):
    model = get_rig("sac").model
    flat = np.arange(model.weight_count, dtype=np.float32)
    model.set_weights(flat)
    flat += 1
    assert_array_equal(model.get_weights(), flat - 1)


def test_session_run_stands_in_for_the_private_callable(monkeypatch):
    monkeypatch.delattr(tf.Session.__mro__[1], "_make_callable_from_options")
    with tf.Graph().as_default(), tf.Session() as session:
        x, y, total = tf.placeholder(tf.int32), tf.placeholder(tf.int32), tf.Variable(0)
        function = Function(lambda: session, {"x": x, "y": y}, {"less": x - y, "more": x + y}, [total.assign(x).op])
        assert function({"y": 2, "x": 5, "unused": 0}) == {"less": 3, "more": 7} and session.run(total) == 5


@pytest.mark.parametrize("path", ["plain", "xla"])
def test_the_learner_runs_on_its_device_and_the_actor_sees_its_weights(path, get_rig):
    rig = get_rig(path)
    obs = {"obs": np.ones((1, 3), np.float32)}
    before = rig.actor.greedy(obs)["action"]
    rig.learner.update(rig.batches(K), 0)
    assert rig.actor.greedy(obs)["action"] != before

    update, trace = rig.learner._functions["update", ()], tf.RunMetadata()
    values = (rig.batches(K) | {"/count": 1} if path == "xla" else rig.one_batch()) | rig.learner._schedule_values(0)
    feeds = {tensor: values[name] for name, tensor in update.feeds.items()}
    rig.model.session.run(update.fetches, feeds, tf.RunOptions(output_partition_graphs=True), trace)
    work = ("MatMul", "AssignSub", "VarHandleOp", "XlaRun")
    nodes = [node for part in trace.partition_graphs for node in part.node if any(op in node.op for op in work)]
    assert {node.device[-5:] for node in nodes} == {"CPU:1"}


@pytest.mark.parametrize("algo", support.first(["td3", "ppo"], SUITE))
def test_the_settings_that_shared_graphs_ignore_are_not_read_while_a_graph_is_built(algo, own_graphs, monkeypatch):
    plan, read = support.plan(algo, **exercised(algo)), set()

    def record_read(settings, name):
        if tf.get_default_graph() is not outside:
            read.add(name)
        return object.__getattribute__(settings, name)

    outside = tf.get_default_graph()
    monkeypatch.setattr(type(plan.settings), "__getattribute__", record_read)
    ignored = host_only(plan.build_loop().model.algorithm)
    read_for_feeds = {name for name in read if name.endswith("learning_rate")} | {"clip_range", "ent_coef"}
    assert "hidden_sizes" in read and read & ignored <= read_for_feeds | {"workers", "worker_mode", "num_envs"}


def test_bfloat16_is_close_to_float32_and_keeps_float32_weights():
    settings = {"env": "CartPole-v1", "noisy_layers": 1, "norm": "layer"}
    half, full = (Rig("dqn", precision=precision, **settings) for precision in ("bfloat16", "float32"))
    found, expected = (rig.learner.update(rig.batches(3), 0)["priority"] for rig in (half, full))
    assert 1e-4 < np.abs(found - expected).max() < 0.05
    assert {value.dtype.name for value in half.model.read("main", "target", "adam").values()} == {"float32"}
