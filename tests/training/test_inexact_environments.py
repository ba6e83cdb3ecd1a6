"""A run reports that it is not exact, and why, when its environment cannot repeat or has changed."""

import shutil
from pathlib import Path

import gymnasium as gym
import pytest

import graphrl

import support
from sample_envs import Counter, Unseeded
from training.short_runs import reasons


class Late(Unseeded):
    """Draws from the operating system only after the determinism check's steps."""

    steps = 0

    def step(self, action):
        self.steps += 1
        return (Unseeded if self.steps > 60 else Counter).step(self, action)


def test_a_run_that_cannot_repeat_never_says_exact_and_verify_names_the_cause():
    run = support.train("ddpg", Unseeded, total_timesteps=50)
    assert not run.exact and "gave different episodes" in graphrl.verify(run, env=Unseeded).causes[0]
    assert "restore_env off" in reasons(support.train("ddpg", Counter, restore_env=False, total_timesteps=1))
    (cause,) = graphrl.verify(support.train("ddpg", Late, total_timesteps=80), env=Late).causes
    assert "two repeats differ" in cause


def test_verify_names_an_edited_config_and_edited_code():
    shutil.copy(support.SAMPLE_ENVS, "mine.py")
    run = support.train("ddpg", "mine.py:Counter", "run", total_timesteps=50)
    for file, old, new in [
        ("config.yaml", "gamma: 0.99", "gamma: 0.5"),
        ("code/env/mine.py", "(1, 2, 4, 8)", "(1, 3)"),
    ]:
        text = Path("run", file).read_text()
        Path("run", file).write_text(text.replace(old, new))
        causes = graphrl.verify(run, trust_code=True).causes
        Path("run", file).write_text(text)
        assert causes[-1] == f"{file} has been edited" and len(causes) == 1 + ("code" in file)


class Curriculum(Counter):
    episodes = 0

    def reset(self, **options):
        self.episodes += 1
        return super().reset(**options)

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, float(self.episodes), *rest


def test_a_resume_is_not_exact_where_earlier_episodes_show_in_later_ones():
    # It pauses at an episode's start, where a replay finds nothing wrong.
    paused = support.train("ddpg", Curriculum, stop_at=8, total_timesteps=12)
    assert paused.exact and "from one episode to the next" in reasons(graphrl.resume(paused, env=Curriculum))


class SlowCurriculum(Curriculum):
    def step(self, action):
        obs, episodes, *rest = super().step(action)
        return obs, float(episodes > 40), *rest


class MustFinish(Counter):
    playing = False

    def reset(self, **options):
        assert not self.playing
        self.playing = True
        return super().reset(**options)

    def step(self, action):
        result = super().step(action)
        self.playing = not result[2]
        return result


@pytest.mark.parametrize(("env", "text"), [(SlowCurriculum, "SlowCurriculum.episodes"), (MustFinish, "to the next")])
def test_a_resume_reports_what_the_determinism_check_could_not_show(env, text):
    paused = support.train("ddpg", env, stop_at=30, total_timesteps=34)
    assert text in reasons(graphrl.resume(paused, env=env, quiet=True))


@pytest.mark.parametrize(
    ("env", "other", "text"),
    [
        (Counter, lambda: Counter(rewards=(1, 2, 4, 9)), "not the one that the run began with"),
        (Counter, lambda: gym.wrappers.TimeLimit(Counter(), 500), "not the one that the run began with"),
        ("Pendulum-v1", lambda: gym.make("Pendulum-v1", max_episode_steps=150), "took the place"),
    ],
)
def test_a_resume_in_another_environment_ends_exactness(env, other, text):
    run = graphrl.resume(support.train("ddpg", env, stop_at=8, total_timesteps=12), env=other, quiet=True)
    assert not run.exact and text in reasons(run)
