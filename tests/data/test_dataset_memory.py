"""A dataset must fit in the job's memory, and its statistics need little more."""

import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphrl import InputError
from graphrl.core import resources
from graphrl.data import moments

import support


@pytest.mark.parametrize(
    ("line", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")]
)
def test_the_memory_limit_of_a_parent_cgroup_counts(line, file, monkeypatch):
    dataset = support.logged_steps(gym.make("CartPole-v1"))
    Path("own").write_text(f"3:cpu:/other\n{line}\n")
    (Path(file).parent / "step").mkdir(parents=True)
    (Path(file).parent / "step" / Path(file).name).write_text("max\n")
    Path(file).write_text("1000\n")
    monkeypatch.setattr(resources, "CGROUPS", Path())
    monkeypatch.setattr(resources, "OWN_CGROUPS", Path("own"))
    with pytest.raises(InputError, match=r"The dataset logged\.npz needs"):
        support.plan("cql", "CartPole-v1", dataset=dataset)


def test_a_datasets_moments_are_taken_in_pieces_and_are_the_same_to_the_bit(monkeypatch):
    monkeypatch.setattr(moments, "PIECE", 5000)
    samples, found = np.random.default_rng(0).normal(3, 2, (100_000, 2, 3)).astype("f"), moments.Moments((2, 3))
    tracemalloc.start()
    found.add(samples)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < 0.2 * samples.nbytes
    assert_array_equal(found.mean, mean := samples.astype(float).mean(axis=0))
    assert_array_equal(found.squares, np.square(samples - mean).sum(axis=0))
