import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphrl.core.specs import ActionSpec, Column, ObsPart, Specs, Step
from graphrl.data.n_step import NStepAdder
from graphrl.data.replay import PrioritizedReplay, Replay, stored_bytes
from graphrl.store import archive

SHAPES = [(8, 9), (8, 9, 3), (3, 8, 9), (4, 8, 9), (8, 9, 4), (8, 9, 1), (2, 8, 9, 3), (2, 3, 8, 9)]


@given(st.sampled_from(SHAPES), st.booleans(), st.integers(1, 9), st.lists(st.integers(0, 7), max_size=5))
def test_shared_frames_read_as_plain_arrays_do(shape, sequences, capacity, blocks):
    column = ObsPart((), "image", shape).column
    column, rng = column.over(3) if sequences else column, np.random.default_rng(0)
    shared, plain, restored = (
        Replay({"obs": each}, capacity, np.random.default_rng(1))
        for each in (column, Column(column.shape, "uint8"), column)
    )
    pool = rng.integers(256, size=(4, *column.shape), dtype=np.uint8)
    for size in [1, *blocks]:
        items = {"obs": pool[rng.integers(4, size=size)]}
        shared.add(items)
        plain.add(items)
    restored.set_state(shared.get_state())
    expected = plain.sample(2, 10)
    np.testing.assert_equal([shared.sample(2, 10), restored.sample(2, 10)], [expected, expected])


@pytest.mark.parametrize("axis", [0, -1])
def test_an_atari_frame_takes_under_7500_bytes_in_memory_and_on_disk(axis):
    part = ObsPart((), "image", (4, 84, 84) if axis == 0 else (84, 84, 4))
    adder = NStepAdder(Specs((part,), ActionSpec("Discrete", (), "int64", (0,), (1,))), 1, n=3, gamma=0.9)
    rng, steps, flag = np.random.default_rng(0), 1200, np.zeros(1, bool)
    frames = rng.integers(256, size=(steps + 4, 84, 84), dtype=np.uint8)

    tracemalloc.start()
    replay = PrioritizedReplay(adder.columns, steps, rng, alpha=0.6, epsilon=1e-6)
    for t in range(steps):
        obs, next_obs = ({"obs": np.moveaxis(frames[i : i + 4], 0, axis)[None]} for i in (t, t + 1))
        replay.add(adder.add(Step(obs, np.zeros(1, np.int32), np.zeros(1), flag, flag, next_obs, {})))
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.reset_peak()
    archive.write(Path("replay.npz"), replay.get_state())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert max(used / steps, Path("replay.npz").stat().st_size / steps) < 7500 and peak < 1.1 * used
    assert stored_bytes(adder.columns, 1) == pytest.approx(used / steps, rel=0.03)
    restored = PrioritizedReplay(adder.columns, steps, np.random.default_rng(), alpha=0.6, epsilon=1e-6)
    restored.set_state(archive.read(Path("replay.npz")))
    np.testing.assert_equal(restored.sample(1, 8), replay.sample(1, 8))
