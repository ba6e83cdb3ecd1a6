"""The tree's shape, and sums through it between threads that stand in for Ray's actors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphrl import RunError
from graphrl.distributed import channel, cluster, tree
from graphrl.distributed.tree_node import TreeNode

import support
from fake_ray import block_the_channel, die, hang, no_fault, replaced, started, vanish

TEAM = 22  # Three levels: the learner's children are 0, 5, 11 and 16, and those of 5 are 6, 7, 8 and 9, which has 10.


@given(st.integers(1, 1100))
def test_every_worker_has_one_parent_and_the_tree_is_shallow(size):
    children = dict(tree.children(range(size)))
    level, seen, depth = [subtree[0] for subtree in tree.subtrees(range(size))], [], 0
    assert max(len(level), *map(len, children.values())) <= 4
    while level:
        seen, level, depth = seen + level, [child for node in level for child in children[node]], depth + 1
    assert sorted(seen) == list(range(size))
    assert sum(4**d for d in range(1, depth)) < size  # One level less would not hold them.


def test_a_sum_has_the_order_of_the_tree_and_skips_empty_results():
    class Term(str):
        def __add__(self, other):
            return Term(f"({self}{other})")

    results = [{"x": Term(name)} if name != "-" else {} for name in "abc-efghi"]
    assert tree.total(results) == {"x": "((((ab)c)(ef))((gh)i))"}


def expected(weights, collected, size=TEAM):
    parts = [{"x": np.float32(weights * collected) / np.float32(index + 3)} for index in range(size)]
    return tree.total(parts)["x"]


def iterate(pool):
    """Make three iterations with shared weights, and check each sum bit for bit."""
    collected = 0
    for weights in (1, 2, 3):
        pool.share_weights(np.array(weights))
        for index in range(pool.size):
            pool.start_collecting(index, None)
        pool.finish_collecting(range(pool.size))
        collected += weights
        for _ in range(2):
            assert pool.sum("share", weights)["x"] == expected(weights, collected, pool.size)


def bytes_of_a_sum(pool):
    before = sum(actor.connection.bytes_moved for actor in pool._actors.values())
    pool.sum("share", 1)
    return sum(actor.connection.bytes_moved for actor in pool._actors.values()) - before


def test_the_learners_traffic_does_not_grow_with_the_team(ray):
    traffic = []
    for size in (4, TEAM):
        with started(workers=size) as pool:
            iterate(pool)
            traffic.append(bytes_of_a_sum(pool))
    assert traffic[0] > 0 and traffic[1] < 1.2 * traffic[0]
    flat = [sum(np.float32(factor) / np.float32(index + 3) for index in range(TEAM)) for factor in (1, 6, 18)]
    assert flat != [expected(1, 1), expected(2, 3), expected(3, 6)], "these numbers must show the order of a sum"


@pytest.mark.parametrize("index", [5, 9, 10], ids=["head", "inner", "leaf"])
@pytest.mark.parametrize(
    ("method", "fault"), [("share", die), ("share", vanish), ("set_weights", die), ("collect", die)]
)
def test_a_lost_node_changes_no_sum_and_the_tree_is_linked_again(index, method, fault, ray, caplog):
    with started({(index, method): [no_fault, fault]}, workers=TEAM) as pool:
        iterate(pool)
        assert pool._is_linked
    assert [line.split()[0] for line in replaced(caplog)] == [str(index)]


def test_a_hung_inner_node_is_replaced_and_none_of_those_that_wait_for_it(ray, caplog):
    with started({(9, "share"): [no_fault, hang]}, workers=TEAM, worker_timeout=0.5) as pool:
        iterate(pool)
    assert replaced(caplog) == ["9 gave no answer for 0.5 seconds"]


def test_an_exception_below_a_head_reaches_the_driver(ray):
    error = pytest.raises(RunError, match=r"(?s)Worker 10 raised.*ZeroDivisionError")
    with error, started({(10, "share"): [lambda: 1 / 0] * 2}, workers=TEAM) as pool:
        iterate(pool)


def test_workers_that_cannot_reach_each_other_give_the_same_sums_after_one_warning(ray, monkeypatch, caplog):
    monkeypatch.setattr(channel, "CONNECT_SECONDS", 0.5)
    with started(workers=6) as pool:
        monkeypatch.setattr(channel, "CONNECT_SECONDS", 0.02)
        block_the_channel(monkeypatch)
        iterate(pool)
    assert caplog.text.count("cannot connect to each other") == 1 and not replaced(caplog)


def test_behind_a_firewall_the_sums_are_the_same(ray, monkeypatch):
    block_the_channel(monkeypatch)
    monkeypatch.delattr(TreeNode, "open_port")
    with started(workers=6) as pool:
        iterate(pool)


def test_workers_are_numbered_machine_by_machine(ray, monkeypatch):
    hosts = [f"127.0.0.{1 + i % 4}" for i in range(16)]  # As Ray spreads them.
    monkeypatch.setattr(cluster, "node_address", lambda: hosts[ray.index_of_this_actor()])
    with started(workers=16) as pool:
        iterate(pool)
        host = {index: actor.host for index, actor in pool._actors.items()}
    assert all(host[child] == host[node] for node, own in tree.children(range(16)) for child in own)


def test_a_large_team_in_process_trains_as_one_learner_does():
    settings = {"workers": 6, "worker_backend": "in_process", "num_envs": 1, "rollout_steps": 8, "batch_size": 24}
    plans = [support.plan("ppo", worker_mode=mode, **settings | support.TINY) for mode in ("gradients", "rollouts")]
    np.testing.assert_allclose(*(support.advance(p.build_loop(), 144).model.get_weights() for p in plans), atol=1e-6)
