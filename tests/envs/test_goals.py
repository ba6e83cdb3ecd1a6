"""Recomputing rewards for hindsight replay."""

import numpy as np
import pytest

from graphrl.envs.gym_compat.standalone import introspection
from graphrl.envs.source import EnvSource

import support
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


@pytest.mark.parametrize("processes", [0, support.thorough(2)])
def test_a_finished_episode_gets_rewards_for_other_goals(processes, open_envs):
    envs = open_envs(EnvSource("graphrl/Reach-v0", limit=2, has_goals=True, processes=processes), 2)
    for _ in range(2):
        envs.step(np.zeros((2, 4), np.float32))
    achieved, desired = np.zeros((2, 4)), np.array([[0.0] * 4, [1.0] * 4])
    for env in range(2):
        rewards, terminated = envs.goal_rewards(env, np.arange(2), achieved, desired)
        assert rewards.tolist() == [0, -1] and terminated.tolist() == [True, False]
