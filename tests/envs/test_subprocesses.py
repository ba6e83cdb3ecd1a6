"""Environments in subprocesses, which give the same results as in one process."""

import contextlib
import os

import numpy as np
import psutil
import pytest
from gymnasium.wrappers import ClipReward, RecordEpisodeStatistics

import graphrl
from graphrl import RunError
from graphrl.envs.process import EnvProcess
from graphrl.envs.source import EnvSource

import support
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
    whole, paused = support.whole_and_paused("ppo", "Pendulum-v1", 40, num_envs=2, total_timesteps=130)
    run = graphrl.resume(paused, env_processes=2, quiet=True)
    assert run.exact and run.weights_sha256 == whole.weights_sha256 and children() <= before


@pytest.mark.thorough
@pytest.mark.parametrize("algo", ["td3", "ppo"])
def test_a_run_with_every_feature_can_change_its_number_of_subprocesses(algo):
    whole = support.train(algo, **exercised(algo))
    run = graphrl.resume(support.train(algo, stop_at=100, **exercised(algo, env_processes=2)), env_processes=3)
    assert run.weights_sha256 == whole.weights_sha256
    assert support.rows(run, "episodes") == support.rows(whole, "episodes")


@pytest.mark.parametrize(
    ("what", "message"),
    [
        ("raises", r"(?s)sample_envs\.py.*the simulator broke"),
        ("reward", "^The.*infinite reward"),
        ("exits", "process died"),
    ],
)
def test_a_failure_in_a_subprocess_reaches_the_user(what, message, open_envs):
    envs = open_envs(EnvSource("sample_envs:Breaks", {"what": what, "at": 1}, processes=1))
    with pytest.raises(RunError, match=message):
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


def test_a_message_of_any_size_crosses_the_shared_memory():
    with contextlib.closing(EnvProcess("a list")) as process:
        process.serve(list)
        process.receive()
        for size in (0, 5000, 10, 3_000_000, 70_000):
            process.call("append", message := os.urandom(size))
            assert process.call("__mul__", 2) == [message] * 2 and process.call("pop") == message
