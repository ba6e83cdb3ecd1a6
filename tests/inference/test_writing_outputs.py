"""Exports and datasets under odd paths, and when writing or checking them fails."""

import resource
import shutil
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


def test_a_failed_hdf5_write_is_not_reported_again_as_the_process_exits():
    result = support.python(
        "import contextlib, resource, numpy as np\nfrom graphrl.data import dataset_files\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))\n"
        "with contextlib.suppress(OSError), open('steps.hdf5', 'w+b') as file:\n"
        "    dataset_files.write(file, {'rewards': np.random.default_rng(0).random(10_000)}, hdf5=True)\n"
    )
    assert not result.stderr and Path("steps.hdf5").stat().st_size <= 3000


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize("command", ["export run --to out/policy", "collect run --episodes 2 --to out/steps.hdf5"])
def test_an_output_that_cannot_be_written_gives_one_line_and_leaves_nothing(command):
    Path("out").mkdir()
    shutil.copytree(STORED, "run")
    status, printed = run_restricted(
        lambda pid: resource.prlimit(pid, resource.RLIMIT_FSIZE, (3000, 3000)), *command.split()
    )
    assert status == 2 and printed.startswith("error: Cannot write") and printed.count("\n") == 1
    assert not list(Path("out").iterdir())


def test_an_export_that_differs_is_not_written(monkeypatch):
    monkeypatch.setattr("graphrl.runtime.serving._to_env", lambda action, spec: action)
    with pytest.raises(graphrl.RunError, match="action differs"):
        graphrl.export(STORED, "out")
    assert not Path("out").exists()
