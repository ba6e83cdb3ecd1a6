import numpy as np
import pytest

from graphrl.core.obs_checks import clashing_names, lost_in_float32
from graphrl.core.specs import ObsPart, input_name


def parts(*paths):
    return [ObsPart(path, "real", (2,)) for path in paths]


@pytest.mark.parametrize("paths", [(("a", "b"), ("a.b",)), (("a-b",), ("a/b",)), (("a b",), ("a_20b",))])
def test_keys_that_would_be_one_input_of_an_export_clash(paths):
    first, second = parts(*paths)
    assert f"would both be named {input_name(first.name)}." in clashing_names([first, second])
    assert input_name(first.name).isidentifier()


def test_distinct_keys_do_not_clash():
    assert clashing_names(parts(("a b",), ("a_b",), ("ab",))) is None


def test_an_offset_that_float32_cannot_resolve_is_reported():
    (part,), low = parts(()), np.array([0, 1.7e9])
    assert "Entry 1 of obs" in lost_in_float32(part, low, low + 100)
    assert lost_in_float32(part, low, low + 1e6) is None


def test_a_small_observed_range_counts_only_if_no_other_entry_varies():
    (part,), low = parts(()), np.ones(2)
    assert lost_in_float32(part, low, np.array([2, 1 + 1e-7]), observed=True) is None
    assert "Entry 1" in lost_in_float32(part, low, np.array([1, 1 + 1e-7]), observed=True)
