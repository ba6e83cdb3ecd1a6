"""A run's folder on a real, private Ray, with a shell script in place of the run."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from graphrl.distributed import cluster, remote_runs

import support

# It adds a line to its log, names its actor and its folder, and then waits. After SIGTERM it saves slowly.
RUN = """
trap 'sleep 1; echo saved >> log; exit 143' TERM
echo began >> log; echo $PPID $PWD > next; mv next actor
while [ -e log ]; do sleep 0.1; done
"""


@pytest.mark.thorough
def test_a_run_that_loses_its_actor_goes_on_from_what_came_back_and_saves_at_a_stop(monkeypatch, caplog):
    monkeypatch.setattr(remote_runs, "SYNC_SECONDS", 0.5)
    (folder := Path("run")).mkdir()
    (folder / "run.sh").write_text(RUN)
    with cluster.connected(None, 1), contextlib.closing(remote_runs.RemoteRuns("stderr.txt")) as runs:
        poll = runs.start(folder, {"CPU": 1}, lambda copy: subprocess.Popen(["sh", "run.sh"], cwd=copy))
        support.wait_for(lambda: poll() or (folder / "actor").exists())
        actor, copy = (first := (folder / "actor").read_text()).split()
        os.kill(int(actor), signal.SIGKILL)
        support.wait_for(lambda: poll() or ((folder / "actor").read_text() != first and not Path(copy).exists()))
    assert poll() == 143 and (folder / "log").read_text().split() == ["began", "began", "saved"]
    assert caplog.text.count("lost with its machine") == 1
    assert not Path((folder / "actor").read_text().split()[1]).exists()
