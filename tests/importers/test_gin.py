"""Reading gin files as data."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphrl import InputError
from graphrl.importers import gin
from graphrl.importers.gin import Constant, Key, Reference


def read(content):
    Path("run.gin").write_bytes(content.encode() if isinstance(content, str) else content)
    return gin.read(Path("run.gin"))


def test_every_form_of_gins_syntax():
    Path("configs").mkdir()
    Path("configs/base.gin").write_text("Agent.gamma = 0.5\nAgent.period = 4\nRATE = 1")
    text = """import a.b
from __gin__ import dynamic_registration
include 'configs/base.gin'
RATE = 1e-3  # It's a macro, and overrides the included one.
SIZE/macro.value = 8_000
agents.dqn.Agent.gamma = .9
Agent.optimizer = \\
    @fast/tf.train.Adam()
fast/Adam.rate = %RATE
Net:
  sizes = [%SIZE,  # one
           -2]

  name = "a # b @c %d"
Agent.shape = %gym_lib.SHAPE
Agent.fn = @lib.f"""
    assert read(text) == {
        Key("Agent", "gamma"): 0.9,
        Key("Agent", "period"): 4,
        Key("Agent", "optimizer"): Reference("fast", "Adam", True),
        Key("Adam", "rate", "fast"): 1e-3,
        Key("Net", "sizes"): (8000, -2),
        Key("Net", "name"): "a # b @c %d",
        Key("Agent", "shape"): Constant("gym_lib.SHAPE"),
        Key("Agent", "fn"): Reference("", "f", False),
    }


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbfA.b = 1\r\n", b"# caf\xe9\rA.b=1", b"\n  A.b\t=\t1  \n\n", "A.b\N{NO-BREAK SPACE}= 1"],
    ids=["windows", "latin-1", "spaces", "pasted"],
)
def test_a_file_as_users_save_it(content):
    assert read(content) == {Key("A", "b"): 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("A.b = 1\nA.c = open('made', 'w')", "line 2: the value is not"),
        ("A.b = 2 * 3", "line 1: the value is not"),
        ("A.b = " + "-" * 5000 + "1", "the value is not"),
        ("A.b = " + "9" * 4000, "the value is not"),
        ("\n\nA.b = (1,\nA.c = 2", "line 3: a bracket is not closed"),
        ("A.b = 'x\nA.c = 2", "line 1: a quotation mark"),
        ("gamma: 0.9", "line 1 is not a gin binding"),
        ("A.b = 1".encode("utf-16"), "UTF-8"),
        ("include 'run.gin'", "includes itself"),
        ("include 'missing.gin'", "no gin file 'missing.gin'"),
        ("X = %Y\nY = %X\nA.b = %X", "defined by itself"),
        ("A.b = " + "[" * 20_000, "over 10,000 characters"),
        ("#" * 1_000_001, "over 1 MB"),
    ],
    ids=range(13),
)
def test_bad_input_names_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)
    assert not Path("made").exists()


def test_macros_of_macros_do_not_multiply():
    lines = [f"M{i} = [{', '.join([f'%M{i + 1}'] * 9)}]" for i in range(30)]
    assert len(repr(read("\n".join([*lines, "A.b = %M0"])))) < 1000


_LITERALS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**60), 2**60)
    | st.floats(-1e9, 1e9)
    | st.text(st.characters(max_codepoint=127)),
    lambda inner: st.lists(inner, max_size=3).map(tuple),
    max_leaves=5,
)


@given(_LITERALS)
def test_any_literal_is_read_back(value):
    assert read(f"A.b = {value!r}  # 'a (comment\nA.c = 1") == {Key("A", "b"): value, Key("A", "c"): 1}


@given(st.lists(st.sampled_from([*"'\"\\\n#@%()[]{}=:,./ _\0", "A.b", "1", "include ", "_(", "'''"]), max_size=12))
def test_any_text_is_read_or_refused(parts):
    try:
        bindings = read("A.b = " + "".join(parts))
    except InputError as error:
        assert "run.gin" in str(error)
    else:
        assert Key("A", "b") in bindings
