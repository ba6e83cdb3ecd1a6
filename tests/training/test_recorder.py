"""A run's logs survive a full disk, a crash, and being saved again by a spreadsheet."""

import errno
import os
import re
from pathlib import Path

import gymnasium as gym
import pytest

import graphrl
from graphrl import InputError, RunError
from graphrl.experiments import curves
from graphrl.extend import Callback
from graphrl.store.folder import RunFolder
from graphrl.store.logs import Log, read_rows

import support
from sample_envs import Counter
from training.short_runs import LOGS, assert_same, train

pytestmark = pytest.mark.usefixtures("fake_loop")


def test_a_row_of_progress_averages_the_last_100_episodes():
    run = train(max_episode_steps=1, total_timesteps=130, eval_freq=0)
    progress, returns = run.progress, run.episodes["return"]
    assert progress["step"].tolist() == progress["episode_count"].tolist() == [50, 100, 130]
    assert progress["updates"].tolist() == [10, 60, 90] and progress["episode_length_mean"].tolist() == [1, 1, 1]
    windows = [returns[:50], returns[:100], returns[30:]]
    assert progress["episode_return_mean"] == pytest.approx([window.mean() for window in windows])
    assert progress["episode_return_std"] == pytest.approx([window.std() for window in windows])


def test_rows_that_a_full_disk_refused_come_back_from_the_checkpoint(monkeypatch):
    def refuse(log, flush=Log.flush):
        if log._pending and int(log._pending[-1]["step"]) > 60:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        flush(log)

    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"step 100\. Cannot write .*No space left"):
        patch.setattr(Log, "flush", refuse)
        train("run")
    assert_same(graphrl.resume("run", quiet=True), train())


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


def test_lost_rows_are_reported_and_an_unreadable_log_is_left_alone(caplog):
    train("run", stop_at=100)
    log = Path("run/episodes.csv")
    log.write_text(text := log.read_text().replace(",", ";"))
    with pytest.raises(InputError, match=r"episodes\.csv is damaged"):
        graphrl.resume("run", quiet=True)
    assert log.read_text() == text
    log.unlink()
    graphrl.resume("run", quiet=True)
    assert "has lost 10 of its 11 rows" in caplog.text and len(read_rows(log)) == 12


TEXTS = ["a\0b", "x" * 140_000, "\ud800", "0011", "=1+1", " two\r\nlines ", '"', "", "nan", "café, 1"]


def test_text_and_large_integers_survive_a_resume():
    class WithInfo(gym.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {"id": 2**60 + 1, **{f"a\n{i}": text for i, text in enumerate(TEXTS)}}

    keys = ["id", *(f"a\n{i}" for i in range(len(TEXTS)))]
    env = lambda: WithInfo(Counter())  # noqa: E731
    run = support.train("a2c", env, log_info=keys, stop_at=32, total_timesteps=64)
    episodes = graphrl.resume(run, env=env, quiet=True).episodes
    assert [episodes[key].tolist() for key in keys] == [[value] * 16 for value in (2**60 + 1, *TEXTS)]
    assert ",=1+1" not in Path(run, "episodes.csv").read_text()
