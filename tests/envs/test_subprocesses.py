"""Environments in subprocesses, which give the same results as in one process."""

import contextlib
import functools
import operator
import os

import numpy as np
import psutil
import pytest
from gymnasium.wrappers import ClipReward, RecordEpisodeStatistics

import graphrl
from graphrl import InputError, RunError
from graphrl.envs.observations import ObsReader
from graphrl.envs.process import EnvProcess
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import read_specs

import support
from sample_envs import Breaks
from suite import exercised


def children():
    return len(psutil.Process().children())


def test_subprocesses_step_and_restore_like_one_process(open_envs):
    """The environment draws from the global generators, and its Monitor's episodes are cut off by the time limit."""

    def play(envs, count):
        steps = [envs.step(np.full((3, 1), t / 20, np.float32)) for t in range(count)]
        return [(*step[:6], [episode[:2] for episode in step.finished]) for step in steps]

    def create(processes):
        wrappers = ((RecordEpisodeStatistics, {}), (ClipReward, {"max_reward": 1}))
        options = {"wrappers": wrappers, "limit": 5, "frame_stack": 2, "processes": processes}
        return open_envs(EnvSource("sample_envs:UsesGlobalRngs", **options), 3)

    before, local, divided = children(), create(0), create(2)
    np.testing.assert_equal(play(divided, 13), expected := play(local, 13))
    assert expected[4][6] == [(0 + 1 + 2 + 3 + 4, 5)] * 3 and children() == before + 2
    np.testing.assert_equal(divided.get_state(), state := local.get_state())
    play(divided, 4)
    divided.set_state(state)
    np.testing.assert_equal(play(divided, 9), play(local, 9))
    divided.close()
    assert divided.restart_reasons == [None] * 3 and children() == before


def test_a_run_can_resume_in_subprocesses():
    before = children()
    whole, paused = support.whole_and_paused("ddpg", "Pendulum-v1", 30, num_envs=2, total_timesteps=50)
    run = graphrl.resume(paused, env_processes=2, quiet=True)
    assert run.exact and run.weights_sha256 == whole.weights_sha256 and children() <= before


@pytest.mark.thorough
@pytest.mark.parametrize("algo", ["td3", "ppo"])
def test_a_run_with_every_feature_can_change_its_number_of_subprocesses(algo):
    whole = support.train(algo, **exercised(algo))
    run = graphrl.resume(support.train(algo, stop_at=100, **exercised(algo, env_processes=2)), env_processes=3)
    assert run.weights_sha256 == whole.weights_sha256
    assert support.rows(run, "episodes") == support.rows(whole, "episodes")


def test_a_subprocess_that_dies_again_after_its_restart_ends_the_run(open_envs):
    envs = open_envs(EnvSource("sample_envs:Breaks", {"what": "exits", "at": 1}, processes=1))
    with pytest.raises(RunError, match="process died"):
        envs.step(np.zeros((1, 1), np.float32))


def test_the_determinism_check_survives_a_crash_that_training_would_survive():
    plan = support.plan("ppo", "sample_envs:Breaks", env_kwargs={"what": "exits", "at": 1}, env_processes=1)
    assert "process died" in plan.determinism.inexact_reason


@pytest.mark.parametrize(
    ("env", "count", "cores", "started"),
    [("Hopper-v5", 8, 4, 1), ("Hopper-v5", 7, 4, 0), ("Hopper-v5", 8, 1, 0), ("Pendulum-v1", 8, 4, 0)],
)
def test_slow_environments_get_subprocesses_by_default(env, count, cores, started, open_envs):
    before, envs = children(), open_envs(EnvSource(env, processes=None), count, cores=cores)
    assert children() == before + started
    if started:  # One shard runs in this process, and one in the subprocess.
        local = open_envs(EnvSource(env), count)
        for action in np.random.default_rng(0).normal(size=(40, count, 3)).astype(np.float32):
            np.testing.assert_equal(envs.step(action), local.step(action))


@pytest.fixture(scope="module")
def call_there():
    """Return a function that calls a function in one shared subprocess."""
    with contextlib.closing(EnvProcess("a function")) as process:
        process.serve(lambda: operator.call)
        process.receive()
        yield functools.partial(process.call, "__call__")


def test_a_message_of_any_size_crosses_the_shared_memory(call_there):
    for size in (0, 5000, 10, 3_000_000, 70_000):
        message = os.urandom(size)
        assert call_there(operator.mul, message, 3) == message * 3


def test_graphrls_errors_keep_their_type_across_processes_and_others_bring_their_traceback(call_there):
    with pytest.raises(RunError, match=r"(?s)sample_envs\.py.*the simulator broke"):
        call_there(Breaks("raises", 1).step, [0])
    with pytest.raises(InputError, match=r"^There is no environment"):
        call_there(read_specs, EnvSource("Nope-v0"))
    reader = ObsReader(read_specs(EnvSource("sample_envs:Counter")).obs, "Counter", print)
    with pytest.raises(RunError, match=r"^The environment Counter gave a NaN"):
        call_there(reader.read, [[np.nan]])
