"""gSDE's distribution, and when its noise is drawn. test_lockstep.py compares its updates with Stable-Baselines3's."""

import contextlib
import math

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphrl
from graphrl import InputError
from graphrl.algorithms.policy_gradient import PolicyGradient
from graphrl.core.backend import tf
from graphrl.graph import context, sde
from graphrl.graph.distributions import Gaussian
from graphrl.graph.variables import scope
from graphrl.runtime.actor import Actor

import support

FEATURES, SIGMA = np.array([[1.0, 2.0], [0.0, -3.0]], np.float32), np.array([[3.0, 0.5], [2.0, 0.0001]], np.float32)
STD = np.array([[5, 0.5], [6, math.sqrt(9e-8 + 1e-6)]])  # sqrt(features^2 sigma^2 + 1e-6)
STEPS = 24


def evaluate(build, features=FEATURES, shard=None):
    """Run the tensors that `build` makes from a function that returns the distribution, with a mean of 1."""
    with tf.Graph().as_default(), tf.Session() as session:
        rows = shard and context.Shard(tf.constant(shard), tf.constant(8))
        with context.ForwardPass(0, tf.constant([7, 3], tf.int64), shard=rows).active(), scope("main"):
            x = tf.placeholder_with_default(features, [None, 2])
            tensors = build(lambda: sde.StateDependentGaussian(tf.ones_like(x), x, 0))
        session.run(tf.global_variables()[0].assign(np.log(SIGMA)))
        return session.run(tensors)


def test_the_density_is_the_marginal_over_the_noise_matrix():
    action = (1 + STD * [[1, -2], [0, 0]]).astype(np.float32)
    log_prob, entropy = evaluate(lambda pi: [pi().log_prob(tf.constant(action)), pi().entropy()])
    normalizer = np.log(STD).sum(1) + math.log(2 * math.pi)
    assert_allclose(log_prob, [-2.5, 0] - normalizer, rtol=1e-4)
    assert_allclose(entropy, 1 + normalizer, rtol=1e-4)


def test_each_environment_has_its_own_matrix_and_the_samples_follow_the_density():
    samples = evaluate(lambda pi: pi().sample(), np.tile(FEATURES[:1], (20_000, 1)))
    assert_allclose(samples.std(0), STD[0], rtol=0.02)
    assert_allclose((samples.mean(0) - 1) / STD[0], 0, atol=0.03)
    assert abs(np.corrcoef(samples.T)[0, 1]) < 0.03


def test_an_update_has_one_matrix_for_every_row_call_and_shard():
    def two_calls(pi):
        return [tf.atanh(pi().squashed_sample(0).action) - 1 for _ in range(2)]

    features = np.array([[0.1, 0], [0, 0.1], [0.1, -0.2]], np.float32)
    first, second = evaluate(two_calls, features)
    assert_array_equal(first, second)
    assert np.abs(first[:2, 0]).min() > 0.01
    assert_allclose(first[2], first[0] - 2 * first[1], atol=1e-4)
    assert_allclose(evaluate(two_calls, features[2:], shard=[5])[0], first[2:], atol=1e-6)


class Still(gym.Env):
    """Always observes the same, in episodes of 7 steps, so that an action changes only when its noise does."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (2,)), gym.spaces.Box(-100, 100, (1,))

    def __init__(self):
        self.actions = []

    def reset(self, *, seed=None, options=None):
        return np.ones(2, np.float32), {}

    def step(self, action):
        self.actions.append(action.item())
        return np.ones(2, np.float32), 0.0, len(self.actions) % 7 == 0, False, {}


ROLLOUTS, BURSTS = {"rollout_steps": 10, "batch_size": 10}, {"train_freq": 20, "learning_starts": 0}
EVERY_4, WORKERS = {"sde_sample_freq": 4}, {"workers": 2, "worker_backend": "in_process"}
EPISODES = {"train_after_episode": True, "num_envs": 1, "learning_starts": 0}
WITHIN_TENS = [0, 4, 8, 10, 14, 18, 20]
# The cases without workers, except the one with 3 environments, have the steps at which Stable-Baselines3 2.9 draws.
DRAWS = [
    ("ppo", ROLLOUTS, [0, 10, 20]),
    ("ppo", ROLLOUTS | EVERY_4, WITHIN_TENS),
    ("sac", BURSTS | EVERY_4, WITHIN_TENS),
    ("sac", BURSTS | EVERY_4 | {"learning_starts": 12}, [0, 1, 2, 3, 4, 5, 6, *WITHIN_TENS[2:]]),
    ("sac", BURSTS | EVERY_4 | {"learning_starts": 12, "use_sde_at_warmup": True}, WITHIN_TENS),
    ("sac", EPISODES | {"sde_sample_freq": 3}, [0, 3, 6, 7, 10, 13, 14, 17, 20, 21, 24]),
    ("ppo", ROLLOUTS | EVERY_4 | WORKERS, WITHIN_TENS),
    ("sac", {"block_steps": 10, "learning_starts": 0} | EVERY_4 | WORKERS, WITHIN_TENS),
    support.thorough("ppo", ROLLOUTS | EVERY_4 | {"acting_path": "session"}, WITHIN_TENS),
    support.thorough("ppo", ROLLOUTS | EVERY_4 | WORKERS | {"worker_mode": "rollouts"}, WITHIN_TENS),
    support.thorough("a2c", ROLLOUTS | EVERY_4, WITHIN_TENS),
    support.thorough("sac", BURSTS, [0, 10, 20]),
    support.thorough("sac", {"learning_starts": 0}, list(range(STEPS))),
    support.thorough("sac", EPISODES, [0, 7, 14, 21]),
    support.thorough("sac", BURSTS | {"train_freq": 8, "num_envs": 3}, [0, 3, 6, 8, 11, 14, 16, 19, 22]),
    support.thorough(
        "sac",
        {"block_steps": 10, "learning_starts": 0, "worker_mode": "free_running"} | EVERY_4 | WORKERS,
        WITHIN_TENS,
    ),
]


@pytest.mark.parametrize(("algo", "settings", "expected"), DRAWS)
def test_each_environment_holds_its_own_noise_until_the_next_is_due(algo, settings, expected):
    envs = []
    settings = {"use_sde": True, "learning_rate": 0, "num_envs": 2, "restore_env": False, **support.TINY} | settings
    plan = support.plan(algo, lambda: envs.append(Still()) or envs[-1], **settings)
    with contextlib.closing(plan.build_loop()) as loop:
        support.advance(loop, 40 * plan.settings.all_envs)
    actions = np.array([env.actions[:STEPS] for env in envs if len(env.actions) >= STEPS])
    assert len(actions) == plan.settings.all_envs
    for own in actions:
        assert np.flatnonzero(np.diff(own, prepend=np.inf)).tolist() == [step for step in expected if step < STEPS]
    assert len(np.unique(actions)) == len(actions) * sum(step < STEPS for step in expected)  # None is used twice.


SMALL = {
    "ppo": {"use_sde": True, "sde_sample_freq": 5, "total_timesteps": 128},
    "sac": {"use_sde": True, "sde_sample_freq": 5, "total_timesteps": 128, "train_freq": 16, "log_std_init": -1},
}


@pytest.mark.parametrize(
    ("algo", "more"),
    [
        ("ppo", {}),
        ("sac", {}),
        support.thorough("sac", {"train_after_episode": True, "train_freq": 1, "max_episode_steps": 30}),
        support.thorough("ppo", WORKERS),
        support.thorough("sac", WORKERS | {"block_steps": 8}),
    ],
)
def test_a_run_that_pauses_while_it_holds_its_noise_resumes_exactly(algo, more):
    whole, paused = support.whole_and_paused(algo, "Pendulum-v1", 67, **SMALL[algo] | more)
    assert graphrl.resume(paused, quiet=True).weights_sha256 == whole.weights_sha256


@pytest.mark.parametrize("algo", SMALL)
def test_numpy_draws_the_noise_that_the_session_does(algo):
    actor = Actor(model := support.model(algo, **SMALL[algo]))
    model.start()
    with contextlib.closing(model):
        for rows, counter in ((1, 0), (3, 0), (3, 9999)):
            inputs = {"obs": np.random.default_rng(0).normal(size=(rows, 3)).astype("f"), "key": np.array([5, counter])}
            assert actor.explore.uses_numpy(rows)
            for name, expected in actor.explore.in_session(inputs).items():
                assert_allclose(actor.explore(inputs)[name], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("settings", [{}, support.thorough({"lstm_size": 4}), support.thorough(WORKERS)])
def test_the_first_probability_ratio_is_1(settings):
    settings = SMALL["ppo"] | {"batch_size": None, "n_epochs": 1, "normalize_obs": True} | settings
    with contextlib.closing(support.plan("ppo", **settings).build_loop()) as loop:
        report = support.advance(loop, 128).report()
    assert abs(report["approx_kl"]) < 1e-6 and report["clip_fraction"] == 0


@pytest.mark.thorough
@pytest.mark.parametrize("algo", SMALL)
def test_xla_trains_as_the_plain_ops_do(algo):
    plain, xla = (support.train(algo, "Pendulum-v1", learner_path=path, **SMALL[algo]) for path in ("plain", "xla"))
    for name, expected in support.weights(plain).items():
        assert_allclose(support.weights(xla)[name], expected, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("algo", SMALL)
def test_a_loaded_policy_samples_from_the_distribution_that_it_reports(algo):
    policy, obs = graphrl.load(support.train(algo, "Pendulum-v1", **SMALL[algo])), np.array([0.1, 0.2, -0.3], "f")
    (name,) = (name for name in policy.get_weights() if name.endswith(sde.LOG_STD))
    policy.set_weights({name: np.full((16, 1), -1.5)})
    gaussian, samples = policy.distribution(obs), policy.predict(np.tile(obs, (20_000, 1)), deterministic=False)[0]
    before_tanh = np.arctanh(samples / 2) if algo == "sac" else samples
    assert_allclose(before_tanh.std(0), gaussian["std"], rtol=0.02)
    assert_allclose(before_tanh.mean(0), gaussian["mean"], atol=0.03 * gaussian["std"].item())
    assert len({policy.predict(obs, deterministic=False)[0].item() for _ in range(3)}) == 3

    grid = np.linspace(-2, 2, 2001, dtype=np.float32)[1:-1, None]
    density = np.exp(policy.log_prob(np.tile(obs, (len(grid), 1)), grid))
    assert_allclose([0.002 * density.sum(), 0.002 * density @ grid[:, 0] ** 2], [1, (samples**2).mean()], rtol=0.04)


@pytest.mark.thorough
@pytest.mark.parametrize("algo", SMALL)
def test_an_export_gives_the_noise_free_action(algo):
    onnxruntime = pytest.importorskip("onnxruntime")
    run, obs = support.train(algo, "Pendulum-v1", **SMALL[algo]), np.eye(3, dtype=np.float32)
    session = onnxruntime.InferenceSession(graphrl.export(run, "policy.onnx"))
    assert_allclose(session.run(["action"], {"obs": obs})[0], graphrl.load(run).predict(obs)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("algo", "settings", "text"),
    [
        ("ppo", {"env": "CartPole-v1"}, "use_sde has no effect on Discrete actions"),
        ("td3", {}, "td3 has no setting 'use_sde'"),
        ("ppo", {"use_sde": False, "sde_sample_freq": 4}, "sde_sample_freq has no effect while use_sde is False"),
        ("ppo", {"sde_sample_freq": 32}, "Raise rollout_steps"),
        ("sac", {"sde_sample_freq": 4}, "Raise train_freq"),
        ("sac", {"log_std_min": -5}, "log_std_min has no effect while use_sde is True"),
        ("sac", {"use_sde": False, "log_std_init": -1}, "log_std_init has no effect"),
        ("sac", {"use_sde_at_warmup": True, "learning_starts": 0}, "no effect while learning_starts is 0"),
        ("sac", {"use_sde_at_warmup": True, "random_steps": 5}, "no effect while random_steps is set"),
    ],
)
def test_a_setting_without_effect_is_refused(algo, settings, text):
    with pytest.raises(InputError, match=text):
        support.model(algo, **{"use_sde": True} | settings)


def test_a_subclass_with_its_own_distribution_is_refused(monkeypatch, own_graphs):
    def networks(self, obs, state, first=None, *, training=False):
        with scope("main/policy"):
            mean = self.nets.head("output", obs["obs"], 1)
        return Gaussian(mean, [0.0]), mean[:, 0], None

    monkeypatch.setattr(PolicyGradient, "networks", networks)
    with pytest.raises(InputError, match="builds its own distribution"):
        support.plan("ppo", use_sde=True).build_loop()
