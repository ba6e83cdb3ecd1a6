import pytest
from hypothesis import settings

from graphrl import backend

backend.prepare()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _let_warnings_reach_caplog(monkeypatch):
    """The command line takes the logger over, which would last into the next test."""
    import logging

    log = logging.getLogger("graphrl")
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)
