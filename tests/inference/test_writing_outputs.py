"""Exports and datasets under odd paths, and when writing or checking them fails."""

import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import graphrl

import support
from training.short_runs import run_restricted

STORED = support.ROOT / "tests/stored/format-2/td3"


@pytest.mark.parametrize("format", ["savedmodel", "saver"])
def test_a_path_with_brackets_can_be_exported_to(format):
    assert (graphrl.export(STORED, "rate[0.1]/a*", format=format) / "graphrl.json").is_file()
    assert [path.name for path in Path("rate[0.1]").iterdir()] == ["a*"]


def test_a_dataset_that_cannot_be_written_gives_one_line_and_leaves_nothing():
    """This needs a whole process, because HDF5 would report a failed write again as the process exits."""
    Path("out").mkdir()
    arguments = [*support.RUN, "collect", shutil.copytree(STORED, "run"), "--episodes", "2", "--to", "out/steps.hdf5"]
    result = subprocess.run(
        arguments,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)),
    )
    assert result.returncode == 2 and result.stderr.startswith("error: Cannot write") and result.stderr.count("\n") == 1
    assert not list(Path("out").iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_an_export_that_cannot_be_written_gives_one_line_and_leaves_nothing():
    Path("out").mkdir()
    status, printed = run_restricted(
        lambda pid: resource.prlimit(pid, resource.RLIMIT_FSIZE, (3000, 3000)),
        *("export", shutil.copytree(STORED, "run"), "--to", "out/policy"),
    )
    assert status == 2 and printed.startswith("error: Cannot write") and printed.count("\n") == 1
    assert not list(Path("out").iterdir())


def test_an_export_that_differs_is_not_written(monkeypatch):
    monkeypatch.setattr("graphrl.runtime.serving._to_env", lambda action, spec: action)
    with pytest.raises(graphrl.RunError, match="action differs"):
        graphrl.export(STORED, "out")
    assert not Path("out").exists()
