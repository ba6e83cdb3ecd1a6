"""The progress display in a terminal, a notebook, a file and a closed pipe."""

import os
import pty
import sys
import termios
from types import SimpleNamespace
from unittest import mock

import pytest

import graphrl
from graphrl.cli import main
from graphrl.training import progress

import support
from training.short_runs import SHORT

pytestmark = pytest.mark.usefixtures("fake_loop")


def train_with_progress():
    return graphrl.train("ddpg", **support.small("ddpg", **SHORT))


def test_a_terminal_gets_a_bar(monkeypatch):
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with os.fdopen(terminal, "w") as stdout, os.fdopen(reader, "rb", 0) as screen, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        graphrl.train("ddpg", **support.small("ddpg", max_episode_steps=9))
        stdout.write("THE END\n")
        shown = b""
        while b"THE END" not in shown:
            shown += screen.read(4096)
    assert all(text in shown for text in (b"%|", b"steps/s", b"left", b"The results are in"))


def test_a_notebook_gets_one_output_that_is_cleared_at_the_end(monkeypatch):
    display = mock.Mock()
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=True)))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    train_with_progress()
    display.assert_called_once_with({"text/plain": ""}, raw=True, display_id=True)
    first, *_, last = display.return_value.update.call_args_list
    assert first.args[0]["text/html"].startswith('<progress value="0" max="200">') and first.kwargs == {"raw": True}
    assert last == mock.call({"text/plain": ""}, raw=True)


def test_a_file_gets_plain_lines(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    train_with_progress()
    printed = capsys.readouterr().out
    texts = ("Training ddpg on Pendulum-v1", "step 0/200", "step 50: evaluation return", "after 160 updates")
    assert [text for text in texts if text not in printed] == [] and "\r" not in printed


def test_a_reader_that_leaves_does_not_end_the_run(monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        assert main(["--algo", "ddpg", "--out", "run", *support.flags(support.small("ddpg", **SHORT))]) == 0
    assert support.summary("run")["status"] == "finished"
