"""The code in the Python page runs."""

import re
from pathlib import Path

import pytest

import graphrl
from graphrl import extend

import support

PAGE = (support.ROOT / "docs" / "python.md").read_text()


def example(heading):
    return re.search(rf"## {heading}\n\n```python\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_algorithm_resumes_exports_and_runs_on_workers():
    Path("my_algo.py").write_text(example("Your own algorithm"))
    settings = {"workers": 2, "worker_backend": "in_process", "block_steps": 10, "prioritized": True}
    whole, paused = (support.train("my_algo.py:MiniDDPG", stop_at=stop, **settings) for stop in (None, 100))
    Path("my_algo.py").unlink()
    assert graphrl.resume(paused).weights_sha256 == whole.weights_sha256
    assert graphrl.export(paused, "out").is_dir()


def test_the_encoder_and_the_callback():
    Path("my_net.py").write_text(example("Your own encoder"))
    exec(example("A callback"), names := {})
    watching = {"callbacks": [names["StopWhenSolved"]()], "eval_freq": 60}
    run = support.train("dqn", "graphrl/Catch-v0", encoder="my_net.py:tiny", **watching)
    assert (run.status, run.steps) == ("paused", 60) and "main/q/encoder/obs/conv/kernel" in support.weights(run)


@pytest.mark.parametrize("module", [graphrl, extend])
def test_every_public_name_exists(module):
    assert all(hasattr(module, name) for name in module.__all__)
