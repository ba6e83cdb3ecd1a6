"""Environments of the old gym, in this process and under an interpreter that has only NumPy and that gym."""

import contextlib
import pickle
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import graphrl
from graphrl import InputError, RunError
from graphrl.cli import main
from graphrl.config.presets import automatic_layers
from graphrl.core import seeding
from graphrl.envs.gym_compat.standalone import wire
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.envs.vector import make_vector_env
from graphrl.store.folder import RunFolder

import support

OLD = support.ROOT / "tests" / "old_gym"
DRIFT = "gym:Drift-v0"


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


@contextlib.contextmanager
def started(name, python, **options):
    source = EnvSource(name, python=python, **options).pinned()
    with contextlib.closing(make_vector_env(source, read_specs(source), [seeding.stream(0, "env")])) as envs:
        yield envs


def episode(envs):
    """Each step's reward, termination and end."""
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
def test_an_old_time_limit_is_kept_and_is_no_termination(where, options, rewards):
    with started(DRIFT, where, **options) as envs:
        assert episode(envs) == [(reward, False, i == len(rewards)) for i, reward in enumerate(rewards, 1)]


def test_an_observation_that_looks_like_a_new_resets_result_is_read_whole_and_done_terminates(where):
    with started(f"{OLD}/drift.py:Paired", where, frame_stack=2) as envs:
        assert {name: rows.tolist() for name, rows in envs.obs.items()} == {"obs.0": [[2, 2]], "obs.1.n": [[1, 1]]}
        assert envs.step(np.ones(1, "i"))[1]


def test_an_environments_own_state_brings_its_generators_along(where):
    with (
        started("drift:SavesItself", where, limit=50) as first,
        started("drift:SavesItself", where, limit=50) as second,
    ):
        for _ in range(3):
            first.step(np.ones((1, 1), "f"))
        second.set_state(state := first.get_state())
        assert "own" in state["envs"][0]
        assert np.array_equal(*(envs.step(np.ones((1, 1), "f"))[3]["obs"] for envs in (first, second)))


def test_a_run_through_the_bridge_checks_resumes_verifies_films_and_leaves_no_process(python, capsys):
    before = psutil.Process().children()
    assert main(["check", "--env", DRIFT, "--set", f"env_python={python}"]) == 0
    assert "Time limit: 7 steps" in capsys.readouterr().out
    whole, paused = support.whole_and_paused("sac", DRIFT, 101, env_python=python)
    resumed = graphrl.resume(paused, quiet=True)
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256 and 0 < whole.success_rate < 1
    assert graphrl.evaluate(whole, episodes=2, video="film.gif").lengths == (7, 7) and Path("film.gif").exists()
    assert RunFolder(whole).manifest()["environment"]["env_python's gym"] == "0.15.4"
    assert psutil.Process().children() == before


def test_an_old_environment_in_this_process_resumes_exactly(old_gym):
    whole, paused = support.whole_and_paused("sac", DRIFT, 101, num_envs=2)
    resumed = graphrl.resume(paused, quiet=True)
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256


def test_workers_reach_a_file_that_registers_an_old_id_and_its_run_outlives_that_file(python):
    Path("helper.py").write_text("from drift import Drift")
    Path("mine.py").write_text("import gym\nfrom helper import Drift\ngym.register('Mine-v0', 'mine:Drift', 5)")
    settings = {"env_python": python, "workers": 2, "worker_backend": "in_process", "stop_at": 64}
    run = support.train("ppo", "mine.py:Mine-v0", "run", **settings)
    Path("helper.py").unlink()
    assert graphrl.resume(run, quiet=True).exact and {row["length"] for row in support.rows(run, "episodes")} == {"5"}


@pytest.mark.parametrize(
    ("fault", "text"), [("raises", r'(?s)drift\.py", line \d+, in step.*the simulator broke'), ("exits", "status 7")]
)
def test_a_failure_there_arrives_with_its_traceback_or_status(python, fault, text):
    with started(DRIFT, python, kwargs={"fault": fault}) as envs, pytest.raises(RunError, match=text):
        episode(envs)


def test_what_cannot_be_made_is_refused_with_its_cause(python):
    cases = {
        "Nope-v0": ("Nope-v0", python),
        "No module named 'absent'": ("absent:Env", python),
        "Name an interpreter": (DRIFT, "./no/python"),
        "needs the old gym": (DRIFT, None),
        "use gym:Pendulum-v0": ("Pendulum-v0", None),
        "cannot run a function": (lambda: None, python),
    }
    for text, (env, interpreter) in cases.items():
        with pytest.raises(InputError, match=text):
            support.train("sac", env, env_python=interpreter)


def test_an_old_id_gets_its_successors_preset():
    assert automatic_layers("sac", "gym:Pendulum-v0", ()) == automatic_layers("sac", "Pendulum-v1", ()) != []


_ARRAYS = arrays.arrays(
    st.sampled_from(["f4", "f8", "u1", "i8", "?", ">i2"]), arrays.array_shapes(min_dims=0, min_side=0)
)
_LEAVES = (
    st.none() | st.booleans() | st.integers() | st.text() | _ARRAYS | _ARRAYS.map(np.transpose) | _ARRAYS.map(np.sum)
)


@given(st.recursive(_LEAVES, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.text("ab"), x), max_leaves=5))
def test_values_cross_the_wire_unchanged_and_in_plain_types(value):
    packed = wire.pack(value)
    assert "numpy" not in str(pickle.dumps(packed)) and repr(wire.unpack(packed)) == repr(value)
