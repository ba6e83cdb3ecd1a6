import sys
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium import spaces

import graphrl
from graphrl import InputError
from graphrl.core.backend import tf
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.envs.vector import make_vector_env

import support
from sample_envs import Sampled


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


@pytest.mark.parametrize("layout", ["HW", "HWC", "CHW", "SHW", "SHWC", "SCHW"])
def test_every_layout_reaches_the_network_as_channels_last(layout):
    canonical = np.random.default_rng(0).integers(256, size=(10, 12, 2, 3), dtype=np.uint8)  # H, W, S, C
    canonical = canonical[:, :, : 2 if "S" in layout else 1, : 3 if "C" in layout else 1]
    obs = np.einsum(f"HWSC->{layout}", canonical)
    model = support.model("sac", lambda: Sampled(image(*obs.shape)))
    assert model.algorithm.specs.obs_columns()["obs"].dtype == "uint8"
    found = model.algorithm.prepare_obs({"obs": tf.constant(obs[None])})["obs"]
    np.testing.assert_allclose(found[0], canonical.reshape(10, 12, -1) / 255, rtol=1e-6)


MIXED = spaces.Dict({"camera": image(12, 12, 3), "signal": spaces.Box(-1, 1, (9, 2)), "gear": spaces.Discrete(3)})


def test_the_nature_network_has_its_published_size():
    loop = support.plan("dqn", lambda: Sampled(image(4, 84, 84), spaces.Discrete(4)), hidden_sizes=[]).build_loop()
    assert (
        loop.model.weight_count
        == (8 * 8 * 4 + 1) * 32 + (4 * 4 * 32 + 1) * 64 + (3 * 3 * 64 + 1) * 64 + 3137 * 512 + 513 * 4
    )


def test_a_users_encoder_moves_with_the_run():
    Path("net.py").write_text("from graphrl.extend import conv2d\ndef tiny(x): return conv2d('mine', x, 2, (3, 3), 4)")
    run = support.train("sac", lambda: Sampled(MIXED), encoders={"camera": "net.py:tiny"}, total_timesteps=45)
    Path("net.py").unlink()
    assert "main/actor/encoder/obs.camera/mine/kernel" in support.weights(run.path.rename("moved"))
    assert graphrl.load("moved").predict(MIXED.sample())[0].shape == (1,)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoders": {"camera": "nature_cnn"}}, "at least 36 pixels"),
        ({"encoder": "conv1d"}, r"needs a Box of the shape \(time, channels\)"),
        ({"encoders": {"camara": "flat"}}, "keys are camera, gear, signal"),
        ({"encoder": "resnet"}, "no encoder 'resnet'"),
    ],
)
def test_an_encoder_that_does_not_fit_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        support.plan("sac", lambda: Sampled(MIXED), **settings)


def test_catch_can_always_be_won_and_not_by_standing_still():
    env, still = gym.make("graphrl/Catch-v0"), []
    for seed in range(200):
        env.reset(seed=seed)
        *_, (frame, reward, terminated, _, info) = (env.step(1) for _ in range(12))
        row, column = map(int, info["ball"])
        assert (
            terminated
            and (frame[..., 0] == 255).sum() == 9
            and frame[row - 1 : row + 2, column - 1 : column + 2, 0].all()
        )
        still.append(reward)
        info = env.reset(seed=seed)[1]
        for _ in range(12):
            _, reward, _, _, info = env.step(1 + int(np.sign(column - info["paddle"][1])))
        assert reward == 1
    assert np.mean(still) < -0.3


def test_flicker_blanks_half_the_frames():
    env = gym.make("graphrl/Catch-v0", flicker=True)
    assert 0.43 < np.mean([env.reset(seed=seed)[0].any() for seed in range(500)]) < 0.57


@pytest.mark.parametrize("backend", ["python", "native"])
def test_a_lost_life_terminates_for_the_agent_but_scores_are_whole_games(backend):
    source = EnvSource("ALE/Breakout-v5", atari=True, life_loss_terminates=True, backend=backend)
    envs, steps = make_vector_env(source, read_specs(source), [np.random.default_rng(0)]), []
    while not (steps and steps[-1].finished):
        steps.append(envs.step(np.array([1])))
    assert sum(step.terminated[0] for step in steps) == 5 and steps[-1].finished[0].length == len(steps)


def test_an_atari_game_trains_resumes_exactly_and_is_filmed():
    settings = {"env": "ALE/Breakout-v5", "total_timesteps": 120, "eval_max_episode_steps": 9, "batch_size": 4}
    whole, paused = support.train("dqn", **settings), support.train("dqn", stop_at=90, **settings)
    resumed = graphrl.resume(paused)
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256
    graphrl.evaluate(resumed, episodes=1, video="game.mp4")
    assert imageio_ffmpeg.count_frames_and_secs("game.mp4")[0] == 9


def test_atari_without_its_extra_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(InputError, match=r'pip install "\.\[atari\]"'):
        support.plan("dqn", "ALE/Pong-v5")
