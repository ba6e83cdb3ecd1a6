"""The `wrappers` and `max_episode_steps` settings, and environments with an old `reset` or `step` under them."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics

import graphrl
from graphrl import InputError
from graphrl.cli import main
from graphrl.envs.construction import make
from graphrl.envs.source import EnvSource

import support
from sample_envs import Counter, FourValueStep, SeedlessReset


def test_the_time_limit_can_be_raised_under_other_wrappers(open_envs):
    plan = support.plan("ddpg", lambda: gym.Wrapper(gym.make("Pendulum-v1")), max_episode_steps=300)
    for source in (plan.source, plan.evaluation.source):
        envs = open_envs(source)
        steps = [envs.step(np.zeros((1, 1), np.float32)) for _ in range(300)]
        assert [episode.length for step in steps for episode in step.finished] == [300]


class NoOptions(Counter):
    def reset(self, seed=None):
        return super().reset(seed=seed)


@pytest.mark.parametrize("cls", [SeedlessReset, NoOptions, FourValueStep])
def test_an_old_reset_or_step_behaves_the_same_bare_wrapped_and_stacked(cls, open_envs):
    def play(env, **options):
        """Return seven steps with a time limit of 3, and seven without one."""
        runs = [open_envs(EnvSource("old", function=env, limit=limit, **options)) for limit in (3, None)]
        return [envs.step(np.zeros((1, 1), np.float32))[:5] for envs in runs for _ in range(7)]

    expected = play(Counter)
    np.testing.assert_equal(play(cls), expected)
    np.testing.assert_equal(play(cls, wrappers=(("gymnasium.wrappers:RecordEpisodeStatistics", {}),)), expected)
    if cls is not FourValueStep:
        np.testing.assert_equal(play(lambda: RecordEpisodeStatistics(cls())), expected)
    # The environment writes each observation into the same array, and yet the stacked frames differ.
    assert play(cls, frame_stack=3)[6][4]["obs"].ravel().tolist() == [0, 0, 1]


SCALE = """
import gymnasium as gym

class Scale(gym.RewardWrapper):
    def __init__(self, env, by):
        super().__init__(env)
        self.by = by

    def reward(self, reward):
        return reward * self.by
"""


def test_wrappers_come_from_yaml_flags_and_python_innermost_first_and_move_with_the_run():
    class Less(gym.RewardWrapper):
        def reward(self, reward):
            return reward - 1

    Path("configs").mkdir()
    Path("configs/scale.py").write_text(SCALE)
    Path("configs/mine.yaml").write_text(
        "wrappers:\n  - scale.py:Scale:\n      by: 10\n  - gymnasium.wrappers.ClipReward: {max_reward: 30}\n"
    )
    small, env = support.small("ddpg", total_timesteps=9), "sample_envs:Counter"
    assert graphrl.train("ddpg", env, config="configs/mine.yaml", out="yaml", **small).eval_return_mean == 90
    listed = "wrappers=[{gymnasium.wrappers:ClipReward: {max_reward: 3}}, {configs/scale.py:Scale: {by: 10}}]"
    assert main(["--algo", "ddpg", "--env", env, "--set", listed, "--out", "flags", *support.flags(small)]) == 0
    shutil.rmtree("configs")
    assert [graphrl.evaluate(shutil.move(run, f"{run}2"), episodes=1).mean for run in ("yaml", "flags")] == [90, 90]
    run = graphrl.train("ddpg", env, wrappers=[Less, (gym.wrappers.ClipReward, {"max_reward": 3})], stop_at=5, **small)
    assert graphrl.resume(run).eval_return_mean == 0 + 1 + 3 + 3


@pytest.mark.parametrize(
    ("wrappers", "text"),
    [
        (["ClipAction"], "lacks its module"),
        ([{"gymnasium.wrappers:TimeLimit": None, "max_episode_steps": 5}], "Indent"),
        (["gymnasium.wrappers:ClipActoin"], "Did you mean 'ClipAction'"),
        (["gymnasium.wrappers:TimeLimit"], "max_episode_steps.*its arguments in wrappers"),
        ([lambda env: env], "defined with def"),
        ([5], "must be a list"),
    ],
)
def test_wrong_wrappers_are_refused(wrappers, text):
    with pytest.raises(InputError, match=text):
        support.train("ddpg", wrappers=wrappers)


def scaling(factor):
    class Scale(gym.RewardWrapper):
        def reward(self, reward):
            return factor * reward

    return Scale


def test_wrappers_from_one_factory_stay_distinct_and_are_recognized_on_resume():
    def train(*factors):
        wrappers = list(map(scaling, factors))
        return support.train("ddpg", "sample_envs:Counter", "run", wrappers=wrappers, resume=True, total_timesteps=9)

    assert set(train(2, 10).episodes["return"]) == {20 * 15} and train(2, 10).status == "finished"
    with pytest.raises(InputError, match="other settings: wrappers"):
        train(2, 3)


def test_frames_are_joined_as_vecframestack_joins_them():
    wrappers = (("graphrl.wrappers:JoinFrames", {"count": 3, "blank": [7]}),)
    env = make(EnvSource("", function=Counter, wrappers=wrappers)).env
    observations = [env.reset()[0].tolist(), env.step([0])[0].tolist(), env.reset()[0].tolist()]
    assert observations == [[7, 7, 0], [7, 0, 1], [7, 7, 0]]


def test_joined_frames_can_begin_with_copies_of_the_first():
    def env():
        return gym.wrappers.TransformObservation(Counter(), lambda obs: obs + 5, Counter.observation_space)

    env = make(
        EnvSource("", function=env, wrappers=(("graphrl.wrappers:JoinFrames", {"count": 3, "blank": "first"}),))
    ).env
    assert [env.reset()[0].tolist(), env.step([0])[0].tolist()] == [[5, 5, 5], [5, 5, 6]]


def test_terminal_on_life_loss_needs_an_environment_with_lives():
    with pytest.raises(InputError, match="Turn terminal_on_life_loss off"):
        support.train("ppo", "Pendulum-v1", wrappers=["graphrl.wrappers:TimeFeature"], terminal_on_life_loss=True)
