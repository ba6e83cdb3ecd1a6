"""The replay loop. Most tests use DDPG on `Counter` with the same graph settings, so that they share a graph."""

import contextlib
import functools
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrl import InputError

import support
from sample_envs import Counter

LINEAR = {"hidden_sizes": [], "optimizer": "sgd"}  # The fewest variables, which build fastest.
NORMALIZED = {"normalize_obs": True, "normalize_reward": True, "learning_rate": 0}


@pytest.fixture
def make_loop():
    """A function that builds a loop. The loops are closed afterwards."""
    with contextlib.ExitStack() as stack:

        def make(algo="ddpg", env=Counter, **settings):
            return stack.enter_context(contextlib.closing(support.plan(algo, env, **settings).build_loop()))

        yield make


def stored(loop, steps):
    return support.advance(loop, steps).replay.get_state()["columns"]


@pytest.mark.parametrize(
    ("terminated", "truncated", "discounts"),
    [(True, False, [0.125, 0, 0, 0]), (True, True, [0.125, 0, 0, 0]), (False, True, [0.125, 0.125, 0.25, 0.5])],
)
def test_three_step_transitions_from_an_environment_that_reuses_its_array(terminated, truncated, discounts, make_loop):
    env = functools.partial(Counter, terminated=terminated, truncated=truncated)
    replay = stored(make_loop(env=env, n_step=3, gamma=0.5, reward_scale=10, **LINEAR), 8)
    assert replay["reward"].tolist() == [30, 60, 80, 80] * 2
    assert replay["discount"].tolist() == discounts * 2
    assert replay["obs"].ravel().tolist() == [0, 1, 2, 3] * 2
    assert replay["next_obs"].ravel().tolist() == [3, 4, 4, 4] * 2


def test_each_reward_is_clipped_and_then_scaled(make_loop):
    replay = stored(make_loop(n_step=3, gamma=0.5, reward_clip=2, reward_scale=10, **LINEAR), 4)
    assert replay["reward"].tolist() == [25, 35, 30, 20]


@pytest.mark.parametrize(("terminal", "discount"), [(False, 0.5), (True, 0)])
def test_a_time_limit_can_count_as_a_termination(terminal, discount, make_loop):
    loop = make_loop(max_episode_steps=2, gamma=0.5, terminal_on_time_limit=terminal, **LINEAR)
    assert stored(loop, 2)["discount"].tolist() == [0.5, discount]


@pytest.mark.parametrize("learning_starts", [0, 100])
def test_an_action_is_repeated_until_its_count_or_the_episode_ends(learning_starts, make_loop):
    actions = stored(make_loop(action_repeat=3, learning_starts=learning_starts, **LINEAR), 8)["action"].ravel()
    assert (np.diff(actions) != 0).tolist() == [False, False, True, True, False, False, True]


def with_zero_policy(loop):
    loop.model.set_weights(np.zeros(loop.model.weight_count))
    return loop


def test_ou_noise_restarts_with_each_episode(make_loop):
    loop = make_loop(learning_starts=0, learning_rate=0, noise_std=[[0, 0.3], [1, 0]], **LINEAR)
    actions = stored(with_zero_policy(loop), 12)["action"].reshape(3, 4)
    assert_allclose(actions[0], actions[0, 0] * 0.85 ** np.arange(4), rtol=1e-4)
    assert actions[0, 0] != 0 and not actions[1:].any()


def test_updates_can_begin_while_the_actions_are_still_random(make_loop):
    loop = make_loop(learning_starts=0, random_steps=30, noise_std=0, learning_rate=0, **LINEAR)
    actions = stored(with_zero_policy(loop), 60)["action"]
    assert loop.learner.updates == 60 and np.abs(actions[:30]).max() > 0.9
    assert actions[:30].all() and not actions[30:].any()


@pytest.mark.parametrize(("num_envs", "train_freq", "gradient_steps"), [(1, 1, 1), (4, 1, 1), (3, 10, 2), (1, 20, 150)])
def test_the_ratio_of_updates_to_steps_ignores_the_number_of_environments(
    num_envs, train_freq, gradient_steps, make_loop
):
    loop = make_loop(num_envs=num_envs, train_freq=train_freq, gradient_steps=gradient_steps, **LINEAR)
    support.advance(loop, 60)
    assert loop.learner.updates == loop.model.read("updates")["updates"] == 20 // train_freq * gradient_steps


@pytest.mark.parametrize("path", ["plain", "xla"])
def test_updates_can_wait_for_the_episodes_end_and_the_graph_does_not_grow(path, make_loop):
    settings = {"learning_starts": 2, "train_after_episode": True, "prioritized": True, "normalize_obs": True}
    settings |= {"train_freq": 1, "gradient_steps": 1, "hidden_sizes": [], "learner_path": path}
    loop = make_loop("dqn", lambda: Counter(discrete=True), **settings)
    size = len(loop.model.graph.get_operations())
    assert [support.advance(loop, step).learner.updates for step in range(1, 10)] == [0, 0, 0, 2, 2, 2, 2, 6, 6]
    assert loop.model.read("updates")["updates"] == 6  # The batches that pad a short burst are not trained on.
    loop.set_state(loop.get_state())
    assert loop.model.graph.finalized and len(loop.model.graph.get_operations()) == size


@pytest.mark.parametrize(
    ("algo", "more"),
    [
        (
            "dqn",
            {"env": "CartPole-v1", "num_envs": 3, "train_freq": 7, "gradient_steps": 1, "n_step": 1, "batch_size": 4},
        ),
        ("ddpg", {"env": Counter, "gradient_steps": 2, **LINEAR}),
    ],
)
def test_overlapping_the_updates_with_the_steps_changes_no_number(algo, more):
    ends = []
    for next_event_step in (0, 300):
        with contextlib.closing(support.plan(algo, buffer_size=90, **more).build_loop()) as loop:
            loop.next_event_step, overlapped = next_event_step, mock.Mock(wraps=loop.learner.update_in_background)
            loop.learner.update_in_background = overlapped
            ends.append((support.advance(loop, 300).steps, loop.model.weights_sha256(), loop.report()))
    assert ends[0] == ends[1] and 10 < overlapped.call_count < loop.learner.updates / more["gradient_steps"]


def test_normalizers_reach_the_graph_and_the_replay_stays_raw(make_loop):
    loop = support.advance(make_loop(gamma=0, **NORMALIZED), 80)
    values = loop.model.read("main/normalizer")
    assert_allclose(values["main/normalizer/obs/mean"], [1.5])
    assert_allclose(values["main/normalizer/obs/std"], [np.std([0, 1, 2, 3])])
    assert_allclose(values["main/normalizer/return/std"], np.std([1, 2, 4, 8]))
    assert stored(loop, 80)["reward"].max() == 8
    assert abs(loop.report()["priority"] - 3.75 / np.std([1, 2, 4, 8])) < 0.5  # Untrained critics are near 0.


def test_a_return_that_never_varies_does_not_blow_the_rewards_up(make_loop):
    loop = make_loop(env=lambda: Counter(rewards=[1]), **NORMALIZED)
    assert support.advance(loop, 50).report()["priority"] == pytest.approx(10, abs=1)


def test_priorities_come_from_the_errors_and_beta_anneals_to_one(make_loop):
    loop = make_loop(prioritized=True, gamma=0, learning_rate=0, **LINEAR)
    early = support.advance(with_zero_policy(loop), 200).replay.tree.values[:100].reshape(-1, 4)
    assert (np.diff(np.median(early, axis=0)) > 0).all()  # The rewards rise within an episode.
    assert loop.report()["priority_beta"] == 1


def test_a_replay_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"needs 36,000\.0 GB.*Lower buffer_size"):
        support.train("ddpg", buffer_size=10**12, **LINEAR)


def test_runs_with_consecutive_seeds_share_no_environment_seed():
    class Logged(Counter):
        def __init__(self, seen):
            super().__init__()
            self.seen = seen

        def reset(self, *, seed=None, options=None):
            self.seen.append(seed)
            return super().reset(seed=seed)

    seen, settings = [], {"num_envs": 4, "total_timesteps": 48, "eval_episodes": 3, **LINEAR}
    for seed in (0, 1):
        support.train("ddpg", functools.partial(Logged, seen), seed=seed, **settings)
    assert len([seed for seed in seen if seen.count(seed) == 1]) == 2 * (16 + 4)  # The rest are the checker's.


@pytest.mark.parametrize(
    ("algo", "more", "updates"), [("dqn", {"n_step": 1}, 200 * 3 / 16), ("drqn", LINEAR, 200 / 3 * 3 / 16)]
)
def test_samples_per_insert_sets_the_ratio(algo, more, updates, make_loop):
    loop = make_loop(algo, "CartPole-v1", train_freq=4, samples_per_insert=3, **more)
    assert support.advance(loop, 240).learner.updates == int(updates)


def test_epsilon_follows_its_schedule(make_loop):
    settings = {"learning_starts": 0, "learning_rate": 0, "epsilon": [[0, 1], [100, 1], [101, 0]], **LINEAR}
    actions = stored(make_loop("dqn", lambda: Counter(rewards=[0], discrete=True), **settings), 200)["action"]
    assert 0.3 < actions[:100].mean() < 0.7 and actions[101:].std() == 0


@pytest.mark.parametrize(("gamma", "mean"), [(None, (1 + 3 + 7) / 3), (0, (1 + 2 + 4) / 3)])
def test_the_reward_normalizer_may_have_its_own_gamma(make_loop, gamma, mean):
    collector = make_loop(gamma=1, normalize_reward_gamma=gamma, **NORMALIZED).collector
    collector.pending_moments.add({}, np.array([[1.0], [2], [4]]), np.zeros((3, 1), bool))
    assert collector.pending_moments.flush()["return"]["mean"] == pytest.approx(mean)


def test_normalize_obs_keys_must_be_keys_of_the_observation():
    with pytest.raises(InputError, match="'speed', which is no Box of a Dict observation"):
        support.plan("ddpg", normalize_obs=True, normalize_obs_keys=["speed"])
