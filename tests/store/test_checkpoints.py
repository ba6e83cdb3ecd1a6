import errno
import gc
import json
import os
import random
import shutil
import signal
import time
import tracemalloc
import weakref
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import graphrl
from graphrl import InputError, RunError
from graphrl.store import archive

import support
from suite import exercised


def saved(folder):
    return sorted(path.name for path in Path(folder, "checkpoints").glob("*"))


def test_a_tree_comes_back_with_its_types():
    tree = {"a": [np.arange(3, dtype=np.uint8), np.float32(2), (1, None)], "$b": {1: b"x"}, "c": 2**100, "d": -np.inf}
    archive.write(Path("tree.npz"), {"tree": tree})
    assert repr(archive.read(Path("tree.npz"))["tree"]) == repr(tree)
    with pytest.raises(InputError, match="cannot hold the object at env/0"):
        archive.write(Path("tree.npz"), {"env": [object()]})


def test_a_large_array_is_neither_saved_nor_read_through_a_copy():
    large = np.arange(25_000_000, dtype=np.float64)
    tracemalloc.start()
    archive.write(Path("large.npz"), {"replay": large[:-1]})
    found = archive.read(Path("large.npz"))["replay"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 3 and np.array_equal(found, large[:-1])
    with Path("large.npz").open("r+b") as file:
        file.seek(large.nbytes // 2)
        file.write(b"!")
    with pytest.raises(archive.DamagedError):
        archive.read(Path("large.npz"))


def test_the_newest_two_and_the_best_are_kept():
    run = support.train("sac", checkpoint_freq=60, eval_freq=50, learning_rate=0.05, max_episode_steps=30)
    assert saved(run) == ["best.npz", "step-000000000180.npz", "step-000000000200.npz"]
    best = max(reversed(support.rows(run, "eval")), key=lambda row: float(row["return"]))
    assert graphrl.load(run, best=True).step == int(best["step"])
    assert "replay" not in archive.read(run.path / "checkpoints/best.npz")


def test_checkpoints_by_the_clock():
    assert len(saved(support.train("sac", checkpoint_freq=0, checkpoint_minutes=1e-4, total_timesteps=1000))) == 3


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-99], lambda data: data.replace(b"PCG64", b"PCG65"), lambda _: b""]
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_is_used(damage, caplog):
    whole, run = (support.train("sac", checkpoint_freq=60, eval_freq=50, stop_at=stop) for stop in (None, 150))
    newest = run.path / "checkpoints/step-000000000150.npz"
    newest.write_bytes(damage(newest.read_bytes()))
    assert graphrl.resume(run).weights_sha256 == whole.weights_sha256
    assert f"{newest} is damaged" in caplog.text
    for name in ("progress", "episodes", "eval", "hashes"):
        assert support.rows(run, name) == support.rows(whole, name)


def test_a_full_disk_leaves_the_previous_checkpoint(monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    run = support.train("sac", stop_at=100)
    with monkeypatch.context() as patch:
        patch.setattr(np.lib.format, "write_array", full)
        with pytest.raises(RunError, match=r"No space left.*last good checkpoint.*0100"):
            graphrl.resume(run)
    assert saved(run) == ["best.npz", "step-000000000100.npz"]
    assert graphrl.resume(run).weights_sha256 == support.train("sac").weights_sha256


def test_too_little_disk_is_reported_at_the_start(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=50e6))
    with pytest.raises(InputError, match=r"will need 0\.1 GB.*checkpoint_replay=false"):
        support.train("sac", buffer_size=10**6, total_timesteps=10**6)
    assert support.train("sac", buffer_size=10**6, total_timesteps=10**6, checkpoint_replay=False, stop_at=5).steps == 5


def test_newer_formats_are_refused_by_name():
    run = support.train("sac", stop_at=5)
    with zipfile.ZipFile(run.path / "checkpoints/step-000000000009.npz", "w") as newer:
        newer.writestr("state.json", json.dumps({"format": 9}))
    with pytest.raises(InputError, match=r"0009\.npz has format version 9.*Upgrade graphrl"):
        graphrl.resume(run)
    (run.path / "manifest.json").write_text('{"format": 7}')
    with pytest.raises(InputError, match=r"manifest\.json has format version 7"):
        graphrl.load(run)


@pytest.mark.parametrize("number", [signal.SIGINT, support.thorough(signal.SIGTERM)])
def test_a_signal_saves_and_the_run_goes_on_exactly(number):
    settings = support.small("sac", total_timesteps=10**6)
    process = support.forked("--algo", "sac", "--out", "run", *support.flags(settings))
    support.wait_for(lambda: len(support.rows("run", "progress")) > 2, process)
    os.kill(process.pid, number)
    process.join(60)
    printed = Path("printed.txt").read_text()
    assert process.exitcode == 128 + number and "resume run" in printed and "Traceback" not in printed
    stopped = support.summary("run")
    assert stopped["status"] == "interrupted" and saved("run") == [f"step-{stopped['steps']:012d}.npz"]
    end = stopped["steps"] + 100
    assert (
        graphrl.resume("run", stop_at=end).weights_sha256
        == support.train("sac", stop_at=end, **settings).weights_sha256
    )


def test_twenty_kills_end_with_the_unbroken_run():
    settings = exercised("dqn", noisy_layers=0, dueling=False, total_timesteps=9000, checkpoint_freq=150, eval_freq=400)
    rng, folder, kills_in_a_save = random.Random(0), Path("run"), 0
    for kill in range(20):
        arguments = (
            ["resume", "run"]
            if kill
            else ["--algo", "dqn", "--out", "run", *support.flags(support.small("dqn", **settings))]
        )
        process = support.forked(*arguments)
        if kill == 0:  # Before the first checkpoint.
            support.wait_for((folder / "config.yaml").exists, process)
        else:
            support.wait_for(lambda: "from step" in Path("printed.txt").read_text(), process)
            time.sleep(rng.uniform(0, 0.08))
            if kill % 2:
                support.wait_for(lambda: any(folder.glob("checkpoints/step*.partial")), process)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        kills_in_a_save += any(folder.glob("checkpoints/step*.partial"))
    assert kills_in_a_save >= 3
    resumed, whole = graphrl.resume("run", quiet=True), support.train("dqn", **settings)
    assert resumed.weights_sha256 == whole.weights_sha256 and resumed.exact
    for name in ("progress", "episodes", "eval", "hashes"):
        assert support.rows(resumed, name) == support.rows(whole, name)


def test_a_saved_tree_is_let_go_of_without_the_cycle_collector():
    """Beside TensorFlow's many objects a full collection is rare, and each checkpoint would keep its frames alive."""
    array = np.zeros(3)
    reference = weakref.ref(array)
    gc.disable()
    try:
        archive.write(Path("tree.npz"), {"replay": [array]})
        del array
        assert reference() is None
    finally:
        gc.enable()
