"""The tests that every algorithm joins: it repeats, resumes, verifies and exports exactly."""

import json
import os
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import graphrl
from graphrl import InputError
from graphrl.core.backend import tf
from graphrl.runtime import devices

import support
from suite import OFFLINE, ON_WORKERS, SUITE, WITH_CRITIC, exercised
from training.short_runs import run_restricted

PAUSE = 190  # Not a multiple of the number of environments, the episode length or the steps between updates.

FEW_UPDATES = {"optimizer": "sgd", "total_timesteps": 60, "train_freq": 10, "gradient_steps": 5}


def assert_same_run(found, expected):
    assert support.summary(found)["weights_sha256"] == support.summary(expected)["weights_sha256"]
    assert support.summary(found)["updates"] > 0
    assert Path(found, "episodes.csv").read_bytes() == Path(expected, "episodes.csv").read_bytes()
    assert support.rows(found, "progress") == support.rows(expected, "progress")


def assert_export_is_the_live_policy(run, env, has_critic):
    policy, space = graphrl.load(run), gym.make(env).observation_space
    obs = np.random.default_rng(0).normal(size=(20, *space.shape)).astype(np.float32)
    expected, state = policy.predict(obs)
    inputs = {"obs": tf.constant(obs)} | ({} if state is None else {"state": tf.zeros(state.shape)})
    signatures = tf.compat.v2.saved_model.load(str(graphrl.export(run, "out"))).signatures
    outputs = signatures["serving_default"](**inputs)
    np.testing.assert_allclose(outputs["action"], expected, atol=1e-5)
    assert ("value" in signatures) == has_critic
    if has_critic:
        np.testing.assert_allclose(signatures["value"](**inputs)["value"], policy.value(obs), atol=1e-4)
    if state is not None:
        np.testing.assert_allclose(outputs["state"], state, atol=1e-5)


def train_whole_and_paused(algo, settings):
    """Return an unbroken run, and leave a paused one that has been moved. Only that one evaluates and saves often."""
    whole = support.train(algo, **settings)
    paused = support.train(algo, out="paused", stop_at=PAUSE, eval_freq=50, checkpoint_freq=90, **settings)
    assert (paused.status, paused.steps) == ("paused", 190 if algo in OFFLINE else 192) and paused.updates > 0
    shutil.move("paused", "moved")
    return whole


@pytest.mark.parametrize("algo", SUITE)
def test_a_resumed_run_is_the_unbroken_run_and_verifies_and_exports(algo):
    settings = exercised(algo)
    whole = train_whole_and_paused(algo, settings)
    assert graphrl.resume("moved", quiet=True).exact
    assert_same_run("moved", whole)
    assert graphrl.verify("moved").identical
    assert_export_is_the_live_policy(whole, settings["env"], algo in WITH_CRITIC)


@pytest.mark.parametrize(
    ("algo", "changes"),
    [(algo, {}) if algo == "ppo" else support.thorough(algo, {}) for algo in SUITE]
    + [
        support.thorough("sac", {"env": "Hopper-v5", "learner_path": "xla"}),
        pytest.param("ppo", {"env": "BipedalWalker-v3"}, marks=[pytest.mark.thorough, *support.with_box2d().marks]),
    ],
    ids=str,
)
def test_a_run_resumes_in_a_new_process(algo, changes):
    """test_launch.py resumes a run with a replay buffer in a new process."""
    whole = train_whole_and_paused(algo, exercised(algo, **changes))
    assert support.forked_command("resume", "moved", "--quiet") == ""
    assert_same_run("moved", whole)
    assert support.summary("moved")["exact"]


@pytest.mark.skipif(not support.HAS_BOX2D, reason="needs the box2d extra")
def test_an_environment_that_keeps_its_world_across_resets_resumes_exactly(fake_loop):
    settings = {"total_timesteps": 600, "max_episode_steps": 23, "eval_episodes": 0}
    whole, paused = support.whole_and_paused("ppo", "BipedalWalker-v3", 60, **settings)
    for stop_at in (*range(130, 600, 70), None):
        assert graphrl.resume(paused, stop_at=stop_at, quiet=True).exact
    assert_same_run(paused, whole)


@pytest.mark.parametrize("algo", support.first(["sac", "ppo"], ON_WORKERS))
def test_a_run_on_workers_resumes_and_verifies(algo):
    settings = exercised(algo, workers=2, worker_backend="in_process", num_envs=2, block_steps=7)
    whole, paused = support.train(algo, **settings), support.train(algo, stop_at=PAUSE, **settings)
    assert 0 < paused.updates < whole.updates
    assert_same_run(graphrl.resume(paused), whole)
    assert graphrl.verify(paused).identical


@pytest.mark.parametrize("algo", support.first(["sac", "ppo"], SUITE))
def test_logging_changes_nothing(algo):
    quiet = support.train(algo, **exercised(algo, log_freq=0))
    busy = support.train(algo, **exercised(algo, log_freq=7, tensorboard=True))
    assert quiet.weights_sha256 == busy.weights_sha256 and graphrl.verify(busy).identical


def test_the_seed_changes_the_first_weights_and_the_episodes():
    runs = [support.train("dqn", "CartPole-v1", seed=seed, learning_starts=200) for seed in (0, 1)]
    assert support.rows(runs[0], "hashes")[0] != support.rows(runs[1], "hashes")[0]
    assert support.rows(runs[0], "episodes") != support.rows(runs[1], "episodes")


@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_setaffinity")
@pytest.mark.parametrize("path", ["xla", support.thorough("plain")])
def test_one_core_gives_what_all_cores_do(path):
    # Only large products are split between threads. The actor has them, and linear critics compile quickly.
    sizes = {"hidden_sizes": [256, 256], "critic_hidden_sizes": [], "batch_size": 256}
    run = support.train("sac", **sizes, **FEW_UPDATES, learner_path=path)
    one_core = {min(os.sched_getaffinity(0))}
    arguments = ("--config", run.path / "config.yaml", "--out", "again")
    status, printed = run_restricted(lambda pid: os.sched_setaffinity(pid, one_core), *arguments)
    assert status == 0, printed
    assert run.updates and support.summary("again")["weights_sha256"] == run.weights_sha256


def test_the_thread_pools_follow_the_settings_and_not_the_machine():
    """The test above can pass with any number of threads, so this one checks the configuration itself."""
    config = devices.session_config(support.plan("sac", intra_op_threads=3, inter_op_threads=5).settings, "/cpu:0")
    assert (config.intra_op_parallelism_threads, config.inter_op_parallelism_threads) == (3, 5)
    assert config.use_per_session_threads and os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] == "1"


IN_A_FRESH_PROCESS = """
import gc, os
gc.disable()  # It would add a second to the imports.
environment = dict(os.environ)
import graphrl
assert dict(os.environ) == environment and not {"tensorflow", "gymnasium"} & set(sys.modules)
for name in [name for name in sys.modules if name.startswith("graphrl")]:
    del sys.modules[name]
sys.modules["graphrl"] = None
import tensorflow as tf

def train():
    del sys.modules["graphrl"]
    import graphrl
    return graphrl.train("dqn", quiet=True, **SETTINGS)

if not (child := os.fork()):
    os._exit(not train().exact)  # TensorFlow has been imported, but has run no op.
policy = tf.saved_model.load("out").signatures["serving_default"]
print(policy(obs=tf.ones([1, 3]))["action"].numpy().tolist(), flush=True)
assert not train().exact
assert tf.executing_eagerly() and tf.function(lambda x: x + 1)(tf.ones([])) == 2
assert os.waitpid(child, 0)[1] == 0, "a run before the first op must be exact"
os._exit(0)
"""


def test_an_export_loads_without_graphrl_and_a_run_is_exact_only_before_tensorflows_first_op():
    """These checks share one new process, because importing TensorFlow takes seconds."""
    run = support.train("sac", **exercised("sac", total_timesteps=60))
    graphrl.export(run, "out")
    printed = support.python(
        f"SETTINGS = {support.small('dqn', hidden_sizes=[], **FEW_UPDATES)}" + IN_A_FRESH_PROCESS,
        env={key: value for key, value in os.environ.items() if not key.startswith("TF_")},
    )
    np.testing.assert_allclose(json.loads(printed.stdout), graphrl.load(run).predict([[1, 1, 1]])[0], atol=1e-5)
    with pytest.raises(InputError, match="exists already"):
        graphrl.export(run, "out")
