"""Imported agents have Dopamine's Q-values. tests/foreign/make_dopamine.py saved the agents and those values."""

import contextlib
import pickle
import tarfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphrl
from graphrl import InputError
from graphrl.config.layers import Layer
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.envs.vector import make_vector_env
from graphrl.importers import dopamine
from graphrl.inference.restored import restore_agent
from graphrl.training.resolve import resolve

import support
from sample_envs import Sampled

ARCHIVES = support.ROOT / "tests" / "foreign" / "dopamine"
SMALL = sorted({path.name.removesuffix(".tar.xz") for path in ARCHIVES.iterdir()} - {"2-dqn-breakout"})


def unpacked(name):
    with tarfile.open(ARCHIVES / f"{name}.tar.xz") as archive:
        archive.extractall("old", filter="data")
    return np.load("old/expected.npz")


def images(actions=3):
    return Sampled(gym.spaces.Box(0, 255, (13, 10), np.uint8), gym.spaces.Discrete(actions))


def check_q_values(expected):
    """Dopamine stacks observations along the last axis."""
    stacks = np.moveaxis(expected["stacks"], -1, 1)
    is_image = stacks.shape[-1] > 1
    run = graphrl.import_agent("old", images if is_image else "CartPole-v1", "run")
    obs = stacks.astype(np.uint8) if is_image else stacks.squeeze()
    assert np.ptp(expected["q"], axis=0).max() > 1e-2, "The Q-values must depend on the observation."
    assert_allclose(graphrl.load(run).q_values(obs), expected["q"][: len(obs)], atol=1e-4, rtol=0)


def add_binding(line):
    Path("old/run.gin").write_text(Path("old/run.gin").read_text() + line)


def refusal(env="CartPole-v1"):
    with pytest.raises(InputError) as error:
        graphrl.import_agent("old", env, "run")
    assert not Path("run").exists()
    return str(error.value)


@pytest.mark.parametrize("name", support.first(["2-iqn", "3-c51", "4-dqn", "4-iqn"], SMALL))
def test_the_q_values_are_dopamines_own(name):
    check_q_values(unpacked(name))


@pytest.mark.parametrize("name", support.first(["2-dqn", "4-quantile"], ["2-dqn", "2-rainbow", "3-iqn", "4-quantile"]))
def test_without_a_gin_file_the_defaults_are_assumed_and_named(name, caplog):
    expected = unpacked(name)
    Path("old/run.gin").unlink()
    check_q_values(expected)
    assert "There is no gin file" in caplog.text


@pytest.mark.thorough
def test_a_game_of_breakout_has_dopamines_q_values_at_every_step():
    expected = unpacked("2-dqn-breakout")
    run = graphrl.import_agent("old", "ALE/Breakout-v5", "run", env_backend="python")
    source, policy = EnvSource.for_evaluation(restore_agent(run).settings), graphrl.load(run)
    with contextlib.closing(make_vector_env(source, read_specs(source), [np.random.default_rng(0)])) as game:
        for action, q in zip(expected["actions"], expected["q"], strict=True):
            assert_allclose(policy.q_values(game.obs["obs"][0]), q, atol=1e-4, rtol=0)
            step = game.step(action[None])
    assert step.finished[0].length == len(expected["q"])


def test_fine_tuning_keeps_the_gin_files_settings_and_a_pickle_beside_tensorflows_files_is_not_read():
    unpacked("3-c51")
    Path("old/checkpoints/ckpt.1").write_bytes(b"not a pickle")
    graphrl.import_agent("old", "CartPole-v1", "run")
    settings = resolve([Layer("test", {"init_from": "run"})]).plain()
    expected = {"algo": "c51", "v_max": 100, "target_period": 2000, "epsilon": 0.01, "learning_rate": 2.5e-5}
    assert {key: settings[key] for key in expected} == expected


def test_nothing_in_a_jax_agents_pickle_is_called():
    class Touch:
        def __reduce__(self):
            return Path.touch, (Path("touched"),)

    Path("old").mkdir()
    Path("old/ckpt.0").write_bytes(pickle.dumps({"online_params": {"Dense_0": {"kernel": Touch()}}}))
    assert "other than named arrays" in refusal() and not Path("touched").exists()


def test_a_checkpoint_is_found_by_any_name_and_a_folder_means_its_latest_complete_one():
    (folder := Path("old/checkpoints")).mkdir(parents=True)
    for i in (9, 10, 11):
        for name in (f"tf_ckpt-{i}.index", f"tf_ckpt-{i}.meta", f"ckpt.{i}", "checkpoint"):
            (folder / name).touch()
    assert dopamine.locate(Path("old")) == folder / "tf_ckpt-11.index"
    for i in (9, 10):
        (folder / f"sentinel_checkpoint_complete.{i}").touch()
    for name in ("..", ".", "checkpoint", "tf_ckpt-10", "tf_ckpt-10.meta", "ckpt.10"):
        assert dopamine.locate(folder / name).resolve() == (folder / "tf_ckpt-10.index").resolve()
    assert dopamine.locate(Path()) is dopamine.locate(folder / "tf_ckpt-12") is None


@pytest.mark.parametrize(
    ("binding", "env", "message"),
    [
        ("", "MountainCar-v0", "it has 2 outputs"),
        ("", "Pendulum-v1", "needs Discrete actions"),
        ("", images, "one array of real numbers"),
        ("JaxDQNAgent.stack_size = 2", "CartPole-v1", "reads 12 numbers, and the environment gives 8"),
        ("ClassicControlDQNNetwork.num_layers = 2", "CartPole-v1", "not that of the jax_dqn agent"),
        ("JaxDQNAgent.preprocess_fn = @mine", "CartPole-v1", "JaxDQNAgent.preprocess_fn = @mine"),
        ("MyWrapper.noise = 1", "CartPole-v1", "MyWrapper.noise = 1"),
    ],
    ids=range(7),
)
def test_an_agent_that_would_act_otherwise_is_refused(binding, env, message):
    unpacked("4-dqn")
    add_binding(binding)
    assert message in refusal(env)


def test_missing_and_ambiguous_files_are_named():
    unpacked("3-c51")
    Path("old/checkpoints/other.gin").touch()
    assert "Keep only the run's gin file" in refusal()
    for file in Path("old").rglob("*.gin"):
        file.unlink()
    assert "21 outputs for each" in refusal()
    Path("old/checkpoints/tf_ckpt-1.index").unlink()
    assert "tf_ckpt-1.index is missing" in refusal()
    Path("old/checkpoints/tf_ckpt-1.data-00000-of-00001").unlink()
    assert "no tf_ckpt-1 beside it" in refusal()
