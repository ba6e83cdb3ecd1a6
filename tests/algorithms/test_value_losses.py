"""DQN, recurrent DQN, CQL and D4PG on numbers that can be worked out by hand."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphrl
from graphrl.core.backend import tf
from graphrl.data.exploration import Boltzmann, EpsilonGreedy
from graphrl.graph.context import ForwardPass
from graphrl.graph.losses import squash, unsquash
from graphrl.graph.support import project
from graphrl.inference.restored import restore

import support
from sample_envs import Counter

BATCH = {
    "obs": [[1.0], [2.0]],
    "action": [0, 1],
    "reward": [1.0, 2.0],
    "discount": [0.5, 0.0],
    "next_obs": [[-1.0], [9.0]],
}
# The online network prefers action 1 at the first observation and action 0 at the next; the target prefers 1 there.
WEIGHTS = {"main/q/output/kernel": [1, 2], "target/q/output/bias": [4, 10]}


def discrete():
    return Counter(discrete=True)


@pytest.mark.parametrize(("double_q", "error"), [(True, 1 + 0.5 * 4 - 1), (False, 1 + 0.5 * 10 - 1)])
def test_dqn(bench, double_q, error):
    dqn = bench("dqn", discrete, BATCH, WEIGHTS, double_q=double_q)
    assert_allclose(dqn(dqn.objective.priority), [error, 2])
    assert_allclose(dqn.loss("q"), [error - 0.5, 1.5])
    assert dqn.reached_by("q") == {"main/q"} and dqn.trains == {"q": ("main/q",)}
    assert_allclose(dqn.act(), [[1, 1], [2, 4]])


@pytest.mark.parametrize(("name", "cls"), [("epsilon", EpsilonGreedy), ("boltzmann", Boltzmann)])
def test_dqn_explores_as_its_setting_says(name, cls):
    assert type(support.model("dqn", discrete, exploration=name).algorithm.exploration()) is cls


def test_the_dueling_head_centres_the_advantages(bench):
    dqn = bench("dqn", discrete, BATCH, WEIGHTS | {"main/q/value/bias": [7]}, dueling=True)
    assert_allclose(dqn(dqn.objective.stats["q"]), [7 - 0.5, 7 + 1])


def test_cql(bench):
    batch, dataset = BATCH | {"behaviour": [[1.0, 0.0], [0.25, 0.75]]}, support.logged_steps(discrete())
    cql = bench("cql", discrete, batch, WEIGHTS, dataset=dataset, cql_alpha=3, cql_temperature=2, huber_delta=None)
    push_down = np.array([2 * math.log(math.exp(0.5) + math.e), 2 * math.log(math.e + math.exp(2))])
    assert_allclose(cql.loss("q"), 2 + 3 * (push_down - [1, 3.5]), rtol=1e-5)
    stats = cql(cql.objective.stats)
    assert_allclose([stats["q_mean"], stats["q_variance"]], [2.25, np.var([1, 2, 2, 4])])
    assert_allclose([stats["push_up"], stats["push_down"]], [[1, 3.5], push_down], rtol=1e-5)


def h(x):
    return np.sign(x) * (np.sqrt(np.abs(x) + 1) - 1) + 0.001 * x


def test_value_rescaling_and_its_inverse():
    x = np.array([-1e4, -3, -1e-4, 0, 1e-4, 0.5, 99, 1e5])
    assert_allclose(squash(tf.constant(x, tf.float32)), h(x), rtol=1e-5)
    assert_allclose(unsquash(tf.constant(h(x), tf.float32)), x, rtol=1e-5)


@pytest.mark.parametrize("settings", [{"value_rescaling": True}, {"stored_state": False}])
def test_drqn_agrees_with_stepping_through_each_sequence(bench, settings):
    rng, shape = np.random.default_rng(0), {"burn_in": 2, "sequence_length": 3, "n_step": 2, "lstm_size": 2}
    sizes = {"lstm/input/kernel": 8, "lstm/recurrent/kernel": 16, "lstm/bias": 8, "output/kernel": 4}
    nets = {net: {name: rng.normal(size=size) for name, size in sizes.items()} for net in ("main", "target")}
    obs, state = rng.normal(size=(2, 7)), rng.normal(size=(2, 4))
    columns = {
        "first": [[0.0] * 7, [0, 0, 1, 0, 0, 0, 0]],  # The second is an episode of two steps, padded on both sides.
        "action": [[0, 1, 1], [1, 0, 0]],
        "reward": [[1.0, 2, 3], [4, 5, 99]],
        "discount": [[0.25] * 3, [0.25, 0.5, 1]],
        "bootstrap": [[2, 3, 4], [2, 2, 0]],
        "mask": [[1.0, 1, 1], [1, 1, 0]],
    }
    batch = columns | {"obs": np.float32(obs).reshape(-1, 1), "state": np.float32(state)}
    weights = {f"{net}/q/{name}": value for net in nets for name, value in nets[net].items()}
    drqn = bench("drqn", discrete, batch, weights, huber_delta=None, **shape, **settings)

    def values(w, row):
        (output, cell), found = state[row].reshape(2, 2) * settings.get("stored_state", True), []
        for x, first in zip(obs[row], columns["first"][row], strict=True):
            gates = x * w["lstm/input/kernel"] + output * (1 - first) @ w["lstm/recurrent/kernel"].reshape(2, 8)
            write, forget, read, new = (gates + w["lstm/bias"]).reshape(4, 2)
            cell = cell * (1 - first) / (1 + np.exp(-forget - 1)) + np.tanh(new) / (1 + np.exp(-write))
            output = np.tanh(cell) / (1 + np.exp(-read))
            found.append(output @ w["output/kernel"].reshape(2, 2))
        return found[2:]

    grid = np.linspace(-50, 50, 200_001)
    scale, unscale = (h, lambda y: np.interp(y, h(grid), grid)) if "value_rescaling" in settings else (float, float)
    for row, steps in enumerate([3, 2]):
        online, target, errors = values(nets["main"], row), values(nets["target"], row), []
        for t in range(steps):
            ahead, action, reward, discount = (
                columns[key][row][t] for key in ("bootstrap", "action", "reward", "discount")
            )
            errors.append(
                abs(scale(reward + discount * unscale(target[ahead][online[ahead].argmax()])) - online[t][action])
            )
        assert_allclose(drqn.loss("q")[row], np.square(errors).sum() / 2, rtol=1e-4)
        assert_allclose(drqn(drqn.objective.priority)[row], 0.9 * max(errors) + 0.1 * np.mean(errors), rtol=1e-4)

    with drqn.model.building():
        has_gradient = (
            drqn(tf.gradients(drqn.objective.losses["q"].value, drqn.tensors["obs"]["obs"])[0]).reshape(2, 7) != 0
        )
    assert has_gradient.tolist() == [
        [0, 0, 1, 1, 1, 0, 0],
        [0, 0, 1, 1, 0, 0, 0],
    ]  # Not the burn-in, padding or look-ahead.


@pytest.mark.parametrize("on_gpu", [False, True])
def test_the_projection_keeps_the_mass_on_atoms_between_them_and_beyond_them(on_gpu):
    returns = np.random.default_rng(0).uniform(-4, 4, (200, 5)).astype(np.float32)
    returns[::2] = returns[::2].round()
    probs = np.float32([[0.1, 0.2, 0.3, 0.25, 0.15]] * 200)
    with ForwardPass(0, on_gpu=on_gpu).active():
        found = project(tf.constant(returns), tf.constant(probs), -2, 2).numpy()
    nearness = np.maximum(0, 1 - np.abs(np.clip(returns, -2, 2)[..., None] - np.arange(-2, 3)))
    assert_allclose(found, (probs[..., None] * nearness).sum(axis=1), atol=1e-6)
    assert_allclose(found.sum(axis=1), 1, rtol=1e-6)


def test_d4pg(bench):
    batch = BATCH | {"action": [[0.0], [0.0]], "reward": [0.5, 5.0]}
    main, target = np.array([0.5, 0.25, 0.25]), [0.2, 0.4, 0.4]
    weights = {"main/critic/q1/output/bias": np.log(main), "target/critic/q1/output/bias": np.log(target)}
    d4pg = bench("d4pg", Counter, batch, weights, num_atoms=3, v_min=-1, v_max=1)
    assert_allclose(d4pg.loss("critic"), -np.array([[0, 0.4, 0.6], [0, 0, 1]]) @ np.log(main), rtol=1e-5)
    assert_allclose(d4pg.loss("actor"), [0.25, 0.25], rtol=1e-5)
    assert_allclose(d4pg(d4pg.objective.priority), [0.85, 1.25], rtol=1e-5)
    assert d4pg.reached_by("critic") == {"main/critic"}
    assert d4pg.trains == {"critic": ("main/critic",), "actor": ("main/actor",)}
    assert_allclose(d4pg.act()[1], [-0.25, -0.25], rtol=1e-5)
    assert d4pg.model.algorithm.warning({"clipped_mass": 0.1}) is None


@pytest.mark.thorough
def test_d4pg_learns_a_two_valued_return(caplog):
    atoms = {"num_atoms": 9, "v_min": -4, "v_max": 4, "gamma": 0.5, "n_step": 1, "prioritized": False}
    atoms |= {"hidden_sizes": [16, 16]}
    schedule = {"total_timesteps": 3000, "batch_size": 64, "learning_rate": [[0, 1e-2], ["100%", 0]], "tau": 0.1}
    trained = restore(support.train("d4pg", "graphrl/TwoValued-v0", **atoms, **schedule)).model
    model = support.model("d4pg", "graphrl/TwoValued-v0", **atoms)
    with model.building(), model.forward_pass().active():
        probs = tf.nn.softmax(model.algorithm.logits("main", {"obs": tf.constant([[0.0], [1.0]])}, tf.zeros([2, 2])))
    model.start()
    model.set_state(trained.get_state())
    assert_allclose(
        model.session.run(probs), [[0, 0, 0, 0.3, 0, 0.7, 0, 0, 0], [0, 0, 0.3, 0, 0, 0, 0.7, 0, 0]], atol=0.06
    )
    assert "pile up" not in caplog.text


def test_returns_that_pile_up_at_the_edge_give_one_warning(caplog):
    support.train("d4pg", "graphrl/ConstantReward-v0", v_min=0, v_max=3, hidden_sizes=[], total_timesteps=150)
    assert caplog.text.count("Returns pile up at the edge of [0, 3]") == 1


@pytest.mark.parametrize(("algo", "low", "high"), [("drqn", 1, 1), support.thorough("dqn", -0.4, 0.4)])
def test_only_memory_recalls_the_cue(algo, low, high):
    settings = {
        "env_kwargs": {"actions": "Discrete"},
        "total_timesteps": 1500,
        "learning_rate": 1e-2,
        "target_period": 20,
    }
    assert low <= support.train(algo, "graphrl/Recall-v0", eval_episodes=100, **settings).eval_return_mean <= high


@pytest.mark.parametrize(("alpha", "unseen_wins"), [(1, False), (0, True)])
def test_only_the_penalty_keeps_cql_from_an_action_that_the_data_lacks(alpha, unseen_wins):
    ones = np.ones(50)
    np.savez(
        "narrow.npz", observations=ones[:, None], actions=0 * ones, rewards=-ones, terminals=ones, timeouts=0 * ones
    )
    run = support.train(
        "cql",
        discrete,
        dataset="narrow.npz",
        cql_alpha=alpha,
        hidden_sizes=[],
        initializer="orthogonal",
        learning_rate=0.05,
        total_timesteps=100,
    )
    assert graphrl.load(run).predict([1.0])[0] == unseen_wins
