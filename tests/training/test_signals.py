"""A signal saves and stops a run, and an environment's process neither ends early nor outlives the run."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import gymnasium as gym
import psutil
import pytest

import graphrl
from graphrl.extend import Callback
from graphrl.store.folder import RunFolder
from graphrl.training import signals

import support
from training.short_runs import assert_same, train


class AtStep72(Callback):
    """Sends a signal to the processes that the run has started and, like a scheduler, to the run's own."""

    def __init__(self, number, *, to_run=True):
        self.number, self.to_run, self.others = number, to_run, psutil.Process().children()

    def on_episode(self, step, score, length):
        if step == 72:
            for process in set(psutil.Process().children()) - set(self.others):
                process.send_signal(self.number)
            if self.to_run:
                os.kill(os.getpid(), self.number)


@contextlib.contextmanager
def disposition(number, handler):
    """Set a signal's handler, whatever the test process inherited: nohup ignores SIGHUP, and `&` SIGINT."""
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_saves_and_then_ends_the_program(number, fake_loop):
    def outside_the_run(*_):
        pytest.fail("the run did not handle the signal")

    with disposition(number, outside_the_run):
        with pytest.raises(KeyboardInterrupt if number == signal.SIGINT else SystemExit) as stop:
            train("run", callbacks=[AtStep72(number)])
        assert signal.getsignal(number) is outside_the_run
    assert number == signal.SIGINT or stop.value.code == 128 + number
    assert (support.summary("run")["status"], support.summary("run")["steps"]) == ("interrupted", 72)
    assert_same(graphrl.resume("run", quiet=True), train())


def test_under_nohup_sighup_stays_ignored(fake_loop):
    with disposition(signal.SIGHUP, signal.SIG_IGN):
        assert train(callbacks=[AtStep72(signal.SIGHUP)]).status == "finished"
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


def test_a_second_ctrl_c_stops_without_saving(fake_loop):
    with pytest.raises(KeyboardInterrupt):
        train("run", callbacks=[AtStep72(signal.SIGINT), AtStep72(signal.SIGINT)])
    assert support.summary("run")["status"] == "interrupted" and not RunFolder("run").checkpoints.paths()


@pytest.mark.parametrize(
    ("number", "where"), [(signal.SIGTERM, {"env_processes": 1}), (signal.SIGUSR1, {"env_python": sys.executable})]
)
def test_an_environments_process_survives_the_signal_and_is_replaced_if_killed(number, where, monkeypatch, caplog):
    monkeypatch.setattr("graphrl.envs.vector.auto_restart.STEPS_PER_SNAPSHOT", 30)
    settings = {"eval_freq": 0, "eval_episodes": 0}

    class KillsLater(AtStep72):
        def on_episode(self, step, score, length):
            super().on_episode(step - 45, score, length)

    with pytest.raises(SystemExit) as stop:
        train("run", callbacks=[AtStep72(number)], **settings | where)
    assert stop.value.code == 128 + number and support.summary("run")["steps"] == 72 and not caplog.text
    resumed = graphrl.resume("run", quiet=True, callbacks=[KillsLater(signal.SIGKILL, to_run=False)])
    assert_same(resumed, train(**settings))
    assert "Another has taken its place" in caplog.text


def test_an_environment_that_hangs_does_not_block_a_stop(monkeypatch, caplog):
    class Hangs(gym.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            if self.steps == 120:
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(100)
            return super().step(action)

    monkeypatch.setattr(signals, "HANG_SECONDS", 0.1)
    with pytest.raises(SystemExit):
        train("run", lambda: Hangs(gym.make("Pendulum-v1")), checkpoint_freq=50)
    assert "gave no answer" in caplog.text and "step-000000000100.npz" in caplog.text
    assert support.summary("run")["status"] == "interrupted"


def test_a_hung_environments_process_does_not_outlive_a_killed_run():
    Path("hangs.py").write_text(
        "import os, pathlib, sys, time, gymnasium as gym\n"
        "if watchdog := sys.modules.get('graphrl_standalone.parent_watchdog'):  # Its name in the subprocess.\n"
        "    watchdog.CLOSE_SECONDS = 0\n"
        "class Env(gym.Wrapper):\n"
        "    def __init__(self): super().__init__(gym.make('Pendulum-v1'))\n"
        "    def step(self, action): pathlib.Path('pid').write_text(f'{os.getpid()} '); time.sleep(100)\n"
    )
    settings = support.small("ddpg", env_processes=1, **support.TINY)
    driver = support.forked("--algo=ddpg", "--env=hangs.py:Env", *support.flags(settings))
    support.wait_for(lambda: Path("pid").exists() and Path("pid").read_text().endswith(" "), driver)
    child = psutil.Process(int(Path("pid").read_text()))
    driver.kill()
    support.wait_for(lambda: support.gone(child), seconds=30)
