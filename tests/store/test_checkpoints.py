"""Which checkpoints a run keeps, and how it recovers from damage, full disks, signals and kills."""

import errno
import json
import os
import random
import shutil
import signal
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import graphrl
from graphrl import InputError, RunError
from graphrl.cli import main
from graphrl.store import archive
from graphrl.store.checkpoints import Checkpoints
from graphrl.store.logs import Log

import support
from suite import exercised


def saved(folder):
    return sorted(path.name for path in Path(folder, "checkpoints").glob("*"))


def assert_same_run(run, whole):
    assert run.weights_sha256 == whole.weights_sha256
    for name in ("progress", "episodes", "eval", "hashes"):
        assert support.rows(run, name) == support.rows(whole, name)


def test_the_newest_two_and_the_best_are_kept():
    run = support.train("sac", checkpoint_freq=60, eval_freq=50, learning_rate=0.05, max_episode_steps=30)
    assert saved(run) == ["best.npz", "step-000000000180.npz", "step-000000000200.npz"]
    best = max(reversed(support.rows(run, "eval")), key=lambda row: float(row["return"]))
    assert graphrl.load(run, best=True).step == int(best["step"])
    assert "replay" not in archive.read(run.path / "checkpoints/best.npz")


def test_checkpoints_by_the_clock():
    assert len(saved(support.train("sac", checkpoint_freq=0, checkpoint_minutes=1e-4))) == 3


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-99], lambda data: data.replace(b"PCG64", b"PCG65"), lambda _: b""]
)
def test_a_damaged_checkpoint_is_skipped_and_does_not_count_among_those_kept(damage, caplog):
    checkpoints = Checkpoints(Path("checkpoints"))
    for steps in (1, 3):
        checkpoints.save({"steps": steps, "rng": "PCG64"})
    newest = checkpoints.paths()[0]
    newest.write_bytes(damage(newest.read_bytes()))
    assert checkpoints.newest()["steps"] == 1 and f"{newest} is damaged" in caplog.text
    checkpoints.save({"steps": 2})
    assert saved(".") == ["step-000000000001.npz", "step-000000000002.npz", "step-000000000003.damaged"]


def test_a_run_resumes_from_the_checkpoint_before_a_damaged_one():
    whole, run = (support.train("sac", checkpoint_freq=60, eval_freq=50, stop_at=stop) for stop in (None, 150))
    (run.path / "checkpoints/step-000000000150.npz").write_bytes(b"")
    assert_same_run(graphrl.resume(run), whole)


def test_a_full_disk_leaves_the_previous_checkpoint(monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    run = support.train("sac", stop_at=100)
    with monkeypatch.context() as patch:
        patch.setattr(np.lib.format, "write_array", full)
        with pytest.raises(RunError, match=r"No space left.*last good checkpoint.*0100"):
            graphrl.resume(run)
    assert saved(run) == ["best.npz", "step-000000000100.npz"]
    assert graphrl.resume(run).weights_sha256 == support.train("sac").weights_sha256


def test_too_little_disk_is_reported_at_the_start(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=50e6))
    with pytest.raises(InputError, match=r"will need 0\.1 GB.*checkpoint_replay=false"):
        support.train("sac", buffer_size=10**6, total_timesteps=10**6)
    assert support.train("sac", buffer_size=10**6, total_timesteps=10**6, checkpoint_replay=False, stop_at=5).steps == 5


def test_newer_formats_are_refused_by_name():
    run = support.train("sac", stop_at=5)
    with zipfile.ZipFile(run.path / "checkpoints/step-000000000009.npz", "w") as newer:
        newer.writestr("state.json", json.dumps({"format": 9}))
    with pytest.raises(InputError, match=r"0009\.npz has format version 9.*Upgrade graphrl"):
        graphrl.resume(run)
    (run.path / "manifest.json").write_text('{"format": 7}')
    with pytest.raises(InputError, match=r"manifest\.json has format version 7"):
        graphrl.load(run)


def test_ctrl_c_saves_a_checkpoint_from_which_the_run_resumes_exactly(monkeypatch, capsys):
    write, pending = Log.write, [signal.SIGINT]

    def write_and_interrupt(log, rows):
        write(log, rows := list(rows))
        if pending and any(row["step"] >= 100 for row in rows):
            signal.raise_signal(pending.pop())

    monkeypatch.setattr(Log, "write", write_and_interrupt)
    assert main(["--algo", "sac", "--out", "run", *support.flags(support.small("sac"))]) == 128 + signal.SIGINT
    assert "resume run" in "".join(capsys.readouterr())
    stopped = support.summary("run")
    assert stopped["status"] == "interrupted" and saved("run") == [f"step-{stopped['steps']:012d}.npz"]
    assert graphrl.resume("run").weights_sha256 == support.train("sac").weights_sha256


@pytest.mark.thorough
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_from_another_process_does_the_same(number):
    settings = support.small("sac", total_timesteps=10**6)
    process = support.forked("--algo", "sac", "--out", "run", *support.flags(settings))
    support.wait_for(lambda: len(support.rows("run", "progress")) > 2, process)
    os.kill(process.pid, number)
    process.join(60)
    printed = Path("printed.txt").read_text()
    assert process.exitcode == 128 + number and "resume run" in printed and "Traceback" not in printed
    stopped = support.summary("run")
    assert stopped["status"] == "interrupted" and saved("run") == [f"step-{stopped['steps']:012d}.npz"]
    end = stopped["steps"] + 100
    assert (
        graphrl.resume("run", stop_at=end).weights_sha256
        == support.train("sac", stop_at=end, **settings).weights_sha256
    )


def test_a_run_resumes_exactly_from_whatever_a_kill_leaves_on_disk(monkeypatch):
    """A copy of the folder, taken while the run writes to it, is what SIGKILL would leave at that moment."""
    moments = {
        "before the first checkpoint": lambda run: (run / "config.yaml").exists(),
        "in a save": lambda run: any(run.glob("checkpoints/step*.partial")) and any(run.glob("checkpoints/step*.npz")),
        "in a save of the best": lambda run: {"best.npz", "best.npz.partial"} <= set(saved(run)),
        "with logs ahead": lambda run: "step-000000000150.npz" in saved(run) and len(support.rows(run, "progress")) > 4,
    }
    watched = Path("run")

    def copying(function):
        def call(*args):
            function(*args)
            for name, has_come in moments.items():
                if not Path(f"{watched} {name}").exists() and has_come(watched):
                    shutil.copytree(watched, f"{watched} {name}")

        return call

    monkeypatch.setattr(os, "fsync", copying(lambda descriptor: None))
    monkeypatch.setattr(Log, "flush", copying(Log.flush))
    settings = exercised("dqn", noisy_layers=0, dueling=False, checkpoint_freq=150, eval_freq=120)
    whole = support.train("dqn", out=watched, **settings)
    watched = Path("run before the first checkpoint")  # Its resume is killed as well.
    for name in (*moments, "before the first checkpoint in a save"):
        resumed = graphrl.resume(f"run {name}", quiet=True)
        assert_same_run(resumed, whole)
        assert resumed.exact and saved(resumed) == saved(whole), name


@pytest.mark.thorough
def test_twenty_kills_end_with_the_unbroken_run():
    settings = exercised("dqn", noisy_layers=0, dueling=False, total_timesteps=9000, checkpoint_freq=150, eval_freq=400)
    rng, folder, kills_in_a_save = random.Random(0), Path("run"), 0
    for kill in range(20):
        arguments = (
            ["resume", "run"]
            if kill
            else ["--algo", "dqn", "--out", "run", *support.flags(support.small("dqn", **settings))]
        )
        process = support.forked(*arguments)
        if kill == 0:  # Before the first checkpoint.
            support.wait_for((folder / "config.yaml").exists, process)
        else:
            support.wait_for(lambda: "from step" in Path("printed.txt").read_text(), process)
            time.sleep(rng.uniform(0, 0.08))
            if kill % 2:
                support.wait_for(lambda: any(folder.glob("checkpoints/step*.partial")), process)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        kills_in_a_save += any(folder.glob("checkpoints/step*.partial"))
    assert kills_in_a_save >= 3
    resumed, whole = graphrl.resume("run", quiet=True), support.train("dqn", **settings)
    assert_same_run(resumed, whole)
    assert resumed.exact
