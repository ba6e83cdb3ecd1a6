"""Paths inside a Ray job's working directory. tests/distributed/test_real_clusters.py submits real jobs."""

import shutil
from pathlib import Path

import gymnasium as gym
import pytest

import graphrl
from graphrl import InputError
from graphrl.cli import main
from graphrl.distributed import cluster, ray_job
from graphrl.store.folder import RunFolder

import support
from training.short_runs import assert_same, train

pytestmark = pytest.mark.usefixtures("fake_loop")


@pytest.fixture
def new_job(tmp_path, monkeypatch):
    """Return a function that enters a new upload of the project. It deletes the last one, and the record of trust."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv(cluster.RAY_JOB_VARIABLE, "{}")
    monkeypatch.setenv(ray_job.STOP_WAIT_VARIABLE, "3")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "ray" / "data"))
    monkeypatch.setattr(ray_job, "is_on_head", lambda: True)
    monkeypatch.setattr(cluster, "connected", None)
    (project := tmp_path / "project").mkdir()
    shutil.copy(support.SAMPLE_ENVS, project / "envs.py")
    numbers = iter(range(9))

    def enter():
        shutil.rmtree(tmp_path / "ray", ignore_errors=True)
        upload = tmp_path / "ray/runtime_resources/working_dir_files" / str(next(numbers))
        monkeypatch.chdir(shutil.copytree(project, upload))

    monkeypatch.chdir(project)
    return enter


def test_a_run_outlives_its_upload_and_goes_on_with_the_same_code_only(new_job):
    settings = {"env": "envs.py:Counter", "resume": True}
    whole = train(Path("../whole").resolve(), **settings)
    new_job()
    assert train("runs/a", stop_at=100, **settings).path == Path.home() / "graphrl-jobs/runs/a"
    assert graphrl.open_run("runs/a").steps == 100
    new_job()
    Path("envs.py").write_text(Path("envs.py").read_text() + "EDITED = True")
    with pytest.raises(InputError, match=r"envs\.py has been edited"):
        train("runs/a", **settings)
    new_job()
    assert graphrl.resume("runs/a", stop_at=150, quiet=True).steps == 150
    new_job()
    assert_same(train("runs/a", **settings), whole)


def test_a_run_finds_its_dataset_in_the_next_upload(new_job):
    name = support.logged_steps(gym.make("Pendulum-v1"))
    for stop_at in (4, 8):
        new_job()
        run = support.train("bc", "Pendulum-v1", "run", dataset=name, total_timesteps=12, stop_at=stop_at, resume=True)
    assert run.steps == 8 and RunFolder(run).read_config().values["dataset"] == str(Path(name).resolve())


def test_default_folders_and_exported_files_outlive_the_job(new_job):
    new_job()
    run = train(None)
    assert run.path.parent == Path.home() / "graphrl-jobs/runs"
    assert main(["plot", str(run.path), "--to", "curves.svg"]) == 0
    assert (Path.home() / "graphrl-jobs/curves.svg").is_file()
    assert main(["compare", str(run.path), "--to", "table.md", "--to", "table.csv"]) == 0
    assert sorted(path.name for path in Path.home().glob("graphrl-jobs/table.*")) == ["table.csv", "table.md"]


def test_an_uploaded_run_and_a_machine_that_may_vanish_are_refused(new_job, monkeypatch, tmp_path):
    train("local", stop_at=100)
    new_job()
    with pytest.raises(InputError, match="local was uploaded with the job"):
        graphrl.resume("local")
    monkeypatch.setattr(ray_job, "is_on_head", lambda: False)
    for out in ("new", None):
        with pytest.raises(InputError, match="does not run on the head node"):
            train(out)
    assert train(tmp_path / "shared").path == tmp_path / "shared"
