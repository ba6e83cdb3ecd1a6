"""Recomputing rewards for hindsight replay."""

import numpy as np
import pytest

from graphrl.envs.gym_compat.standalone import introspection

from sample_envs import Counter


@pytest.mark.parametrize(
    "rule",
    [
        lambda a, b, info: -float(abs(a - b).sum() > 0),
        lambda a, b, info: -1.0 * (np.linalg.norm(a - b, axis=1) > 0),
        lambda a, b, infos: [-1.0 * np.any(x != y) for x, y, _ in zip(a, b, infos, strict=True)],
    ],
)
def test_compute_reward_may_take_one_goal_or_only_batches(rule):
    (env := Counter()).compute_reward = rule
    rewards, ends = introspection.goal_rewards(env, np.eye(2), np.array([[1.0, 0], [1, 0]]), [{}, {}])
    assert rewards.tolist() == [0, -1] and not ends.any()
