"""Environments of the old gym, in this process and under an interpreter that has only NumPy and that gym."""

import ast
import contextlib
import pickle
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as np_strategies

import graphrl
from graphrl import InputError, RunError
from graphrl.config.presets import automatic_layers
from graphrl.envs.construction import make
from graphrl.envs.gym_compat.compat_env import counters, goal_rewards, inspect_env, running_score
from graphrl.envs.gym_compat.standalone import wire
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import specs_from_spaces
from graphrl.envs.vector.backends import describe
from graphrl.store.folder import RunFolder

import support
from sample_envs import Counter

OLD = support.ROOT / "tests" / "old_gym"
DRIFT = "gym:Drift-v0"
DRIFT_SPACES = gym.spaces.Box(-99, 99, (2,)), gym.spaces.Box(-1, 1, (1,))
DRIFT_SPECS = specs_from_spaces(*DRIFT_SPACES)  # Reading them would start another process.


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    venv.create(home := tmp_path_factory.mktemp("old"), symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    for path in [*Path(np.__file__).parents[1].glob("numpy*"), OLD / "gym", OLD / "drift.py"]:
        (packages / path.name).symlink_to(path)
    for module in ("graphrl", "gymnasium"):
        assert subprocess.run([home / "bin/python", "-c", f"import {module}"], cwd=home, capture_output=True).returncode
    return str(home / "bin/python")


@pytest.fixture
def old_gym(monkeypatch):
    monkeypatch.syspath_prepend(OLD)
    yield
    for module in ("gym", "drift"):
        sys.modules.pop(module, None)


@pytest.fixture(params=["here", "there"])
def where(request):
    return request.getfixturevalue("old_gym" if request.param == "here" else "python")


def episode(envs):
    """Play one episode, and return each step's reward, terminated and done."""
    steps = []
    while not (steps and steps[-1].finished):
        steps.append(envs.step(np.zeros((1, 1), "f")))
    return [(step.reward.item(), step.terminated.item(), step.done.item()) for step in steps]


@pytest.mark.parametrize(
    ("options", "rewards"),
    [
        ({}, [1] * 7),
        ({"limit": 9, "kwargs": {"config": {"scale": 2}}}, [2] * 9),
        (
            {"wrappers": (("drift:Repeat", {"times": 3}), ("gymnasium.wrappers:ClipReward", {"max_reward": 2}))},
            [2, 2, 1],
        ),
    ],
)
def test_an_old_time_limit_is_kept_and_is_not_a_termination(where, options, rewards, open_envs):
    envs = open_envs(EnvSource(DRIFT, python=where, **options), specs=DRIFT_SPECS)
    assert episode(envs) == [(reward, False, i == len(rewards)) for i, reward in enumerate(rewards, 1)]


def test_an_observation_that_looks_like_obs_and_info_is_read_whole_and_done_terminates(where, open_envs):
    envs = open_envs(EnvSource(f"{OLD}/drift.py:Paired", python=where, frame_stack=2))
    assert {name: rows.tolist() for name, rows in envs.obs.items()} == {"obs.0": [[2, 2]], "obs.1.n": [[1, 1]]}
    assert envs.step(np.ones(1, "i")).terminated


@pytest.mark.parametrize(("name", "key"), [("drift:SavesItself", "own"), (DRIFT, "actions")])
def test_a_restore_brings_back_all_the_generators(where, name, key, open_envs):
    source, action = EnvSource(name, python=where, limit=50), np.ones((1, 1), "f")
    original, restored = (open_envs(source, seed=seed, specs=DRIFT_SPECS) for seed in (0, 1))
    for _ in range(3):
        original.step(action)
    restored.set_state(state := original.get_state())
    assert key in state["envs"][0] and restored.restart_reasons == [None]
    np.testing.assert_equal(restored.step(action), original.step(action))


def test_the_spaces_and_the_time_limit_are_described(where):
    assert describe(EnvSource(DRIFT, python=where)) == (*DRIFT_SPACES, 7)


def test_check_uses_the_other_interpreter():
    with pytest.raises(InputError, match="Cannot run env_python"):
        graphrl.check(DRIFT, env_python="./no/python")


def test_a_run_under_another_interpreter_has_a_worker_outlives_its_files_and_leaves_no_process(python, caplog):
    before = psutil.Process().children()
    Path("helper.py").write_text("from drift import Drift")
    Path("mine.py").write_text("import gym\nfrom helper import Drift\ngym.register('Mine-v0', 'mine:Drift', 5)")
    settings = {"env_python": python, "workers": 1, "worker_backend": "in_process", "eval_episodes": 0}
    settings |= {"hidden_sizes": [], "optimizer": "sgd"}
    paused = support.train("ppo", "mine.py:Mine-v0", "run", stop_at=32, total_timesteps=64, **settings)
    Path("helper.py").unlink()
    run = graphrl.resume(paused, quiet=True)
    assert run.exact and set(run.episodes["length"]) == {5} and not caplog.messages
    scores = graphrl.evaluate(run, episodes=8, video="film.gif")
    assert scores.lengths == (5,) * 8 and 0 < scores.success_rate < 1 and Path("film.gif").exists()
    assert RunFolder(run).manifest()["environment"]["env_python's gym"] == "0.15.4"
    assert psutil.Process().children() == before


@pytest.mark.thorough
def test_a_resumed_run_equals_an_uninterrupted_one(where):
    whole, paused = support.whole_and_paused("sac", DRIFT, 101, num_envs=2, env_python=where)
    resumed = graphrl.resume(paused, quiet=True)
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256


def test_the_fingerprint_keeps_the_adapters_stored_name(old_gym):
    class DuckWrapper:
        observation_space, action_space = Counter.observation_space, Counter.action_space

        def __init__(self, env):
            self.env = env

        def reset(self): ...
        def step(self, action): ...

    env = make(EnvSource(DRIFT, wrappers=((gym.Wrapper, {}), (DuckWrapper, {})))).env
    assert inspect_env(env)["classes"] == ["DuckWrapper", "Wrapper", "Adapted"]


def test_counters_scores_and_goal_rewards_are_read_from_behind_the_adapter(where):
    with contextlib.closing(make(EnvSource(DRIFT, wrappers=(("drift:Monitor", {}),), python=where)).env) as env:
        assert counters(env)["Drift.scale"] == 1 and running_score(env) == {"r": 7, "l": 2}
        assert goal_rewards(env, [5], [2], [{}])[0].tolist() == [3]


@pytest.mark.parametrize(
    ("fault", "text"), [("raises", r'(?s)drift\.py", line \d+, in step.*the simulator broke'), ("exits", "status 7")]
)
def test_a_failure_under_another_interpreter_arrives_with_its_traceback_or_status(python, fault, text, open_envs):
    envs = open_envs(EnvSource(DRIFT, {"fault": fault}, python=python), specs=DRIFT_SPECS)
    with pytest.raises(RunError, match=text):
        episode(envs)


def test_what_cannot_be_created_is_rejected_with_its_cause(python):
    cases = {
        "Nope-v0": ("Nope-v0", python),
        r"^gym:9+\.\.\.9+ under .{,600}$": ("gym:" + "9" * 5000, python),
        "No module named 'absent'": ("absent:Env", python),
        "Name an interpreter": (DRIFT, "./no/python"),
        "needs the old gym": (DRIFT, None),
        "use gym:Pendulum-v0": ("Pendulum-v0", None),
        "cannot run a function": (lambda: None, python),
    }
    for text, (env, interpreter) in cases.items():
        with pytest.raises(InputError, match=f"(?s){text}"):
            support.train("sac", env, env_python=interpreter)


def test_an_old_id_gets_its_successors_preset():
    assert automatic_layers("sac", "gym:Pendulum-v0", ()) == automatic_layers("sac", "Pendulum-v1", ()) != []


def test_the_standalone_package_has_only_the_syntax_of_python_3_6():
    for file in Path(wire.__file__).parent.glob("*.py"):
        text = file.read_text()
        assert ast.parse(text, feature_version=(3, 6)).body and "from __future__" not in text


_ARRAYS = np_strategies.arrays(
    st.sampled_from(["f4", "f8", "u1", "i8", "?", ">i2"]), np_strategies.array_shapes(min_dims=0, min_side=0)
)
_LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.text("aé\0")
    | _ARRAYS
    | _ARRAYS.map(np.transpose)
    | _ARRAYS.map(np.sum)
)


@given(st.recursive(_LEAVES, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.text("ab"), x), max_leaves=5))
def test_values_cross_the_wire_unchanged_and_in_plain_types(value):
    packed = wire.pack(value)
    assert "numpy" not in str(pickle.dumps(packed)) and repr(wire.unpack(packed)) == repr(value)
