"""What a run's folder holds, and when a run may start or resume in it."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import graphrl
from graphrl import InputError, RunError
from graphrl.core import resources
from graphrl.store.folder import RunFolder

import support
from sample_envs import Counter, Unseeded
from training.short_runs import train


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
    assert (manifest["format"], manifest["device"], manifest["exact"]) == (2, "/cpu:0", True)
    assert manifest["versions"]["numpy"] == np.__version__

    events = EventAccumulator(str(run.path)).Reload()
    wanted = {"loss/critic", "train/q", "train/entropy", "train/temperature", "train/priority", "learning_rate/actor"}
    assert wanted <= set(events.Tags()["scalars"])
    assert "main/actor/output/kernel" in events.Tags()["histograms"]
    assert any(node.name.startswith("target/critic") for node in events.Graph().node)

    again = graphrl.train(config=run.path / "config.yaml", quiet=True)
    assert (again.path.name, again.weights_sha256) == ("sac-Pendulum-v1-2", run.weights_sha256)


def test_a_run_that_fails_before_its_first_step_leaves_its_folder_free(monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    for place, fault, error in (
        ("graphrl.training.plan.ReplayPlan.build_loop", lambda _: 1 / 0, ZeroDivisionError),
        ("graphrl.store.configs.write", fill, RunError),
    ):
        with monkeypatch.context() as patch, pytest.raises(error):
            patch.setattr(place, fault)
            train("run")
        assert not Path("run").exists()


def test_a_run_whose_checkpoints_are_gone_keeps_its_logs(fake_loop):
    run = support.train("ddpg", total_timesteps=50)
    shutil.rmtree(run.path / "checkpoints")
    with pytest.raises(InputError, match="are gone"):
        graphrl.resume(run)
    assert support.rows(run, "progress")


def test_a_run_is_never_overwritten_or_shared(fake_loop):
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
    whole = support.train("ddpg", "mine/env.py:make")
    support.train("ddpg", "mine/env.py:make", out="run", stop_at=101)
    shutil.rmtree("mine")
    shutil.move("run", "moved here")
    support.forked_command("resume", "moved here")
    assert support.summary("moved here")["weights_sha256"] == whole.weights_sha256
    assert "env: 'code/env/env.py:make'" in Path("moved here/config.yaml").read_text()


def test_a_function_is_needed_again_to_resume_but_not_to_load():
    run = support.train("ddpg", Counter, stop_at=50)
    assert graphrl.load(run).predict([1.0])[0].shape == (1,)
    with pytest.raises(InputError, match="Pass it again"):
        graphrl.resume(run)
    assert graphrl.resume(run, env=Counter).status == "finished"


@pytest.mark.parametrize(
    ("env", "settings", "reason"),
    [(Unseeded, {"n_step": 3}, "not deterministic"), (None, {"checkpoint_replay": False}, "replay starts empty")],
)
def test_a_resume_that_is_not_exact_says_and_records_it(env, settings, reason, caplog):
    run = support.train("ddpg", env, stop_at=62, total_timesteps=100, **settings)
    assert run.exact == (env is None)
    run = graphrl.resume(run, env=env)
    assert run.status == "finished" and not run.exact and reason in caplog.text
    verdict = graphrl.verify(run, env=env)
    assert not verdict.identical and reason in verdict.causes[-1]


@pytest.mark.parametrize(
    ("algo", "settings", "message"),
    [
        ("ppo", {"env": "graphrl/Catch-v0", "num_envs": 64, "rollout_steps": 200_000}, "A rollout of 12,800,000 steps"),
        ("ddpg", {"hidden_sizes": [100_000, 100_000]}, "A network of these sizes"),
    ],
)
def test_what_cannot_fit_in_memory_is_refused_at_the_start(algo, settings, message, monkeypatch, own_graphs):
    monkeypatch.setattr(resources, "available_bytes", lambda: 64 * 10**9)
    with pytest.raises(InputError, match=message):
        support.train(algo, out="run", **settings)
    assert not Path("run").exists()
