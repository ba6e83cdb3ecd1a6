import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphrl.core.specs import ObsPart, Step
from graphrl.data.rollout import Rollout, make_items, stack
from graphrl.data.shared_frames import SharedFrames, same_rows

SHAPES = [(8, 9), (8, 9, 3), (3, 8, 9), (4, 8, 9), (8, 9, 4), (2, 8, 9, 3)]
ENVS = 2


def play(shape, resets, rng):
    """Yield steps [1, N, ...] whose images move along their first axis, as a stack does."""
    obs = rng.integers(3, size=(ENVS, *shape), dtype=np.uint8)
    for reset in resets:
        after = np.concatenate([obs[:, 1:], rng.integers(3, size=obs[:, :1].shape, dtype=np.uint8)], axis=1)
        done = np.arange(ENVS)[None] == reset
        yield Step({"obs": obs[None]}, done * 1, done * 1.0, done, done, {"obs": after[None]}, {})
        obs = after.copy()
        obs[done[0]] = rng.integers(3, size=shape, dtype=np.uint8)


@given(st.sampled_from(SHAPES), st.lists(st.integers(0, 4), min_size=1, max_size=12), st.integers(0, 12))
def test_a_rollouts_images_read_as_plain_arrays_do_across_a_restore(shape, resets, restore_at):
    columns = {"obs": ObsPart((), "image", shape).column}
    rollout, plain = Rollout(columns, 3), stack(list(play(shape, resets, np.random.default_rng(0))), np.concatenate)
    for t, step in enumerate(play(shape, resets, np.random.default_rng(0))):
        if t == restore_at:
            state, rollout = rollout.get_state(), Rollout(columns, 3)
            rollout.set_state(state)
        rollout.add(step)
    shared = rollout.take()
    np.testing.assert_array_equal(shared.next_obs["obs"][plain.done], plain.next_obs["obs"][plain.done])
    for length in (None, len(resets)):
        found, expected = (make_items(steps, {}, length)["obs"] for steps in (shared, plain))
        found, expected = SharedFrames.concatenate([found[::-1], found]), np.concatenate([expected[::-1], expected])
        rows = np.arange(len(expected)).reshape(2, -1)
        assert found.shape == expected.shape
        np.testing.assert_array_equal(found.take(rows, axis=0), expected[rows])


def test_a_step_stores_one_frame_and_a_new_episode_a_stack():
    rollout = Rollout({"obs": ObsPart((), "image", (4, 8, 9)).column}, 1)
    for step in play((4, 8, 9), [9, 9, 0, 9, 9], np.random.default_rng(0)):
        rollout.add(step)
    assert len(rollout.take().obs["obs"].frames) == ENVS * (4 + 5) + 4


def test_only_the_very_same_view_is_equal_unread():
    images = np.arange(48, dtype=np.uint8).reshape(2, 3, 8)
    assert same_rows(images[:, 1:], images[:, 1:]).all() and not same_rows(images[:, 1:], images[:, :-1]).any()
    assert same_rows(images[:, :2], images[:, ::2]).tolist() == [False, False]  # They begin at the same address.
