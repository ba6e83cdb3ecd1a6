from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphrl.core.specs import ObsPart
from graphrl.envs.vector.stacking import STEPS_PER_WINDOW, FrameStacker


@given(st.integers(2, 4), st.sets(st.integers(0, 3 * STEPS_PER_WINDOW), max_size=3))
def test_sliding_stacks_equal_copied_ones_and_never_change(depth, resets):
    source = SimpleNamespace(frame_stack=depth, pads_with_zeros=False)
    stacker = FrameStacker(source, SimpleNamespace(obs=[ObsPart((), "image", (depth, 8, 8))]))
    frames = np.random.default_rng(0).integers(256, size=(3 * STEPS_PER_WINDOW, 2, 8, 8), dtype=np.uint8)
    found, expected = [], []
    for t, frame in enumerate(frames):
        if t == 0 or t in resets:
            found.append(stacker.first({"obs": frame}))
            expected.append(np.stack([frame] * depth, axis=1))
        else:
            found.append(stacker.push(found[-1], {"obs": frame}))
            expected.append(np.concatenate([expected[-1][:, 1:], frame[:, None]], axis=1))
    np.testing.assert_array_equal([stacks["obs"] for stacks in found], expected)
