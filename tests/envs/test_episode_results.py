"""The return and length of an episode are those that the environment's own Monitor reports."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import ClipReward, RecordEpisodeStatistics

from graphrl.envs.source import EnvSource

import support


class Game(gym.Env):
    """Three lives of four steps, at 10 points a step."""

    observation_space, action_space = spaces.Box(0, 12, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.t]), 10.0, self.t == 12, False, {}


class ByLife(gym.Wrapper):
    """Ends an episode at each lost life, like Stable-Baselines3's EpisodicLifeEnv if it `goes_on`."""

    def __init__(self, env, goes_on=True):
        super().__init__(env)
        self.goes_on, self.is_over = goes_on, True

    def reset(self, **options):
        self.obs = self.obs if self.goes_on and not self.is_over else self.env.reset(**options)[0]
        return self.obs, {}

    def step(self, action):
        self.obs, reward, self.is_over, truncated, info = self.env.step(action)
        return self.obs, reward, self.obs[0] % 4 == 0, truncated, info


def clipped():
    return ClipReward(RecordEpisodeStatistics(Game()), -1, 1)


@pytest.mark.parametrize(
    ("env", "options", "score", "length"),
    [
        (clipped, {}, 120, 12),
        (clipped, {"limit": 5}, 50, 5),
        (lambda: ByLife(clipped()), {}, 120, 12),
        (lambda: ByLife(clipped(), goes_on=False), {}, 40, 4),
        (lambda num_envs: SyncVectorEnv([clipped] * num_envs), {"backend": "auto"}, 120, 12),
    ],
)
def test_an_episode_has_the_score_that_the_monitor_reports(env, options, score, length, open_envs):
    envs = open_envs(EnvSource("game", function=env, **options), 2)
    episodes = [episode for _ in range(30) for episode in envs.step(np.zeros(2, np.int32)).finished]
    assert {(episode.score, episode.length) for episode in episodes} == {(score, length)}


def test_the_logs_and_evaluations_show_whole_games():
    run = support.train("a2c", lambda: ByLife(clipped()), total_timesteps=30, hidden_sizes=[], optimizer="sgd")
    assert {*run.episodes["return"], run.eval_return_mean} == {120} and set(run.episodes["length"]) == {12}
