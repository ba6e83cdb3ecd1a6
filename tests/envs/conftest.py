"""Fixtures for testing environments without building a graph."""

import contextlib

import pytest

from graphrl.core import seeding
from graphrl.envs.spaces import read_specs
from graphrl.envs.vector import make_vector_env


@pytest.fixture(autouse=True)
def _start_subprocesses_quickly(monkeypatch):
    """Starting OpenBLAS's threads takes a third of the time in which a subprocess imports NumPy."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def open_envs():
    """Return a function that creates a vector environment from an `EnvSource`. The fixture closes them all."""
    with contextlib.ExitStack() as stack:

        def create(source, count=1, seed=0, specs=None, **options):
            seeds = [seeding.stream(seed, "env", i) for i in range(count)]
            envs = make_vector_env(source, specs or read_specs(source), seeds, **options)
            return stack.enter_context(contextlib.closing(envs))

        yield create


@pytest.fixture
def short_check(monkeypatch):
    """Let `check` take 120 random steps instead of thousands."""
    monkeypatch.setattr("graphrl.training.check_env.MAX_STEPS", 120)
