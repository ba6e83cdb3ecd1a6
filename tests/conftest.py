import gc
import os

import pytest
from hypothesis import settings

from graphrl import RunError
from graphrl.core import backend, global_rngs
from graphrl.experiments import run_job

import fast_graphs
from shared_graphs import Pool
from training.fake_loop import fake_loop  # noqa: F401

backend.prepare()
os.environ.setdefault("RAY_worker_niceness", "0")  # Ray's 15 starves its workers beside the other test process.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", ORT_DISABLE_TELEMETRY="1")
gc.set_threshold(1_000_000)  # Building graphs makes many objects, and the collector would go over them again and again.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


GRAPHS = Pool()


def pytest_unconfigure():
    GRAPHS.idle.clear()  # While TensorFlow is still there to release them.
    gc.collect()


@pytest.fixture
def own_graphs():
    """For a test that changes how graphs are built, or looks into the building."""


@pytest.fixture(autouse=True)
def _share_graphs(request):
    with pytest.MonkeyPatch.context() as patch:
        if "own_graphs" not in request.fixturenames:
            GRAPHS.install(patch)
            fast_graphs.install(patch)
        yield
    for model in list(GRAPHS.busy):
        GRAPHS.release(model)
    global_rngs.release()  # Of environments that the test left open.


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.getbasetemp() / "data"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")


@pytest.fixture(autouse=True)
def _let_warnings_reach_caplog(monkeypatch):
    """The command line takes the logger over, which would last into the next test."""
    import logging

    log = logging.getLogger("graphrl")
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)


@pytest.fixture
def audited():
    """For a test of the replays that `exact` rests on. Their process would add half a second to most others."""


@pytest.fixture(autouse=True)
def _spare_the_audit(request, monkeypatch):
    if "audited" not in request.fixturenames:
        monkeypatch.setattr("graphrl.training.plan.OnlinePlan.audit", lambda plan, loop: None)


@pytest.fixture
def jobs_in_this_process(monkeypatch):
    """Jobs without the seconds that a new process takes to import TensorFlow."""

    def start(self, folder):
        try:
            run_job.execute_job(folder, self._stop_at)
        except RunError as error:
            (folder / "stderr.txt").write_text(str(error))
            return lambda: 1
        return lambda: 0

    monkeypatch.setattr("graphrl.experiments.scheduler._LocalRuns.start", start)
