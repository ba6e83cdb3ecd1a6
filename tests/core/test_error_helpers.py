import pytest

from graphrl.core import errors
from graphrl.core.errors import InputError


@pytest.mark.parametrize(
    ("typed", "meant"), [("gama", "gamma"), ("GAMMA", "gamma"), ("tua", "tau"), ("learn", "learning_rate")]
)
def test_a_typo_gets_the_closest_name(typed, meant):
    assert errors.suggestion(typed, ["gamma", "tau", "learning_starts", "learning_rate"]) == f" Did you mean {meant!r}?"


def test_an_unrelated_name_gets_no_suggestion():
    assert errors.suggestion("colour", ["gamma", "tau"]) == ""


def test_only_a_long_value_is_shortened():
    assert errors.shorten("x" * 80) == "x" * 80 and errors.quoted("x") == "'x'"
    assert errors.shorten("x" * 81) == "x" * 77 + "..."


def test_a_message_keeps_its_cause_and_cure_around_a_very_long_name():
    message = str(InputError(f"There is no file /{'x' * 100_000}.py. Check the path."))
    assert len(message) < 300 and message.startswith("There is no file /x") and message.endswith(".py. Check the path.")
    assert str(InputError("word " * 1000)) == "word " * 1000


def test_a_missing_extra_is_named():
    with pytest.raises(InputError, match=r"Video needs the video extra.*\[video\]"):
        errors.import_extra("graphrl.no_such_module", "video", "Video")
