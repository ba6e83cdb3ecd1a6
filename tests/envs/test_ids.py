"""Looking up the `env` setting, and the errors for names that cannot be created."""

from pathlib import Path

import gymnasium as gym
import pytest

import graphrl
from graphrl import InputError
from graphrl.cli import main
from graphrl.envs import ids
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import read_specs

import support


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Pendulum-v0", "Use Pendulum-v1: the speed"),
        ("HalfCheetah-v2", "Use HalfCheetah-v4, which runs on the official"),
        ("HalfCheetah-v1", "Use HalfCheetah-v4"),
        ("LunarLander-v2", "Use LunarLander-v3: the physics"),
        ("Taxi-v1", "Use Taxi-v"),
        ("pendulum-v1", "Did you mean 'Pendulum-v1'"),
        ("no_such_module:Env-v0", "Cannot import 'no_such_module'"),
        ("missing.py:Env", "no file missing.py"),
        (f"{support.SAMPLE_ENVS}:Countr", "Did you mean 'Counter'"),
    ],
    ids=lambda value: value[-20:],
)
def test_an_unusable_environment_is_explained_and_leaves_no_folder(name, message):
    with pytest.raises(InputError, match=message):
        support.train("sac", name, out="run")
    assert not Path("run").exists()


@pytest.mark.parametrize("name", ["{}", "{}-v0", "Taxi-v{}", "gym:{}", f"{support.SAMPLE_ENVS}:{{}}"], ids=range(5))
def test_an_overlong_id_is_shortened_in_the_error(name):
    with pytest.raises(InputError, match=r"99\.\.\.99") as error:
        read_specs(EnvSource(name.format("9" * 5000)))
    assert len(str(error.value)) < 400


@pytest.mark.parametrize(("name", "extra"), [("Hopper-v5", "mujoco"), ("BipedalWalker-v3", "box2d")])
def test_a_missing_extra_gets_its_install_command(name, extra):
    assert f'pip install ".[{extra}]"' in ids.make_error_message(name, gym.error.DependencyNotInstalled())


def test_an_id_keeps_its_preset_behind_a_module():
    assert support.plan("dqn", "graphrl.envs:graphrl/Catch-v0").settings.frame_stack == 2


def test_a_wrong_argument_is_named():
    with pytest.raises(InputError, match="unexpected keyword argument 'gravity'"):
        support.plan("sac", env_kwargs={"gravity": 1})


def test_a_module_may_register_its_environment(tmp_path, monkeypatch):
    Path("my_envs.py").write_text("import gymnasium\ngymnasium.register('Mine-v0', 'sample_envs:Counter')")
    monkeypatch.syspath_prepend(tmp_path)
    assert read_specs(EnvSource("my_envs:Mine-v0")) == read_specs(EnvSource("sample_envs:Counter"))


REGISTERS = """
import gymnasium as gym
from sample_envs import Counter

class Lift(Counter):
    def __init__(self, config=None):
        super().__init__([config["cars"]["count"] if config else 1], terminated=False)

gym.register("Lift{0}-v0", {1}, max_episode_steps=8)
"""


@pytest.mark.parametrize(("where", "entry_point"), [("lift.py", "Lift"), ("lift.py", "'lift:Lift'"), ("lifts", "Lift")])
def test_an_id_that_a_local_file_registers_has_its_time_limit_and_takes_nested_keys(where, entry_point, capsys):
    tag = len(where + entry_point)
    Path(where).with_suffix(".py").write_text(REGISTERS.format(tag, entry_point))
    flags = [
        *support.flags(support.small("ddpg", total_timesteps=12)),
        "--set",
        "env_kwargs.config.cars.count=5",
        "--quiet",
    ]
    assert main(["--algo", "ddpg", "--env", f"{where}:Lift{tag}-v0", "--out", "run", "--stop-at", "9", *flags]) == 0
    assert graphrl.resume("run", quiet=True).exact and graphrl.evaluate("run", episodes=1).returns == (40,)
    assert main(["check", "--env", f"{where}:Lift{tag}-v1"]) == 2 and f"Lift{tag}-v0" in capsys.readouterr().err
