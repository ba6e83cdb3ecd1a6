import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrl import InputError

import support
from sample_envs import Counter


def stored(env, steps, algo="sac", **settings):
    return support.advance(support.plan(algo, env, **settings).build_loop(), steps).replay.get_state()["columns"]


@pytest.mark.parametrize(
    ("terminated", "truncated", "discounts"),
    [(True, False, [0.125, 0, 0, 0]), (True, True, [0.125, 0, 0, 0]), (False, True, [0.125, 0.125, 0.25, 0.5])],
)
def test_three_step_transitions_from_an_environment_that_reuses_its_array(terminated, truncated, discounts):
    replay = stored(lambda: Counter(terminated=terminated, truncated=truncated), 8, n_step=3, gamma=0.5)
    assert replay["reward"].tolist() == [3, 6, 8, 8] * 2
    assert replay["discount"].tolist() == discounts * 2
    assert replay["obs"].ravel().tolist() == [0, 1, 2, 3] * 2
    assert replay["next_obs"].ravel().tolist() == [3, 4, 4, 4] * 2


def test_each_reward_is_clipped_and_then_scaled():
    replay = stored(Counter, 4, n_step=3, gamma=0.5, reward_clip=2, reward_scale=10)
    assert replay["reward"].tolist() == [25, 35, 30, 20]


@pytest.mark.parametrize("learning_starts", [0, 100])
def test_an_action_is_held_until_its_count_or_the_episode_ends(learning_starts):
    actions = stored(Counter, 8, action_repeat=3, learning_starts=learning_starts)["action"].ravel()
    assert (np.diff(actions) != 0).tolist() == [False, False, True, True, False, False, True]


def test_ou_noise_restarts_with_each_episode():
    settings = {"learning_starts": 0, "learning_rate": 0, "noise_std": [[0, 0.3], [1, 0]], "initializer": "orthogonal"}
    actions = stored(Counter, 12, "ddpg", **settings)["action"].reshape(3, 4)
    noise = actions[0] - actions[1]
    assert_allclose(noise, noise[0] * 0.85 ** np.arange(4), rtol=1e-4)
    assert noise[0] != 0 and (actions[1] == actions[2]).all()


@pytest.mark.parametrize(("num_envs", "train_freq", "gradient_steps"), [(1, 1, 1), (4, 1, 1), (3, 10, 2), (1, 20, 150)])
def test_the_ratio_of_updates_to_steps_ignores_the_number_of_environments(num_envs, train_freq, gradient_steps):
    loop = support.plan("ddpg", num_envs=num_envs, train_freq=train_freq, gradient_steps=gradient_steps).build_loop()
    support.advance(loop, 60)
    assert loop.learner.updates == loop.model.read("updates")["updates"] == 20 // train_freq * gradient_steps


@pytest.mark.parametrize("path", ["plain", "xla"])
def test_the_graph_does_not_grow(path):
    loop = support.plan("td3", learner_path=path, normalize_obs=True, prioritized=True).build_loop()
    size = len(loop.model.graph.get_operations())
    support.advance(loop, 100).set_state(loop.get_state())
    assert loop.model.graph.finalized and len(loop.model.graph.get_operations()) == size


def test_normalizers_reach_the_graph_and_replay_stays_raw():
    loop = support.plan(
        "sac", Counter, normalize_obs=True, normalize_reward=True, gamma=0, learning_rate=0
    ).build_loop()
    values = support.advance(loop, 80).model.read("main/normalizer")
    assert_allclose(values["main/normalizer/obs/mean"], [1.5])
    assert_allclose(values["main/normalizer/obs/std"], [np.std([0, 1, 2, 3])])
    assert_allclose(values["main/normalizer/return/std"], np.std([1, 2, 4, 8]))
    assert loop.replay.get_state()["columns"]["reward"].max() == 8
    assert abs(loop.report()["priority"] - 3.75 / np.std([1, 2, 4, 8])) < 0.5  # Untrained critics are near 0.


def test_a_return_that_never_varies_does_not_blow_the_rewards_up():
    loop = support.plan("td3", lambda: Counter(rewards=[1]), normalize_reward=True, learning_rate=0).build_loop()
    assert support.advance(loop, 50).report()["priority"] == pytest.approx(10, abs=1)


def test_priorities_come_from_the_errors_and_beta_anneals_to_one():
    loop = support.advance(support.plan("td3", Counter, prioritized=True, gamma=0, learning_rate=0).build_loop(), 200)
    early = loop.replay.tree.values[:100].reshape(-1, 4)
    assert (np.diff(np.median(early, axis=0)) > 0).all()  # The rewards rise within an episode.
    assert loop.report()["priority_beta"] == 1


def test_a_replay_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"needs 36,000\.0 GB.*Lower buffer_size"):
        support.train("sac", buffer_size=10**12)


def test_runs_with_neighbouring_seeds_share_no_environment_seed():
    class Logged(Counter):
        def __init__(self, seen):
            super().__init__()
            self.seen = seen

        def reset(self, *, seed=None, options=None):
            self.seen.append(seed)
            return super().reset(seed=seed)

    seen = []
    for seed in (0, 1):
        support.train(
            "ddpg", functools.partial(Logged, seen), seed=seed, num_envs=4, total_timesteps=48, eval_episodes=3
        )
    assert len([seed for seed in seen if seen.count(seed) == 1]) == 2 * (16 + 4)  # The others are the trials'.


@pytest.mark.parametrize(("algo", "updates"), [("dqn", 200 * 3 / 16), ("drqn", 200 / 3 * 3 / 16)])
def test_samples_per_insert_sets_the_ratio(algo, updates):
    loop = support.plan(algo, "CartPole-v1", train_freq=4, samples_per_insert=3).build_loop()
    assert support.advance(loop, 240).learner.updates == int(updates)


def test_epsilon_follows_its_schedule_and_evaluations_have_their_own():
    settings = {"learning_starts": 0, "learning_rate": 0, "epsilon": [[0, 1], [100, 1], [101, 0]]}
    actions = stored(lambda: Counter(rewards=[0], discrete=True), 200, "dqn", **settings)["action"]
    assert 0.3 < actions[:100].mean() < 0.7 and actions[101:].std() == 0
    for epsilon, returns in [(0, 1), (0.5, 3)]:
        probe = {
            "env_kwargs": {"actions": "Discrete"},
            "total_timesteps": 600,
            "learning_rate": 0.01,
            "eval_episodes": 60,
        }
        run = support.train("dqn", "graphrl/MatchSign-v0", eval_epsilon=epsilon, **probe)
        assert len({float(row["return"]) for row in support.rows(run, "eval")}) == returns
