"""Finding and reading Saver checkpoints and .npz files. tests/foreign/make_saver.py wrote the fixtures."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from graphrl import InputError
from graphrl.config.init_map import InitMap
from graphrl.core.backend import tf
from graphrl.store import limits, tf_checkpoints
from graphrl.store.pretrained import read_pretrained

import support

OLD, LAYOUTS = support.ROOT / "examples/old/cartpole_pg", support.ROOT / "tests/foreign/saver"
WEIGHTS = {
    f"{net}/{layer}/{leaf}" for net in ("pi", "vf") for layer in ("fc1", "fc2", "out") for leaf in ("kernel", "bias")
}


def read(path, init_map=None):
    return read_pretrained(str(path), InitMap(init_map or {"/": "main"}))["model"]


@pytest.mark.parametrize(
    "source", [OLD, *(LAYOUTS / name for name in ("sharded", "v1", "v1-sharded"))], ids=lambda p: p.name
)
def test_every_layout_is_read_by_its_folder_its_prefix_and_each_of_its_files(source):
    expected = read(OLD / "model.ckpt-40")
    assert expected.keys() == WEIGHTS | {"obs_filter/mean", "obs_filter/var"}  # No slots of Adam, and no global_step.
    folder = shutil.copytree(source, Path("moved [1] é*"))
    (folder / "config.yaml").write_text("lr: 0.01")
    (folder / "._model.ckpt.index").write_bytes(b"\0")
    files = [file for file in folder.iterdir() if file.name.startswith(("model", "check")) and "-20" not in file.name]
    for path in (folder, folder / ("model.ckpt-40" if source == OLD else "model.ckpt"), *files):
        assert_equal(read(path), expected)


@pytest.mark.parametrize(
    "recorded", [r"/gone/caf\303\251-20", r"C:\\runs\\caf\303\251-20", "./logs/café-20", "{here}/original/café-20"]
)
def test_the_checkpoint_file_chooses_within_its_own_folder(recorded):
    for name in ("copy/café-20", "copy/café-40", "original/café-20"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(f"{name}.index").touch()
    text = f'\ufeffmodel_checkpoint_path: "{recorded.format(here=Path.cwd())}"\r\nall_model_checkpoint_paths: "café-40"'
    Path("copy/checkpoint").write_text(text)
    assert tf_checkpoints.find(Path("copy")) == Path("copy/café-20")


@pytest.mark.parametrize(
    ("source", "removed", "name", "message"),
    [
        (OLD, "checkpoint", "", "holds 2 checkpoints. Name one, such as old/model.ckpt-40"),
        (OLD, "", "model.ckpt", "Add the step to its name, as in old/model.ckpt-40"),
        (OLD, "", "other", "does not exist"),
        (OLD, "model.ckpt-40.index", "", "model.ckpt-40.index is missing"),
        (OLD, "model.ckpt-40.data*", "", "model.ckpt-40.data-00000-of-00001 is missing"),
        (OLD, "model.ckpt-40.[di]*", "model.ckpt-40.meta", "model.ckpt-40.index is missing"),
        (LAYOUTS / "sharded", "*00001-of*", "", "model.ckpt.data-00001-of-00002 is missing"),
        (LAYOUTS / "v1-sharded", "*00000-of*", "", "model.ckpt-00000-of-00002 is missing"),
    ],
)
def test_what_is_missing_or_unclear_is_named(source, removed, name, message):
    for file in shutil.copytree(source, Path("old")).glob(removed or "nothing"):
        file.unlink()
    with pytest.raises(InputError, match=message):
        read(Path("old", name))


@pytest.mark.parametrize("layout", ["sharded", "v1", "v1-sharded", "npz"])
def test_a_damaged_file_is_refused_or_gives_the_same_weights(layout):
    expected, rng, refusals = read(OLD), np.random.default_rng(0), 0
    if layout == "npz":
        np.savez(path := Path("weights.npz"), **expected)
    else:
        path = shutil.copytree(LAYOUTS / layout, Path("old"))
    files = sorted(path.glob("model*")) or [path]
    for trial in range(40):
        file = files[rng.integers(len(files))]
        content = file.read_bytes()
        at = rng.integers(len(content))
        file.write_bytes(content[:at] + (bytes([content[at] ^ 4]) + content[at + 1 :] if trial % 4 else b""))
        try:
            assert_equal(read(path), expected)
        except InputError as error:
            assert "damaged" in str(error) or "cut short" in str(error)
            refusals += 1
        file.write_bytes(content)
    assert refusals >= 10


def test_a_git_lfs_pointer_is_recognized():
    shutil.copytree(OLD, "old")
    Path("old/model.ckpt-40.data-00000-of-00001").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="git lfs pull"):
        read("old")


@pytest.mark.parametrize("form", ["saver", "npz"])
def test_only_the_named_variables_count_towards_the_size_limit(form, monkeypatch):
    np.savez("weights.npz", **read(OLD))
    path = OLD if form == "saver" else "weights.npz"
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    assert read(path, {"pi/fc1": "main"}).keys() == {"pi/fc1/kernel", "pi/fc1/bias"}
    with pytest.raises(InputError, match="larger than the limit"):
        read(path, {"pi": "main"})


def test_partitioned_and_half_variables_are_weights_and_text_slots_and_averages_are_not():
    values = np.arange(12, dtype=np.float32).reshape(4, 3)
    with tf.Graph().as_default(), tf.Session() as session:
        parts = tf.fixed_size_partitioner(2)
        tf.get_variable("net/parts", (4, 3), initializer=tf.ones_initializer(), partitioner=parts)
        tf.get_variable("net/half", initializer=tf.constant(values, tf.float16))
        tf.get_variable("net/note", initializer="text")
        w = tf.get_variable("net/w", initializer=values)
        tf.train.ExponentialMovingAverage(0.9).apply([w])
        with tf.variable_scope("net"):
            tf.train.AdadeltaOptimizer().minimize(tf.reduce_sum(w), var_list=[w])
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, "old/model")
    Path("old/model.meta").write_text("no graph")
    assert_equal(read("old"), {"net/parts": np.ones((4, 3)), "net/half": values, "net/w": values})
    assert_array_equal(*read("old", {"net/w/ExponentialMovingAverage": "main/w"}).values(), values)
    with pytest.raises(InputError, match="other than numbers"):
        read("old", {"net/note": "main/w"})


def test_an_npz_file_may_hold_other_things_beside_its_weights():
    np.savez_compressed("old.npz", **{"w:0": np.ones(2), "args": {"lr": 1}, "env": "CartPole-v0", "step": 7})
    assert_equal(read("old.npz"), {"w": np.ones(2)})
