import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from graphrl.core.specs import Column
from graphrl.data.replay import PrioritizedReplay, Replay
from graphrl.data.sum_tree import SumTree

COLUMNS = {"x": Column((), "int64"), "twice": Column((2,), "int64")}


def items(first, count):
    x = np.arange(first, first + count)
    return {"x": x, "twice": np.stack([x, x], axis=1)}


def prioritized(capacity, alpha=1.0, epsilon=1e-9):
    return PrioritizedReplay(COLUMNS, capacity, np.random.default_rng(0), alpha=alpha, epsilon=epsilon)


@given(st.integers(1, 12), st.lists(st.integers(0, 30), min_size=1, max_size=6).filter(any), st.booleans())
def test_the_ring_holds_exactly_the_newest_items(capacity, blocks, by_priority):
    replay, added = prioritized(capacity) if by_priority else Replay(COLUMNS, capacity, np.random.default_rng(0)), 0
    for size in blocks:
        replay.add(items(added, size))
        added += size
    batch, numbers = replay.sample(4, 100)
    assert set(batch["x"].ravel()) == set(range(added)[-capacity:])
    assert_array_equal(batch["twice"][..., 1], batch["x"])
    assert_array_equal(numbers, batch["x"])


@given(st.integers(1, 600), st.sampled_from([1, 2, 4096]), st.integers(0, 100))
def test_the_tree_agrees_with_a_running_sum(capacity, top_size, seed):
    rng, tree, naive = np.random.default_rng(seed), SumTree(capacity, top_size), np.zeros(capacity, int)
    for _ in range(5):
        slots, values = rng.integers(capacity, size=20), rng.integers(4, size=20)  # With zeros and repeated slots.
        tree.update(slots, values)
        for slot, value in zip(slots, values, strict=True):
            naive[slot] = value
        start, stop = sorted(rng.integers(capacity + 1, size=2))
        naive[start:stop] = rng.integers(4, size=stop - start)
        tree.update_span(start, stop, naive[start:stop])
        assert tree.total == naive.sum()
        if naive.any():
            assert tree.smallest == naive[naive > 0].min()
            assert_array_equal(tree.find(np.arange(naive.sum(), dtype=float)), np.repeat(np.arange(capacity), naive))


def test_a_million_updates_leave_no_drift_and_no_empty_draw():
    rng, tree, fresh = np.random.default_rng(0), SumTree(5000, top_size=2), SumTree(5000, top_size=2)
    for _ in range(100):
        tree.update(rng.integers(3333, size=10_000), 10.0 ** rng.uniform(-12, 12, 10_000))
    fresh.update(np.arange(5000), tree.values)
    assert tree.total == fresh.total
    mass = np.concatenate([[0, tree.total, tree.total * 1.01], tree.values.cumsum(), rng.random(10_000) * tree.total])
    assert tree.find(mass).max() < 3333


def test_frequencies_and_weights_follow_the_priorities():
    replay = prioritized(8, alpha=0.5)
    replay.add(items(0, 4), errors=np.array([1.0, -4.0, 9.0, 16.0]))
    batch, _ = replay.sample(3000, 7, beta=0.5)
    assert_allclose(np.bincount(batch["x"].ravel()) / 21_000, [0.1, 0.2, 0.3, 0.4], atol=0.01)
    assert_allclose(batch["weight"], (1 / (batch["x"] + 1)) ** 0.5, rtol=1e-6)


def test_new_items_enter_at_the_top_priority_with_alpha_applied_once():
    replay = prioritized(8, alpha=0.5)
    replay.add(items(0, 2))
    replay.update_priorities(np.array([0, 1]), np.array([81.0, 4.0]))
    replay.add(items(2, 1))
    assert_allclose(replay.tree.values[:4], [9, 2, 9, 0])


def test_bad_priorities_never_enter():
    replay = prioritized(4, epsilon=0.01)
    replay.add(items(0, 4))
    replay.update_priorities(np.arange(4), np.array([0, np.nan, np.inf, 2]))
    assert_allclose(replay.tree.values, [0.01, 1, 1, 2.01])


def test_an_update_for_an_overwritten_item_is_dropped():
    replay = prioritized(2)
    replay.add(items(0, 2))
    _, numbers = replay.sample(1, 2)
    replay.add(items(2, 1))
    replay.update_priorities(numbers.ravel(), np.array([0.5, 0.25]))
    assert_allclose(replay.tree.values, [1, 0.25])


@pytest.mark.parametrize("added", [5, 23])
def test_a_restored_replay_draws_the_same(added):
    replay, restored = prioritized(10), prioritized(10)
    replay.add(items(0, added), errors=np.arange(added) + 1.0)
    replay.sample(1, 3)
    restored.set_state(replay.get_state())
    for each in (replay, restored):
        each.add(items(added, 2))
    np.testing.assert_equal(restored.sample(2, 8), replay.sample(2, 8))


def test_weights_per_batch_are_relative_to_the_batchs_own_lowest_priority():
    replay = PrioritizedReplay(COLUMNS, 3, np.random.default_rng(0), alpha=1, epsilon=1e-9, per_batch=True)
    replay.add(items(0, 3), errors=np.array([1e-6, 4, 4 * 9]))
    batch, _ = replay.sample(1, 20, beta=0.5)
    assert set(batch["x"][0]) == {1, 2}
    assert_allclose(batch["weight"], np.where(batch["x"] == 1, 1, 1 / 3), rtol=1e-6)
