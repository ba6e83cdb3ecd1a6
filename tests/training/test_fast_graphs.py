"""The tests' shortcuts in building graphs change no number."""

import contextlib

import pytest

from graphrl.runtime.actor import Actor

import fast_graphs
import support


@pytest.mark.parametrize("initializer", ["orthogonal", "fan_in"])
def test_eager_initializers_give_the_graphs_weights(initializer, own_graphs, monkeypatch):
    def first_weights():
        with contextlib.closing(support.model("dqn", "CartPole-v1", initializer=initializer)) as model:
            Actor(model)
            model.start()
            return model.weights_sha256()

    expected = first_weights()
    fast_graphs.install(monkeypatch)
    assert first_weights() == expected
