"""Starting a run from another run's weights."""

import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import graphrl
from graphrl import InputError

import support

SETTINGS = {"normalize_obs": True, "train_freq": 20, "gradient_steps": 2}


def test_a_run_can_start_from_anothers_weights():
    first = support.train("dqn", **SETTINGS, out="first")
    second = support.train("dqn", **SETTINGS, init_from="first", stop_at=1)
    assert first.updates and support.rows(second, "hashes")[0]["weights_sha256"] == first.weights_sha256
    weights = support.weights(second)
    assert_array_equal(weights["target/q/hidden_0/kernel"], support.weights(first)["main/q/hidden_0/kernel"])
    with pytest.raises(InputError, match=r"main/q/hidden_0/bias: \(16,\) there, \(8,\) here"):
        support.train("dqn", **SETTINGS, init_from="first", hidden_sizes=[8], out="third")
    assert not Path("third").exists()
    shutil.rmtree("first")
    assert graphrl.resume(second, stop_at=100).weights_sha256 != first.weights_sha256
    assert graphrl.verify(second).identical
