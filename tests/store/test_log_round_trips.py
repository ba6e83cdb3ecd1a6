"""Logs give back what was written to them, whatever the text and wherever the file was cut."""

from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphrl.core.backend import tf
from graphrl.store.logs import Log, escape_cell, read_columns, read_rows
from graphrl.store.tensorboard import TensorBoardWriter

# Latin-1, other line breaks and digits, and surrogates. For all of Unicode, hypothesis first builds a large table.
ALPHABET = "".join(map(chr, range(256))) + "\u2028\u2029\ufeff\u0663\U0001f600"
characters = st.sampled_from(ALPHABET) | st.sampled_from("\ud800\udc00")


@given(st.lists(st.lists(characters).map("".join), min_size=1, max_size=4), st.text(ALPHABET))
def test_any_text_comes_back_from_a_log(texts, name):
    Path("log.csv").unlink(missing_ok=True)
    (log := Log(Path("log.csv"), ["step"], 0)).write({"step": 0, f"{name}!": escape_cell(text)} for text in texts)
    log.flush()
    paired = [text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass") for text in texts]
    assert read_columns(Path("log.csv"), finished=False)[f"{name}!"].tolist() in (texts, paired)


@given(st.lists(st.integers(0, 2), min_size=1, max_size=12), st.integers(0, 12), st.integers(0, 200))
def test_a_log_that_is_cut_anywhere_never_fuses_or_repeats_rows(gaps, flushed, cut):
    rows = [{"step": str(step), "value": f"{i}.25"} for i, step in enumerate(np.cumsum(gaps))]
    (path := Path("log.csv")).unlink(missing_ok=True)
    log = Log(path, ["step", "value"], 0)
    for part in (rows[:flushed], rows[flushed:]):
        log.write(part)
        state = log.get_state()
    path.write_bytes(path.read_bytes()[:cut])
    whole = read_rows(path)
    Log(path, ["step", "value"], sum(gaps), state)
    assert read_rows(path) == [row for row in rows if row in whole or row["step"] == rows[-1]["step"]]


def test_a_log_that_gained_a_column_after_a_checkpoint_is_cut_back_to_it(tmp_path):
    log = Log(path := tmp_path / "log.csv", ["step", "a"], 0)
    log.write([{"step": 1, "a": "é"}, {"step": 2, "b": 3}])
    log.flush()
    path.write_text(path.read_text() + "1")  # The start of a row for step 10.
    Log(path, ["step", "a"], 1)
    assert read_rows(path) == [{"step": "1", "a": "é", "b": ""}]


def test_returns_that_differ_only_by_rounding_make_a_histogram():
    writer = TensorBoardWriter(Path(), tf.Graph(), 0)
    writer.histograms(1, {"returns": np.array([0.1 + 0.2 + 0.3, 0.6]), "zeros": np.zeros(3)})
    *_, event = tf.train.summary_iterator(str(next(Path().glob("events*"))))
    assert [sum(value.histo.bucket) for value in event.summary.value] == [2, 3]


def test_any_text_can_be_a_tensorboard_tag():
    TensorBoardWriter(Path(), tf.Graph(), 0).scalars(1, {"a\n\ud800": 2**60 + 1})
    *_, event = tf.train.summary_iterator(str(next(Path().glob("events*"))))
    assert [(value.tag, value.simple_value) for value in event.summary.value] == [("train/a\n\\ud800", 2**60)]
