"""Each file in examples/ does what it says. test_docs.py runs the commands in their docstrings too."""

import json
import runpy
import shutil
import sys
import threading
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest

import graphrl
from graphrl.cli import main

import support

EXAMPLES = support.ROOT / "examples"
REACH = f"{EXAMPLES}/own_environment.py:Reach"


def run_script(name, *arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    monkeypatch.syspath_prepend(EXAMPLES)
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_the_algorithm_learns_a_probe():
    settings = {"learning_rate": 0.01, "total_timesteps": 400, "batch_size": 32, "eval_episodes": 20}
    run = support.train(f"{EXAMPLES}/own_algorithm.py:EnsembleDDPG", "graphrl/MatchSign-v0", **settings)
    assert run.eval_return_mean > 0.8


def test_the_environment_rewards_a_straight_line_to_its_goal():
    env = runpy.run_path(str(EXAMPLES / "own_environment.py"))["Reach"]()
    obs, rewards, terminated = env.reset(seed=0)[0], [], False
    while not terminated:
        obs, reward, terminated, truncated, _ = env.step(np.clip((obs[2:] - obs[:2]) / env.speed, -1, 1))
        rewards.append(reward)
        assert not truncated
    assert rewards == sorted(rewards) and -6 < sum(rewards) < 0


@pytest.mark.thorough
def test_the_algorithm_learns_the_environment():
    settings = {
        "total_timesteps": 2500,
        "learning_starts": 300,
        "batch_size": 64,
        "gradient_steps": 10,
        "train_freq": 10,
    }
    run = graphrl.train(f"{EXAMPLES}/own_algorithm.py:EnsembleDDPG", REACH, gamma=0.9, tau=0.05, **settings)
    assert graphrl.evaluate(run, episodes=30).mean > -6  # Random play gives about -30, and a straight line about -3.


@pytest.mark.thorough
def test_the_algorithm_resumes_exports_and_runs_on_workers():
    shutil.copy(EXAMPLES / "own_algorithm.py", "mine.py")
    settings = {"workers": 1, "worker_backend": "in_process", "block_steps": 10, "prioritized": True, "critics": 3}
    settings |= {"noisy_layers": 1, "norm": "batch"}
    whole, paused = (support.train("mine.py:EnsembleDDPG", stop_at=stop, **settings) for stop in (None, 100))
    Path("mine.py").unlink()
    assert graphrl.resume(paused).weights_sha256 == whole.weights_sha256
    assert graphrl.export(paused, "out").is_dir()


def test_the_on_policy_algorithm_learns_resumes_and_exports_on_workers():
    shutil.copy(EXAMPLES / "own_on_policy.py", "mine.py")
    settings = {"workers": 2, "worker_backend": "in_process", "num_envs": 1, "env_kwargs": {"actions": "Discrete"}}
    settings |= {"total_timesteps": 640, "batch_size": 32, "learning_rate": 0.01, "eval_episodes": 20}
    whole, paused = (
        support.train("mine.py:PenalizedPPO", "graphrl/MatchSign-v0", stop_at=stop, **settings) for stop in (None, 100)
    )
    Path("mine.py").unlink()
    assert graphrl.resume(paused).weights_sha256 == whole.weights_sha256 and whole.eval_return_mean == 1
    assert graphrl.export(paused, "out").is_dir()


@pytest.mark.parametrize(
    ("hint", "settings"), [("noisy=True", {"noisy_layers": 1}), ("training=True", {"norm": "batch"})]
)
def test_a_setting_that_an_algorithm_of_ones_own_would_ignore_is_refused(hint, settings):
    code = (EXAMPLES / "own_algorithm.py").read_text()
    Path("mine.py").write_text(code.replace(hint, hint.replace("True", "False")))
    with pytest.raises(graphrl.InputError, match=f"never passes {hint}"):
        support.train("mine.py:EnsembleDDPG", out="run", **settings)
    assert not Path("run").exists()


def test_the_networks_train_and_the_frozen_stage_does_not():
    short = {"hidden_sizes": [], "total_timesteps": 60, "train_freq": 10, "gradient_steps": 1}
    plain, pooled = (
        support.weights(support.train("dqn", "graphrl/Catch-v0", encoder=f"{EXAMPLES}/own_network.py:{name}", **short))
        for name in ("residual", "Pooled")
    )
    assert plain["adam/q/main/q/encoder/obs/refine/kernel/m"].any()
    assert (
        pooled["adam/q/main/q/encoder/obs/mix/kernel/m"].any()
        and (pooled["main/frozen/obs/blur/kernel"] == 1 / 16).all()
    )


def test_the_ported_agent_learns_the_old_environment():
    ported = f"{EXAMPLES}/from_tf1.py"
    settings = {"total_timesteps": 1200, "learning_rate": 0.01, "tau": 0.1, "batch_size": 64, "eval_episodes": 20}
    run = support.train(f"{ported}:OldDQN", f"{ported}:Corridor", **settings)
    assert run.exact and run.eval_success_rate == 1 and run.eval_return_mean > 0.7


def test_ppo_learns_cartpole_with_its_defaults_and_the_callback_pauses_it(monkeypatch):
    run = run_script("callback.py", monkeypatch=monkeypatch)["run"]
    scores = [float(row["episode_return_mean"]) for row in support.rows(run, "progress")]
    assert run.status == "paused" and scores[-1] >= 200 > max(scores[:-1])


def test_optuna_prunes_the_trials_that_fall_behind(monkeypatch):
    small = {"rollout_steps": 16, "batch_size": 16, "n_epochs": 1, "num_envs": 1, "learner_path": "plain"}
    small |= {"hidden_sizes": [16], "intra_op_threads": 1, "inter_op_threads": 1, "device": "cpu"}
    train = graphrl.train
    monkeypatch.setattr(
        graphrl,
        "train",
        lambda *args, **given: train(*args, **given | small | {"seed": 0, "tensorboard": False}),
        raising=False,
    )
    trials = run_script("tune_with_optuna.py", "6", "128", monkeypatch=monkeypatch)["study"].trials
    outcomes = {(trial.state.name, graphrl.open_run(trial.user_attrs["run"]).steps < 128) for trial in trials}
    assert outcomes == {("COMPLETE", False), ("PRUNED", True)}


def test_mlflow_gets_the_settings_and_the_curves(fake_loop, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")  # Setting up a database takes seconds.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    import mlflow

    callback = ["--callback", f"{EXAMPLES}/log_to_mlflow.py:MLflow"]
    assert main(["--algo", "ppo", *support.flags(support.small("ppo", num_envs=1)), "--out", "run", *callback]) == 0
    (logged,), run = mlflow.search_runs(output_format="list"), graphrl.open_run("run")
    assert logged.info.status == "FINISHED" and logged.data.params["total_timesteps"] == "200"
    assert logged.data.metrics["eval_return"] == run.eval_return_mean
    history = mlflow.MlflowClient().get_metric_history(logged.info.run_id, "reward_sum")
    assert [point.value for point in history] == pytest.approx(run.progress["reward_sum"].tolist())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("callback.py:StopWhenGood", "missing a required argument: 'target'"),
        ("callback.py:Mapping", "is not a callback"),
    ],
)
def test_a_wrong_callback_is_refused_before_the_run(name, message, capsys):
    assert main(["--algo", "ppo", "--callback", f"{EXAMPLES}/{name}"]) == 2
    assert message in capsys.readouterr().err and not Path("runs").exists()


def test_the_server_gives_the_policys_actions():
    stored = support.ROOT / "tests/stored/format-1"
    expected = json.loads((stored / "expected.json").read_text())["sac"]
    with runpy.run_path(str(EXAMPLES / "serve_export.py"))["make_server"](stored / "sac-export", 0) as server:
        threading.Thread(target=server.serve_forever).start()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask(request):
            return json.load(direct.open(f"http://127.0.0.1:{server.server_port}", json.dumps(request).encode()))

        try:
            assert ask({"obs": [expected["obs"]]})["action"][0] == pytest.approx(expected["action"], abs=1e-5)
            with pytest.raises(urllib.error.HTTPError, match="400"):
                ask({"obs": [[1]]})
        finally:
            server.shutdown()


@pytest.mark.thorough
def test_ppo_trains_on_ray(monkeypatch):
    run = run_script("ppo_on_cluster.py", "--steps", "1024", monkeypatch=monkeypatch)["run"]
    assert (run.status, run.steps, run.updates) == ("finished", 1024, 10)


@pytest.mark.parametrize("name", ["tqc.py:TQC", "crossq.py:CrossQ"])
def test_the_variants_of_sac_learn_a_probe_and_its_value(name):
    settings = {"learning_rate": 0.01, "total_timesteps": 700, "batch_size": 32, "eval_episodes": 20}
    run = support.train(
        f"{EXAMPLES}/{name}", "graphrl/MatchSign-v0", temperature_mode="fixed", temperature=0.01, **settings
    )
    assert run.eval_return_mean > 0.8
    np.testing.assert_allclose(graphrl.load(run).value([[1], [-1]]), 1, atol=0.3)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["tqc.py:TQC", "crossq.py:CrossQ"])
def test_the_variants_of_sac_learn_pendulum(name):
    settings = {"total_timesteps": 9000, "hidden_sizes": [64, 64], "batch_size": 128, "gamma": 0.98, "eval_freq": 0}
    assert graphrl.train(f"{EXAMPLES}/{name}", "Pendulum-v1", quiet=True, **settings).eval_return_mean > -250


@pytest.mark.parametrize(
    ("algo", "finds_it"), [(f"{EXAMPLES}/rnd.py:RND", True), support.thorough("ppo", False)], ids=["rnd", "ppo"]
)
def test_rnd_finds_a_reward_that_ppo_misses(algo, finds_it):
    settings = {"num_envs": 8, "rollout_steps": 128, "batch_size": 256, "n_epochs": 4, "learning_rate": 1e-3}
    settings |= {"ent_coef": 0.01, "normalize_obs": True, "hidden_sizes": [64, 64], "total_timesteps": 30_000}
    settings |= {"env_kwargs": {"force": 0.001}}  # gymnasium's, with which RND needs a third of the steps.
    run = support.train(algo, f"{EXAMPLES}/tasks.py:SparseMountainCar", log_freq=0, seed=100, **settings)
    assert (run.episodes["return"].sum() > 5) == finds_it


def test_ppo_lagrangian_holds_a_limit_that_ppo_would_exceed():
    """At full speed an episode costs about 240. The untrained policy's noise costs about 25, and earns 0."""
    settings = {"rollout_steps": 100, "batch_size": 200, "n_epochs": 10, "total_timesteps": 32_000, "cost_limit": 40}
    settings |= {"learning_rate": 3e-3, "multiplier_learning_rate": 5e-3, "log_freq": 0}
    episodes = support.train(
        f"{EXAMPLES}/ppo_lagrangian.py:PPOLagrangian", f"{EXAMPLES}/tasks.py:Courier", **settings
    ).episodes
    assert 32 < episodes["sum_cost"][-160:].mean() < 48 and episodes["return"][-160:].mean() > 35


def test_the_game_is_won_lost_and_refuses_a_taken_square():
    env, rng, results = runpy.run_path(str(EXAMPLES / "tasks.py"))["TicTacToe"](), np.random.default_rng(0), set()
    for seed in range(60):
        env.reset(seed=seed)
        while not (step := env.step(square := rng.choice(np.flatnonzero(env.action_masks()))))[2]:
            assert step[1] == 0
        results.add(step[1])
    assert results == {-1, 0, 1}
    with pytest.raises(ValueError, match="is taken"):
        env.step(square)
