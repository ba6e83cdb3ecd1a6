"""The driver's callbacks, evaluations, checkpoints and failures."""

import shutil
import sys
from unittest import mock

import numpy as np
import pytest

import graphrl
from graphrl import InputError, RunError
from graphrl.extend import Callback
from graphrl.store.folder import RunFolder
from graphrl.store.logs import read_rows
from graphrl.store.results import Evaluation

import support
from sample_envs import Breaks, Counter
from training.fake_loop import FakeEvaluator, FakeLoop, FakeModel
from training.short_runs import assert_same, best_step, train


def test_callbacks_are_called_in_order_and_need_not_be_subclasses(fake_loop):
    callback = mock.Mock(spec=Callback)
    for hook in ("on_episode", "on_log", "on_evaluation", "episode_columns", "progress_columns"):
        getattr(callback, hook).return_value = None
    run = train(callbacks=[callback], stop_at=60, max_episode_steps=40)
    hooks = [name for name, _, _ in callback.mock_calls if name.startswith("on_") and name != "on_tick"]
    assert hooks == ["on_start", "on_episode", "on_log", "on_evaluation", "on_evaluation", "on_end"]
    assert callback.on_start.call_args.args[2:] == (0, 60) and callback.on_end.call_args.args == (run,)
    assert callback.on_episode.call_args.args == (40, run.episodes["return"][0], 40)


@pytest.mark.parametrize(("hook", "step"), [("on_episode", 18), ("on_log", 100), ("on_evaluation", 60)])
def test_a_callback_can_pause_the_run(hook, step, fake_loop):
    answers = iter([False, True, False])
    run = train(callbacks=[type("Pauses", (Callback,), {hook: lambda *_: next(answers)})()], eval_freq=30)
    assert (run.status, run.steps, RunFolder(run).checkpoints.newest()["steps"]) == ("paused", step, step)


@pytest.mark.parametrize("hook", ["on_log", "on_evaluation", "on_episode", "progress_columns", "episode_columns"])
def test_a_failing_callback_leaves_a_checkpoint_of_the_step_that_was_reached(hook, fake_loop):
    calls = iter([None] * 2)
    with pytest.raises(StopIteration):
        train("run", callbacks=[type("Fails", (Callback,), {hook: lambda *_: next(calls)})()])
    assert RunFolder("run").checkpoints.newest()["steps"] == support.summary("run")["steps"] > 0
    assert_same(graphrl.resume("run", quiet=True), train())


def test_the_run_is_saved_before_its_last_evaluation(monkeypatch, fake_loop):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(FakeEvaluator, "play", lambda *_: sys.exit())  # Stands for a crash.
        train("run", eval_freq=200)
    assert RunFolder("run").checkpoints.newest()["steps"] == 200
    assert_same(graphrl.resume("run", quiet=True), train(eval_freq=200))


@pytest.mark.parametrize(("score_at_100", "final_best"), [(2.0, 100), (0.5, 50)])
def test_the_evaluation_at_a_pause_is_the_best_only_until_the_resume(score_at_100, final_best, monkeypatch, fake_loop):
    scores = {50: 1.0, 70: 9.0, 100: score_at_100, 150: 0.5, 200: 0.0, 20: 5.0}
    monkeypatch.setattr(Evaluation, "mean", property(lambda evaluation: scores[evaluation.step]))
    train("run", stop_at=20)
    bests = [best_step("run")]
    for stop_at in (70, None):
        graphrl.resume("run", stop_at=stop_at, quiet=True)
        bests.append(best_step("run"))
    assert bests == [20, 70, final_best]


def test_checkpoints_follow_the_clock_too(fake_loop):
    run = train(checkpoint_minutes=1e-9, eval_freq=0, keep_checkpoints=100)
    steps = {int(path.stem.removeprefix("step-")) for path in RunFolder(run).checkpoints.paths()}
    assert {50, 100, 150, 200} <= steps


def test_weights_that_are_not_finite_are_never_saved(fake_loop, monkeypatch):
    def advance(loop, original=FakeLoop.advance):
        if loop.steps == 70:
            loop.model.weights = loop.model.weights * np.nan
        return original(loop)

    monkeypatch.setattr(FakeLoop, "advance", advance)
    with pytest.raises(RunError, match=r"step 80.*weights NaN or infinite.*last good checkpoint.*040"):
        train("run", checkpoint_freq=40)
    assert RunFolder("run").checkpoints.newest()["steps"] == 40


def test_an_algorithms_warning_is_logged_once_and_the_loops_advice_at_the_end(fake_loop, monkeypatch, caplog):
    monkeypatch.setattr(FakeModel.algorithm, "warning", lambda row: "The entropy is gone.")
    monkeypatch.setattr(FakeLoop, "performance_hint", lambda loop, seconds: "Raise batch_size.")
    train()
    assert caplog.messages == ["The entropy is gone.", "Raise batch_size."]


def test_more_checkpoints_are_kept_and_each_loads_wherever_it_is():
    train("run", eval_freq=0, checkpoint_freq=40, keep_checkpoints=4)
    paths = RunFolder("run").checkpoints.paths()
    assert [graphrl.load(path).step for path in paths] == [200, 160, 120, 80]
    scores = graphrl.evaluate(paths[2], episodes=1).returns
    paths[2].rename("alone.npz")
    shutil.rmtree("run")
    assert graphrl.evaluate("alone.npz", episodes=1).returns == scores


@pytest.mark.parametrize("what", ["observation", "reward"])
@pytest.mark.parametrize("algo", ["ddpg", "ppo"])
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


@pytest.mark.parametrize("algo", ["ddpg", "ppo"])
def test_logged_scores_are_raw(algo):
    scaling = {"reward_scale": 0.1} if algo == "ddpg" else {"normalize_reward": True}
    run = support.train(algo, Counter, reward_clip=2, **scaling, **support.TINY)
    assert {row["return"] for name in ("episodes", "eval") for row in support.rows(run, name)} == {"15.0"}


def test_evaluation_has_its_own_settings_and_ends_even_if_episodes_never_do():
    run = support.train("ddpg", Counter, eval_env_kwargs={"rewards": [2], "terminated": False}, total_timesteps=8)
    assert [(row["return"], row["length"]) for row in support.rows(run, "eval")] == [("20000.0", "10000")]
    assert {row["return"] for row in support.rows(run, "episodes")} == {"15.0"}
    with pytest.raises(InputError, match="another observation space"):
        support.train("ddpg", Counter, eval_env="Pendulum-v1")


def test_evaluation_adds_no_noise_and_the_command_plays_fresh_episodes():
    settings = {"optimizer": "sgd", "eval_episodes": 30, "noisy_layers": 1, "total_timesteps": 50}
    run = support.train("sac", "graphrl/MatchSign-v0", **settings)
    assert len({row["return"] for row in support.rows(run, "eval")}) == 2  # One for each sign.
    fresh = graphrl.evaluate(run, episodes=30).returns
    assert fresh == graphrl.evaluate(run, episodes=30).returns != graphrl.evaluate(run, episodes=30, seed=1).returns
    assert fresh != tuple(float(row["return"]) for row in support.rows(run, "eval"))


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
