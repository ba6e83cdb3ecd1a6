"""Config files and sizes beyond their limits are refused."""

from pathlib import Path

import pytest

from graphrl import InputError
from graphrl.config.yaml_files import read_file

import support


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"a: &a {'x' * 800_000}\nb: [{'*a,' * 15_000}]", "counting what aliases stand for"),
        ("a: caf\xe9", "Save it as UTF-8"),
    ],
    ids=["aliases", "another encoding"],
)
def test_a_config_past_its_limits_is_refused(text, message):
    Path("config.yaml").write_text(text, "latin-1")
    with pytest.raises(InputError, match=message):
        read_file(Path("config.yaml"))


@pytest.mark.parametrize("key", ["frame_stack", "num_envs", "workers", "hidden_sizes"])
def test_a_size_past_its_limit_is_refused(key):
    with pytest.raises(InputError, match=f"{key} is .* at most"):
        support.plan("ppo", **{key: 10**9})
