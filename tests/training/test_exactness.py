"""The shared suite: every algorithm repeats, resumes, verifies and exports exactly."""

import json
import os
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import graphrl
from graphrl import InputError
from graphrl.cli import main
from graphrl.core.backend import tf

import support
from sample_envs import Unseeded
from suite import ON_WORKERS, SUITE, exercised

PAUSE = 190  # No multiple of the environments, the episode's length or the steps between updates.


def assert_same_run(found, expected):
    assert support.summary(found)["weights_sha256"] == support.summary(expected)["weights_sha256"]
    assert support.summary(found)["updates"] > 0
    assert Path(found, "episodes.csv").read_bytes() == Path(expected, "episodes.csv").read_bytes()
    assert support.rows(found, "progress") == support.rows(expected, "progress")


def assert_export_is_the_live_policy(run, env):
    policy, space = graphrl.load(run), gym.make(env).observation_space
    obs = np.random.default_rng(0).normal(size=(20, *space.shape)).astype(np.float32)
    expected, state = policy.predict(obs)
    inputs = {"obs": tf.constant(obs)} | ({} if state is None else {"state": tf.zeros(state.shape)})
    signatures = tf.compat.v2.saved_model.load(str(graphrl.export(run, "out"))).signatures
    outputs = signatures["serving_default"](**inputs)
    np.testing.assert_allclose(outputs["action"], expected, atol=1e-5)
    np.testing.assert_allclose(signatures["value"](**inputs)["value"], policy.value(obs), atol=1e-4)
    if state is not None:
        np.testing.assert_allclose(outputs["state"], state, atol=1e-5)


@pytest.mark.parametrize(
    ("algo", "changes"),
    [support.thorough(algo, {}) if algo in ("td3", "c51", "vpg") else (algo, {}) for algo in SUITE]
    + [
        support.thorough("sac", {"env": "Hopper-v5", "learner_path": "xla"}),
        support.with_box2d("ppo", {"env": "BipedalWalker-v3"}),
    ],
    ids=str,
)
def test_a_run_resumed_in_a_new_process_is_the_unbroken_run_and_exports(algo, changes):
    settings = exercised(algo, **changes)
    whole = support.train(algo, **settings)
    paused = support.train(algo, out="paused", stop_at=PAUSE, **settings)
    assert (paused.status, paused.steps) == ("paused", 190 if algo == "cql" else 192) and paused.updates > 0
    shutil.move("paused", "moved")
    assert support.forked_command("resume", "moved", "--quiet") == ""
    assert_same_run("moved", whole)
    assert support.summary("moved")["exact"] and graphrl.verify("moved").identical
    if not changes:
        assert_export_is_the_live_policy(whole, settings["env"])


@pytest.mark.parametrize("algo", support.first(["sac", "ppo"], ON_WORKERS))
def test_a_run_on_workers_resumes_and_verifies(algo):
    settings = exercised(algo, workers=2, worker_backend="in_process", num_envs=2, block_steps=7)
    whole, paused = support.train(algo, **settings), support.train(algo, stop_at=PAUSE, **settings)
    assert 0 < paused.updates < whole.updates
    assert_same_run(graphrl.resume(paused), whole)
    assert graphrl.verify(paused).identical


@pytest.mark.parametrize("algo", support.first(["sac", "ppo"], SUITE))
def test_watching_changes_nothing_and_the_seed_does(algo):
    quiet = support.train(algo, **exercised(algo, log_freq=0))
    busy = support.train(algo, **exercised(algo, log_freq=7, eval_freq=50, checkpoint_freq=90, tensorboard=True))
    other = support.train(algo, **exercised(algo, seed=1))
    assert quiet.weights_sha256 == busy.weights_sha256 != other.weights_sha256
    assert graphrl.verify(busy).identical


def test_an_export_loads_without_graphrl_and_a_run_after_tensorflows_first_op_is_not_exact():
    """Both need a new process that imports TensorFlow, and that takes long."""
    run = support.train("sac", "graphrl/MatchSign-v0", normalize_obs=True)
    graphrl.export(run, "out")
    printed = support.python(
        "sys.modules['graphrl'] = None\nimport tensorflow as tf\n"
        "policy = tf.saved_model.load('out').signatures['serving_default']\n"
        "print(policy(obs=tf.ones([1, 1]))['action'].numpy().tolist())\n"
        "del sys.modules['graphrl']\nimport graphrl\n"
        f"assert not graphrl.train('dqn', quiet=True, **{support.small('dqn', total_timesteps=50)}).exact\n"
        "assert tf.executing_eagerly() and tf.function(lambda x: x + 1)(tf.ones([])) == 2",
        env={key: value for key, value in os.environ.items() if not key.startswith("TF_")},
    )
    np.testing.assert_allclose(json.loads(printed.stdout), graphrl.load(run).predict([[1]])[0], atol=1e-5)
    with pytest.raises(InputError, match="exists already"):
        graphrl.export(run, "out")


def test_an_export_that_differs_is_not_written(monkeypatch):
    monkeypatch.setattr("graphrl.runtime.serving._to_env", lambda action, spec: action)
    with pytest.raises(graphrl.RunError, match="action differs"):
        graphrl.export(support.train("sac", total_timesteps=5), "out")
    assert not Path("out").exists()


@pytest.mark.skipif(not shutil.which("taskset"), reason="needs taskset")
@pytest.mark.parametrize("path", [support.thorough("plain"), "xla"])
def test_one_core_gives_what_all_cores_do(path):
    run = support.train("sac", hidden_sizes=[256, 256], batch_size=256, learner_path=path, total_timesteps=100)
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    support.command("--config", run.path / "config.yaml", "--out", "again", prefix=one_core)
    assert support.summary("again")["weights_sha256"] == run.weights_sha256


def test_the_number_of_ops_at_once_can_change_on_resume():
    run = graphrl.resume(support.train("sac", stop_at=100), inter_op_threads=2)
    assert run.exact and "inter_op_threads: 2" in (run.path / "config.yaml").read_text()
    assert run.weights_sha256 == support.train("sac").weights_sha256


def test_verify_names_the_first_difference_and_what_changed(capsys):
    run = support.train("sac", out="run")
    config, manifest = Path("run/config.yaml"), Path("run/manifest.json")
    config.write_text(config.read_text().replace("rate: 0.001", "rate: [[120, 0.001], [121, 0.002]]"))
    manifest.write_text(manifest.read_text().replace(np.__version__, "1.0"))
    assert graphrl.verify(run, stop_at=100).identical
    assert main(["verify", "run"]) == 1
    printed = capsys.readouterr().out
    assert "first differ at step 150" in printed and f"numpy: 1.0 then, {np.__version__} now" in printed


@pytest.mark.parametrize(
    ("env", "settings", "reason"),
    [(Unseeded, {"n_step": 3}, "not deterministic"), (None, {"checkpoint_replay": False}, "replay starts empty")],
)
def test_a_resume_that_is_not_exact_says_and_records_it(env, settings, reason, caplog):
    run = support.train("sac", env, stop_at=102, **settings)
    assert run.exact == (env is None)
    run = graphrl.resume(run, env=env)
    assert run.status == "finished" and not run.exact and reason in caplog.text
    verdict = graphrl.verify(run, env=env)
    assert not verdict.identical and reason in verdict.causes[-1]


def test_training_on_past_the_end_is_the_longer_run():
    longer = graphrl.resume(support.train("td3"), total_timesteps=300)
    assert_same_run(longer, support.train("td3", total_timesteps=300))


def test_training_on_at_a_rate_of_zero_needs_a_new_schedule():
    run = support.train("sac", learning_rate=[[0, 1e-3], ["100%", 0]])
    for changes, message in [({}, "learning_rate fell to 0"), ({"gamma": 0.5}, "gamma cannot change")]:
        with pytest.raises(InputError, match=message):
            graphrl.resume(run, total_timesteps=300, **changes)
    longer = graphrl.resume(run, total_timesteps=300, learning_rate=[[200, 4e-4], ["100%", 0]])
    rates = [float(row["actor_learning_rate"]) for row in support.rows(longer, "progress")]
    assert rates == pytest.approx([7.5e-4, 5e-4, 2.5e-4, 0, 2e-4, 0])
    assert graphrl.verify(longer).identical


def test_own_rates_can_take_over_from_a_spent_common_one():
    run = support.train("ddpg", learning_rate=[[0, 1e-3], ["100%", 0]], total_timesteps=60)
    longer = graphrl.resume(run, total_timesteps=80, actor_learning_rate=1e-4, critic_learning_rate=1e-3)
    assert longer.weights_sha256 != run.weights_sha256 and graphrl.verify(longer).identical


def test_a_spent_clip_range_and_a_schedule_that_would_never_start_are_refused():
    run = support.train("ppo", "CartPole-v1", stop_at=100)
    with pytest.raises(InputError, match="learning_rate and clip_range fell to 0"):
        graphrl.resume(run, total_timesteps=300)
    with pytest.raises(InputError, match="runs until step 200"):
        graphrl.resume(run, learning_rate=1e-6)


def test_importing_graphrl_changes_nothing_and_importing_tensorflow_before_a_run_is_still_exact():
    support.python(
        "import os; before = dict(os.environ)\n"
        "import graphrl\n"
        "assert dict(os.environ) == before and not {'tensorflow', 'gymnasium'} & set(sys.modules)\n"
        f"import tensorflow\nassert graphrl.train('dqn', **{support.small('dqn', total_timesteps=5)}).exact",
        env={key: value for key, value in os.environ.items() if not key.startswith("TF_")},
    )
