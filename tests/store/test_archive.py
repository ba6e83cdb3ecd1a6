"""The checkpoint file."""

import gc
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest

from graphrl import InputError
from graphrl.store import archive


def test_a_tree_comes_back_with_its_types():
    tree = {"a": [np.arange(3, dtype=np.uint8), np.float32(2), (1, None)], "$b": {1: b"x"}, "c": 2**100, "d": -np.inf}
    archive.write(Path("tree.npz"), {"tree": tree})
    assert repr(archive.read(Path("tree.npz"))["tree"]) == repr(tree)
    with pytest.raises(InputError, match="cannot hold the object at env/0"):
        archive.write(Path("tree.npz"), {"env": [object()]})


def test_a_large_array_is_neither_saved_nor_read_through_a_copy():
    large = np.arange(16_000_000, dtype=np.float64)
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


def test_a_saved_tree_is_freed_without_the_cycle_collector():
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
