"""Atari games on the Python back end, ALE's own batch and EnvPool."""

import functools
import importlib.util
import sys

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest

import graphrl
from graphrl import InputError
from graphrl.core import seeding
from graphrl.envs.construction import make
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.envs.vector import atari, make_vector_env

import support


@functools.cache
def specs_of(name, backend, frame_stack):
    return read_specs(EnvSource(name, atari=True, backend=backend, frame_stack=frame_stack))


def games(count=1, name="ALE/Breakout-v5", seed=0, backend="native", frame_stack=1, **options):
    source = EnvSource(name, atari=True, backend=backend, frame_stack=frame_stack, **options)
    seeds = [seeding.stream(seed, "env", i) for i in range(count)]
    return make_vector_env(source, specs_of(name, backend, frame_stack), seeds)


def test_ales_batch_shows_what_the_python_preprocessing_does():
    native = games(name="SpaceInvadersNoFrameskip-v4", frame_stack=4, life_loss_terminates=True)
    python = gym.wrappers.AtariPreprocessing(gym.make("SpaceInvadersNoFrameskip-v4"), noop_max=0)
    python.reset()
    for _ in range(native.env.reset(options={"reset_mask": np.zeros(1, bool)})[1]["episode_frame_number"][0]):
        python.env.step(0)
    lives, score = 3, 0
    assert (native.obs["obs"] == native.obs["obs"][:, :1]).all()
    for action in np.random.default_rng(0).integers(6, size=(5000, 1)):
        step, (frame, reward, terminated, _, info) = native.step(action), python.step(action[0])
        assert np.abs(step.next_obs["obs"][0, -1] - frame.astype(int)).max() <= 1
        assert (step.reward[0], step.terminated[0]) == (reward, terminated or info["lives"] < lives)
        lives, score = info["lives"], score + reward
        if terminated:
            break
    assert step.finished[0].score == score > 20


def test_ales_batch_is_restored_across_games_and_new_seeds(monkeypatch):
    monkeypatch.setattr(atari, "STEPS_PER_SEED", 135)
    options = {"frame_stack": 2, "life_loss_terminates": True, "limit": 140}
    original, restored = games(2, **options), games(2, seed=1, **options)
    actions = np.random.default_rng(0).integers(4, size=(290, 2))
    actions[:140, 0] = 0  # Without FIRE, this game lasts until the time limit, and then gets a new seed.
    actions[:, 1] = 1  # This one ends too early for a new seed, so its record goes on into the next.
    assert sum(len(original.step(action).finished) for action in actions[:180]) == 2
    restored.set_state(state := original.get_state())
    assert restored.restart_reasons == [None] * 2
    assert [len(env["actions"]) for env in state["envs"]] == [40, 180]
    for action in actions[180:]:
        expected, found = original.step(action), restored.step(action)
        np.testing.assert_equal(found[:5], expected[:5])
        assert [one[:2] for one in found.finished] == [one[:2] for one in expected.finished]


@pytest.mark.skipif(not importlib.util.find_spec("envpool"), reason="needs the envpool extra")
def test_envpool_plays_whole_games_with_raw_scores():
    envs, steps = games(name="ALE/SpaceInvaders-v5", backend="envpool", life_loss_terminates=True, frame_stack=4), []
    while not (steps and steps[-1].finished):
        steps.append(envs.step(np.array([1])))
    assert envs.obs["obs"].shape == (1, 4, 84, 84) and sum(step.terminated[0] for step in steps) == 3
    assert max(step.reward[0] for step in steps) > 1


@pytest.mark.parametrize("backend", ["python", "native"])
def test_a_lost_life_terminates_for_the_agent_but_scores_are_whole_games(backend):
    envs, steps = games(life_loss_terminates=True, backend=backend), []
    while not (steps and steps[-1].finished):
        steps.append(envs.step(np.array([1])))
    assert sum(step.terminated[0] for step in steps) == 5 and steps[-1].finished[0].length == len(steps)


def test_an_atari_game_trains_resumes_exactly_and_is_filmed():
    settings = {"env": "ALE/Breakout-v5", "total_timesteps": 60, "eval_max_episode_steps": 9, "batch_size": 4}
    settings |= {"eval_episodes": 0, "encoder": "flat", "hidden_sizes": []}
    whole, paused = support.train("dqn", **settings), support.train("dqn", stop_at=50, **settings)
    resumed = graphrl.resume(paused)
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256
    graphrl.evaluate(resumed, episodes=1, video="game.mp4")
    assert imageio_ffmpeg.count_frames_and_secs("game.mp4")[0] == 9


def test_atari_without_its_extra_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(InputError, match=r'pip install "\.\[atari\]"'):
        support.plan("dqn", "ALE/Pong-v5")


def test_fire_is_pressed_at_each_life():
    env = make(EnvSource("ALE/Breakout-v5", atari=True, wrappers=(("graphrl.wrappers:PressFire", {}),))).env
    env.reset(seed=0)
    assert any(env.step(0)[2] for _ in range(1000))  # Without FIRE, the ball never comes.


@pytest.mark.parametrize("backend", ["native", "python"])
def test_a_game_without_no_ops_on_a_stack_of_zeros_starts_alike_and_is_restored(backend):
    options = {"name": "SpaceInvadersNoFrameskip-v4", "backend": backend, "noop_max": 0, "pads_with_zeros": True}
    original, restored = (games(seed=seed, frame_stack=4, **options) for seed in (0, 1))
    assert original.obs["obs"][0].any(axis=(1, 2)).tolist() == [False, False, False, True]
    for _ in range(50):  # Nothing moves at first.
        np.testing.assert_equal(*(game.step(np.array([1])).obs for game in (original, restored)))
    original.reset()
    original.step(np.array([1]))
    restored.set_state(original.get_state())
    assert restored.restart_reasons == [None]
    assert restored.obs["obs"][0].any(axis=(1, 2)).tolist() == [False, False, True, True]


def test_a_time_limit_that_the_game_counts_in_frames_becomes_one_in_steps():
    def game():
        return gym.wrappers.TimeLimit(gym.make("ale_py:PongNoFrameskip-v4"), 400)

    assert make(EnvSource("", function=game, atari=True)).limit == 100
