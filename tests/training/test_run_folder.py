import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import graphrl
from graphrl import InputError, RunError
from graphrl.extend import Callback
from graphrl.store.folder import RunFolder
from graphrl.store.logs import read_rows

import support
from sample_envs import Breaks, Counter


def test_the_folder_holds_the_runs_record():
    run = support.train("sac", tensorboard=True, prioritized=True, eval_freq=100, eval_episodes=2, max_episode_steps=80)
    assert run.path == Path("runs/sac-Pendulum-v1-1")
    assert list(support.rows(run, "episodes")[0]) == ["step", "return", "length"]
    assert [row["step"] for row in support.rows(run, "episodes")] == ["80", "160"]
    assert [row["step"] for row in support.rows(run, "eval")] == ["100", "100", "200", "200"]
    assert (run.path / "progress.csv").read_text().startswith("step,updates,wall_time,")
    summary, last_returns = support.summary(run), [float(row["return"]) for row in support.rows(run, "eval")[2:]]
    assert (summary["status"], summary["steps"], summary["updates"]) == ("finished", 200, 160)
    assert summary["eval_return_mean"] == pytest.approx(np.mean(last_returns))
    assert summary["eval_return_std"] == pytest.approx(np.std(last_returns))
    manifest = json.loads((run.path / "manifest.json").read_text())
    assert (manifest["format"], manifest["device"], manifest["exact"]) == (1, "/cpu:0", True)
    assert manifest["versions"]["numpy"] == np.__version__

    events = EventAccumulator(str(run.path)).Reload()
    wanted = {"loss/critic", "train/q", "train/entropy", "train/temperature", "train/priority", "learning_rate/actor"}
    assert wanted <= set(events.Tags()["scalars"])
    assert "main/actor/output/kernel" in events.Tags()["histograms"]
    assert any(node.name.startswith("target/critic") for node in events.Graph().node)

    again = graphrl.train(config=run.path / "config.yaml", quiet=True)
    assert (again.path.name, again.weights_sha256) == ("sac-Pendulum-v1-2", run.weights_sha256)


@pytest.mark.parametrize("algo", ["td3", "ppo"])
def test_logged_scores_are_raw(algo):
    run = support.train(
        algo, Counter, reward_clip=2, **({"reward_scale": 0.1} if algo == "td3" else {"normalize_reward": True})
    )
    assert {row["return"] for name in ("episodes", "eval") for row in support.rows(run, name)} == {"15.0"}


def test_evaluation_has_its_own_settings_and_ends_even_if_episodes_never_do():
    run = support.train("td3", Counter, eval_env_kwargs={"rewards": [2], "terminated": False}, total_timesteps=8)
    assert [(row["return"], row["length"]) for row in support.rows(run, "eval")] == [("20000.0", "10000")]
    assert {row["return"] for row in support.rows(run, "episodes")} == {"15.0"}
    with pytest.raises(InputError, match="another observation space"):
        support.train("td3", Counter, eval_env="Pendulum-v1")


def test_evaluation_adds_no_noise_and_the_command_plays_fresh_episodes():
    run = support.train("sac", "graphrl/MatchSign-v0", eval_episodes=30, noisy_layers=1)
    assert len({row["return"] for row in support.rows(run, "eval")}) == 2  # One for each sign.
    fresh = graphrl.evaluate(run, episodes=30).returns
    assert fresh == graphrl.evaluate(run, episodes=30).returns != graphrl.evaluate(run, episodes=30, seed=1).returns
    assert fresh != tuple(float(row["return"]) for row in support.rows(run, "eval"))


@pytest.mark.parametrize("what", ["observation", "reward"])
@pytest.mark.parametrize("algo", ["sac", "ppo"])
def test_a_nan_stops_the_run_with_its_step_and_source(what, algo):
    with pytest.raises(RunError, match=f"step 77.*NaN or infinite {what}.*last good checkpoint.*0060"):
        support.train(algo, lambda: Breaks(what, 77), out="run", checkpoint_freq=30)
    assert support.summary("run")["status"] == "failed"
    assert graphrl.load("run").step == 60


def test_a_fault_in_mid_run_keeps_the_logs_and_an_environments_own_error_keeps_its_type():
    with pytest.raises(RunError, match=r"step 77.*does not fit its space"):
        support.train("ddpg", lambda: Breaks("shape", 77), out="run")
    assert support.rows("run", "progress")
    with pytest.raises(FileNotFoundError):
        support.train("ddpg", lambda: Breaks("file", 7))


def test_a_run_whose_checkpoints_are_gone_keeps_its_logs():
    run = support.train("ddpg", total_timesteps=50)
    shutil.rmtree(run.path / "checkpoints")
    with pytest.raises(InputError, match="are gone"):
        graphrl.resume(run)
    assert support.rows(run, "progress")


def test_a_run_is_never_overwritten_or_shared():
    run = support.train("ddpg", out="run", stop_at=10)
    with pytest.raises(InputError, match="already holds a run"):
        support.train("ddpg", out="run")
    with RunFolder(run).locked():
        assert "Another process is running" in support.forked_command("resume", "run", check=2)
    Path("other").mkdir()
    Path("other/notes.txt").touch()
    with pytest.raises(InputError, match="not empty"):
        support.train("ddpg", out="other")
    assert support.summary(run)["steps"] == 10 and Path("other/notes.txt").exists()


def test_a_users_files_move_with_the_run():
    Path("mine").mkdir()
    Path("mine/my_rewards.py").write_text("REWARDS = (3, 4)")
    Path("mine/env.py").write_text(
        support.SAMPLE_ENVS.read_text() + "\ndef make(): import my_rewards; return Counter(my_rewards.REWARDS)"
    )
    whole = support.train("sac", "mine/env.py:make")
    support.train("sac", "mine/env.py:make", out="run", stop_at=101)
    shutil.rmtree("mine")
    shutil.move("run", "moved here")
    support.forked_command("resume", "moved here")
    assert support.summary("moved here")["weights_sha256"] == whole.weights_sha256
    assert "env: 'code/env/env.py:make'" in Path("moved here/config.yaml").read_text()


def test_a_function_is_needed_again_to_resume_but_not_to_load():
    run = support.train("sac", Counter, stop_at=50)
    assert graphrl.load(run).predict([1.0])[0].shape == (1,)
    with pytest.raises(InputError, match="Pass it again"):
        graphrl.resume(run)
    assert graphrl.resume(run, env=Counter).status == "finished"


def test_predict_samples_on_request_and_names_a_wrong_shape():
    policy, obs = graphrl.load(support.train("sac", total_timesteps=5)), np.zeros(3)
    assert policy.predict(obs) == (policy.predict(obs[None])[0][0], None)
    assert policy.predict(obs, deterministic=False)[0] != policy.predict(obs, deterministic=False)[0]
    with pytest.raises(InputError, match=r"shape \(4,\). Pass \(3,\)"):
        policy.predict(np.zeros(4))


def test_a_callback_can_pause_the_run():
    class Enough(Callback):
        def on_log(self, row):
            return row["updates"] > 50

    run = support.train("sac", callbacks=[Enough()])
    assert (run.status, run.steps) == ("paused", 100)


def test_a_run_can_start_from_anothers_weights():
    first = support.train("td3", normalize_obs=True, out="first")
    second = support.train("td3", normalize_obs=True, init_from="first", seed=1, env_kwargs={"g": 5}, stop_at=100)
    assert support.rows(second, "hashes")[0]["weights_sha256"] == first.weights_sha256 != second.weights_sha256
    with pytest.raises(InputError, match=r"main/actor/hidden_0/bias: \(16,\) there, \(8,\) here"):
        support.train("td3", normalize_obs=True, init_from="first", hidden_sizes=[8], out="third")
    assert not Path("third").exists()
    shutil.rmtree("first")
    assert graphrl.verify(second).identical


def test_each_phase_has_its_time_and_a_resume_adds_to_it(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("graphrl.runtime.stopwatch.perf_counter", lambda: now[0])

    class TakesASecond(Counter):
        def step(self, action):
            now[0] += 1
            return super().step(action)

    run = graphrl.resume(support.train("ddpg", TakesASecond, stop_at=60), env=TakesASecond)
    assert {phase: spent for phase, spent in run.seconds.items() if spent} == {"environment": 200, "other": 8}
    assert [row["time_environment"] for row in read_rows(run.path / "progress.csv")] == ["50", "100", "150", "200"]
