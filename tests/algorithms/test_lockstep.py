"""Updates beside those that Stable-Baselines3 made, as benchmarks/lockstep.py recorded them."""

import runpy

import pytest

import support


@pytest.mark.parametrize(("update_order", "low", "high"), [("critic_first", 0, 1e-3), ("together", 1e-2, 1)])
def test_td3_follows_stable_baselines3_only_with_the_critic_first(update_order, low, high, own_graphs):
    difference = runpy.run_path(str(support.ROOT / "benchmarks" / "lockstep.py"))["difference"]
    assert low <= difference(update_order) < high
