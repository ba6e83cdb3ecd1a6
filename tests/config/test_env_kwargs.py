"""Settings that reach the environment: nested arguments, and the back end of stored runs."""

import pytest

from graphrl import InputError
from graphrl.config.layers import Layer
from graphrl.store import configs
from graphrl.training.resolve import resolve

import support


def test_a_nested_key_keeps_the_other_entries():
    layers = [Layer("a", {"algo": "sac", "env_kwargs": {"a": {"b": 1, "c": 2}}}), Layer("b", {"env_kwargs.a.b": 3})]
    assert resolve(layers).env_kwargs == {"a": {"b": 3, "c": 2}}
    with pytest.raises(InputError, match=r"env_kwargs.a.b.x sets an entry of 3"):
        resolve([*layers, Layer("c", {"env_kwargs.a.b.x": 1})])


def test_a_stored_run_keeps_the_python_back_end_and_a_handwritten_config_does_not():
    assert configs.read(support.ROOT / "tests/stored/format-2/a2c/config.yaml")["env_backend"] == "python"
    assert configs.read(support.ROOT / "tests/stored/format-1/sac/config.yaml")["env_backend"] == "python"
    assert "env_backend" not in configs.upgraded({"algo": "dqn", "env": "ALE/Pong-v5", "learner_path": "plain"}, "")
