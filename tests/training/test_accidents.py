"""The ordinary accidents of a shared machine lose nothing: signals, failed watching, edited folders, a lack of room."""

import errno
import os
import re
import shutil
import signal
import sys
import time
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import graphrl
from graphrl import InputError, RunError
from graphrl.cli import main
from graphrl.core import resources
from graphrl.data import moments
from graphrl.experiments import curves
from graphrl.extend import Callback
from graphrl.store import archive
from graphrl.store.folder import RunFolder
from graphrl.store.logs import Log, read_rows
from graphrl.store.results import Evaluation
from graphrl.store.tensorboard import TensorBoardWriter
from graphrl.training import signals

import support

LOGS = ("progress", "episodes", "eval", "hashes")
SHORT = {"max_episode_steps": 9, "eval_freq": 50, "eval_episodes": 2, "checkpoint_freq": 0}


def train(out=None, env="Pendulum-v1", **settings):
    return support.train("ddpg", env, out, **SHORT | settings)


def assert_same(run, whole, logs=LOGS[:3]):
    assert run.exact and run.weights_sha256 == whole.weights_sha256
    assert [support.rows(run, name) for name in logs] == [support.rows(whole, name) for name in logs]
    assert len({archive.read(RunFolder(one).checkpoints.best)["steps"] for one in (run, whole)}) == 1


class Signal(Callback):
    """Signals this process and those that it has started since, as a scheduler does."""

    def __init__(self, number):
        self.number, self.others = number, psutil.Process().children()

    def on_episode(self, step, score, length):
        if step == 72:
            for process in (*set(psutil.Process().children()) - set(self.others), psutil.Process()):
                process.send_signal(self.number)


@pytest.mark.parametrize(
    ("number", "where"),
    [(signal.SIGHUP, {}), (signal.SIGTERM, {"env_processes": 1}), (signal.SIGUSR1, {"env_python": sys.executable})],
)
def test_a_signal_to_all_of_a_jobs_processes_saves(number, where):
    with pytest.raises(SystemExit) as stop:
        train("run", callbacks=[Signal(number)], **where | {"eval_freq": 0})
    assert stop.value.code == 128 + number and support.summary("run")["steps"] == 72
    assert_same(graphrl.resume("run", quiet=True), train(eval_freq=0))


class KillEnvs(Signal):
    def on_episode(self, step, score, length):
        for process in set(psutil.Process().children()) - set(self.others) if step == 72 else ():
            process.kill()


@pytest.mark.parametrize("where", [{"env_processes": 1}, {"env_python": sys.executable}])
def test_a_lost_environment_process_is_replaced(where, monkeypatch, caplog):
    monkeypatch.setattr("graphrl.envs.vector.auto_restart.STEPS_PER_SNAPSHOT", 30)
    assert_same(train(callbacks=[KillEnvs(None)], eval_freq=0, **where), train(eval_freq=0))
    assert "Another has taken its place" in caplog.text


def test_under_nohup_a_closed_terminal_does_not_stop_the_run():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert train(callbacks=[Signal(signal.SIGHUP)]).status == "finished"
    finally:
        signal.signal(signal.SIGHUP, before)


def test_an_environment_that_hangs_does_not_block_a_stop(monkeypatch, caplog):
    class Hangs(gym.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            if self.steps == 120:
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(100)
            return super().step(action)

    monkeypatch.setattr(signals, "PATIENCE_SECONDS", 0.2)
    with pytest.raises(SystemExit):
        train("run", lambda: Hangs(gym.make("Pendulum-v1")), checkpoint_freq=50)
    assert "gave no answer" in caplog.text and "step-000000000100.npz" in caplog.text
    assert support.summary("run")["status"] == "interrupted"


def test_a_hung_environments_process_does_not_outlive_a_killed_run():
    Path("hangs.py").write_text(
        "import os, pathlib, time, gymnasium as gym\n"
        "class Env(gym.Wrapper):\n"
        "    def __init__(self): super().__init__(gym.make('Pendulum-v1'))\n"
        "    def step(self, action): pathlib.Path('pid').write_text(f'{os.getpid()} '); time.sleep(100)\n"
    )
    driver = support.forked("--algo=ddpg", "--env=hangs.py:Env", "--set=env_processes=1")
    support.wait_for(lambda: Path("pid").exists() and Path("pid").read_text().endswith(" "), driver)
    child = psutil.Process(int(Path("pid").read_text()))
    driver.kill()
    support.wait_for(lambda: support.gone(child), seconds=30)


def test_the_same_command_starts_continues_and_then_leaves_a_run(caplog):
    shutil.copy(support.SAMPLE_ENVS, "envs.py")
    settings = {"env": "envs.py:Counter", "learning_rate": [[0, 1e-3], ["100%", 0]], "resume": True}
    Path("run").mkdir()
    for left_by_a_kill in (".lock", "manifest.json", "config.yaml.partial"):
        Path("run", left_by_a_kill).touch()
    assert [train("run", stop_at=100, **settings).steps for _ in range(2)] == [100, 100]
    finished = train("run", **settings)
    assert_same(finished, train("whole", **settings))
    before = Path("run/manifest.json").read_text()
    assert train("run", **settings) == finished and Path("run/manifest.json").read_text() == before
    with pytest.raises(InputError, match=r"other settings: gamma is 0\.99 there"):
        train("run", gamma=0.5, **settings)
    Path("other").mkdir()
    with pytest.raises(InputError, match="other settings: env is"):
        train("run", **settings | {"env": f"{shutil.copy('envs.py', 'other')}:Counter"})
    assert main(["--algo", "ddpg", "--resume"]) == 2


@pytest.mark.parametrize("hook", ["on_log", "on_evaluation", "on_episode", "progress_columns", "episode_columns"])
def test_a_failing_callback_leaves_a_checkpoint_of_the_step_that_was_reached(hook):
    calls = iter([None] * 2)
    with pytest.raises(StopIteration):
        train("run", callbacks=[type("Fails", (Callback,), {hook: lambda *_: next(calls)})()])
    assert RunFolder("run").checkpoints.newest()["steps"] == support.summary("run")["steps"] > 0
    assert_same(graphrl.resume("run", quiet=True), train())


def test_the_run_is_saved_before_its_last_evaluation(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("graphrl.loops.evaluator.Player.play", lambda *_: sys.exit())  # As good as a crash.
        train("run", eval_freq=200)
    assert RunFolder("run").checkpoints.newest()["steps"] == 200
    assert_same(graphrl.resume("run", quiet=True), train(eval_freq=200))


def test_rows_that_a_full_disk_refused_come_back_from_the_checkpoint(monkeypatch):
    def refuse(log, flush=Log.flush):
        if log._waiting and int(log._waiting[-1]["step"]) > 60:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        flush(log)

    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"step 100\. Cannot write .*No space left"):
        patch.setattr(Log, "flush", refuse)
        train("run")
    assert_same(graphrl.resume("run", quiet=True), train())


def test_returns_that_differ_only_by_rounding_make_a_histogram():
    board = TensorBoardWriter(Path(), graphrl.extend.tf.Graph(), 0)
    board.histograms(1, {"returns": np.array([0.1 + 0.2 + 0.3, 0.6]), "zeros": np.zeros(3)})
    *_, event = graphrl.extend.tf.train.summary_iterator(str(next(Path().glob("events*"))))
    assert [sum(value.histo.bucket) for value in event.summary.value] == [2, 3]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.rstrip("\n"),
        lambda text: text[:-4],
        lambda text: text + ",,\n\n",
        lambda text: text + "\0\0\0,3\n",
    ],
    ids=["windows", "no last line end", "cut in a row", "empty rows", "zeros after a crash"],
)
def test_logs_that_were_saved_again_resume_as_clean_ones(save, caplog):
    train("run", stop_at=100)
    for path in Path("run").glob("*.csv"):
        path.write_bytes(save(path.read_text()).encode())
    assert graphrl.verify("run").identical
    assert_same(graphrl.resume("run", quiet=True), train(), LOGS)
    assert not caplog.text


@pytest.mark.parametrize(("stop_at", "lost"), [(None, 0), (100, 1)], ids=["finished", "may be half written"])
def test_a_last_row_without_its_line_end_counts_once_the_run_has_finished(stop_at, lost):
    run = train("run", stop_at=stop_at)
    steps, log = run.progress["step"].tolist(), Path("run/progress.csv")
    log.write_text(text := log.read_text().rstrip("\n"))
    assert run.progress["step"].tolist() == curves.read(run.path, "step").x.tolist() == steps[: len(steps) - lost]
    log.write_text(text.rpartition(",")[0])
    assert run.progress["step"].tolist() == steps[:-1]


@pytest.mark.parametrize(("old", "new"), [("\n$", ""), (",", ";")])
def test_a_log_that_is_saved_again_while_the_run_goes_on_costs_nothing(old, new):
    log, before = Path("run/progress.csv"), []

    class Saves(Callback):
        def on_log(self, row):
            if row["step"] == 100:
                before.append(log.read_text())
                log.write_text(re.sub(old, new, before[0]) + new)

    try:
        run = train("run", callbacks=[Saves()])
    except RunError:
        assert new and RunFolder("run").checkpoints.newest()["steps"] == 150
        log.write_text(before[0])
        run = graphrl.resume("run", quiet=True)
    assert_same(run, train())


def test_lost_rows_are_told_and_unreadable_ones_are_kept(caplog):
    train("run", stop_at=100)
    log = Path("run/episodes.csv")
    log.write_text(text := log.read_text().replace(",", ";"))
    with pytest.raises(InputError, match=r"episodes\.csv is damaged"):
        graphrl.resume("run", quiet=True)
    assert log.read_text() == text
    log.unlink()
    graphrl.resume("run", quiet=True)
    assert "has lost 10 of its 11 rows" in caplog.text and len(read_rows(log)) == 12


@given(st.lists(st.integers(0, 2), min_size=1, max_size=12), st.integers(0, 12), st.integers(0, 200))
def test_a_log_that_is_cut_anywhere_never_fuses_or_repeats_rows(gaps, flushed, cut):
    rows = [{"step": str(step), "value": f"{i}.25"} for i, step in enumerate(np.cumsum(gaps))]
    (path := Path("log.csv")).unlink(missing_ok=True)
    log = Log(path, ["step", "value"], 0)
    for part in (rows[:flushed], rows[flushed:]):
        log.write(part)
        state = log.get_state()
    path.write_bytes(path.read_bytes()[:cut])
    whole = read_rows(path)
    Log(path, ["step", "value"], sum(gaps), state)
    assert read_rows(path) == [row for row in rows if row in whole or row["step"] == rows[-1]["step"]]


@pytest.mark.parametrize(
    "line", ["gamma: 0.5", "hidden_sizes: [8]", "num_envs: 2", "buffer_size: 999", "prioritized: true"]
)
def test_an_edited_config_meets_the_rules_of_set(line):
    train("run", stop_at=100)
    key, config = line.partition(":")[0], Path("run/config.yaml")
    kept = [one for one in config.read_text().splitlines() if not one.startswith((f"{key}:", "log_freq:"))]
    before = next(one for one in config.read_text().splitlines() if one.startswith(f"{key}:"))
    config.write_text("\n".join([*kept, line, "log_freq: 25"]))
    with pytest.raises(InputError, match=f"config.yaml has been edited, and {key} cannot change"):
        graphrl.resume("run", quiet=True)
    config.write_text("\n".join([*kept, before, "log_freq: 25"]))
    assert graphrl.resume("run", quiet=True).exact and len(support.rows("run", "progress")) == 6


def test_a_longer_run_of_a_finished_ones_config_is_told_that_its_rate_ends_early(caplog):
    run = train(learning_rate=[[0, 1e-3], ["100%", 0]])
    assert not caplog.text
    graphrl.train(config=run, total_timesteps=210, quiet=True)
    assert "learning_rate is 0 from step 200 on" in caplog.text


def test_a_pauses_evaluation_does_not_become_the_best(monkeypatch):
    scores = {50: 1.0, 70: 9.0, 100: 2.0, 150: 1.0, 200: 0.0, 20: 5.0}
    monkeypatch.setattr(Evaluation, "mean", property(lambda evaluation: scores[evaluation.step]))
    train("run", stop_at=20)
    bests = [graphrl.load("run", best=True).step]
    for stop_at in (70, None):
        graphrl.resume("run", stop_at=stop_at, quiet=True)
        bests.append(graphrl.load("run", best=True).step)
    assert bests == [20, 70, 100]


def test_more_checkpoints_are_kept_and_each_loads_wherever_it_is():
    train("run", checkpoint_freq=40, keep_checkpoints=4)
    paths = RunFolder("run").checkpoints.paths()
    assert [graphrl.load(path).step for path in paths] == [200, 160, 120, 80]
    scores = graphrl.evaluate(paths[2], episodes=1).returns
    paths[2].rename("alone.npz")
    shutil.rmtree("run")
    assert graphrl.evaluate("alone.npz", episodes=1).returns == scores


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


def test_a_study_notices_a_change_in_a_module_beside_its_environment(jobs_in_this_process, capsys):
    Path("study_rules.py").write_text("ID = 'Pendulum-v1'")
    Path("env.py").write_text("import gymnasium, study_rules\ndef make(): return gymnasium.make(study_rules.ID)")
    command = ["sweep", "--algo=ddpg", "--env=env.py:make", "--seeds=1", *support.flags(support.small("ddpg", **SHORT))]
    assert main(command) == main(command) == 0
    Path("study_rules.py").write_text("ID = 'MountainCarContinuous-v0'")
    assert main(command) == 2 and "code has changed" in capsys.readouterr().err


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


@pytest.mark.parametrize(
    ("line", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")]
)
def test_the_limit_of_a_group_above_the_processs_own_counts(line, file, monkeypatch):
    dataset = support.logged_steps(gym.make("CartPole-v1"))
    Path("own").write_text(f"3:cpu:/other\n{line}\n")
    (Path(file).parent / "step").mkdir(parents=True)
    (Path(file).parent / "step" / Path(file).name).write_text("max\n")
    Path(file).write_text("1000\n")
    monkeypatch.setattr(resources, "CGROUPS", Path())
    monkeypatch.setattr(resources, "OWN_CGROUPS", Path("own"))
    with pytest.raises(InputError, match=r"The dataset logged\.npz needs"):
        support.plan("cql", "CartPole-v1", dataset=dataset)


def test_a_datasets_moments_are_taken_in_pieces_and_are_the_same_to_the_bit(monkeypatch):
    monkeypatch.setattr(moments, "PIECE", 5000)
    samples, found = np.random.default_rng(0).normal(3, 2, (100_000, 2, 3)).astype("f"), moments.Moments((2, 3))
    tracemalloc.start()
    found.add(samples)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < 0.2 * samples.nbytes
    assert_array_equal(found.mean, mean := samples.astype(float).mean(axis=0))
    assert_array_equal(found.squares, np.square(samples - mean).sum(axis=0))
