"""V-trace against the paper's sum, and IMPALA's trajectories and lag."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphrl
from graphrl import InputError
from graphrl.cli import main
from graphrl.core.backend import tf
from graphrl.graph.objective import Batch

import support
from sample_envs import Counter

GAMMA, LENGTH = 0.9, 6
WORKERS = {"workers": 2, "worker_backend": "in_process", "num_envs": 2, "rollout_steps": 8} | support.TINY


def trajectories(seed, count=40):
    """A third of the steps end an episode, and half of those at a time limit."""
    rng, shape = np.random.default_rng(seed), (count, LENGTH)
    done = rng.random(shape) < 1 / 3
    final_value = done * (rng.random(shape) < 0.5) * rng.normal(size=shape)
    columns = {"reward": rng.normal(size=shape), "done": done, "final_value": final_value}
    return columns, np.exp(rng.normal(size=shape)), rng.normal(size=(count, LENGTH + 1))


def vtrace(columns, ratio, values, **settings):
    sizes = {"sequence_length": LENGTH, "rollout_steps": LENGTH, "batch_size": LENGTH}
    algorithm = support.model("impala", gamma=GAMMA, **sizes, **settings).algorithm
    with tf.Graph().as_default(), tf.Session() as session:
        flat = lambda array: tf.constant(np.ravel(array), tf.float32)  # noqa: E731
        inputs = flat(ratio), flat(values[:, :-1]), flat(values[:, -1])
        outputs = algorithm.vtrace(Batch(**{name: flat(column) for name, column in columns.items()}), *inputs)
        assert tf.gradients(outputs, list(inputs)) == [None] * 3
        return [array.reshape(ratio.shape) for array in session.run(outputs)]


def naive_vtrace(reward, done, final_value, ratio, value, rho_clip, c_clip, lambda_):
    """Equation 1 of the paper for one trajectory, term by term."""

    def after(t, estimates):
        return final_value[t] if done[t] else estimates[t + 1]

    rho, v = np.minimum(rho_clip, ratio), list(value)
    for s in range(LENGTH):
        for t in range(s, LENGTH):
            trace = np.prod([lambda_ * min(c_clip, ratio[i]) for i in range(s, t)])
            v[s] += GAMMA ** (t - s) * trace * rho[t] * (reward[t] + GAMMA * after(t, value) - value[t])
            if done[t]:
                break
    return v[:-1], [rho[t] * (reward[t] + GAMMA * after(t, v) - value[t]) for t in range(LENGTH)]


@pytest.mark.parametrize(("rho_clip", "c_clip", "lambda_"), [(1, 1, 1), (3, 0.7, 0.8)])
def test_vtrace_equals_the_papers_sum(rho_clip, c_clip, lambda_):
    columns, ratio, values = trajectories(0)
    found = vtrace(columns, ratio, values, rho_clip=rho_clip, c_clip=c_clip, gae_lambda=lambda_)
    rows = zip(*columns.values(), ratio, values, strict=True)
    expected = np.swapaxes([naive_vtrace(*row, rho_clip, c_clip, lambda_) for row in rows], 0, 1)
    assert_allclose(found, expected, atol=1e-5)


def test_without_lag_vtrace_is_the_on_policy_return():
    columns, ratio, values = trajectories(1)
    returns, later = np.zeros_like(ratio), values[:, -1]
    for t in reversed(range(LENGTH)):
        later = np.where(columns["done"][:, t], columns["final_value"][:, t], later)
        returns[:, t] = later = columns["reward"][:, t] + GAMMA * later
    assert_allclose(vtrace(columns, np.ones_like(ratio), values), [returns, returns - values[:, :-1]], atol=1e-5)


@pytest.mark.parametrize("lstm_size", [0, 4])
def test_without_workers_an_update_is_a2cs(lstm_size):
    """One trajectory for each rollout, over terminations and time limits."""
    same = {"rollout_steps": 12, "num_envs": 3, "batch_size": None, "n_epochs": 1, "lstm_size": lstm_size}
    same |= {
        "optimizer": "sgd",
        "learning_rate": 0.1,
        "ent_coef": 0.01,
        "max_episode_steps": 15,
        "normalize_reward": False,
    }
    length = {"sequence_length": 12}
    impala = support.plan("impala", "CartPole-v1", **same | length).build_loop()
    a2c = support.plan("a2c", "CartPole-v1", **same | (length if lstm_size else {})).build_loop()
    start = impala.model.get_weights()
    weights = [support.advance(loop, 144).model.get_weights() for loop in (impala, a2c)]
    assert np.abs(weights[0] - start).max() > 0.01 and impala.report()["clip_fraction"] == 0
    assert_allclose(*weights, atol=1e-5)


def test_workers_collect_with_the_weights_from_before_the_last_rounds_updates(monkeypatch):
    loop, after_round, used = support.plan("impala", Counter, learning_rate=0.5, **WORKERS).build_loop(), [], []
    for _ in range(4):
        after_round.append(loop.model.weights_sha256())
        loop.advance()
        used.append(loop.pool.workers[1].model.weights_sha256())
    assert used == after_round[:1] + after_round[:3] and len(set(after_round)) == 4
    assert loop.report()["clip_fraction"] > 0


def test_free_running_trains_on_every_rollout_and_is_not_exact(capsys):
    settings = WORKERS | {"worker_mode": "free_running", "total_timesteps": 320, "n_epochs": 1}
    run = graphrl.resume(support.train("impala", Counter, stop_at=128, **settings), env=Counter)
    assert run.updates == 320 // 16 and not run.exact
    assert main(["verify", str(run.path)]) == 1 and "not repeatable" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"c_clip": 2}, "at most rho_clip"),
        ({"rollout_steps": 30}, "rollout_steps=30 does not divide"),
        ({"normalize_advantage": True}, "normalize_advantage"),
        ({"workers": 2, "worker_mode": "gradients"}, "pipelined"),
    ],
)
def test_settings_that_vtrace_cannot_use_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        support.plan("impala", **settings)
