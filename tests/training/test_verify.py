"""What `verify` reports when a run does not repeat."""

import os
from pathlib import Path

import numpy as np
import pytest

import graphrl
from graphrl.cli import main

import support
from training.fake_loop import FakeModel
from training.short_runs import train

pytestmark = pytest.mark.usefixtures("fake_loop")


def test_verify_names_the_first_difference_and_what_changed(capsys):
    run = support.train("sac", out="run", max_episode_steps=9)
    config, manifest = Path("run/config.yaml"), Path("run/manifest.json")
    config.write_text(config.read_text().replace("rate: 0.001", "rate: [[120, 0.001], [121, 0.002]]"))
    manifest.write_text(manifest.read_text().replace(np.__version__, "1.0"))
    assert graphrl.verify(run, stop_at=100).identical
    assert main(["verify", "run"]) == 1
    printed = capsys.readouterr().out
    assert "first differ at step 150" in printed and f"numpy: 1.0 then, {np.__version__} now" in printed


def test_verify_tells_an_unseeded_run_from_an_unexplained_difference(monkeypatch, capsys):
    train("run")
    rows = Path("run/hashes.csv").read_text().splitlines()
    Path("run/hashes.csv").write_text("\n".join([*rows[:-1], f"200,{'0' * 64}\n"]))
    assert main(["verify", "run"]) == 1 and "two repeats agree" in capsys.readouterr().out
    monkeypatch.setattr(FakeModel, "weights_sha256", lambda model: os.urandom(32).hex())
    verification = graphrl.verify("run")
    assert (verification.step, verification.compared) == (0, 1) and "two repeats differ" in verification.causes[0]
