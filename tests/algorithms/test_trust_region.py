"""TRPO's search on problems with known answers, and what the loop measures for it."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrl import InputError
from graphrl.algorithms.trpo import TRPO, conjugate_gradient
from graphrl.extend import ConstrainedProblem

import support
from sample_envs import Counter

FISHER, GRADIENT = np.array([[4.0, 1], [1, 2]]), np.array([1.0, -2])
NATURAL = -np.linalg.solve(FISHER, GRADIENT)
FULL_STEP = NATURAL * math.sqrt(2 * 0.01 / (NATURAL @ FISHER @ NATURAL))
LINEAR = {"env": "CartPole-v1", "hidden_sizes": [], "fisher_stride": 5, "cg_steps": 3}
WORKERS = {"workers": 2, "worker_backend": "in_process"}


def searched(after, gradient=GRADIENT, **settings):
    trpo = support.model("trpo", cg_damping=0, **settings).algorithm
    return trpo.search(ConstrainedProblem(0.0, gradient, lambda vector, stride: FISHER @ vector, after))


def test_the_conjugate_gradient_solves_n_equations_in_n_steps():
    root, b = np.random.default_rng(0).standard_normal((6, 6)), np.arange(6.0)
    matrix = root @ root.T + np.eye(6)
    assert_allclose(conjugate_gradient(matrix.dot, b, 6), np.linalg.solve(matrix, b))


@pytest.mark.parametrize(
    ("excess", "settings", "share"),
    [
        (0.99, {}, 1),
        (1.2, {}, 0.8),
        (1.2, {"kl_tolerance": 1.5}, 1),
        (5, {"line_search_shrink": 0.5}, 0.25),
        (1e9, {}, 0),
    ],
)
def test_the_line_search_shrinks_the_natural_step_until_the_kl_allows_it(excess, settings, share):
    step = searched(lambda step: (GRADIENT @ step, excess * step @ FISHER @ step / 2), **settings)
    assert_allclose(step, share * FULL_STEP)


def test_no_step_is_taken_if_the_loss_rises_or_is_nan_or_has_no_gradient():
    assert not searched(lambda step: (1e-9, 0)).any() and not searched(lambda step: (math.nan, math.nan)).any()
    assert not searched(lambda step: (-1, 0), np.zeros(2)).any()


def test_the_losses_and_the_kl_of_a_gaussian(bench):
    batch = {"obs": [[0.0]], "action": [[1.0]], "log_prob": [-1.0], "old_pi": [[1.0, math.log(2)]], "advantage": [3.0]}
    trpo = bench("trpo", Counter, batch | {"value_target": [2.0], "ent_coef": 0.0}, {"main/value/output/bias": 0})
    assert_allclose(trpo.loss("policy"), [-3 * math.exp(1 - 0.5) / math.sqrt(2 * math.pi)], rtol=1e-6)
    assert_allclose(trpo(trpo.objective.losses["policy"].constraint), [-math.log(2) + (4 + 1) / 2 - 0.5], rtol=1e-6)
    assert_allclose(trpo.loss("value"), [4])


@pytest.mark.parametrize("settings", [{}, WORKERS])
def test_the_curvature_is_the_fisher_matrix_of_all_rollouts(settings, monkeypatch):
    """Without hidden layers and at uniform probabilities, the biases' block is diag(p) - p p^T."""
    seen = []

    def search(self, problem):
        g = problem.gradient
        seen.append([problem.curvature(unit, 1) for unit in np.eye(len(g))])
        assert_allclose(problem.after(0 * g), (problem.loss, 0), atol=1e-6)
        assert_allclose(problem.after(1e-2 * g)[0] - problem.loss, 1e-2 * g @ g, 0.05)
        return np.arange(len(g))

    monkeypatch.setattr(TRPO, "search", search)
    loop = support.plan("trpo", **LINEAR, **settings).build_loop()
    loop.model.write({"main/policy/output/kernel": np.zeros((4, 2))})
    while not seen:
        loop.advance()
    assert_allclose(np.array(seen[0])[:2, :2], [[0.25, -0.25], [-0.25, 0.25]], atol=1e-6)
    assert_allclose(loop.model.read("main/policy")["main/policy/output/kernel"].ravel(), np.arange(2, 10))


@pytest.mark.parametrize(
    "more",
    [
        {},
        support.thorough({"workers": 3, "hidden_sizes": [16], "env": "Pendulum-v1"}),
        support.thorough({"hidden_sizes": [16], "lstm_size": 4, "sequence_length": 4, "shared_network": True}),
    ],
)
def test_averaging_over_workers_gives_one_learners_step(more):
    settings = LINEAR | WORKERS | more
    loops = [support.plan("trpo", worker_mode=mode, **settings).build_loop() for mode in ("gradients", "rollouts")]
    start = loops[0].model.get_weights()
    averaged, alone = (support.advance(loop, 1).model.get_weights() for loop in loops)
    moved = loops[0].learner.constrained_weights()
    assert np.linalg.norm(averaged - alone) < 1e-3 * np.linalg.norm((alone - start)[moved])
    assert 0 < loops[0].report()["kl"] < 0.02


def test_the_policy_has_no_learning_rate():
    with pytest.raises(InputError, match="no setting 'policy_learning_rate'"):
        support.plan("trpo", policy_learning_rate=0.1)
