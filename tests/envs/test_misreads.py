"""What would be misread is refused, and what an environment reports is what is logged."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import ClipReward, NormalizeObservation, NormalizeReward, RecordEpisodeStatistics

import graphrl
from graphrl import InputError
from graphrl.envs.gym_compat.standalone import adapter

import support


def showing(space, observe):
    class Shows(gym.Env):
        observation_space, action_space = space, spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.t = 0
            return observe(0), {}

        def step(self, action):
            self.t += 1
            return observe(self.t), 0.0, self.t == 20, False, {}

    return Shows


def wide(low, high, size=1):
    return spaces.Box(low, high, (size,), np.float64)


def nested(key):
    space = spaces.Dict({key: wide(0, 1), "arm": spaces.Dict(pos=wide(0, 1))})
    return showing(space, lambda t: {key: [0.5], "arm": {"pos": [0.5]}})


class Renamed(NormalizeReward):
    pass


MISREAD = {
    "bounds": (showing(wide(1.7e9, 1.7e9 + 60), lambda t: [1.7e9]), "float32"),
    "values": (showing(wide(-np.inf, np.inf, 2), lambda t: np.array([t, 1.7e9 + t])), "Entry 1 of obs.*float32"),
    "whole numbers": (showing(spaces.Box(0, 2**62, (1,), np.int64), lambda t: np.array([2**34 + t])), "float32"),
    "axes": (showing(spaces.Box(0, 1, (3, 4)), lambda t: np.zeros((4, 3))), "Transpose"),
    "a dot": (nested("arm.pos"), r"\['arm'\]\['pos'\] and obs\['arm.pos'\]"),
    "an underscore": (nested("arm_pos"), "both be named obs_arm_pos"),
    "observations' statistics": (lambda: NormalizeObservation(gym.make("CartPole-v1")), "normalize_obs=true"),
    "rewards' statistics": (lambda: Renamed(gym.make("CartPole-v1")), "normalize_reward=true"),
    "in a batch": (lambda num_envs: gym.make_vec("CartPole-v1", num_envs, "sync", wrappers=[Renamed]), "normalize_rew"),
}


@pytest.mark.parametrize("case", MISREAD)
def test_training_and_check_refuse_it(case):
    env, text = MISREAD[case]
    with pytest.raises(InputError, match=text):
        support.plan("ppo", env)
    assert "problem" in [finding.level for finding in graphrl.check(env, quiet=True)]


def frozen():
    (env := NormalizeObservation(gym.make("CartPole-v1"))).update_running_mean = False
    return env


@pytest.mark.parametrize(
    "env",
    [
        frozen,
        showing(wide(0, 20_000), lambda t: np.array([10_000 - 1e-5 * t * t])),
        showing(wide(-np.inf, np.inf, 2), lambda t: np.array([t, 100 + 1e-6 * t])),
        showing(wide(0, 2e9), lambda t: np.array([1e8 * t / 2])),
        showing(wide(-np.inf, np.inf), lambda t: np.array([1.7e9])),
    ],
)
def test_what_is_read_well_passes(env):
    assert support.plan("ppo", env).trial.inexact_reason is None


def test_a_run_of_an_earlier_release_goes_on_as_it_began(monkeypatch, caplog):
    env = MISREAD["axes"][0]
    with monkeypatch.context() as then:
        then.setattr("graphrl.envs.env_checker.refusing_misreads", lambda tell: tell)
        then.setattr("graphrl.store.manifest.__version__", "0.1.0")
        run = support.train("a2c", env, stop_at=20)
    assert json.loads(Path(run, "manifest.json").read_text())["versions"]["graphrl"] == "0.1.0"
    assert graphrl.resume(run, env=env, quiet=True).status == "finished" and graphrl.evaluate(run, env=env, episodes=1)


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
    ("env", "settings", "score", "length"),
    [
        (clipped, {}, 120, 12),
        (clipped, {"max_episode_steps": 5, "num_envs": 2, "env_processes": 2}, 50, 5),
        (lambda: ByLife(clipped()), {}, 120, 12),
        (lambda: ByLife(clipped(), goes_on=False), {}, 40, 4),
        (lambda num_envs: gym.vector.SyncVectorEnv([clipped] * num_envs), {"num_envs": 2}, 120, 12),
    ],
)
def test_the_logged_score_is_the_one_that_the_environment_reports(env, settings, score, length):
    run = support.train("a2c", env, total_timesteps=64, **settings)
    assert {*run.episodes["return"], run.eval_return_mean} == {score} and set(run.episodes["length"]) == {length}


@pytest.mark.parametrize(
    "rule",
    [
        lambda a, b, info: -float(abs(a - b).sum() > 0),
        lambda a, b, info: -1.0 * (np.linalg.norm(a - b, axis=1) > 0),
        lambda a, b, infos: [-1.0 * np.any(x != y) for x, y, _ in zip(a, b, infos, strict=True)],
    ],
)
def test_compute_reward_may_take_one_goal_or_only_batches(rule):
    (env := Game()).compute_reward = rule
    rewards, ends = adapter.judge_goals(env, np.eye(2), np.array([[1.0, 0], [1, 0]]), [{}, {}])
    assert rewards.tolist() == [0, -1] and not ends.any()


@pytest.mark.parametrize(("step", "frames"), [(1, 1), (5, 4)])
def test_the_channels_of_an_image_count_unless_they_are_a_stack(step, frames):
    env = showing(
        spaces.Box(0, 255, (40, 40, 4), np.uint8), lambda t: np.tile(np.uint8(step * t + np.arange(4)), (40, 40, 1))
    )
    loop = support.plan("dqn", env, total_timesteps=1000).build_loop()
    assert 1 < loop.replay_bytes() / (1000 * 40 * 40 * frames) < 1.2


@pytest.mark.parametrize("encoder", ["auto", "small_cnn"])
def test_only_a_flattened_image_is_called_so(encoder, caplog):
    support.plan(
        "ppo", showing(spaces.Box(0, 255, (7, 7, 3), np.uint8), lambda t: np.zeros((7, 7, 3))), encoder=encoder
    )
    assert ("flattened" in caplog.text) == (encoder == "auto")


def scaling(factor):
    class Scale(gym.RewardWrapper):
        def reward(self, reward):
            return factor * reward

    return Scale


def test_what_one_factory_makes_stays_apart_and_is_known_again():
    def train(*factors):
        return support.train("a2c", "CartPole-v1", "run", wrappers=list(map(scaling, factors)), resume=True)

    episodes = train(2, 10).episodes
    assert set(episodes["return"] / episodes["length"]) == {20} and train(2, 10).status == "finished"
    with pytest.raises(InputError, match="other settings: wrappers"):
        train(2, 3)
