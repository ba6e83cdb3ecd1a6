"""Folders whose modules have the same names, in one process."""

import contextlib
import importlib
import sys
from pathlib import Path

import pytest

import graphrl
from graphrl.cli import main
from graphrl.user_code.import_isolation import is_installed

import support

ENV = """
import importlib
import gymnasium as gym
import rules

class Env(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("Pendulum-v1"))
        self.hundreds = importlib.import_module("by_name").VALUE

    def step(self, action):
        from parts import late
        return self.env.step(action)[0], rules.VALUE + 10 * late.VALUE + 100 * self.hundreds, True, False, {}

class Adds(gym.RewardWrapper):
    def reward(self, reward):
        return reward + 1000 * rules.VALUE
"""


@pytest.fixture(autouse=True)
def _two_folders():
    for folder, value in (("a", 1), ("b", 2)):
        Path(folder, "parts").mkdir(parents=True)
        Path(folder, "env.py").write_text(ENV)
        for name in ("rules", "by_name", "parts/late"):
            Path(folder, f"{name}.py").write_text(f"VALUE = {value}\n")


def train(env, **settings):
    return support.train("a2c", env, total_timesteps=4, **settings)


def returns(run):
    return float(support.rows(run, "episodes")[-1]["return"]), run.eval_return_mean


def test_the_standard_library_and_any_interpreters_packages_count_as_installed():
    installed = ["/other/venv/lib/python3.7/site-packages/gym/core.py", "/usr/lib/python3/dist-packages/six.py"]
    assert all(map(is_installed, [*installed, Path(contextlib.__file__).resolve()]))
    assert not any(map(is_installed, ["/home/me/env.py", "/home/my-site-packages/env.py", "/site-packages-old/a.py"]))


def test_each_run_imports_and_copies_the_modules_of_its_own_folder():
    first, second = train("a/env.py:Env"), train("b/env.py:Env", eval_env="a/env.py:Env", eval_freq=2)
    assert (returns(first), returns(second)) == ((111, 111), (222, 111))
    assert [path.read_text() for path in first.path.rglob("rules.py")] == ["VALUE = 1\n"]
    assert sorted(path.read_text() for path in second.path.rglob("rules.py")) == ["VALUE = 1\n", "VALUE = 2\n"]

    Path("a/rules.py").write_text("VALUE = 3  # Edited.\n")
    third = train("a/env.py:Env")
    assert [graphrl.evaluate(run, episodes=1).mean for run in (first, third, first)] == [111, 113, 111]


def test_a_subprocess_keeps_the_modules_of_two_folders_apart():
    run = train("a/env.py:Env", wrappers=["b/env.py:Adds"], env_processes=1)
    assert returns(run) == (2111, 2111)


def test_a_sweep_keeps_the_modules_of_two_folders_apart(jobs_in_this_process):
    settings = support.flags(support.small("a2c", total_timesteps=4))
    assert main(["sweep", "--algo=a2c", *settings, "--grid=env=a/env.py:Env,b/env.py:Env", "--seeds=1", "--out=s"]) == 0
    assert sorted(support.summary(path.parent)["eval_return_mean"] for path in Path("s").rglob("eval.csv")) == [
        111,
        222,
    ]


def test_the_calling_program_keeps_its_own_module(monkeypatch):
    Path("rules.py").write_text("VALUE = 7\n")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "rules", raising=False)
    own = importlib.import_module("rules")
    with contextlib.ExitStack() as stack:
        stack.callback(sys.modules.pop, "rules")
        assert returns(train("b/env.py:Env")) == (222, 222) and sys.modules["rules"] is own
